"""ONNX Runtime, on any of its execution providers."""

from __future__ import annotations

import ctypes
import json
import math
import mmap
import os
import re
import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .base import Adapter, Spec
from .transport import Foreign

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# The types that NumPy lacks: ONNX's code, ONNX Runtime's name, and bits for each value.
_FOREIGN = {
    "bfloat16": (16, "bfloat16", 16),
    "float8_e4m3fn": (17, "float8e4m3fn", 8),
    "float8_e4m3fnuz": (18, "float8e4m3fnuz", 8),
    "float8_e5m2": (19, "float8e5m2", 8),
    "float8_e5m2fnuz": (20, "float8e5m2fnuz", 8),
    "uint4": (21, "uint4", 4),
    "int4": (22, "int4", 4),
    "float4_e2m1fn": (23, "float4e2m1", 4),
    "float8_e8m0fnu": (24, "float8e8m0", 8),
    "uint2": (25, "uint2", 2),
    "int2": (26, "int2", 2),
}
_FOREIGN_TYPES = {f"tensor({name})": dtype for dtype, (_, name, _) in _FOREIGN.items()}
# Rewrite rules can be disabled like passes, but the log never names them.
_RULES = (
    "CastChainElimination CastElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion DivMulFusion "
    "EliminateDropout EliminateIdentity EliminateSlice ExpandElimination FuseReluClip GemmSumFusion "
    "GemmTransposeFusion LabelEncoderFusion MatMul_BatchNormalization_Fusion NoopElimination NotWhereFusion "
    "Pad_Fusion PreShapeNodeElimination ReluQuantRewrite UnsqueezeElimination"
)

_SCRIPT = """\
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}
session = onnxruntime.InferenceSession({file!r}, options, providers=[{provider!r}]{disabled})
outputs = dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs)))
"""


def _package() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it must be set before the import
    import onnxruntime

    return onnxruntime


