"""A user's own runtime, given as a plain function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .base import Adapter


def as_adapter(found: Any) -> type[Adapter]:
    """An adapter class as it is, or one around `function(path, inputs, **options)`.

    The function gets inputs by name. It returns the file's outputs by name, or in order.
    """
    if isinstance(found, type):
        return found

    class Function(Adapter):
        FORMATS = tuple(getattr(found, "formats", Adapter.FORMATS))

        def run(self, inputs: list[Any]) -> list[Any]:
            spec = self.spec
            result = found(spec.path, {port.name: inputs[i] for i, port in enumerate(spec.inputs)}, **spec.options)
            if isinstance(result, Mapping):
                named = [result.get(port.name, result.get(port.argument)) for port in spec.outputs]
                if all(value is None for value in named):
                    raise ValueError(f"it returned {list(result)}, but no output, such as {spec.outputs[0].name!r}")
                return named
            if result is None:
                raise ValueError("it returned nothing; return the outputs as a dict by name, or as a list")
            outputs = list(result) if isinstance(result, (list, tuple)) else [result]
            # It may know nothing of the exposed tensors, which come last.
            return outputs + [None] * (len(spec.outputs) - len(outputs))

    return Function
