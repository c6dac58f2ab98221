"""Making a given array into what an input declares, where that changes no meaning."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import fits, is_float
from modeldbg.tensors.dtypes import is_integer, is_text
from modeldbg.tensors.records import Record
from modeldbg.text import shape_text, shorten


def conform(record: Record, model: Model, key: str) -> tuple[Value, str]:
    """The value, and words for what was changed. An error reads on from the name of the value's source."""
    tensor = model.graph.tensors[key]
    if tensor.kind != "tensor":
        return record.data, ""
    record = _way_that_fits(record, tensor)
    try:
        array = _from_bytes(record.data, tensor) if record.form == "bytes" else np.asarray(record.data)
    except (ValueError, TypeError):
        raise InputError(f"for input {shorten(key)!r} is not a regular array of numbers.") from None
    shaped = _shaped(array, tensor, record.shaped)
    typed, change = _typed(shaped, tensor, record.form == "numbers", model.format == "tflite")
    if record.shaped and shaped.shape != array.shape:
        change = ", ".join(filter(None, (f"reshaped to {shape_text(shaped.shape)}", change)))
    return np.asarray(typed, order="C"), change


def holds(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether every value is a whole number that an integer or boolean type can hold."""
    low, high = (0, 1) if dtype.kind == "b" else integer_range(dtype)
    whole = not is_float(array.dtype) or bool((array == np.rint(array)).all())
    return not array.size or (whole and low <= array.min().item() and array.max().item() <= high)


def _way_that_fits(record: Record, tensor: Tensor) -> Record:
    """Of the ways to read a text, the one with the right number of values."""
    fitting = {}
    for way in (record, *record.others) if record.others else ():
        with suppress(InputError):
            fitting[_shaped(way.data, tensor, False).size] = way
    if len(fitting) > 1:
        raise InputError(
            f"can be read as {' or '.join(f'{size:,}' for size in fitting)} values, since it may have decimal commas "
            "or numbered rows. Write it as one line with decimal points, or save it as .npy."
        )
    return next(iter(fitting.values()), record)


def _from_bytes(data: Array, tensor: Tensor) -> Array:
    dtype, sizes = tensor.dtype or np.dtype(np.float32), tensor.shape or ()
    fixed = math.prod(size for size in sizes if isinstance(size, int))
    if tensor.quantisation and dtype.itemsize < 4 and data.size == 4 * fixed:
        # With a dynamic size these may be four times as many stored values, which make absurd floats.
        real = data.view(np.float32)
        if all(isinstance(size, int) for size in sizes) or _look_real(real):
            return real
    several = tensor.quantisation and dtype.itemsize < 4 and not all(isinstance(size, int) for size in sizes)
    if several and fixed and data.any() and not data.size % (4 * fixed) and _look_real(data.view(np.float32)):
        raise InputError(f"could hold float32 values, or more {dtype} ones. Save it as .npy, which says which.")
    if is_text(dtype) or data.size % dtype.itemsize:
        raise InputError(f"has {data.size:,} bytes, which is not a whole number of {dtype} values.")
    return data.view(dtype)


def _look_real(values: Array) -> bool:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0])
        return bool(np.count_nonzero((sizes > 1e-9) & (sizes < 1e9)) >= 0.9 * sizes.size)


def _shaped(array: Array, tensor: Tensor, has_shape: bool) -> Array:
    wanted = tensor.shape
    if wanted is None:
        return array
    options = [array.shape, (1, *array.shape), (*array.shape, 1), (1, *array.shape, 1), (1, 1, *array.shape)]
    if array.size == 1:
        options.append((1,) * len(wanted))
    if not has_shape:
        options = [_spread(array.size, wanted)]
    for shape in options:
        if fits(shape, wanted) and math.prod(shape) == array.size:
            return array.reshape(shape)
    found = f"has shape {shape_text(array.shape)}" if has_shape else f"has {array.size:,} values"
    moved = [np.moveaxis(array, *move).shape for move in ((1, 3), (3, 1)) if array.ndim == 4]
    hint = " Its channels are on the wrong axis: transpose it." if any(fits(shape, wanted) for shape in moved) else ""
    raise InputError(f"{found}, which does not fit input {shorten(tensor.key)!r}.{hint}")


def _spread(size: int, wanted: tuple[Any, ...]) -> tuple[int, ...]:
    """A shape for that many values, if at most one size besides a batch is dynamic."""
    dynamic = [axis for axis, dim in enumerate(wanted) if not isinstance(dim, int)]
    if len(dynamic) > 1 + (0 in dynamic):
        raise InputError("has no shape of its own, and several sizes are dynamic. Save it as .npy.")
    shape = [dim if isinstance(dim, int) else 1 for dim in wanted]
    if dynamic:
        shape[dynamic[-1]] = size // max(1, math.prod(shape))
    return tuple(shape)


def _typed(array: Array, tensor: Tensor, untyped: bool, as_bytes: bool) -> tuple[Array, str]:
    dtype = tensor.dtype
    if dtype is not None and is_text(dtype) and is_text(array.dtype):
        texts = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in array.flat]
        return np.array([text.encode() if as_bytes else text for text in texts], object).reshape(array.shape), ""
    if dtype is None or array.dtype == dtype:
        return array, ""
    change = "" if untyped else f"converted from {array.dtype} to {dtype}"
    floats = is_float(array.dtype)
    if (floats or is_integer(array.dtype) or array.dtype.kind == "b") and not is_text(dtype):
        if not is_integer(dtype) and dtype.kind != "b":
            with np.errstate(over="ignore"):
                converted = array.astype(dtype)
            if (floats or untyped) and np.array_equal(np.isinf(converted), np.isinf(array)):
                return converted, change
        elif (untyped or not floats or tensor.quantisation) and holds(array, dtype):
            # int8 for uint8 is a mistake even where the values happen to fit.
            if untyped or array.itemsize != dtype.itemsize or not tensor.quantisation:
                return array.astype(dtype), change
        elif floats and tensor.quantisation:
            stored = tensor.quantisation.quantise(array, dtype)
            # Real values for this input lie in its range, but for a few at the ends.
            if np.mean(np.abs(tensor.real(stored) - array) <= 2 * tensor.quantisation.scale.max()) > 0.9:
                return stored, f"quantised from {array.dtype} to {dtype}"
    held = "has values" if untyped else f"is {array.dtype}, with values"
    raise InputError(f"{held} that do not suit input {shorten(tensor.key)!r}. Convert it to {dtype}.")
