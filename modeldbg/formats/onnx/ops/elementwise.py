"""Arithmetic, comparison and logic, one element at a time."""

from functools import reduce
from typing import Literal

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.graph import Array
from modeldbg.kernels import activation, arithmetic
from modeldbg.limits import check_size

op = OpTable()

_UNARY = {
    "Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt, "Exp": np.exp,
    "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p, "Floor": np.floor, "Ceil": np.ceil, "Sin": np.sin,
    "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Sinh": np.sinh,
    "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
    "Not": np.logical_not, "BitwiseNot": np.invert,
}  # fmt: skip
_BINARY = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Sum": np.add, "Min": np.minimum, "Max": np.maximum,
    "Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal, "And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor,
    "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
}  # fmt: skip


@op(*_UNARY)
def unary(site: Site, x: Array) -> Array:
    return site.call(arithmetic.unary, x, operation=_UNARY[site.node.op])


@op(*_BINARY)
def combine(site: Site, first: Array, *others: Array) -> Array:
    for other in others:
        first = site.call(arithmetic.binary, first, other, operation=_BINARY[site.node.op])
    return first


@op("Mean")
def mean(site: Site, *inputs: Array) -> Array:
    return reduce(lambda a, b: site.call(arithmetic.binary, a, b, operation=np.add), inputs) / len(inputs)


@op("Div")
def divide(site: Site, a: Array, b: Array) -> Array:
    return site.call(arithmetic.divide, a, b, integer="truncate")


@op("Mod")
def modulo(site: Site, a: Array, b: Array, *, fmod: bool = False) -> Array:
    return site.call(arithmetic.modulo, a, b, sign="dividend" if fmod else "divisor")


@op("Pow")
def power(site: Site, x: Array, exponent: Array) -> Array:
    """The exponent may be of another type; the result is of the base's."""
    exact = x.dtype.kind == "f" or (exponent.dtype.kind != "f" and not (exponent < 0).any())
    work = x.dtype if exact else np.dtype(np.float64)
    result = site.call(arithmetic.binary, x.astype(work, copy=False), exponent.astype(work), operation=np.power)
    return result.astype(x.dtype, copy=False)


@op("BitShift")
def bit_shift(site: Site, x: Array, bits: Array, *, direction: Literal["LEFT", "RIGHT"]) -> Array:
    return site.call(arithmetic.binary, x, bits, operation=np.left_shift if direction == "LEFT" else np.right_shift)


@op("Round")
def round_to_even(site: Site, x: Array) -> Array:
    return site.call(arithmetic.round_to_integer, x, ties="even")


@op("Erf")
def erf(site: Site, x: Array) -> Array:
    return site.call(activation.erf, x)


@op("IsNaN")
def is_nan(site: Site, x: Array) -> Array:
    return np.isnan(x)


@op("IsInf")
def is_inf(site: Site, x: Array, *, detect_negative: bool = True, detect_positive: bool = True) -> Array:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@op("Where")
def where(site: Site, condition: Array, a: Array, b: Array) -> Array:
    check_size(np.broadcast_shapes(condition.shape, a.shape, b.shape), a.itemsize, "its result")
    return np.where(condition, a, b)
