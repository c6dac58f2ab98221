"""Activation functions. Those of many steps work a block at a time, so that the steps stay in cache."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.accumulate import float_type
from modeldbg.kernels.arithmetic import binary
from modeldbg.kernels.memory import blocks, contiguous, empty

# erf(x) = tanh(x * P(x * x)) to within 2e-7, highest power first: a minimax fit on [0, 4.2]. Past that both are 1.
_ERF = (1.51169393e-07, -5.83712471e-06, 8.86996578e-05, -6.22639309e-04, -1.88629392e-04, 0.102767853, 1.12837933)
_GELU = {
    "erf": tuple(c / math.sqrt(2) ** (2 * (len(_ERF) - place) - 1) for place, c in enumerate(_ERF)),
    "tanh": (0.044715 * math.sqrt(2 / math.pi), math.sqrt(2 / math.pi)),
}


def _by_blocks(x: Array, fill: Callable[[Array, Array], object]) -> Array:
    """A new float array, made by `fill(piece of x, piece of the result)`."""
    if x.dtype == np.float32 and x.ndim and x.size < 4096:  # a recurrent cell comes here at every step
        fill(x, out := np.empty(x.shape, np.float32))
        return out
    x = contiguous(x, float_type(x))
    out = empty(x.shape, x.dtype)
    for piece, target in blocks(x, out):
        fill(piece, target)
    return out


def _tanh_of_odd_polynomial(x: Array, out: Array, coefficients: Sequence[float]) -> None:
    square = np.square(x, out=empty(x.shape, x.dtype))
    np.multiply(square, coefficients[0], out=out)
    for coefficient in coefficients[1:-1]:
        out += coefficient
        out *= square
    out += coefficients[-1]
    out *= x
    np.tanh(out, out=out)


def sigmoid(x: Array) -> Array:
    def fill(x: Array, out: Array) -> None:
        np.exp(np.negative(x, out=out), out=out)
        out += 1
        np.divide(1, out, out=out)

    return _by_blocks(x, fill)


def erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, [np.float64])(x)
    return _by_blocks(x, lambda piece, out: _tanh_of_odd_polynomial(piece, out, _ERF))


def gelu(x: Array, *, form: Literal["erf", "tanh"] = "erf") -> Array:
    if form == "erf" and x.dtype == np.float64:
        return np.asarray(0.5 * x * (1 + erf(x / math.sqrt(2))))

    def fill(x: Array, out: Array) -> None:
        _tanh_of_odd_polynomial(x, out, _GELU[form])
        out += 1
        out *= 0.5
        out *= x

    return _by_blocks(x, fill)


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), in a form that cannot overflow."""
    return _by_blocks(x, lambda x, out: np.add(np.maximum(x, 0), np.log1p(np.exp(-np.abs(x))), out=out))


def _ramp(x: Array, out: Array, alpha: float, beta: float) -> Array:
    np.multiply(x, float(alpha), out=out)
    out += float(beta)
    return out.clip(0, 1, out=out)


def hard_sigmoid(x: Array, *, alpha: float, beta: float) -> Array:
    return _by_blocks(x, lambda x, out: _ramp(x, out, alpha, beta))


def hard_swish(x: Array) -> Array:
    return _by_blocks(x, lambda x, out: np.multiply(_ramp(x, out, 1 / 6, 0.5), x, out=out))


def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return _by_blocks(x, lambda x, out: np.add(np.maximum(x, 0), float(alpha) * np.expm1(np.minimum(x, 0)), out=out))


def prelu(x: Array, slope: Array | float) -> Array:
    """`x`, times `slope` where it is negative."""
    slope = np.asarray(slope, x.dtype)
    if not np.isfinite(slope).all():
        return np.where(x < 0, x * slope, x)
    # Several times faster than `where`, which branches on every element.
    out = binary(clip(x, high=0), slope, operation=np.multiply)
    out += clip(x, low=0)
    return out


def clip(x: Array, *, low: Any = None, high: Any = None) -> Array:
    """Limit `x` to a range, either end of which may be None. If they cross, `high` wins."""
    least, most = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else (-math.inf, math.inf)
    low, high = least if low is None else low, most if high is None else high
    if x.dtype.kind in "iu":
        low, high = (end if np.ndim(end) else min(max(end, least), most) for end in (low, high))
    low, high = np.asarray(low, x.dtype), np.asarray(high, x.dtype)
    return x.clip(low, high, out=empty(np.broadcast(x, low, high).shape, x.dtype))
