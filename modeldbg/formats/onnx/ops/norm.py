"""Normalisations, softmax among them."""

import math
from typing import Literal

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Array, Value
from modeldbg.kernels import norm as kernels

op = OpTable()


def _from(axis: int, x: Array) -> tuple[int, ...]:
    """`axis` and all the axes after it."""
    return tuple(range(range(x.ndim)[axis], x.ndim))


@op("Softmax", "LogSoftmax", "Hardmax", since=7)
def softmax_of_flattened(site: Site, x: Array, *, axis: int = 1) -> Array:
    """Until opset 13 the input is seen as a matrix, whose rows span every axis from `axis` on."""
    return _softmax(site, x, _from(axis, x))


@op("Softmax", "LogSoftmax", "Hardmax", since=13)
def softmax(site: Site, x: Array, *, axis: int = -1) -> Array:
    return _softmax(site, x, _from(axis, x)[:1])


def _softmax(site: Site, x: Array, axes: tuple[int, ...]) -> Array:
    if site.node.op == "Softmax":
        return site.call(kernels.softmax, x, axes=axes)
    if site.node.op == "LogSoftmax":
        return site.call(kernels.log_softmax, x, axes=axes)
    rows = x.reshape(math.prod(x.shape[: axes[0]]), math.prod(x.shape[axis] for axis in axes), -1)
    return (rows.argmax(1, keepdims=True) == np.arange(rows.shape[1])[:, None]).astype(x.dtype).reshape(x.shape)


@op("BatchNormalization")
def batch_norm(
    site: Site,
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: bool = True,
    training_mode: bool = False,
) -> Value:
    if training_mode:
        others = (0, *range(2, x.ndim))
        own_mean, own_variance = x.mean(others), x.var(others)
        y = site.call(kernels.batch_norm, x, scale, bias, own_mean, own_variance, axis=1, epsilon=epsilon)
        return y, mean * momentum + own_mean * (1 - momentum), variance * momentum + own_variance * (1 - momentum)
    if len(site.node.writes) > 1:
        raise Unsupported("the training outputs of opsets before 14 are not implemented")
    if spatial and x.ndim > 1:
        return site.call(kernels.batch_norm, x, scale, bias, mean, variance, axis=1, epsilon=epsilon)
    # Every position has statistics of its own.
    flat = (statistic.ravel() for statistic in (scale, bias, mean, variance))
    return site.call(kernels.batch_norm, x.reshape(len(x), -1), *flat, axis=1, epsilon=epsilon).reshape(x.shape)


@op("LayerNormalization")
def layer_norm(
    site: Site,
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    axes = _from(axis, x)
    y = site.call(kernels.layer_norm, x, scale, bias, axes=axes, epsilon=epsilon)
    if len(site.node.writes) == 1:
        return y
    statistics = x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    return y, *(statistic.astype(dtype_of(stash_type)) for statistic in statistics)


@op("RMSNormalization")
def rms_norm(
    site: Site, x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    return site.call(kernels.layer_norm, x, scale, axes=_from(axis, x), epsilon=epsilon, centre=False)


@op("InstanceNormalization")
def instance_norm(site: Site, x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    channels = (-1,) + (1,) * (x.ndim - 2)
    return site.call(
        kernels.layer_norm, x, scale.reshape(channels), bias.reshape(channels), axes=_from(2, x), epsilon=epsilon
    )


@op("GroupNormalization")
def group_norm(
    site: Site, x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    """Opset 18 has a scale and bias for each group, and opset 21 for each channel."""
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, -1)
    scale, bias = scale.reshape(num_groups, -1, 1), bias.reshape(num_groups, -1, 1)
    return site.call(kernels.layer_norm, groups, scale, bias, axes=(2, 3), epsilon=epsilon).reshape(x.shape)


@op("LpNormalization")
def lp_norm(site: Site, x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    length = np.linalg.norm(x, p, axis, keepdims=True)
    return np.where(length == 0, 0, x / length)


@op("LRN")
def local_response_norm(
    site: Site, x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    return site.call(kernels.local_response_norm, x, axis=1, size=size, alpha=alpha / size, beta=beta, bias=bias)
