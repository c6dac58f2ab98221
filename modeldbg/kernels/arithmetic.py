"""Elementwise arithmetic and rounding."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.accumulate import NO_CLAMP, Clamp, clamp_in_place
from modeldbg.kernels.memory import empty


def binary(a: Array, b: Array, *, operation: np.ufunc, clamp: Clamp = NO_CLAMP) -> Array:
    """`operation(a, b)` with broadcasting, clamped."""
    a, b = np.asarray(a), np.asarray(b)
    if operation is np.power and a.dtype.kind == "f" and b.size == 1 and b.item() != 2 and b.item() % 1 == 0:
        # NumPy takes a hundred times longer over a negative base, as in the cube of a GELU.
        magnitude = np.power(np.abs(a), b)
        return clamp_in_place(np.asarray(np.copysign(magnitude, a) if b.item() % 2 else magnitude), clamp)
    if a.size * b.size < 1 << 14 or (a.size < 1 << 14 and a.shape == b.shape):
        return clamp_in_place(np.asarray(operation(a, b)), clamp)
    dtype = operation.resolve_dtypes((a.dtype, b.dtype, None))[2]
    return clamp_in_place(operation(a, b, out=empty(np.broadcast(a, b).shape, dtype)), clamp)


def unary(x: Array, *, operation: np.ufunc) -> Array:
    """`operation(x)`, into a recycled buffer."""
    return operation(x, out=empty(x.shape, operation.resolve_dtypes((x.dtype, None))[1]))


def divide(a: Array, b: Array, *, integer: Literal["truncate", "floor"] = "truncate") -> Array:
    """`a / b`. `integer` says which way a quotient of integers is rounded."""
    if a.dtype.kind not in "iu":
        return binary(a, b, operation=np.divide)
    remainder = modulo(a, b, sign="dividend" if integer == "truncate" else "divisor")
    return binary(a - remainder if integer == "truncate" else a, b, operation=np.floor_divide)


def modulo(a: Array, b: Array, *, sign: Literal["dividend", "divisor"]) -> Array:
    """The remainder of `a / b`, with the sign of one of them."""
    if a.dtype.kind in "iu" and a.size and not b.all():
        raise InputError("it divides an integer by zero. Check the inputs' range")
    return binary(a, b, operation=np.fmod if sign == "dividend" else np.mod)


def round_to_integer(x: Array, *, ties: Literal["even", "away", "up"]) -> Array:
    """The nearest whole numbers, still as floats."""
    nearest = np.rint(x)
    if ties == "even":
        return np.asarray(nearest)
    # Adding a half first would round 0.49999997 up, so only true ties are moved.
    moved = x + np.copysign(0.5, x) if ties == "away" else x + 0.5
    return np.where(np.abs(x - nearest) == 0.5, moved, nearest)


def narrow(x: Array, *, dtype: DTypeLike) -> Array:
    """Round a result to the narrower float type that the file declares for it."""
    return x.astype(dtype, copy=False)


def to_integers(x: Array, *, dtype: DTypeLike, rounding: Literal["even", "truncate"] = "even") -> Array:
    """A float result rounded and saturated, where the format does not say how."""
    return (np.rint if rounding == "even" else np.trunc)(x).clip(*integer_range(dtype)).astype(dtype)
