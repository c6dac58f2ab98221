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
_BLOCK = 1 << 15  # elements that stay in cache over all the passes


@dataclass(frozen=True)
class Line:
    """Levels are counted from the type's lowest value, so that casting them floors them."""

    channels: int
    slope: Array
    intercept: Array
    drop: Array | None  # taken from what lies below `zero`
    zero: float
    low: float
    high: float
    fits_int32: bool  # for an accumulator below 2 ** 24
    dtype: np.dtype[Any]

    def apply(self, accumulator: Array) -> Array:
        out = empty(accumulator.shape, np.uint8)
        source, target, row = accumulator.reshape(-1), out.reshape(-1), self.slope.size
        step = max(_BLOCK // row, 1) * row
        work = np.empty(min(step, -(-source.size // row) * row))
        rows = work.reshape(-1, row)
        # Clamping is quicker in int32, where that can hold every result.
        whole = np.empty(work.size, np.int32) if self.fits_int32 and accumulator.dtype == np.float32 else None
        low, high = map(np.float64 if whole is None else np.int32, (self.low, self.high))
        for start in range(0, source.size, step):
            levels = work[: source.size - start]
            levels[:] = source[start : start + step]
            if levels.size < work.size:
                rows = rows[: -(-levels.size // row)]
                work[levels.size : rows.size] = 0
            rows *= self.slope
            rows += self.intercept
            if self.drop is not None:
                rows -= (rows < self.zero) * self.drop
            if whole is not None:
                whole[: levels.size], levels = levels, whole[: levels.size]
            target[start : start + step] = levels.clip(low, high, out=levels)
        if self.dtype.kind == "i":
            target ^= 0x80
        return out.view(self.dtype)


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
    origin = -128 if dtype.kind == "i" else 0
    slope = np.ldexp(mantissa, exponent - 31)
    # The first of two roundings moves a value up by half of the last bit that the second one sees.
    last_bit = np.ldexp(1.0, exponent) * (exponent < 0) * (rounding != "single")
    intercept = offset * slope + (zero - origin + 0.5) + last_bit / 2
    drops = rounding == "double" and low < zero
    reach = np.abs(offset * slope) + 1024
    # Every term is a multiple of the slope's lowest bit, so below this size nothing is rounded at all.
    doubtful = (reach >= np.ldexp(mantissa & -mantissa, 22 + np.minimum(exponent, 0))) & (slope > 0)
    largest = 2**31 if bias is None else 2**24
    for start in (intercept, intercept - last_bit)[: 1 + drops] if doubtful.any() else ():
        if not _clears_every_level(slope[doubtful], start[doubtful], reach[doubtful] * 2.0**-50, largest):
            return None
    parts = np.array([slope, intercept, last_bit][: 2 + drops])[:, None]
    slopes, intercepts, *last_bits = parts.repeat(-(-row // slope.size), 1).reshape(len(parts), -1)
    fits = bool((slope * 2**24 + reach).max() < 2**31)
    limits = (zero - origin + 0.5, float(low - origin), float(high - origin))
    return Line(slope.size, slopes, intercepts, last_bits[0] if drops else None, *limits, fits, dtype)


def _clears_every_level(slope: Array, intercept: Array, error: Array, largest: int) -> bool:
    """Whether no accumulator up to `largest` lands within `error` of the step from one level to the next."""
    crossing = (np.arange(1, 256)[:, None] - intercept) / slope
    return bool(((np.abs(crossing - np.rint(crossing)) * slope > 2 * error) | (np.abs(crossing) > largest)).all())
