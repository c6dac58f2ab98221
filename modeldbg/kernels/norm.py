"""Softmax and the normalisations."""

import math
from collections.abc import Sequence

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.accumulate import float_type
from modeldbg.kernels.memory import empty
from modeldbg.kernels.reduce import reduce, total


def softmax(x: Array, *, axes: Sequence[int], beta: float = 1.0) -> Array:
    """exp(beta * x), scaled to sum to 1 over `axes`."""
    out = below_peak(x if beta == 1 else x * float(beta), axes)
    np.exp(out, out=out)
    out /= total(out, axes)
    return out


def log_softmax(x: Array, *, axes: Sequence[int]) -> Array:
    out = below_peak(x, axes)
    # The peak's own 1 is kept out of the sum, where it would swallow the others when they are tiny.
    peaks = out == 0
    out -= np.log1p(total(np.exp(out) - peaks, axes) + (total(peaks, axes) - 1).astype(out.dtype))
    return out


def below_peak(x: Array, axes: Sequence[int]) -> Array:
    """`x` less its maximum over `axes`, so that no exponential overflows."""
    return np.subtract(x, reduce(x, axes=axes, operation=np.maximum), out=empty(x.shape, float_type(x)))


def layer_norm(
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    *,
    axes: Sequence[int],
    epsilon: float,
    centre: bool = True,
) -> Array:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias. Without `centre` the mean is taken as 0: RMS norm."""
    out, _, variance = moments(x, axes, centre)
    out /= np.sqrt(variance + float(epsilon))
    if scale is not None:
        out *= scale
    if bias is not None:
        out += bias
    return out


def moments(x: Array, axes: Sequence[int], centre: bool = True) -> tuple[Array, Array, Array]:
    """A new array of `x - mean`, the mean, and the variance over `axes`."""
    x, count = x.astype(float_type(x), copy=False), math.prod(x.shape[axis] for axis in axes)
    mean = total(x, axes) / count if centre else np.zeros((), x.dtype)
    deviation = np.subtract(x, mean, out=empty(x.shape, x.dtype))
    return deviation, mean, total(np.square(deviation, out=empty(x.shape, x.dtype)), axes) / count


def batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, *, axis: int, epsilon: float
) -> Array:
    """Normalise by stored statistics, which are vectors along `axis`."""
    trailing = x.ndim - axis % x.ndim - 1
    factor = scale / np.sqrt(variance + float(epsilon))
    mean, factor, bias = (v.reshape(v.shape + (1,) * (trailing + 1 - v.ndim)) for v in (mean, factor, bias))
    out = np.subtract(x, mean, out=empty(x.shape, float_type(x)))
    out *= factor
    out += bias
    return out


def l2_normalise(x: Array, *, axes: Sequence[int], epsilon: float) -> Array:
    """x / max(its length over `axes`, epsilon)."""
    length = np.maximum(np.sqrt(total(np.square(x), axes)), float(epsilon))
    return np.divide(x, length, out=empty(x.shape, float_type(x)))


def local_response_norm(x: Array, *, axis: int, size: int, alpha: float, beta: float, bias: float) -> Array:
    """x / (bias + alpha * sum of squares over `size` channels) ** beta. An even window reaches further forwards."""
    squares = np.moveaxis(np.square(x), axis, 0)
    sums = squares.copy(order="K")
    for shift in range(1, min(size // 2 + 1, len(sums))):
        sums[:-shift] += squares[shift:]
        if shift <= (size - 1) // 2:
            sums[shift:] += squares[:-shift]
    return x / (float(bias) + float(alpha) * np.moveaxis(sums, 0, axis)) ** float(beta)
