"""Quantised functions of one value that LiteRT works out in integers. Each maps stored values to stored values."""

import math
from typing import Literal

import numpy as np

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.quantised.fixed_point import (
    Rounding,
    high_product,
    multiply,
    rescale,
    round_away,
    saturate,
    shift_away,
    shift_up,
    split_multiplier,
)
from modeldbg.kernels.quantised.functions import inverse_square_root
from modeldbg.kernels.quantised.tables import Grid, sampled

# LiteRT's 256 samples of 65536 * sigmoid(i / 24) are tuned for interpolation. These are their offsets from the floor.
_SIGMOID_OFFSETS = (
    "01101010111111111111111111112211121211111112111111111111111111111011101011111111111110"
    "11110001100111110100011011101110110001001101010011000110101111101111001100100000010100"
    "010001101010011100000111001101101010101001011011001100110001100001110000011111000001"
)


def regrid(x: Array, source: Grid, target: Grid, rounding: Rounding, clamp: tuple[int, int] | None = None) -> Array:
    """The same real values on another grid, clamped."""
    return target.store(rescale(source.steps(x), target.ratio(source.scale), rounding), clamp)


def regrid_in_float(x: Array, source: Grid, target: Grid, rounding: Rounding) -> Array:
    """How a concatenation moves its parts onto one grid, under every rule."""
    ratio = source.scale * (1 / target.scale)
    return target.store(round_away(x.astype(np.float32) * ratio - source.zero * ratio))


def leaky_relu(x: Array, source: Grid, target: Grid, rounding: Rounding, alpha: float) -> Array:
    steps = source.steps(x)
    below = rescale(steps, target.ratio(source.scale, abs(alpha)), rounding) * (-1 if alpha < 0 else 1)
    return np.where(steps < 0, target.store(below), regrid(x, source, target, rounding))


def absolute(x: Array, source: Grid, target: Grid, rounding: Rounding) -> Array:
    return target.store(rescale(np.abs(source.steps(x)), target.ratio(source.scale), rounding))


def square_root(x: Array, source: Grid, target: Grid, rounding: Rounding) -> Array:
    """LiteRT truncates here, under every rule."""
    root = np.sqrt(source.scale * np.maximum(source.steps(x), 0).astype(np.float32))
    return target.store(np.trunc(root / target.scale))


def reciprocal_root(x: Array, source: Grid, target: Grid, rounding: Rounding) -> Array:
    if source.dtype.itemsize > 1:
        top = 32767 * target.scale
        return sampled(x, source, target, rounding, lambda real: np.where(real > 0, 1 / np.sqrt(real), top))
    steps = source.steps(x)
    mantissa, exponent = inverse_square_root(steps)
    root = multiply(1, mantissa, exponent + 20)
    mantissa, exponent = split_multiplier(1 / float(np.sqrt(source.scale) * target.scale))
    stored = target.store(multiply(root, mantissa, exponent - 20, rounding))
    return np.where(steps > 0, stored, integer_range(target.dtype)[1]).astype(target.dtype)


def hard_swish(x: Array, source: Grid, target: Grid, rounding: Rounding) -> Array:
    """x times a ramp from 0 at -3 to 1 at 3, all in 16 bits."""
    fine, scale = source.steps(x) << 7, source.scale / 128
    if rounding.startswith("float"):
        real = fine * scale
        return target.store(np.rint(real * np.clip(real / 6 + 0.5, 0, 1) / target.scale))
    gain, gain_exponent = split_multiplier(scale / target.scale, 15)
    slope, exponent = split_multiplier(scale / np.float32(3 / 32768), 15)
    if exponent > 0:
        ramp = saturate(high_product(saturate(fine << (exponent - 1), 16), slope, 16) << 1, 16)
    else:
        ramp = shift_away(high_product(fine, slope, 16), -exponent)
    product = ((ramp + 32768) >> 1) * high_product(fine, gain, 16)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return target.store(shift_away(truncated << max(gain_exponent, 0), max(-gain_exponent, 0)))


def s_curve(x: Array, source: Grid, target: Grid, rounding: Rounding, curve: Literal["sigmoid", "tanh"]) -> Array:
    """The 16-bit sigmoid and tanh, which interpolate in one table."""
    steps = source.steps(x)
    if rounding.startswith("float"):
        real = steps * float(source.scale)
        return target.store(np.rint((np.tanh(real) if curve == "tanh" else (np.tanh(real / 2) + 1) / 2) / target.scale))
    scaled, bits = _in_thirds(steps, float(source.scale), curve), 8 if curve == "tanh" else 9
    offsets = np.array([int(digit) for digit in _SIGMOID_OFFSETS])
    table = np.floor(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64) + offsets
    place, part = np.divmod(np.abs(scaled), 1 << bits)
    inside = np.minimum(place, 254)
    height = (table[inside] << bits) + part * (table[inside + 1] - table[inside])
    if curve == "tanh":
        height = np.where(place < 255, height, 0xFFFF << 8) - (1 << 23)
        return (np.where(scaled >= 0, height + 128, 127 - height) >> 8).astype(np.int16)
    height = np.where(place < 255, height, 0x7FFF << 10)
    return (np.where(scaled >= 0, height + 512, (1 << 25) - height + 511) >> 10).astype(np.int16)


def _in_thirds(steps: Array, scale: float, curve: str) -> Array:
    """Real values in units of 1 / (3 * 4096)."""
    power = math.log2(scale * 4096)
    if abs(power - round(power)) < 1e-3 and round(power) in ((0, 1) if curve == "tanh" else (0,)):
        return steps * (3 << round(power))
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return shift_up(steps * int(multiplier), shift)


def gelu_by_erf(x: Array) -> Array:
    """A table entry can hang on the last bit, so the float kernel's fast polynomial will not do."""
    tail = np.array([math.erfc(value) for value in (x * np.float32(-math.sqrt(0.5))).tolist()], np.float32)
    return 0.5 * x * tail


def gelu_by_tanh(x: Array) -> Array:
    inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
    return 0.5 * x * (1 + np.tanh(inner, dtype=np.float64).astype(np.float32))


def exp(x: Array) -> Array:
    return np.exp(x, dtype=np.float64).astype(np.float32)


def log(x: Array, source: Grid, target: Grid, rounding: Rounding) -> Array:
    """What has no logarithm gets the lowest value."""
    bottom = (integer_range(target.dtype)[0] - target.zero) * target.scale
    return sampled(
        x, source, target, rounding, lambda r: np.where(r > 0, np.log(r, dtype=float).astype(r.dtype), bottom)
    )
