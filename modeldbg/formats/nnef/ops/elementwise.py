"""Ops that work element by element: arithmetic, activations and rounding to levels."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.nnef.quantisation import levels, lined_up
from modeldbg.graph import Array
from modeldbg.kernels import activation
from modeldbg.kernels.arithmetic import binary, round_to_integer, unary

ops = OpTable()

_BINARY: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.logical_and,
    "or": np.logical_or,
    "lt": np.less,
    "gt": np.greater,
    "le": np.less_equal,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_NAMED_AS_IN_NUMPY = "exp log log2 sqrt abs sign floor ceil sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_UNARY: dict[str, np.ufunc] = {
    "neg": np.negative,
    "not": np.logical_not,
    "rcp": np.reciprocal,
    "sqr": np.square,
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
}
_FORMULAS: dict[str, Callable[[Site, Array], Array]] = {
    "rsqr": lambda site, x: 1 / np.square(x),
    "rsqrt": lambda site, x: 1 / np.sqrt(x),
    "round": lambda site, x: site.call(round_to_integer, x, ties="away"),
    "relu": lambda site, x: site.call(activation.clip, x, low=0),
    "sigmoid": lambda site, x: site.call(activation.sigmoid, x),
    "softplus": lambda site, x: site.call(activation.softplus, x),
    "silu": lambda site, x: x * site.call(activation.sigmoid, x),
    # The standard library defines it by this approximation, which is 0.02 from the erf form at worst.
    "gelu": lambda site, x: x * site.call(activation.sigmoid, 1.702 * x),
}


def aligned(*arrays: Array) -> list[Array]:
    rank = max(x.ndim for x in arrays)
    return [lined_up(x, rank) for x in arrays]


@ops(*_BINARY)
def two_operands(site: Site, x: Array, y: Array) -> Array:
    x, y = aligned(x, y)
    return site.call(binary, x, y, operation=_BINARY[site.node.op])


@ops(*_UNARY)
def one_operand(site: Site, x: Array) -> Array:
    return site.call(unary, x, operation=_UNARY[site.node.op])


@ops(*_FORMULAS)
def formula(site: Site, x: Array) -> Array:
    return _FORMULAS[site.node.op](site, x)


@ops("add_n")
def add_n(site: Site, *terms: Array) -> Array:
    return reduce(lambda total, term: site.call(binary, total, term, operation=np.add), aligned(*terms))


@ops("select")
def select(site: Site, condition: Array, true_value: Array, false_value: Array) -> Array:
    condition, true_value, false_value = aligned(condition, true_value, false_value)
    return np.where(condition, true_value, false_value)


@ops("clamp")
def clamp(site: Site, x: Array, a: Array, b: Array) -> Array:
    x, a, b = aligned(x, a, b)
    return site.call(activation.clip, x, low=a, high=np.maximum(a, b))  # if they cross, `a` wins


@ops("cast")
def cast(site: Site, x: Array) -> Array:
    (result,) = site.outputs
    assert result is not None
    return x.astype(np.float32 if result.quantisation else result.dtype)


@ops("softabs")
def softabs(site: Site, x: Array, *, epsilon: float) -> Array:
    return np.sqrt(np.square(x) + epsilon)


@ops("elu")
def elu(site: Site, x: Array, *, alpha: float = 1.0) -> Array:
    return site.call(activation.elu, x, alpha=alpha)


@ops("selu")
def selu(site: Site, x: Array, *, alpha: float = 1.67326319, **reserved: float) -> Array:
    return reserved.get("lambda", 1.05070102) * site.call(activation.elu, x, alpha=alpha)


@ops("prelu")
def prelu(site: Site, x: Array, alpha: Array) -> Array:
    return site.call(activation.prelu, x, lined_up(alpha, x.ndim))


@ops("leaky_relu")
def leaky_relu(site: Site, x: Array, *, alpha: float) -> Array:
    return site.call(activation.prelu, x, np.array(alpha, np.float32))


@ops("min_max_linear_quantize", "linear_quantize")
def min_max_linear_quantize(
    site: Site, x: Array, low: Array, high: Array, *, bits: int, signed: bool = False, symmetric: bool = False
) -> Array:
    x, low, high = aligned(x, low, high)
    first, last = levels(bits, signed, symmetric)
    steps = float(last - first)
    level = site.call(round_to_integer, (x.clip(low, high) - low) / (high - low) * steps, ties="away")
    return level / steps * (high - low) + low


@ops("zero_point_linear_quantize")
def zero_point_linear_quantize(
    site: Site, x: Array, zero_point: Array, scale: Array, *, bits: int, signed: bool, symmetric: bool
) -> Array:
    x, zero, scale = aligned(x, zero_point.astype(np.float32), scale)
    level = site.call(round_to_integer, x / scale, ties="away") + zero
    low, high = levels(bits, signed, symmetric)
    return (np.clip(level, float(low), float(high)) - zero) * scale


@ops("logarithmic_quantize")
def logarithmic_quantize(site: Site, x: Array, high: Array, *, bits: int) -> Array:
    top = np.ceil(np.log2(lined_up(high, x.ndim)))
    exponent = np.clip(np.log2(np.abs(x)), top - float(levels(bits, False, False)[1]), top)
    return np.sign(x) * np.exp2(site.call(round_to_integer, exponent, ties="away"))
