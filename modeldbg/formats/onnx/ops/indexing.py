"""Ops that read or write chosen elements."""

from typing import Literal, TypeAlias

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.ops.shape import Ints, either
from modeldbg.graph import Array
from modeldbg.kernels import movement
from modeldbg.limits import check_size

op = OpTable()

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]


@op("Slice", "DynamicSlice")
def slice_axes(
    site: Site,
    x: Array,
    given_starts: Array | None = None,
    given_ends: Array | None = None,
    given_axes: Array | None = None,
    steps: Array | None = None,
    *,
    starts: Ints = (),
    ends: Ints = (),
    axes: Ints | None = None,
) -> Array:
    firsts, lasts = either(given_starts, starts) or (), either(given_ends, ends) or ()
    sliced = either(given_axes, axes) or range(len(firsts))
    index = [slice(None)] * x.ndim
    for axis, first, last, step in zip(sliced, firsts, lasts, either(steps, None) or [1] * len(firsts), strict=True):
        # A start before the beginning is clamped to it; going backwards, Python would give nothing.
        index[axis] = slice(max(first, -x.shape[axis]), last, step)
    return x[tuple(index)]


@op("Gather")
def gather(site: Site, x: Array, indices: Array, *, axis: int = 0) -> Array:
    return site.call(movement.gather, x, indices, axis=axis)


@op("GatherND")
def gather_nd(site: Site, x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return site.call(movement.gather_nd, x, indices, batch_dims=batch_dims)


@op("GatherElements")
def gather_elements(site: Site, x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_coordinates(indices, axis)]


@op("ScatterND")
def scatter_nd(site: Site, x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    return site.call(movement.scatter_nd, x, indices, updates, reduction=reduction)


@op("ScatterElements", "Scatter")
def scatter_elements(
    site: Site, x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Reduction = "none"
) -> Array:
    places = np.stack(np.broadcast_arrays(*_coordinates(indices, axis)), axis=-1)
    return scatter_nd(site, x, places, updates, reduction=reduction)


def _coordinates(indices: Array, axis: int) -> tuple[Array, ...]:
    """Each element's own position, except that along `axis` it is the element's value."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


@op("OneHot")
def one_hot(site: Site, indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    classes, chosen = int(depth.item()), indices.astype(np.int64)
    check_size([*indices.shape, classes], values.itemsize, "its result")
    if site.node.version >= 11:  # before that, a negative index chooses nothing
        chosen = np.where(chosen < 0, chosen + classes, chosen)
    return np.moveaxis(np.where(chosen[..., None] == np.arange(classes), values[1], values[0]), -1, axis)


@op("NonZero")
def non_zero(site: Site, x: Array) -> Array:
    return np.argwhere(x).T.astype(np.int64, copy=False)
