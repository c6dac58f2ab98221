"""Activation functions."""

import math
from typing import Any, Literal

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.graph import Array
from modeldbg.kernels import activation as kernels

op = OpTable()


@op("Relu")
def relu(site: Site, x: Array) -> Array:
    return site.call(kernels.clip, x, low=0, high=math.inf)


@op("Clip")
def clip(
    site: Site,
    x: Array,
    low: Array | None = None,
    high: Array | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Array:
    """An end that is not given is the type's own limit, so an infinity is clipped too."""
    limits: Any = (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype)
    least = low.item() if low is not None else limits.min if min is None else min
    most = high.item() if high is not None else limits.max if max is None else max
    return site.call(kernels.clip, x, low=least, high=most)


@op("LeakyRelu")
def leaky_relu(site: Site, x: Array, *, alpha: float = 0.01) -> Array:
    return site.call(kernels.prelu, x, np.asarray(alpha, x.dtype))


@op("PRelu")
def prelu(site: Site, x: Array, slope: Array) -> Array:
    return site.call(kernels.prelu, x, slope)


@op("ThresholdedRelu")
def thresholded_relu(site: Site, x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@op("Sigmoid")
def sigmoid(site: Site, x: Array) -> Array:
    return site.call(kernels.sigmoid, x)


@op("HardSigmoid")
def hard_sigmoid(site: Site, x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return site.call(kernels.hard_sigmoid, x, alpha=alpha, beta=beta)


@op("HardSwish")
def hard_swish(site: Site, x: Array) -> Array:
    return site.call(kernels.hard_swish, x)


@op("Swish")
def swish(site: Site, x: Array, *, alpha: float = 1.0) -> Array:
    return x * site.call(kernels.sigmoid, x * alpha)


@op("Gelu")
def gelu(site: Site, x: Array, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    return site.call(kernels.gelu, x, form="tanh" if approximate == "tanh" else "erf")


@op("Elu")
def elu(site: Site, x: Array, *, alpha: float = 1.0) -> Array:
    return site.call(kernels.elu, x, alpha=alpha)


@op("Selu")
def selu(site: Site, x: Array, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Array:
    return site.call(kernels.elu, x, alpha=alpha) * gamma


@op("Softplus")
def softplus(site: Site, x: Array) -> Array:
    return site.call(kernels.softplus, x)


@op("Softsign")
def softsign(site: Site, x: Array) -> Array:
    return x / (1 + np.abs(x))


@op("Mish")
def mish(site: Site, x: Array) -> Array:
    return x * np.tanh(site.call(kernels.softplus, x))
