"""Fixed-point arithmetic as gemmlowp defines it. Values of 16 or 32 bits are carried in int64, so nothing overflows."""

from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.cache import prepared

# How an integer is multiplied by a real number and rounded:
#   double          to 31 fractional bits and then to an integer, ties away from zero (gemmlowp)
#   double_ties_up  the same, with ties upwards (ruy)
#   single          once, ties upwards
#   float32         in float32, ties to even (XNNPACK, ONNX)
#   float64         in float64, ties away from zero (LiteRT's reference FULLY_CONNECTED)
Rounding: TypeAlias = Literal["double", "double_ties_up", "single", "float32", "float64"]
_ALMOST_HALF = {code: np.nextafter(np.dtype(code).type(0.5), 0) for code in "efd"}


def round_away(x: Any) -> Array:
    """C's round(), for floats. Adding a full half would be wrong just below a half."""
    return np.trunc(x + np.copysign(_ALMOST_HALF.get(np.result_type(x).char, 0.5), x))


def split_multiplier(multiplier: Any, bits: int = 31) -> tuple[Array, Array]:
    """(mantissa, exponent), such that multiplier is about mantissa * 2 ** (exponent - bits)."""
    if isinstance(multiplier, np.ndarray):
        return prepared(multiplier, bits, lambda: _split(multiplier, bits))
    return _split_number(multiplier, bits)


def _split(multiplier: Any, bits: int) -> tuple[Array, Array]:
    fraction, exponent = np.frexp(np.asarray(multiplier, np.float64))
    mantissa = round_away(fraction * 2.0**31).astype(np.int64)
    carry = mantissa == 1 << 31
    mantissa, exponent = mantissa >> carry, exponent.astype(np.int64) + carry
    mantissa, exponent = mantissa * (exponent >= -31), exponent * (exponent >= -31)
    return np.minimum(shift_up(mantissa, 31 - bits), (1 << bits) - 1), exponent


_split_number = lru_cache(4096)(_split)


def shift_up(x: Any, bits: Any) -> Array:
    """x / 2 ** bits, with ties upwards."""
    return (x + ((np.int64(1) << bits) >> 1)) >> bits


def shift_away(x: Any, bits: Any) -> Array:
    """x / 2 ** bits, with ties away from zero."""
    return shift_up(x - ((x < 0) & (bits > 0)), bits)


def within(x: Any, low: float, high: float) -> Array:
    """`np.clip`, which takes several times longer to start."""
    return np.minimum(np.maximum(x, low), high)


def saturate(x: Any, bits: int) -> Array:
    return within(x, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def high_product(a: Any, b: Any, bits: int = 32) -> Array:
    """The product of two fixed-point numbers of that width, rounded to that width."""
    return saturate(shift_up(np.multiply(a, b, dtype=np.int64), bits - 1), bits)


def multiply(x: Any, mantissa: Any, exponent: Any, rounding: Rounding = "double", bits: int = 31) -> Array:
    """x * mantissa * 2 ** (exponent - bits) under an integer rounding rule."""
    product = np.multiply(x, mantissa, dtype=np.int64)
    right = np.maximum(-exponent, 0) if rounding.startswith("double") else 0
    # A multiplier past 2 ** bits leaves nothing to round, and saturates whatever is not zero.
    high = shift_up(product, np.maximum(bits - exponent - right, 0))
    return shift_away(high, right) if rounding == "double" else shift_up(high, right)


def rescale(x: Any, multiplier: Any, rounding: Rounding = "double", bits: int = 31, divisor: int = 1) -> Array:
    """Integers times multiplier / divisor, rounded to int64."""
    if rounding == "float32":
        real = np.rint(np.asarray(x).astype(np.float32) * np.asarray(multiplier / divisor, np.float32))
    elif rounding == "float64":
        real = round_away(x * np.asarray(multiplier, np.float64) / divisor)
    else:
        mantissa, exponent = split_multiplier(multiplier, bits)
        if divisor > 1:
            shift = np.minimum(divisor.bit_length() - 1, 31 + exponent)  # so that the division loses few bits
            mantissa, exponent = (mantissa << shift) // divisor, exponent - shift
        return multiply(x, mantissa, exponent, rounding, bits)
    return within(real, -(2.0**62), 2.0**62).astype(np.int64)