class OnnxRuntime(Adapter):
    TITLE = "ONNX Runtime"
    FORMATS = ("onnx",)
    INSTALL = "pip install onnxruntime"
    OPTIONS = ("level", "disabled_optimizers", "provider", "provider_options", "threads")
    CHOICES: ClassVar = {"level": tuple(_LEVELS)}
    FINDS_WEIGHTS = True

    @classmethod
    def version(cls) -> str:
        return str(_package().__version__)

    def __init__(self, spec: Spec, profile_prefix: str = "") -> None:
        super().__init__(spec)
        ort, options = _package(), spec.options
        provider = _provider(options)
        if provider not in ort.get_available_providers():
            raise ValueError(f"it has no {provider}, only {', '.join(ort.get_available_providers())}")
        settings = ort.SessionOptions()
        settings.log_severity_level = 3
        settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, _level(options))
        settings.intra_op_num_threads = int(options.get("threads", 0))
        settings.enable_profiling, settings.profile_file_prefix = bool(profile_prefix), profile_prefix
        if not spec.timed:
            # Spinning threads would slow our interpreter, and an arena never gives memory back.
            settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False
        self.session = ort.InferenceSession(
            self._source(settings),
            settings,
            providers=[(provider, options.get("provider_options", {}))],
            disabled_optimizers=set(_disabled(options)),
            enable_fallback=False,
        )
        self.session.disable_fallback()
        if provider not in self.session.get_providers():
            raise ValueError(f"{provider} did not start")
        self.foreign = any(output.type in _FOREIGN_TYPES for output in self.session.get_outputs())

    def _source(self, settings: Any) -> Any:
        """The model as ONNX Runtime should be given it. It refuses weights that are links out of the folder."""
        spec = self.spec
        if not spec.external:
            return spec.path
        folder = Path(spec.folder).resolve()
        if all(folder in Path(path).parents for path in spec.external.values()):
            settings.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
        else:
            self.weights = [np.memmap(path, np.uint8, "r") for path in spec.external.values()]
            sizes = [weights.size for weights in self.weights]
            settings.add_external_initializers_from_files_in_memory(list(spec.external), self.weights, sizes)
        return Path(spec.path).read_bytes()

    def run(self, inputs: list[Any]) -> list[Any]:
        names = [port.name for port in self.spec.outputs]
        feed = {port.name: inputs[i] for i, port in enumerate(self.spec.inputs) if inputs[i] is not None}
        if not self.foreign and not any(isinstance(value, Foreign) for value in inputs):
            return [_plain(value) for value in self.session.run(names, feed)]
        feed = {name: _to_ort(value) for name, value in feed.items()}
        return [_from_ort(value) for value in self.session.run_with_ort_values(names, feed)]

    @classmethod
    def kernel_times(cls, spec: Spec, inputs: list[Any], repeats: int) -> list[tuple[str, str, float]]:
        with tempfile.TemporaryDirectory() as folder:
            adapter = cls(spec, str(Path(folder, "profile")))
            for _ in range(repeats + 1):
                adapter.run(inputs)
            events = json.loads(Path(adapter.session.end_profiling()).read_text("utf-8"), strict=False)
        # A kernel in a loop runs many times in each run, so its events are summed by run.
        runs: list[dict[tuple[str, str], float]] = [{}]
        for event in events:
            if event["name"] == "model_run":
                runs.append({})
            elif event["name"].endswith("_kernel_time"):
                kernel = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
                runs[-1][kernel] = runs[-1].get(kernel, 0) + event["dur"] / 1e6
        steady = runs[1:-1]
        return [(*kernel, statistics.median(run.get(kernel, 0) for run in steady)) for kernel in steady[0]]

    @classmethod
    def optimiser_passes(cls) -> list[str]:
        """ONNX Runtime ignores a name that it does not know, so each comes from its own log or library."""
        ort = _package()
        from onnxruntime.datasets import get_example

        settings = ort.SessionOptions()
        settings.log_severity_level = 1
        with tempfile.TemporaryFile() as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                ort.InferenceSession(get_example("sigmoid.onnx"), settings, providers=["CPUExecutionProvider"])
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
            log.seek(0)
            logged = re.findall(r"GraphTransformer (\w+) modified", log.read().decode(errors="replace"))
        with Path(ort.capi.onnxruntime_pybind11_state.__file__).open("rb") as file:
            library = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            rules = [rule for rule in _RULES.split() if library.find(rule.encode() + b"\0") >= 0]
        return list(dict.fromkeys([*rules, *logged]))

    @classmethod
    def script(cls, file_name: str, options: Mapping[str, Any]) -> str:
        disabled = _disabled(options)
        argument = f", disabled_optimizers={disabled!r}" if disabled else ""
        settings = options.get("provider_options")
        provider = (_provider(options), dict(settings)) if settings else _provider(options)
        return _SCRIPT.format(file=file_name, level=_level(options), provider=provider, disabled=argument)


def _level(options: Mapping[str, Any]) -> str:
    return _LEVELS[options.get("level", "all")]


def _disabled(options: Mapping[str, Any]) -> list[str]:
    names = options.get("disabled_optimizers", ())
    return names.split(",") if isinstance(names, str) else list(names)


def _provider(options: Mapping[str, Any]) -> str:
    return str(options.get("provider", "CPU")).removesuffix("ExecutionProvider") + "ExecutionProvider"


def _plain(value: Any) -> Any:
    """A map, which classic ML models end in, becomes the array of its values."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return np.array(list(value.values()), np.float32) if isinstance(value, dict) else value


def _to_ort(value: Any) -> Any:
    ort_value = _package().OrtValue
    if not isinstance(value, Foreign):
        return ort_value.ortvalue_from_numpy(value)
    code, _, width = _FOREIGN[value.dtype]
    data = value.bits.ravel()
    if width < 8:
        flags = np.unpackbits(data[:, None], axis=1, count=width, bitorder="little")
        data = np.packbits(flags, bitorder="little")
    result = ort_value.ortvalue_from_shape_and_type(list(value.bits.shape), code)
    ctypes.memmove(result.data_ptr(), data.ctypes.data, data.nbytes)
    return result


def _from_ort(value: Any) -> Any:
    if not value.has_value():
        return None
    dtype = _FOREIGN_TYPES.get(value.data_type())
    if dtype is None:
        return value.numpy()
    width, size = _FOREIGN[dtype][2], math.prod(value.shape())
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), -(-size * width // 8)), f"u{max(1, width // 8)}")
    if width < 8:
        flags = np.unpackbits(data, count=size * width, bitorder="little").reshape(size, width)
        data = np.packbits(flags, axis=1, bitorder="little")
    return Foreign(dtype, data.reshape(value.shape()))
