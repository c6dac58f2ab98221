"""Into, out of and between quantised types."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.arithmetic import binary
from modeldbg.kernels.memory import empty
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
    rank = accumulator.ndim
    multiplier, zero_point = _along(multiplier, axis, rank), _along(zero_point, axis, rank)
    offset = 0 if bias is None else _along(bias, axis, rank)
    if rounding == "float32" and accumulator.dtype == np.float32 and np.abs(offset, dtype=float).max(initial=0) < 2**24:
        # Both terms are exact in float32, so their sum is rounded just as the integer sum would be.
        real = np.add(accumulator, np.float32(offset), out=empty(accumulator.shape, np.float32))
        real *= np.float32(multiplier / divisor)
        return _stored(np.rint(real, out=real), zero_point, dtype, low, high)
    if rounding == "float64":
        real = np.add(accumulator, offset, out=empty(accumulator.shape, np.float64), dtype=np.float64)
        real *= multiplier
        return _stored(np.asarray(round_away(real / divisor if divisor > 1 else real)), zero_point, dtype, low, high)
    total = accumulator.astype(np.int64) + offset
    if multiplier_bits == 31:
        total = total.astype(np.int32)  # runtimes let a huge bias wrap round
    levels = rescale(total, multiplier, rounding, multiplier_bits, divisor)
    return np.asarray(within(levels + zero_point, low, high)).astype(dtype)


def _stored(steps: Array, zero_point: Any, dtype: DTypeLike, low: int, high: int) -> Array:
    """Whole floats, which are overwritten, as saturated stored values. NaN becomes the lowest value, as on x86."""
    out = empty(steps.shape, dtype)
    if steps.itemsize < 2 * out.itemsize or steps.itemsize < 4:
        steps = steps.astype(np.float64)
    number = steps.dtype.type
    steps += np.asarray(zero_point).astype(number)
    steps.clip(number(low), number(min(high, 2**62)), out=steps)
    if steps.size and np.isnan(steps.max()):
        np.fmax(steps, low, out=steps)
    np.copyto(out, steps, casting="unsafe")
    return out


def _along(values: Any, axis: int, rank: int) -> Any:
    """What needs no new shape is given back itself, so that what was worked out from it is found again."""
    array = np.asarray(values)
    if array.ndim <= rank and (array.ndim != 1 or axis in (-1, rank - 1)):
        return values
    if array.size == 1:
        return array.reshape(())
    return array.reshape((-1,) + (1,) * (rank - 1 - axis % rank)) if array.ndim == 1 else array


def quantise(
    x: Array, *, scale: Any, zero_point: Any, dtype: DTypeLike, rounding: Literal["even", "away"] = "even"
) -> Array:
    """saturate(round(x / scale) + zero_point)."""
    real = binary(x, np.asarray(scale, np.result_type(x, scale, np.float16)), operation=np.divide)
    steps = np.rint(real, out=real) if rounding == "even" else np.asarray(round_away(real))
    return _stored(steps, zero_point, dtype, *integer_range(dtype))


def dequantise(x: Array, *, scale: Any, zero_point: Any) -> Array:
    """(x - zero_point) * scale, as float32."""
    work = np.float32 if x.itemsize <= 2 else np.float64
    real = empty(x.shape, work)
    np.copyto(real, x, casting="unsafe")
    real -= np.asarray(zero_point).astype(work)
    real *= np.asarray(scale).astype(work)
    return real.astype(np.float32, copy=False)
