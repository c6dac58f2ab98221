"""Ops that pick, place and search by index."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import integers, output, output_type, stored_zero
from modeldbg.formats.tflite.ops.weighted import real_weights
from modeldbg.graph import Array
from modeldbg.kernels import movement
from modeldbg.kernels.detection import top_k
from modeldbg.limits import check_size

op = OpTable()


@op("SLICE")
def slice_(site: Site, x: Array, begin: Array, size: Array) -> Array:
    """A size of -1 reaches to the end."""
    spans = list(zip(integers(begin), integers(size), x.shape, strict=True))
    if any(start < 0 or count < -1 or start + max(count, 0) > length for start, count, length in spans):
        raise InputError(f"a slice of {integers(size)} from {integers(begin)} is outside the shape {list(x.shape)}")
    return x[(*(slice(start, None if count < 0 else start + count) for start, count, _ in spans), ...)]


@op("STRIDED_SLICE")
def strided_slice(
    site: Site,
    x: Array,
    begin: Array,
    end: Array,
    strides: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Array:
    """Python's own indexing, with a bit in each mask for each entry. With `offset`, `end` counts from `begin`."""
    index: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit:
            index.append(...)
        elif new_axis_mask & bit:
            index.append(None)
        elif shrink_axis_mask & bit:
            index.append(0 if begin_mask & bit else start)
        else:
            stop += start if offset else 0
            index.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return x[tuple(index if ... in index else [*index, ...])]


@op("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(site: Site, x: Array, update: Array, begin: Array) -> Array:
    """The start is moved back as far as the update needs to fit."""
    starts = np.clip(begin, 0, np.subtract(x.shape, update.shape))
    out = x.copy()
    out[tuple(slice(start, start + size) for start, size in zip(starts, update.shape, strict=True))] = update
    return out


def _not_negative(indices: Array) -> Array:
    """TFLite does not count from the end."""
    if indices.size and indices.min() < 0:
        raise InputError(f"the index {indices.min()} is negative. Check the inputs' range")
    return indices


@op("GATHER")
def gather(site: Site, x: Array, indices: Array, *, axis: int = 0, batch_dims: int = 0) -> Array:
    picked = site.call(movement.gather, x, _not_negative(indices), axis=axis, batch_dims=batch_dims)
    return picked.astype(np.int8) if picked.dtype.kind == "V" and output_type(site) == np.int8 else picked


@op("GATHER_ND")
def gather_nd(site: Site, x: Array, indices: Array) -> Array:
    return site.call(movement.gather_nd, x, _not_negative(indices))


@op("EMBEDDING_LOOKUP")
def embedding_lookup(site: Site, ids: Array, table: Array) -> Array:
    """A quantised table may give float rows. Only the rows that are picked are dequantised, as tables are huge."""
    rows, stored = site.call(movement.gather, table, _not_negative(ids), axis=0), site.inputs[1]
    if not stored or not stored.quantisation or output(site).quantisation:
        return rows
    whole = stored.quantisation
    if not whole.per_tensor and (whole.block_size or whole.axis == 0):
        stored = replace(stored, quantisation=replace(whole, scale=whole.scale[ids], zero_point=whole.zero_point[ids]))
    return real_weights(stored, rows)


@op("SCATTER_ND")
def scatter_nd(site: Site, indices: Array, updates: Array, shape: Array) -> Array:
    check_size(integers(shape), updates.itemsize, "A scattered tensor")
    zeros = np.zeros(integers(shape), updates.dtype)
    return site.call(movement.scatter_nd, zeros, _not_negative(indices), updates, reduction="add")


@op("SPARSE_TO_DENSE")
def sparse_to_dense(
    site: Site, indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool = False
) -> Array:
    check_size(integers(shape), values.itemsize, "A dense tensor")
    rows = _not_negative(indices).reshape(-1, shape.size)
    return site.call(movement.scatter_nd, np.full(integers(shape), default.item(), values.dtype), rows, values)


@op("ONE_HOT")
def one_hot(site: Site, indices: Array, depth: Array, on: Array, off: Array, *, axis: int = -1) -> Array:
    check_size((*indices.shape, depth.item()), on.itemsize, "A one-hot tensor")
    return np.moveaxis(
        np.where(indices[..., None] == np.arange(depth.item()), on.reshape(()), off.reshape(())), -1, axis
    )


@op("MATRIX_DIAG")
def matrix_diag(site: Site, diagonal: Array) -> Array:
    shape = (*diagonal.shape, diagonal.shape[-1])
    check_size(shape, diagonal.itemsize, "A diagonal matrix")
    return matrix_set_diag(site, np.full(shape, stored_zero(site), diagonal.dtype), diagonal)


@op("MATRIX_SET_DIAG")
def matrix_set_diag(site: Site, x: Array, diagonal: Array) -> Array:
    out, places = x.copy(), np.arange(diagonal.shape[-1])
    out[..., places, places] = diagonal
    return out


@op("REVERSE_V2")
def reverse(site: Site, x: Array, axes: Array) -> Array:
    return np.flip(x, tuple(integers(axes)))


@op("REVERSE_SEQUENCE")
def reverse_sequence(site: Site, x: Array, lengths: Array, *, seq_dim: int = 0, batch_dim: int = 0) -> Array:
    out = x.copy()
    sources, targets = (np.moveaxis(array, (batch_dim, seq_dim), (0, 1)) for array in (x, out))
    for source, target, length in zip(sources, targets, integers(lengths), strict=True):
        target[:length] = source[:length][::-1]
    return out


@op("WHERE")
def where(site: Site, condition: Array) -> Array:
    return np.argwhere(condition).astype(np.int64)


@op("UNIQUE")
def unique(site: Site, x: Array, *, idx_out_type: str = "INT32") -> tuple[Array, Array]:
    """Values come in order of first appearance."""
    _, first, inverse = np.unique(x, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return x[first[order]], np.argsort(order)[inverse].astype(output_type(site, 1))


@op("TOPK_V2")
def top_k_v2(site: Site, x: Array, k: Array) -> tuple[Array, Array]:
    values, indices = site.call(top_k, x, k=k.item(), ties="first")
    return values, indices.astype(output_type(site, 1))


@op("BUCKETIZE")
def bucketize(site: Site, x: Array, *, boundaries: Sequence[float] = ()) -> Array:
    return np.asarray(np.searchsorted(np.array(boundaries, np.float32), x, "right"), np.int32)
