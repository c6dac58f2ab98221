"""A user's own runtime, given as a plain function."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from .base import Adapter


@cache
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
                return [result.get(port.name, result.get(port.argument)) for port in spec.outputs]
            outputs = list(result) if isinstance(result, (list, tuple)) else [result]
            # It may know nothing of the exposed tensors, which come last.
            return outputs + [None] * (len(spec.outputs) - len(outputs))

    return Function
