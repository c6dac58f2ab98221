"""LiteRT, with XNNPACK, its optimised built-in kernels or its reference kernels."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .base import Adapter, Spec, derived_from_constants
from .transport import Foreign

if TYPE_CHECKING:
    from modeldbg.graph import Model

_RESOLVERS = {"xnnpack": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}

_SCRIPT = """\
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

interpreter = Interpreter(
    {file!r}, experimental_op_resolver_type=OpResolverType.{resolver}, experimental_delegates=[{delegate}]
)
interpreter.allocate_tensors()
for detail in interpreter.get_input_details():
    interpreter.set_tensor(detail["index"], inputs[detail["name"]])
interpreter.invoke()
outputs = {{detail["name"]: interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()}}
"""


def _package() -> Any:
    """LiteRT, or in an older environment the package that it replaced."""
    try:
        return import_module("ai_edge_litert.interpreter")
    except ImportError as error:
        try:
            return import_module("tflite_runtime.interpreter")
        except ImportError:
            raise error from None


class LiteRT(Adapter):
    TITLE = "LiteRT"
    FORMATS = ("tflite",)
    INSTALL = "pip install ai-edge-litert"
    OPTIONS = ("kernels", "delegate", "delegate_options", "threads")
    CHOICES: ClassVar = {"kernels": tuple(_RESOLVERS)}

    @classmethod
    def version(cls) -> str:
        return str(import_module(_package().__package__).__version__)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        litert, options = _package(), spec.options
        delegate = options.get("delegate")
        self.interpreter = litert.Interpreter(
            spec.path,
            experimental_op_resolver_type=litert.OpResolverType[_RESOLVERS[options.get("kernels", "xnnpack")]],
            experimental_delegates=[litert.load_delegate(delegate, options.get("delegate_options"))]
            if delegate
            else [],
            num_threads=int(options["threads"]) if "threads" in options else None,
        )
        self.runner = self.interpreter.get_signature_runner(spec.signature) if spec.graph else None
        self.shapes: list[Any] | None = None

    def run(self, inputs: list[Any]) -> list[Any]:
        interpreter, spec = self.interpreter, self.spec
        inputs = [_feed(value) for value in inputs]
        if self.runner:
            self.runner(**{str(port.argument): inputs[i] for i, port in enumerate(spec.inputs)})
        else:
            for i, port in enumerate(spec.inputs):
                interpreter.set_tensor(port.index, inputs[i])
            interpreter.invoke()
        return [self._read(port.index, port.dtype) for port in spec.outputs]

    def prepare(self, inputs: list[Any]) -> None:
        shapes = [_feed(value).shape for value in inputs]
        if shapes != self.shapes and not self.runner:
            stored = {detail["index"]: tuple(detail["shape"]) for detail in self.interpreter.get_input_details()}
            for i, port in enumerate(self.spec.inputs):
                if stored[port.index] != shapes[i]:
                    self.interpreter.resize_tensor_input(port.index, np.array(shapes[i], np.int32))
            self.interpreter.allocate_tensors()
            self.shapes = shapes

    def _read(self, index: int, dtype: str | None) -> Any:
        if dtype != "object" and not self.spec.graph:
            # A view saves a copy, but an empty tensor has no memory to view.
            try:
                return self.interpreter.tensor(index)()
            except ValueError:
                pass
        return self.interpreter.get_tensor(index, self.spec.graph)

    @classmethod
    def hidden(cls, model: Model, options: Mapping[str, Any]) -> set[str]:
        tensors = model.graph.tensors
        packed = {key for key, tensor in tensors.items() if str(tensor.dtype) in ("int4", "uint4", "int2")}
        # XNNPACK unpacks weights by itself and never writes the tensors that would hold them.
        return packed | (derived_from_constants(model) if options.get("kernels", "xnnpack") == "xnnpack" else set())

    @classmethod
    def script(cls, file_name: str, options: Mapping[str, Any]) -> str:
        path = options.get("delegate")
        delegate = f"load_delegate({path!r}, {options.get('delegate_options')!r})" if path else ""
        return _SCRIPT.format(file=file_name, resolver=_RESOLVERS[options.get("kernels", "xnnpack")], delegate=delegate)


def _feed(value: Any) -> Any:
    if isinstance(value, Foreign):
        return value.bits.view(getattr(import_module("ml_dtypes"), value.dtype))
    return np.array(value.tolist(), "S") if value.dtype == object else value
