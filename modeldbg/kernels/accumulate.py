"""The stages that convolutions and matrix products share: the type to sum in, then bias and clamp."""

import math
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.cache import prepared
from modeldbg.kernels.memory import contiguous, empty

Clamp: TypeAlias = tuple[float, float]
ZeroPoints: TypeAlias = tuple[ArrayLike, ArrayLike]

NO_CLAMP: Clamp = (-math.inf, math.inf)
_FLOAT32, _FLOAT64, _INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)


def float_type(*arrays: Array) -> np.dtype[Any]:
    """The type to compute in: float32, unless an operand is float64."""
    for array in arrays:
        if array.dtype == _FLOAT64:
            return _FLOAT64
    return _FLOAT32


def exact_type(x: Array, x_zero: Array, weights: Array, weight_zero: Array, axes: tuple[int, ...]) -> np.dtype[Any]:
    """The fastest type that holds every partial sum of (x - x_zero) * (weights - weight_zero) over `axes` exactly."""

    def largest_sum() -> float:
        magnitudes = np.abs(centred(weights, weight_zero, _FLOAT32 if weights.itemsize <= 2 else _FLOAT64))
        return float(magnitudes.sum(axes, _FLOAT64).max(initial=0))

    low, high = integer_range(x.dtype)
    zeros = x_zero.reshape(-1).tolist()
    bound = max(high - min(zeros), max(zeros) - low) * prepared(weights, (axes, tag_of(weight_zero)), largest_sum)
    return _FLOAT32 if bound <= 2**24 else _FLOAT64 if bound < 2**53 else _INT64


def tag_of(zero: Array) -> Hashable:
    """A zero point as part of a cache tag."""
    return zero.dtype, zero.shape, zero.tobytes()


def centred(x: Array, zero: Array, dtype: np.dtype[Any]) -> Array:
    """`x - zero` in C order. Both are converted to `dtype` first, so nothing wraps."""
    if not np.count_nonzero(zero):
        return contiguous(x, dtype)
    out = empty(x.shape, dtype)
    np.copyto(out, x, casting="unsafe")
    out -= zero.astype(dtype)
    return out


def add_along_rows(out: Array, bias: Array) -> None:
    """Add a vector along the last axis, in place. A short one is repeated first, as NumPy is slow on short rows."""
    repeats = 2048 // max(bias.size, 1)
    if repeats < 2 or out.size < 8192 or bias.shape != out.shape[-1:] or not out.flags.c_contiguous:
        out += bias
        return
    row = prepared(bias, "repeated", lambda: np.tile(bias, repeats))
    flat = out.reshape(-1)
    whole = flat.size - flat.size % row.size
    body, tail = flat[:whole].reshape(-1, row.size), flat[whole:]
    body += row
    tail += row[: tail.size]


def clamp_in_place(out: Array, clamp: Clamp) -> Array:
    """Limit `out` to the range. NaN stays NaN."""
    low, high = clamp
    if low == -math.inf and high == math.inf:
        return out
    if out.dtype.kind in "iu":
        least, most = integer_range(out.dtype)
        low, high = int(max(low, least)), int(min(high, most))
    return out.clip(out.dtype.type(low), out.dtype.type(high), out=out)
