"""Ops that reshape, join, split and pad."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from modeldbg.errors import InputError, Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import Activation, grid, integers, output, output_type, real_range, stored_zero
from modeldbg.graph import Array, Tensor
from modeldbg.kernels import movement
from modeldbg.kernels.accumulate import NO_CLAMP
from modeldbg.kernels.memory import contiguous
from modeldbg.kernels.quantised.activation import regrid_in_float
from modeldbg.kernels.quantised.tables import map_levels
from modeldbg.limits import check_size

op = OpTable()


@op("SHAPE")
def shape_of(site: Site, x: Array, *, out_type: str = "INT32") -> Array:
    return np.array(x.shape, output_type(site))


@op("RANK")
def rank(site: Site, x: Array) -> Array:
    return np.array(x.ndim, np.int32)


@op("BROADCAST_ARGS")
def broadcast_args(site: Site, first: Array, second: Array) -> Array:
    return np.array(np.broadcast_shapes(tuple(integers(first)), tuple(integers(second))), first.dtype)


@op("RESHAPE")
def reshape(site: Site, x: Array, shape: Array | None = None, *, new_shape: Sequence[int] = ()) -> Array:
    """A vector given as an input wins over the option, in which old files write a scalar's shape as [0]."""
    if shape is not None and shape.ndim == 1:
        return x.reshape(shape.tolist())
    return x.reshape(() if tuple(new_shape) == (0,) and x.size == 1 else new_shape)


@op("SQUEEZE")
def squeeze(site: Site, x: Array, *, squeeze_dims: Sequence[int] = ()) -> Array:
    return x.squeeze(tuple({axis + x.ndim if axis < 0 else axis for axis in squeeze_dims}) or None)


@op("EXPAND_DIMS")
def expand_dims(site: Site, x: Array, axis: Array) -> Array:
    place = normalize_axis_index(axis.item(), x.ndim + 1)
    return x.reshape(*x.shape[:place], 1, *x.shape[place:])


@op("TRANSPOSE")
def transpose(site: Site, x: Array, order: Array) -> Array:
    return contiguous(x.transpose(integers(order)))


@op("CONCATENATION")
def concatenation(site: Site, *parts: Array, axis: int = 0, fused_activation_function: Activation = "NONE") -> Array:
    if output(site).quantisation:
        parts = tuple(_on_output_grid(site, *pair) for pair in zip(parts, site.inputs, strict=True))
    if real_range(fused_activation_function) != NO_CLAMP:
        raise Unsupported("LiteRT defines no fused activation for it")
    return movement.concatenate([part if part.ndim else part[None] for part in parts], axis)


def _on_output_grid(site: Site, part: Array, tensor: Tensor | None) -> Array:
    """Only uint8 parts may be quantised otherwise than the result."""
    if part.dtype != np.uint8 or grid(tensor) == grid(site.outputs[0]):
        return part
    return site.call(map_levels, part, function=regrid_in_float, source=grid(tensor), target=grid(site.outputs[0]))


@op("PACK")
def pack(site: Site, *parts: Array, axis: int = 0, values_count: int = 0) -> Array:
    return np.array(parts) if axis == 0 and parts[0].dtype.kind != "O" else np.stack(parts, axis)


@op("UNPACK")
def unpack(site: Site, x: Array, *, axis: int = 0, num: int = 0) -> tuple[Array, ...]:
    along = np.moveaxis(x, axis, 0)
    if len(along) != len(site.outputs):
        raise InputError(f"axis {axis} of shape {list(x.shape)} cannot be unpacked into {len(site.outputs)} tensors")
    return tuple(along[place, ...] for place in range(len(along)))


