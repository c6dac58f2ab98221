"""The runtimes that can be named: those built in, and plug-ins."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from modeldbg.errors import InputError

ENTRY_POINTS = "modeldbg.runtimes"
_SYSTEM_PYTHON = "/usr/bin/python3"
_SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")


@dataclass(frozen=True)
class Setup:
    """An adapter, as "module:name", with the options that make one named set-up of it."""

    target: str
    package: str = ""  # what must be importable
    options: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""
    slow: bool = False  # whether it runs plain loops on one core, so that a second worker pays

    @property
    def python(self) -> str:
        """The interpreter that has the runtime. Debian installs pyarmnn for its own Python alone."""
        if self.package == "pyarmnn" and not find_spec(self.package) and os.access(_SYSTEM_PYTHON, os.X_OK):
            return _SYSTEM_PYTHON
        return sys.executable

    @property
    def installed(self) -> bool:
        if self.python != sys.executable:
            return (_SYSTEM_PACKAGES / self.package).is_dir()
        return not self.package or find_spec(self.package) is not None


SETUPS = {
    "litert": Setup(".litert:LiteRT", "ai_edge_litert"),
    "litert:builtin": Setup(".litert:LiteRT", "ai_edge_litert", {"kernels": "builtin"}, "built-in kernels"),
    "litert:reference": Setup(".litert:LiteRT", "ai_edge_litert", {"kernels": "reference"}, "reference kernels", True),
    "onnxruntime": Setup(".ort:OnnxRuntime", "onnxruntime"),
    "onnxruntime:unoptimized": Setup(".ort:OnnxRuntime", "onnxruntime", {"level": "none"}, "unoptimised"),
    "openvino": Setup(".openvino:OpenVINO", "openvino"),
    "openvino:f32": Setup(".openvino:OpenVINO", "openvino", {"precision": "f32"}, "float32"),
    "tract": Setup(".tract:Tract", "tract"),
    "armnn": Setup(".armnn:ArmNN", "pyarmnn", slow=True),
}
NAMES = tuple(SETUPS)
# Implementations that share no kernels with each other, the most trusted first.
_OPINIONS = {
    "tflite": ("litert:reference", "litert", "openvino:f32", "armnn"),
    "onnx": ("onnxruntime:unoptimized", "openvino:f32", "tract"),
    "nnef": ("tract",),
}


def _plug_ins() -> dict[str, Setup]:
    from importlib.metadata import entry_points

    return {point.name: Setup(f"{point.module}:{point.attr}") for point in entry_points(group=ENTRY_POINTS)}


def is_runtime(name: object) -> bool:
    # Listing plug-ins takes a while, so what is plainly a file's path is ruled out first.
    return isinstance(name, str) and (name in SETUPS or (not set(name) & set("/\\.") and name in _plug_ins()))


def is_installed(name: str) -> bool:
    return is_runtime(name) and setup_named(name).installed


def setup_named(name: str) -> Setup:
    setup = SETUPS.get(name) or _plug_ins().get(name)
    if setup is None:
        raise InputError(f"There is no runtime {name!r}. Choose from {', '.join(('modeldbg', *NAMES, *_plug_ins()))}.")
    return setup


def independent_of(name: str, model: Any) -> list[str]:
    """Installed runtimes that share no kernels with `name`, and so could give a third opinion on the model."""
    family = name.partition(":")[0]

    def independent(other: str) -> bool:
        # XNNPACK is a library of its own, but LiteRT's other two kernel sets overlap.
        return other.partition(":")[0] != family or (family == "litert" and (name == family) != (other == family))

    return [other for other in _OPINIONS[model.format] if independent(other) and SETUPS[other].installed]
