"""The fast form of requantising to 8 bits.

Every integer rounding rule comes down to floor(accumulator * slope + intercept), except that ties away from zero
lower the intercept of negative values. NumPy evaluates that several times faster in float64 than in int64, so it is
used whenever float64 can be shown to give the same result.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.cache import prepared
from modeldbg.kernels.memory import empty
from modeldbg.kernels.quantised.fixed_point import Rounding, split_multiplier

_ROW = 2048  # NumPy is slow on shorter rows, so the channels' numbers are repeated to this length
_LIFT = 256
_BLOCK = 1 << 15  # elements that stay in cache over all the passes


@dataclass(frozen=True)
class Line:
    """Levels are raised by `_LIFT`, so that casting them floors them, and leaves the stored value in the low byte."""

    channels: int
    slope: Array
    intercept: Array
    drop: Array | None  # taken from what lies below `zero`
    zero: float
    clamp: tuple[np.int32, np.int32]
    fits_int32: bool  # for an accumulator below 2 ** 24
    dtype: np.dtype[Any]

    @np.errstate()  # which restores the buffer size
    def apply(self, accumulator: Array) -> Array:
        np.setbufsize(_ROW // 2)  # NumPy copies rows that are shorter than its buffer, which doubles their time
        out = empty(accumulator.shape, self.dtype)
        source, target, row = accumulator.reshape(-1), out.reshape(-1), self.slope.size
        step = max(_BLOCK // row, 1) * row
        size = min(step, -(-source.size // row) * row)
        real, whole = np.empty(size), np.empty(size, np.int32)
        rows, fits = real.reshape(-1, row), self.fits_int32 and accumulator.dtype == np.float32
        for start in range(0, source.size, step):
            if (left := source.size - start) < size:
                rows = rows[: -(-left // row)]
                real[left : rows.size] = 0
                real, whole = real[:left], whole[:left]
            real[:] = source[start : start + step]
            rows *= self.slope
            rows += self.intercept
            if self.drop is not None:
                rows -= (rows < self.zero) * self.drop
            whole[:] = real if fits else real.clip(0.0, 2.0 * _LIFT, out=real)
            target[start : start + step] = whole.clip(*self.clamp, out=whole)
        return out


def line_for(
    accumulator: Array,
    bias: Array | None,
    multiplier: Any,
    zero_point: Any,
    dtype: np.dtype[Any],
    low: int,
    high: int,
    rounding: Rounding,
) -> Line | None:
    """The line for channels along the last axis, or None if it would not be exact, or would not repay the work."""
    suitable = dtype.char in "bB" and not rounding.startswith("float") and isinstance(zero_point, int)
    # An accumulator in float32 is below 2 ** 24, which is what rules out a wrap when the bias is added.
    if not suitable or (bias is not None and accumulator.dtype != np.float32):
        return None
    if not isinstance(multiplier, np.ndarray) or multiplier.flags.writeable or multiplier.ndim > 1:
        return None
    terms = (zero_point, dtype, low, high, rounding, _ROW if accumulator.size > _ROW else 1)
    line = prepared(
        multiplier, (bias if bias is None else bias.tobytes(), terms), lambda: _line(bias, multiplier, *terms)
    )
    return line if line and (line.channels == 1 or accumulator.shape[-1:] == (line.channels,)) else None


def _line(
    bias: Array | None,
    multiplier: Array,
    zero: int,
    dtype: np.dtype[Any],
    low: int,
    high: int,
    rounding: Rounding,
    row: int,
) -> Line | None:
    offset = np.zeros(1) if bias is None else bias.reshape(-1).astype(np.float64)
    mantissa, exponent, offset = np.broadcast_arrays(*split_multiplier(multiplier.reshape(-1)), offset)
    if not offset.size or np.abs(offset).max() >= 2**31 - 2**24 or mantissa.min() < 0:
        return None
    slope = np.ldexp(mantissa, exponent - 31)
    # The first of two roundings moves a value up by half of the last bit that the second one sees.
    last_bit = np.ldexp(1.0, exponent) * (exponent < 0) * (rounding != "single")
    intercept = offset * slope + (zero + _LIFT + 0.5) + last_bit / 2
    drops = rounding == "double" and low < zero
    reach = np.abs(offset * slope) + 1024
    # Every term is a multiple of the slope's lowest bit, so below this size nothing is rounded at all.
    doubtful = (reach >= np.ldexp(mantissa & -mantissa, 22 + np.minimum(exponent, 0))) & (slope > 0)
    largest, levels = 2**31 if bias is None else 2**24, np.arange(low + 1, high + 1) + _LIFT
    for start in (intercept, intercept - last_bit)[: 1 + drops] if doubtful.any() else ():
        if not _clears(levels, slope[doubtful], start[doubtful], reach[doubtful] * 2.0**-50, largest):
            return None
    parts = np.array([slope, intercept, last_bit][: 2 + drops])[:, None]
    slopes, intercepts, *last_bits = parts.repeat(-(-row // slope.size), 1).reshape(len(parts), -1)
    fits = bool((slope * 2**24 + reach).max() < 2**31)
    clamp = np.int32(low + _LIFT), np.int32(high + _LIFT)
    return Line(slope.size, slopes, intercepts, last_bits[0] if drops else None, zero + _LIFT + 0.5, clamp, fits, dtype)


def _clears(levels: Array, slope: Array, intercept: Array, error: Array, largest: int) -> bool:
    """Whether no accumulator up to `largest` lands within `error` of the step up to one of `levels`."""
    crossing = (levels[:, None] - intercept) / slope
    return bool(((np.abs(crossing - np.rint(crossing)) * slope > 2 * error) | (np.abs(crossing) > largest)).all())
