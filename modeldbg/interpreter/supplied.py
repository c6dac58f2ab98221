"""What the user supplies in place of our own work: values for tensors, and Python functions for ops."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import Op, Site
from modeldbg.graph import Array, Tensor, Value
from modeldbg.graph.structure import fits
from modeldbg.tensors.dtypes import is_integer, is_text
from modeldbg.text import count, shape_text, shorten

REGISTERED: dict[str, Op] = {}


def register(op: str, function: Callable[..., Any] | None) -> None:
    """Run every `op` that modeldbg has no implementation of as `function(*inputs)`, in this process. None withdraws it.

    The function gets arrays as stored, and those of the node's attributes that it names. It returns an array, or a
    tuple of them.
    """
    if function is None:
        REGISTERED.pop(op, None)
    else:
        REGISTERED[op] = as_op(function)


def as_op(function: Callable[..., Any]) -> Op:
    """A user's function in the form that the run loop calls."""
    if not callable(function):
        raise InputError(f"Expected a function to run the op with, not {type(function).__name__}.")

    def op(site: Site, *inputs: Value) -> tuple[Value, ...]:
        # Copies, so that a function that works in place cannot spoil the tensors that the run keeps.
        copies = [value.copy() if isinstance(value, np.ndarray) else value for value in inputs]
        result = function(*copies, **_wanted(function, site.node.attributes, len(inputs)))
        return as_outputs(site.outputs, result if isinstance(result, tuple) else (result,))

    return op


def as_outputs(tensors: tuple[Tensor | None, ...], values: tuple[Any, ...]) -> tuple[Value, ...]:
    """One stored value for each of a node's outputs."""
    if len(values) != len(tensors):
        raise InputError(f"The node has {count(len(tensors), 'output')}, but got {count(len(values), 'value')}.")
    return tuple(tensor and as_stored(tensor, value) for tensor, value in zip(tensors, values, strict=True))


def as_stored(tensor: Tensor, value: Any, current: Value = None) -> Value:
    """A copy of `value` in the type and shape of the tensor's `current` value, or else of its declaration.

    For a quantised tensor, integers are taken as stored and floats as real numbers. One number fills the tensor.
    """
    if tensor.kind != "tensor" or isinstance(current, list):
        return value
    known = isinstance(current, np.ndarray)
    shape, dtype = (current.shape, current.dtype) if known else (tensor.shape, tensor.dtype)
    try:
        array = np.asarray(value)
        if not array.ndim and shape and all(isinstance(size, int) for size in shape):
            array = np.broadcast_to(array, cast("tuple[int, ...]", shape))
        # An empty declared shape may mean a scalar, or that the converter did not know.
        if (known or shape) and not fits(array.shape, shape or ()):
            raise ValueError(f"it has shape {shape_text(shape)}, not {shape_text(array.shape)}")
        stored = _convert(tensor, array, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot use that value for tensor {shorten(tensor.key)!r}: {error}.") from None
    stored.flags.writeable = False
    return stored


def _convert(tensor: Tensor, array: Array, dtype: np.dtype[Any] | None) -> Array:
    if dtype is None:
        return array.astype(np.float32 if array.dtype == np.float64 else array.dtype)
    if is_text(array.dtype) and not is_text(dtype):
        raise ValueError(f"it holds {dtype}, so give numbers")
    whole = is_integer(dtype) or dtype.kind == "b"
    if whole and tensor.quantisation and array.dtype.kind == "f":
        return tensor.quantisation.quantise(array, dtype)
    with np.errstate(all="ignore"):
        stored = array.astype(dtype)
    if whole and not np.array_equal(stored, array):
        raise ValueError(f"it holds {dtype}, and some of these values do not fit that type")
    return stored


def _wanted(function: Callable[..., Any], attributes: Mapping[str, Any], positional: int) -> Mapping[str, Any]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in that does not publish its signature
        return {}
    if inspect.isfunction(function) and any(p.kind is p.VAR_KEYWORD for p in parameters):
        return attributes
    names = [p.name for place, p in enumerate(parameters) if place >= positional or p.kind is p.KEYWORD_ONLY]
    return {name: attributes[name] for name in names if name in attributes}
