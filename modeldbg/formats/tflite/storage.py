"""How a constant's values lie in its buffer: plain, packed below a byte, or as strings."""

import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from modeldbg.graph import Array

_NARROW = {"INT4": 4, "UINT4": 4, "INT2": 2}
_FROM_ML_DTYPES = (*_NARROW, "BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2")


@cache
def dtype_named(name: str) -> np.dtype[Any] | None:
    """The NumPy type for a TensorType, or None for one that is not an array."""
    if name in _FROM_ML_DTYPES:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name.lower()))
    if name == "STRING":
        return np.dtype(object)
    return np.dtype(name.lower()) if name.lower() in np.sctypeDict else None


def type_name(dtype: np.dtype[Any]) -> str:
    return "STRING" if dtype.kind in "OSU" else dtype.name.upper()


def stored_bytes(dtype: np.dtype[Any], count: int) -> int:
    """The least that a buffer of `count` values can hold."""
    if dtype.kind == "O":
        return 4 * count + 4
    bits = 8 * dtype.itemsize if dtype.isbuiltin == 1 else _NARROW.get(type_name(dtype), 8 * dtype.itemsize)
    return -(-count * bits // 8)


def decode(buffer: memoryview, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """A view of the buffer where the type allows it."""
    count = math.prod(shape)
    if dtype.kind == "O":
        offsets = np.frombuffer(buffer, np.int32, count + 1, 4) if count else ()
        return np.array([bytes(buffer[start:end]) for start, end in pairwise(offsets)], object).reshape(shape)
    if bits := _NARROW.get(type_name(dtype)):
        packed = np.frombuffer(buffer, np.uint8)
        fields = np.stack([(packed >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)], -1)
        return fields.reshape(-1)[:count].view(dtype).reshape(shape)
    # BLAS is not used on misaligned data, and old converters did not align buffers.
    return np.require(np.frombuffer(buffer, dtype, count), requirements="A").reshape(shape)


def encode(array: Array) -> bytes:
    if type_name(array.dtype) == "STRING":
        strings = [item.encode() if isinstance(item, str) else item for item in array.reshape(-1).tolist()]
        offsets = np.cumsum([4 * len(strings) + 8, *map(len, strings)])
        return np.array([len(strings), *offsets], np.int32).tobytes() + b"".join(strings)
    if bits := _NARROW.get(type_name(array.dtype)):
        fields = array.astype(np.int8).reshape(-1).view(np.uint8) & ((1 << bits) - 1)
        rows = np.pad(fields, (0, -fields.size % (8 // bits))).reshape(-1, 8 // bits)
        return np.bitwise_or.reduce(rows << np.arange(0, 8, bits, dtype=np.uint8), 1).tobytes()
    return array.tobytes()
