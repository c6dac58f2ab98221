"""Into, out of and between quantised types."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.quantised.fixed_point import Rounding, rescale, round_away, within
from modeldbg.kernels.quantised.line import line_for


def requantise(
    accumulator: Array,
    bias: Array | None = None,
    *,
    multiplier: Any,
    axis: int = -1,
    zero_point: Any,
    dtype: DTypeLike,
    clamp: tuple[int, int] | None = None,
    rounding: Rounding = "double",
    multiplier_bits: int = 31,
    divisor: int = 1,
) -> Array:
    """clamp(round((accumulator + bias) * multiplier / divisor) + zero_point).

    The accumulator holds whole numbers, in any type. `bias` and `multiplier` are scalars, or run along `axis`.
    A 64-bit accumulator leaves room for only 15 `multiplier_bits`.
    """
    low, high = clamp or integer_range(dtype)
    if multiplier_bits == 31 and divisor == 1 and axis in (-1, accumulator.ndim - 1):
        line = line_for(accumulator, bias, multiplier, zero_point, np.dtype(dtype), low, high, rounding)
        if line:
            return line.apply(accumulator)
    total = accumulator.astype(np.int64)
    if bias is not None:
        total = total + _along(bias, axis, total.ndim)
    if multiplier_bits == 31 and rounding != "float64":
        total = total.astype(np.int32)  # runtimes let a huge bias wrap round
    levels = rescale(total, _along(multiplier, axis, total.ndim), rounding, multiplier_bits, divisor)
    return np.asarray(within(levels + _along(zero_point, axis, total.ndim), low, high)).astype(dtype)


def _along(values: Any, axis: int, rank: int) -> Any:
    """What needs no new shape is given back itself, so that what was worked out from it is found again."""
    array = np.asarray(values)
    if not array.ndim or (rank and array.ndim == 1 and axis in (-1, rank - 1)):
        return values
    if array.size == 1:
        return array.reshape(())
    return array.reshape((-1,) + (1,) * (rank - 1 - axis % rank)) if array.ndim == 1 else array


def quantise(
    x: Array, *, scale: Any, zero_point: Any, dtype: DTypeLike, rounding: Literal["even", "away"] = "even"
) -> Array:
    """saturate(round(x / scale) + zero_point). NaN becomes the lowest value, as on x86."""
    low, high = integer_range(dtype)
    levels = (np.rint if rounding == "even" else round_away)(x / scale)
    work = np.float32 if np.dtype(dtype).itemsize <= 2 else np.float64
    levels = np.add(levels, np.asarray(zero_point).astype(work), dtype=work)
    return np.asarray(np.fmin(np.fmax(levels, low), high)).astype(dtype)


def dequantise(x: Array, *, scale: Any, zero_point: Any) -> Array:
    """(x - zero_point) * scale, as float32."""
    work = np.float32 if x.itemsize <= 2 else np.float64
    real = x.astype(work)
    real -= np.asarray(zero_point).astype(work)
    real *= np.asarray(scale).astype(work)
    return real.astype(np.float32, copy=False)
