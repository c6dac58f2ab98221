"""The ways in which a record could stand for a tensor, in another type or layout, and which of them is closest."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from modeldbg.graph import Array, Tensor
from modeldbg.graph.structure import is_float
from modeldbg.tensors.conform import holds
from modeldbg.tensors.dtypes import is_integer, is_text
from modeldbg.tensors.records import Record
from modeldbg.text import shape_text

# Another reading replaces the plain one only if it is this many times closer, so that a fault is not read away.
_DECISIVE = 5
_SAMPLE = 4096
_HUGE = 1e30


@dataclass(frozen=True, eq=False)
class Reading:
    array: Array
    how: str  # what was done to the record, or ""
    distance: float  # from the expected values, relative to their size


def best_reading(record: Record, tensor: Tensor, expected: Array) -> Reading | None:
    """The record in the tensor's shape and stored type, or None if it has another number of values."""
    best = None
    for decoded, decoding in _decodings(record, expected):
        for typed, typing in _typings(decoded, tensor, expected):
            for array, layout in _layouts(typed, expected.shape, record.shaped):
                reading = Reading(array, ", ".join(filter(None, (decoding, typing, layout))), distance(array, expected))
                guessed = layout.startswith("read as")
                if best is None or reading.distance * (_DECISIVE if guessed else 1) < best.distance:
                    best = reading
    return best


def distance(array: Array, expected: Array) -> float:
    """The mean difference over an even sample, relative to how much the expected values vary."""
    if is_text(expected.dtype) or is_text(array.dtype) or not expected.size:
        return 0.0
    places = np.linspace(0, expected.size - 1, min(expected.size, _SAMPLE)).astype(np.intp)
    got, wanted = (_finite(values.flat[places]) for values in (array, expected))
    spread = np.abs(wanted - wanted.mean()).mean() or abs(wanted.mean()) or 1.0
    return float(np.abs(got - wanted).mean() / spread)


def _finite(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.clip(np.nan_to_num(values.real.astype(np.float64), nan=_HUGE), -_HUGE, _HUGE)


def _decodings(record: Record, expected: Array) -> Iterator[tuple[Array, str]]:
    data = np.asarray(record.data)
    if record.form != "bytes":
        if data.size == expected.size and is_text(data.dtype) == is_text(expected.dtype):
            yield data, ""
        return
    # Not float16 for float32: a file of half the size is far more often one that was cut short.
    other = np.float64 if is_float(expected.dtype) else np.int32
    for dtype in dict.fromkeys(map(np.dtype, (expected.dtype, np.float32, other))):
        if data.size == expected.size * dtype.itemsize and not is_text(dtype):
            yield data.view(dtype), "" if dtype == expected.dtype else f"read as {dtype}"


def _typings(array: Array, tensor: Tensor, expected: Array) -> Iterator[tuple[Array, str]]:
    dtype = expected.dtype
    with np.errstate(all="ignore"):
        if array.dtype == dtype or not (is_integer(dtype) or dtype.kind == "b"):
            yield array.astype(dtype, copy=False), ""
            return
        fits = holds(array, dtype)
        if fits:
            yield array.astype(dtype), ""
        other = np.dtype(np.uint8 if dtype == np.int8 else np.int8)
        signed = dtype in (np.int8, np.uint8) and not fits and holds(array, other)
        if signed:
            yield array.astype(other).view(dtype), f"its bytes read as {dtype}"
            yield (array.astype(other).view(np.uint8) ^ 0x80).view(dtype), f"moved by 128 to {dtype}"
        real = tensor.quantisation is not None and is_float(array.dtype) and bool(np.isfinite(array).all())
        if tensor.quantisation and real:
            yield tensor.quantisation.quantise(array, dtype), "quantised from real numbers"
        if not (fits or signed or real):
            yield array, ""  # values that the type cannot hold are the fault itself


def _layouts(array: Array, shape: tuple[int, ...], shaped: bool) -> Iterator[tuple[Array, str]]:
    sizes = [size for size in shape if size != 1]
    own = [size for size in array.shape if size != 1]
    if shaped and own == sizes:
        yield array.reshape(shape), ""
        return
    if shaped and sorted(own) == sorted(sizes) and len(sizes) <= 5:
        orders = itertools.permutations(range(len(sizes)))
        for order in (order for order in orders if [own[axis] for axis in order] == sizes):
            yield array.reshape(own).transpose(order).reshape(shape), f"transposed from {shape_text(array.shape)}"
        return
    yield array.reshape(shape), ""
    if len(shape) in (3, 4, 5) and math.prod(shape):
        for name, source, target in (("last", 1, len(shape) - 1), ("first", len(shape) - 1, 1)):
            stored = np.moveaxis(np.broadcast_to(0, shape), source, target).shape
            yield np.moveaxis(array.reshape(stored), target, source), f"read as channels {name}"
