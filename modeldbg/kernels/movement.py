"""Kernels that copy values without arithmetic."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.kernels.memory import contiguous, empty
from modeldbg.limits import check_size

# Whether the channel axis holds the block's position first (depth, column, row) or the channel first.
Order: TypeAlias = Literal["DCR", "CRD"]
_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def pad(
    x: Array,
    *,
    pads: Sequence[Sequence[int]],
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant",
    value: Any = 0,
) -> Array:
    """Add (before, after) cells on each axis. Negative pads crop, and do so first."""
    pairs = [(int(before), int(after)) for before, after in pads]
    shape = [size + before + after for size, (before, after) in zip(x.shape, pairs, strict=False)]
    if len(pairs) != x.ndim or min(shape, default=0) < 0:
        raise InputError(f"the pads {pairs} do not suit a tensor of shape {list(x.shape)}")
    kept: list[Any] = [
        slice(max(-before, 0), max(n + min(after, 0), 0)) for n, (before, after) in zip(x.shape, pairs, strict=True)
    ]
    x, added = x[(*kept, ...)], [(max(before, 0), max(after, 0)) for before, after in pairs]
    if list(x.shape) == shape and not any(map(any, added)):
        return x
    if mode != "constant":
        check_size(shape, x.itemsize, "A padded tensor")
        return np.pad(x, added, mode)
    out = empty(shape, x.dtype)
    inside = [slice(before, before + size) for size, (before, _) in zip(x.shape, added, strict=True)]
    for axis, (before, after) in enumerate(added):
        if before:
            out[(*inside[:axis], slice(before))] = value
        if after:
            out[(*inside[:axis], slice(inside[axis].stop, None))] = value
    out[tuple(inside)] = x
    return out


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    """`np.concatenate` into a recycled buffer."""
    if parts[0].size < 64 and sum([part.size for part in parts]) < 4096:  # most often the pieces of a shape
        return np.concatenate(parts, axis)
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return np.concatenate(parts, axis, out=empty(shape, np.result_type(*{part.dtype for part in parts})))


def depth_to_space(x: Array, *, block: int, channels_last: bool, order: Order = "DCR") -> Array:
    """Spread channels over `block` x `block` cells."""
    deep, wide = _block_layouts(channels_last, order)
    sizes = dict(zip("nhwc" if channels_last else "nchw", x.shape, strict=True), i=block, j=block)
    if block < 1 or sizes["c"] % block**2:
        raise InputError(f"{sizes['c']} channels cannot be spread over blocks of {block} x {block}")
    sizes["c"] //= block**2
    return _rearrange(x, deep, wide, sizes)


def space_to_depth(x: Array, *, block: int, channels_last: bool, order: Order = "DCR") -> Array:
    """Gather `block` x `block` cells into channels."""
    deep, wide = _block_layouts(channels_last, order)
    sizes = dict(zip("nhwc" if channels_last else "nchw", x.shape, strict=True), i=block, j=block)
    if block < 1 or sizes["h"] % block or sizes["w"] % block:
        raise InputError(f"{sizes['h']} x {sizes['w']} cells cannot be cut into blocks of {block} x {block}")
    sizes["h"] //= block
    sizes["w"] //= block
    return _rearrange(x, wide, deep, sizes)


def _block_layouts(channels_last: bool, order: Order) -> tuple[str, str]:
    """The axes of the deep and of the wide tensor, where i and j are the row and column inside a block."""
    depth = "ijc" if order == "DCR" else "cij"
    return (f"n h w {depth}", "n hi wj c") if channels_last else (f"n {depth} h w", "n c hi wj")


def _rearrange(x: Array, old: str, new: str, sizes: dict[str, int]) -> Array:
    before, after = old.replace(" ", ""), new.replace(" ", "")
    moved = x.reshape([sizes[name] for name in before]).transpose([before.index(name) for name in after])
    return contiguous(moved).reshape([math.prod(sizes[name] for name in axis) for axis in new.split()])


def gather(x: Array, indices: Array, *, axis: int, batch_dims: int = 0) -> Array:
    """Pick slices along `axis`. The first `batch_dims` axes are shared with `indices`. Negative indices wrap."""
    axis = normalize_axis_index(axis, x.ndim)
    batch_dims += indices.ndim if batch_dims < 0 else 0
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    _check_indices(indices, x.shape[axis])
    if not indices.ndim:
        return x[(slice(None),) * axis + (int(indices), ...)]
    out = empty(shape, x.dtype)
    for batch in np.ndindex(x.shape[:batch_dims]) if batch_dims else [()]:
        x[batch].take(indices[batch], axis - batch_dims, out[(*batch, ...)], "wrap")
    return out


def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    """Pick the slice that each row of `indices` points to."""
    rows = indices.shape[:-1]
    check_size((*rows, *x.shape[batch_dims + indices.shape[-1] :]), x.itemsize, "A gathered tensor")
    batches = np.indices(rows, sparse=True)[:batch_dims]
    return np.asarray(x[(*batches, *_coordinates(indices, x.shape[batch_dims:]))], x.dtype)


def scatter_nd(
    x: Array, indices: Array, updates: Array, *, reduction: Literal["none", "add", "mul", "max", "min"] = "none"
) -> Array:
    """A copy of `x` with `updates` put, or folded, where the rows of `indices` point."""
    out, where = empty(x.shape, x.dtype), _coordinates(indices, x.shape)
    out[...] = x
    if reduction == "none":
        out[where] = updates
    else:
        _REDUCTIONS[reduction].at(out, where, updates)
    return out


def _coordinates(indices: Array, shape: Sequence[int]) -> tuple[Array, ...]:
    if indices.shape[-1] > len(shape):
        raise InputError(f"indices with {indices.shape[-1]} coordinates cannot point into {len(shape)} axes")
    columns = tuple(indices[..., axis] for axis in range(indices.shape[-1]))
    for column, size in zip(columns, shape, strict=False):
        _check_indices(column, size)
    return columns


def _check_indices(indices: Array, size: int) -> None:
    for index in (int(indices),) if not indices.ndim else (indices.min(), indices.max()) if indices.size else ():
        if not -size <= index < size:
            raise InputError(f"the index {index} is outside an axis of {size} entries. Check the inputs' range")
