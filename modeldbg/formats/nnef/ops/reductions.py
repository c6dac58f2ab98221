"""Reductions and normalisations. A reduced axis stays, with size 1."""

import math
from collections.abc import Sequence

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.nnef.ops.elementwise import aligned
from modeldbg.formats.nnef.ops.windows import avg_pool
from modeldbg.graph import Array
from modeldbg.kernels import norm
from modeldbg.kernels.arithmetic import binary
from modeldbg.kernels.reduce import reduce, total

ops = OpTable()

_FOLDS: dict[str, np.ufunc] = {
    "max_reduce": np.maximum,
    "min_reduce": np.minimum,
    "any_reduce": np.logical_or,
    "all_reduce": np.logical_and,
}


@ops(*_FOLDS)
def fold(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    return site.call(reduce, x, axes=tuple(axes), operation=_FOLDS[site.node.op])


@ops("sum_reduce")
def sum_reduce(site: Site, x: Array, *, axes: Sequence[int], normalize: bool = False) -> Array:
    sums = site.call(reduce, x, axes=tuple(axes), operation=np.add)
    count = np.asarray(math.prod(x.shape[axis] for axis in axes), sums.dtype)
    return site.call(binary, sums, count, operation=np.divide) if normalize else sums


@ops("mean_reduce")
def mean_reduce(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    return sum_reduce(site, x, axes=axes, normalize=True)


@ops("argmax_reduce", "argmin_reduce")
def arg_reduce(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    """Several axes count as one, flattened."""
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    flat = np.moveaxis(x, sorted(axes), range(-len(axes), 0)).reshape(*shape, -1)
    return (flat.argmax(-1) if site.node.op == "argmax_reduce" else flat.argmin(-1)).astype(np.int32)


@ops("moments")
def moments(site: Site, x: Array, *, axes: Sequence[int]) -> tuple[Array, ...]:
    return norm.moments(x, axes)[1:]


@ops("softmax")
def softmax(site: Site, x: Array, *, axes: Sequence[int] = (1,)) -> Array:
    return site.call(norm.softmax, x, axes=tuple(axes))


@ops("batch_normalization")
def batch_normalization(
    site: Site, x: Array, mean: Array, variance: Array, offset: Array, scale: Array, *, epsilon: float
) -> Array:
    statistics = aligned(x, scale, offset, mean, variance)[1:]
    by_channel = x.ndim > 1 and all(part.size == x.shape[1] and part.shape[1:2] == x.shape[1:2] for part in statistics)
    scale, offset, mean, variance = [part.reshape(-1) for part in statistics] if by_channel else statistics
    return site.call(norm.batch_norm, x, scale, offset, mean, variance, axis=int(by_channel), epsilon=epsilon)


@ops("l1_normalization")
def l1_normalization(site: Site, x: Array, *, axes: Sequence[int], bias: float = 0.0, epsilon: float = 0.0) -> Array:
    return x / np.maximum(total(np.abs(x), axes) + bias, epsilon)


@ops("l2_normalization")
def l2_normalization(site: Site, x: Array, *, axes: Sequence[int], bias: float = 0.0, epsilon: float = 0.0) -> Array:
    if bias:
        return x / np.maximum(np.sqrt(total(np.square(x), axes)) + bias, epsilon)
    return site.call(norm.l2_normalise, x, axes=tuple(axes), epsilon=epsilon)


@ops("local_response_normalization")
def local_response_normalization(
    site: Site, x: Array, *, size: Sequence[int], alpha: float = 1.0, beta: float = 0.5, bias: float = 1.0
) -> Array:
    cells = math.prod(size)
    if cells in size:
        axis = list(size).index(cells)
        return site.call(norm.local_response_norm, x, axis=axis, size=cells, alpha=alpha / cells, beta=beta, bias=bias)
    return x / (bias + alpha * avg_pool(site, np.square(x), size=size)) ** beta


@ops("local_mean_normalization")
def local_mean_normalization(site: Site, x: Array, *, size: Sequence[int]) -> Array:
    return x - avg_pool(site, x, size=size)


@ops("local_variance_normalization", "local_contrast_normalization")
def local_variance_normalization(
    site: Site, x: Array, *, size: Sequence[int], bias: float = 0.0, epsilon: float = 0.0
) -> Array:
    if site.node.op == "local_contrast_normalization":
        x = local_mean_normalization(site, x, size=size)
    return x / np.maximum(np.sqrt(avg_pool(site, np.square(x), size=size)) + bias, epsilon)
