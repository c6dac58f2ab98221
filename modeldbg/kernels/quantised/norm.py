"""Quantised softmax and normalisations, over the last axis."""

from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels import norm
from modeldbg.kernels.arithmetic import divide
from modeldbg.kernels.quantised.fixed_point import (
    high_product,
    multiply,
    rescale,
    saturate,
    shift_away,
    shift_up,
    split_multiplier,
)
from modeldbg.kernels.quantised.functions import (
    bit_length,
    exp_of_negative,
    interpolate,
    inverse_square_root,
    logarithm,
    reciprocal,
)
from modeldbg.kernels.quantised.tables import Grid, coarse_table

# The reference kernels stay in integers; the optimised ones take the exponentials in float32.
Arithmetic: TypeAlias = Literal["fixed_point", "float32"]
_INT16 = np.dtype(np.int16)


def softmax_levels(
    x: Array, *, source: Grid, target: Grid, beta: float = 1.0, rounding: Arithmetic = "fixed_point"
) -> Array:
    below = np.subtract(x.max(-1, keepdims=True), x, dtype=np.int32)
    if rounding == "float32":
        return target.store(np.rint(norm.softmax(_real(below, source), axes=(-1,), beta=beta) / target.scale))
    if x.itemsize == 2:
        return _softmax_16(below, float(source.scale) * beta)
    _, powers = _exponentials(float(source.scale) * beta)
    # The sum has 12 integer bits.
    inverse, shift = reciprocal(shift_away(powers, 12)[below].sum(-1, keepdims=True), 12)
    bits = 8 * target.dtype.itemsize
    shares = shift_up(high_product(inverse, powers[below]), shift + 31 - bits)
    return target._replace(zero=np.iinfo(target.dtype).min).store(shares)


def log_softmax_levels(x: Array, *, source: Grid, target: Grid, rounding: Arithmetic = "fixed_point") -> Array:
    """The result has steps of 1 / 16, with zero at the top."""
    below = np.subtract(x.max(-1, keepdims=True), x, dtype=np.int32)
    if rounding == "float32":
        return target.store(np.rint(norm.log_softmax(_real(below, source), axes=(-1,)) / target.scale))
    exponents, powers = _exponentials(float(source.scale))
    total = shift_away(powers, 12)[below].sum(-1, keepdims=True)
    return target.store(shift_away(exponents[below] - logarithm(total), 22))


def _real(below: Array, source: Grid) -> Array:
    return below.astype(np.float32) * -source.scale


@lru_cache(256)
def _exponentials(scale: float) -> tuple[Array, Array]:
    """For each distance below the peak: the exponent, with 5 integer bits, and its exponential."""
    mantissa, shift = split_multiplier(min(scale * 2**26, 2**31 - 1))
    below = np.arange(256)
    counted = below <= np.ldexp(31.0, 26 - shift)
    exponents = np.where(counted, multiply(-below, mantissa, shift), -(2**31))
    return exponents, exp_of_negative(exponents, 5) * counted


def _softmax_16(below: Array, scale: float) -> Array:
    exponentials, reciprocals = _tables_16()
    powers = interpolate(saturate(rescale(-below, scale / (10 / 65535)) + 32767, 16), exponentials)
    total = powers.sum(-1, keepdims=True)
    length = bit_length(total)
    inverse = interpolate(saturate(shift_up(total << (31 - length), 14) - (3 << 15), 16), reciprocals)
    return np.clip(shift_up(powers * inverse, length - 1), 0, 32767).astype(np.int16)


@cache
def _tables_16() -> tuple[Array, Array]:
    """exp(x) on [-10, 0], and 1 / (1 + x) on [0, 1]."""
    step: Any = np.float64(1 / 65535)  # unlike the other tables, these are worked out in float64
    unit = Grid(2 * step, 0, _INT16)
    return (
        coarse_table(np.exp, Grid(10 * step, 32767, _INT16), unit),
        coarse_table(lambda x: 1 / (1 + x), Grid(step, -32768, _INT16), unit),
    )


def l2_normalise_levels(x: Array, *, source: Grid, target: Grid) -> Array:
    """The result has steps of 1 / 128."""
    steps = source.steps(x)
    mantissa, exponent = inverse_square_root(np.square(steps).sum(-1, keepdims=True))
    if target.dtype.kind == "u":
        return target.store(multiply(steps << 7, mantissa, exponent))
    return target.store(multiply(steps, mantissa, exponent + 7))


def layer_norm_levels(x: Array, weights: Array, bias: Array, *, scale: np.float32) -> Array:
    """The 16-bit layer norm of an LSTM gate. `scale` is that of `weights`; the result has 3 integer bits."""
    count = x.shape[-1]
    mean = divide(1024 * x.sum(-1, keepdims=True), np.asarray(count))
    variance = divide(np.square(x).sum(-1, keepdims=True) * (2**20 // count) - mean * mean, np.asarray(2**20))
    variance = np.where(variance < 1, max(1, int(10000 * scale)), variance)
    weighted = multiply(1024 * x - mean, *inverse_square_root(variance)) * weights + bias
    return saturate(rescale(shift_away(weighted, 10), float(scale) * 4096), 16)
