"""OpenVINO, in its default precision or in float32."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .base import Adapter, Spec, derived_from_constants
from .transport import Foreign

if TYPE_CHECKING:
    from modeldbg.graph import Model

_SCRIPT = """\
sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # keeps its telemetry off
import openvino

compiled = openvino.Core().compile_model({file!r}, {device!r}, {config!r})
results = compiled(inputs)
outputs = {{name: results[port] for port in compiled.outputs for name in port.names}}
"""


def _package() -> Any:
    # Importing openvino imports its converter, which at once sends an event. Neither is needed to run a model.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def _config(options: Mapping[str, Any]) -> dict[str, Any]:
    config = dict(options.get("config", {}))
    if "precision" in options:
        # Otherwise it may still quantise the activations of a matrix product with compressed weights.
        config |= {"INFERENCE_PRECISION_HINT": options["precision"], "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    if "threads" in options:
        config["INFERENCE_NUM_THREADS"] = str(options["threads"])
    return config


class OpenVINO(Adapter):
    TITLE = "OpenVINO"
    FORMATS = ("onnx", "tflite")
    INSTALL = "pip install openvino"
    OPTIONS = ("precision", "device", "config", "threads")

    @classmethod
    def version(cls) -> str:
        return str(_package().__version__).partition("-")[0]

    def __init__(self, spec: Spec, counters: bool = False) -> None:
        super().__init__(spec)
        if spec.graph:
            raise ValueError("it runs only a model's first signature")
        core = _package().Core()
        config = {**_config(spec.options), "PERF_COUNT": counters}
        self.compiled = core.compile_model(core.read_model(spec.path), spec.options.get("device", "CPU"), config)
        self.request = self.compiled.create_infer_request()
        self.inputs = _places(self.compiled.inputs, [port.name for port in spec.inputs])
        self.outputs = _places(self.compiled.outputs, [port.name for port in spec.outputs])

    def run(self, inputs: list[Any]) -> list[Any]:
        openvino = _package()
        for place, value in zip(self.inputs, inputs):  # noqa: B905
            if place is not None:
                self.request.set_input_tensor(place, _tensor(openvino, value))
        self.request.infer(share_outputs=True)
        return [None if place is None else _array(self.request.get_output_tensor(place)) for place in self.outputs]

    @classmethod
    def kernel_times(cls, spec: Spec, inputs: list[Any], repeats: int) -> list[tuple[str, str, float]]:
        adapter = cls(spec, counters=True)
        times: dict[tuple[str, str], list[float]] = {}
        for _ in range(repeats + 1):
            adapter.run(inputs)
            for info in adapter.request.profiling_info:
                times.setdefault((info.node_name, info.node_type), []).append(info.real_time.total_seconds())
        return [(*kernel, statistics.median(seconds[1:])) for kernel, seconds in times.items() if any(seconds)]

    @classmethod
    def hidden(cls, model: Model, options: Mapping[str, Any]) -> set[str]:
        tensors = model.graph.tensors
        unread = {key for key, tensor in tensors.items() if tensor.kind != "tensor" or "int4" in str(tensor.dtype)}
        return unread | derived_from_constants(model)

    @classmethod
    def script(cls, file_name: str, options: Mapping[str, Any]) -> str:
        return _SCRIPT.format(file=file_name, device=options.get("device", "CPU"), config=_config(options))


def _places(ports: Any, names: list[str]) -> list[int | None]:
    """Where each of the file's inputs or outputs is among OpenVINO's: in order, unless it has dropped some."""
    if len(ports) == len(names):
        return list(range(len(names)))
    known = {name: place for place, port in enumerate(ports) for name in port.names}
    return [known.get(name) for name in names]


def _tensor(openvino: Any, value: Any) -> Any:
    if isinstance(value, Foreign):
        if value.dtype != "bfloat16":
            raise ValueError(f"it cannot be given {value.dtype} from Python")
        return openvino.Tensor(value.bits.copy(), openvino.Shape(value.bits.shape), openvino.Type.bf16)
    return openvino.Tensor(np.array(value.tolist()) if value.dtype == object else value.copy())


def _array(tensor: Any) -> Any:
    name = tensor.element_type.get_type_name()
    if name == "string":
        return tensor.str_data
    foreign = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}.get(name)
    return Foreign(foreign, tensor.data.view(f"u{tensor.data.itemsize}")) if foreign else tensor.data
