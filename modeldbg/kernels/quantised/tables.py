"""Functions of one quantised value, as look-up tables."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.quantised.fixed_point import Rounding, round_away
from modeldbg.kernels.quantised.functions import interpolate


class Grid(NamedTuple):
    """A per-tensor quantised type. The scale stays float32, which is what float kernels compute in."""

    scale: np.float32
    zero: int
    dtype: np.dtype[Any]

    def ratio(self, *scales: float | np.float32) -> float:
        """The multiplier that brings the product of `scales` onto this grid. In float32 it would miss some ties."""
        return math.prod(map(float, scales)) / float(self.scale)

    def store(self, steps: Array, clamp: tuple[int, int] | None = None) -> Array:
        """Steps from zero as stored values, saturating."""
        return np.asarray(np.clip(steps + self.zero, *(clamp or integer_range(self.dtype)))).astype(self.dtype)

    def steps(self, stored: Array) -> Array:
        return np.subtract(stored, self.zero, dtype=np.int64)

    def every_value(self) -> Array:
        """In the order of their bits, which is the order of a table."""
        return np.arange(1 << 8 * self.dtype.itemsize).astype(self.dtype)


def look_up(x: Array, table: Array) -> Array:
    """`table` has an entry for each bit pattern of `x`."""
    if x.itemsize == table.itemsize == 1 and x.size:
        # Unlike `take`, this does not first widen the indices.
        return np.frombuffer(bytearray(x.data).translate(table.tobytes()), table.dtype).reshape(x.shape)
    return np.asarray(table.take(x.view(f"u{x.itemsize}"), mode="clip"))


def sampled(x: Array, source: Grid, target: Grid, rounding: Rounding, function: Callable[[Array], Array]) -> Array:
    """A float32 function of stored values. For 16 bits, integer kernels only interpolate it."""
    if source.dtype.itemsize > 1 and not rounding.startswith("float"):
        return interpolate(x.astype(np.int64), coarse_table(function, source, target)).astype(target.dtype)
    real = function(source.scale * source.steps(x).astype(np.float32))
    return target.store(np.nan_to_num(round_away(real * (1 / target.scale))).astype(np.float64))


def coarse_table(function: Callable[[Array], Array], source: Grid, target: Grid) -> Array:
    """513 samples, each moved by half the error that interpolation would make in the middle of its segment."""
    ends = np.array([-32768, 32767], np.float32)
    (first, last), (least, most) = (g.scale * (ends - g.zero) for g in (source, target))
    step, gain = (last - first) / 512, 65536 / (most - least)
    points = first + np.arange(513, dtype=np.float32) * step
    exact = function(points) * gain
    levels = round_away(exact[:-1])
    error = round_away((exact[1:] + levels) / 2) - round_away(function(points[:-1] + step / 2) * gain)
    table = np.append(levels - round_away(error / 2), round_away(function(np.array([last])) * gain))
    return np.clip(np.nan_to_num(table), -32768, 32767).astype(np.int64)


def map_levels(
    x: Array,
    *,
    function: Callable[..., Array],
    source: Grid,
    target: Grid,
    arguments: tuple[Any, ...] = (),
    rounding: Rounding = "double",
) -> Array:
    """`function(x, source, target, rounding, *arguments)`, through a table that is built once."""
    return look_up(x, _table(function, source, target, rounding, arguments))


@lru_cache(1024)
def _table(
    function: Callable[..., Array], source: Grid, target: Grid, rounding: Rounding, arguments: tuple[Any, ...]
) -> Array:
    return function(source.every_value(), source, target, rounding, *arguments)