@op("SPLIT")
def split(site: Site, axis: Array, x: Array, *, num_splits: int = 0) -> tuple[Array, ...]:
    count = len(site.outputs)
    return _parts(x, [x.shape[axis.item()] // count] * count, axis.item())


@op("SPLIT_V")
def split_v(site: Site, x: Array, sizes: Array, axis: Array, *, num_splits: int = 0) -> tuple[Array, ...]:
    """A size of -1 takes what is left."""
    rest = x.shape[axis.item()] - sum(size for size in integers(sizes) if size >= 0)
    return _parts(x, [rest if size < 0 else size for size in integers(sizes)], axis.item())


def _parts(x: Array, sizes: list[int], axis: int) -> tuple[Array, ...]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise InputError(f"axis {axis} of shape {list(x.shape)} cannot be split into {sizes}")
    before = (slice(None),) * (axis % x.ndim)
    return tuple(x[(*before, slice(*span))] for span in pairwise(accumulate(sizes, initial=0)))


@op("PAD", "PADV2")
def pad(site: Site, x: Array, paddings: Array, value: Array | None = None) -> Array:
    fill = stored_zero(site) if value is None else value.item()
    return site.call(movement.pad, x, pads=paddings.tolist(), mode="constant", value=fill)


@op("MIRROR_PAD")
def mirror_pad(site: Site, x: Array, paddings: Array, *, mode: Literal["REFLECT", "SYMMETRIC"] = "REFLECT") -> Array:
    return site.call(movement.pad, x, pads=paddings.tolist(), mode="reflect" if mode == "REFLECT" else "symmetric")


@op("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(site: Site, x: Array, *, block_size: int = 1) -> Array:
    kernel = movement.depth_to_space if site.node.op == "DEPTH_TO_SPACE" else movement.space_to_depth
    return site.call(kernel, x, block=block_size, channels_last=True, order="DCR")


@op("SPACE_TO_BATCH_ND")
def space_to_batch(site: Site, x: Array, block: Array, paddings: Array) -> Array:
    blocks, count = integers(block), block.size
    pads = [[0, 0], *paddings.tolist(), *[[0, 0]] * (x.ndim - 1 - count)]
    x = site.call(movement.pad, x, pads=pads, mode="constant", value=stored_zero(site))
    sizes, rest = [size // b for size, b in zip(x.shape[1:], blocks, strict=False)], x.shape[1 + count :]
    cut = x.reshape(len(x), *(n for pair in zip(sizes, blocks, strict=True) for n in pair), *rest)
    return contiguous(np.moveaxis(cut, range(2, 2 * count + 1, 2), range(count))).reshape(-1, *sizes, *rest)


@op("BATCH_TO_SPACE_ND")
def batch_to_space(site: Site, x: Array, block: Array, crops: Array) -> Array:
    blocks, count = integers(block), block.size
    woven = np.moveaxis(x.reshape(*blocks, -1, *x.shape[1:]), range(count), range(2, 2 * count + 1, 2))
    sizes = [size * b for size, b in zip(x.shape[1:], blocks, strict=False)]
    whole = contiguous(woven).reshape(len(woven), *sizes, *x.shape[1 + count :])
    kept = (slice(start, size - end) for size, (start, end) in zip(sizes, crops.tolist(), strict=True))
    return whole[(slice(None), *kept)]


@op("TILE")
def tile(site: Site, x: Array, multiples: Array) -> Array:
    check_size(np.multiply(x.shape, multiples, dtype=np.int64), x.itemsize, "A tiled tensor")
    return np.tile(x, integers(multiples))


@op("BROADCAST_TO")
def broadcast_to(site: Site, x: Array, shape: Array) -> Array:
    check_size(integers(shape), x.itemsize, "A broadcast tensor")
    return np.broadcast_to(x, integers(shape)).copy()


@op("FILL")
def fill(site: Site, shape: Array, value: Array) -> Array:
    return broadcast_to(site, value.reshape(()), shape)


@op("ZEROS_LIKE")
def zeros_like(site: Site, x: Array) -> Array:
    return np.zeros_like(x)


@op("RANGE")
def range_(site: Site, start: Array, limit: Array, delta: Array) -> Array:
    """Floats are added up step by step, as in LiteRT."""
    if not delta.item():
        raise InputError("its step is zero")
    count = max(
        int(-((start - limit) // delta).item() if delta.dtype.kind == "i" else np.ceil((limit - start) / delta).item()),
        0,
    )
    check_size([count], start.itemsize, "A range")
    steps = np.full(count, delta.item(), start.dtype)
    steps[:1] = start
    return np.cumsum(steps, dtype=start.dtype)
