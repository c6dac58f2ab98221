"""exp, reciprocal, square root, sigmoid and tanh in fixed point, with the roundings of gemmlowp and LiteRT.

A number of `bits` bits with `whole` integer bits is stored as its value times 2 ** (bits - 1 - whole).
"""

import math
from functools import cache

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.quantised.fixed_point import high_product, saturate, shift_away, shift_up


def bit_length(x: Array) -> Array:
    return np.frexp(x)[1].astype(np.int64)


def _constant(value: float, bits: int, whole: int = 0) -> Array:
    """The 16-bit constants are rounded from the 32-bit ones."""
    return shift_away(np.int64(round(value * 2 ** (31 - whole))), 32 - bits)


def exp_of_negative(x: Array, whole: int, bits: int = 32) -> Array:
    """exp(x) for x <= 0, with no integer bits: a series for the part within a quarter, times a factor for each bit."""
    fraction = bits - 1 - whole
    quarter = 1 << (fraction - 2)
    near = (x & (quarter - 1)) - quarter
    t = saturate(near << whole, bits) + (1 << (bits - 4))  # measured from -1/8
    square = high_product(t, t, bits)
    higher = shift_away(high_product(square, square, bits), 2) + high_product(square, t, bits)
    series = t + shift_away(high_product(higher, _constant(1 / 3, bits), bits) + square, 1)
    centre = _constant(math.exp(-1 / 8), bits)
    result = saturate(centre + high_product(centre, series, bits), bits)
    for power in range(-2, min(whole, 5)):
        smaller = high_product(result, _constant(math.exp(-(2.0**power)), bits), bits)
        result = np.where((near - x) >> (fraction + power) & 1, smaller, result)
    return np.select([x == 0, x < -(32 << fraction)], [(1 << (bits - 1)) - 1, 0], result)


def _two_over_one_plus(x: Array, bits: int) -> Array:
    """2 / (1 + x) for x in [0, 1], with two integer bits, by three Newton-Raphson steps."""
    half = (x + (1 << (bits - 1))) >> 1
    guess = _constant(48 / 17, bits, 2) + high_product(half, _constant(-32 / 17, bits, 2), bits)
    for _ in range(3):
        shortfall = (1 << (bits - 3)) - high_product(half, guess, bits)
        guess = guess + saturate(high_product(guess, shortfall, bits) << 2, bits)
    return guess


def reciprocal(x: Array, whole: int) -> tuple[Array, Array]:
    """(mantissa, shift), where 1 / x = mantissa / 2 ** (31 + shift), for positive x."""
    spare = 32 - bit_length(x)
    return saturate(_two_over_one_plus((x << spare) - (1 << 31), 32) << 1, 32), whole - spare


def inverse_square_root(x: Array) -> tuple[Array, Array]:
    """(mantissa, exponent) of 1 / sqrt(x), for integers. Below 2 it is 1."""
    pairs = (29 - bit_length(np.maximum(x, 2))) // 2
    scaled = np.where(pairs < 0, x >> 2, x << 2 * np.maximum(pairs, 0))  # within [2 ** 27, 2 ** 29)
    half, guess = shift_away(scaled >> 1, 1), np.full(x.shape, 1 << 28)
    for _ in range(5):
        cube = saturate(high_product(high_product(guess, guess), guess) << 6, 32)
        guess = saturate((high_product(3 << 27, guess) - high_product(half, cube)) << 3, 32)
    mantissa, exponent = high_product(guess, _constant(math.sqrt(0.5), 32)), pairs - 11
    mantissa, exponent = mantissa << np.maximum(exponent, 0), np.minimum(exponent, 0)
    return np.where(x <= 1, 2**31 - 1, mantissa), np.where(x <= 1, 0, exponent)


def _all_int16() -> Array:
    """In the order that lets a negative value be its own index."""
    return np.arange(1 << 16).astype(np.int16).astype(np.int64)


@cache
def sigmoid_table() -> Array:
    """The sigmoid, with no integer bits, of every 16-bit number with three."""
    x = _all_int16()
    positive = saturate(_two_over_one_plus(exp_of_negative(-np.abs(x), 3, 16), 16) << 1, 16)
    return np.select([x > 0, x < 0], [positive, 32767 - positive], 1 << 14)


@cache
def tanh_table(whole: int) -> Array:
    """The tanh, with no integer bits, of every 16-bit number with `whole`."""
    x = _all_int16()
    ratio = _two_over_one_plus(exp_of_negative(-np.abs(x), whole + 1, 16), 16) - (1 << 13)
    return np.sign(x) * saturate(ratio << 2, 16)


def interpolate(x: Array, table: Array) -> Array:
    """Look 16-bit values up in a table of 513 evenly spaced ones."""
    place = (x >> 7) + 256
    return table[place] + shift_up((table[place + 1] - table[place]) * (x & 127), 7)


def logarithm(x: Array) -> Array:
    """log(x) for x >= 1, from 12 integer bits to 5: a multiple of log(2) / 2, plus a rational function of the rest."""
    root_half, fourth_root = _constant(0.5**0.5, 32), 2**0.25
    spare, spare_if_scaled = 31 - bit_length(x), 31 - bit_length(high_product(x, root_half))
    rest = np.minimum(saturate(high_product(x << spare, root_half) << 1, 32), saturate(x << spare_if_scaled, 32))
    quarters = np.maximum(4 * (11 - spare) + 1, 4 * (12 - spare_if_scaled) - 1)
    centre = _constant(1 / fourth_root, 32)
    mean, gap = (rest + centre + 1) >> 1, 2 * (rest - centre)
    square = high_product(gap, gap)
    a, b, c, d = (_constant(k * fourth_root, 32) for k in (11 / 240, 2**0.5 - 1, 1 / 20, 1 / 4))
    above = high_product(gap, rest) + high_product(high_product(gap, square), a)
    below = high_product(mean, b + gap + high_product(c, square)) + high_product(d, gap)
    ratio = high_product(shift_away(above, 6), saturate(_two_over_one_plus(below, 32) << 1, 32))
    return saturate((high_product(quarters << 23, _constant(math.log(2), 32)) + ratio) << 1, 32)
