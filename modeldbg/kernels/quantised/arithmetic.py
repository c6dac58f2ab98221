"""Quantised arithmetic on two tensors, and the division that ends an average."""

from functools import lru_cache
from typing import Literal

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.quantised.fixed_point import Rounding, high_product, multiply, rescale, split_multiplier
from modeldbg.kernels.quantised.functions import bit_length, reciprocal
from modeldbg.kernels.quantised.tables import Grid, look_up


def align(x: Array, *, grid: Grid, unit: float, headroom: int) -> Array:
    """Stored values as whole multiples of unit / 2 ** headroom, in float64, so that two tensors can be added."""
    return look_up(x, _aligned(grid, unit, headroom))


@lru_cache(512)
def _aligned(grid: Grid, unit: float, headroom: int) -> Array:
    steps = grid.steps(grid.every_value()) << headroom
    return freeze(rescale(steps, float(grid.scale) / unit).astype(np.float64))


def divide_levels(
    a: Array, b: Array, *, multiplier: float, target: Grid, clamp: tuple[int, int], rounding: Rounding = "double"
) -> Array:
    """a / b * multiplier, for steps from zero, through a fixed-point reciprocal."""
    if not b.all():
        raise InputError("it divides a quantised value by zero. Check the inputs' range")
    a, b = a * np.sign(b), np.abs(b)
    inverse, shift = reciprocal(b, 31)
    headroom = 31 - bit_length(np.where(a < 0, -a - 1, a))
    mantissa, exponent = split_multiplier(multiplier)
    quotient = high_product(a << headroom, inverse)
    return target.store(multiply(quotient, mantissa, np.maximum(exponent - shift - headroom, -40), rounding), clamp)


def divide_sums(sums: Array, divisors: Array, *, zero_point: int, rounding: Literal["away", "even"] = "away") -> Array:
    """The rounded mean of stored values. Ties go away from stored zero, or to an even step from the zero point."""
    if rounding == "even":
        return np.rint(sums / divisors - zero_point).astype(np.int64) + zero_point
    return np.sign(sums) * ((np.abs(sums) + divisors // 2) // divisors)
