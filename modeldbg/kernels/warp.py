"""Reading a channels-first tensor at positions that another tensor gives."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.kernels.memory import empty
from modeldbg.kernels.sampling import Method, cubic_weights
from modeldbg.kernels.window import Padding, slides

Border: TypeAlias = Literal["zeros", "border", "reflection"]


def grid_sample(x: Array, grid: Array, *, method: Method, border: Border, align_corners: bool) -> Array:
    """`grid` is [batch, *cells, axis], from -1 to 1, with the innermost axis of `x` first."""
    if len(grid) != len(x) or grid.shape[-1] != x.ndim - 2:
        raise InputError(f"a grid of shape {list(grid.shape)} does not suit an input of shape {list(x.shape)}")
    shares = np.moveaxis(grid.reshape(len(x), math.prod(grid.shape[1:-1]), x.ndim - 2), -1, 0)[::-1] + 1
    positions = [
        share / 2 * (size - 1) if align_corners else (share * size - 1) / 2
        for share, size in zip(shares, x.shape[2:], strict=True)
    ]
    return _read(x, positions, method, border, align_corners).reshape(*x.shape[:2], *grid.shape[1:-1])


def deformed_conv(
    x: Array,
    weights: Array,
    bias: Array | None,
    offsets: Array,
    mask: Array | None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    groups: int = 1,
    offset_groups: int = 1,
) -> Array:
    """A convolution whose taps are moved by `offsets` [batch, offset group * tap * axis, *stops], and masked."""
    travel = slides(x.shape, weights.shape[2:], strides, dilations, padding, False)
    stops, taps, rank = [slide.stops for slide in travel], [slide.taps for slide in travel], len(travel)
    images = x.reshape(len(x) * offset_groups, -1, *x.shape[2:])
    moves = offsets.reshape(len(images), math.prod(taps), rank, math.prod(stops))
    tap, stop = np.indices(taps).reshape(rank, -1, 1), np.indices(stops).reshape(rank, 1, -1)
    positions = [
        (stop[axis] * slide.stride + tap[axis] * slide.dilation - slide.before).astype(x.dtype) + moves[:, :, axis]
        for axis, slide in enumerate(travel)
    ]
    patches = _read(images, [along.reshape(len(images), -1) for along in positions], "linear", "zeros", False)
    if mask is not None:
        patches *= mask.reshape(len(images), 1, -1)
    out = weights.reshape(groups, len(weights) // groups, -1) @ patches.reshape(len(x), groups, -1, math.prod(stops))
    out = out.reshape(len(x), len(weights), *stops)
    return out if bias is None else out + bias.reshape(-1, *[1] * rank)


def _read(x: Array, positions: Sequence[Array], method: Method, border: Border, align_corners: bool) -> Array:
    """[batch, channel, point], from a [batch, point] position on each spatial axis."""
    sizes, cells = x.shape[2:], math.prod(x.shape[2:])
    # Whatever lies outside reads one extra cell of zeros: a weight of 0 would turn an infinity into NaN.
    flat = np.pad(x.reshape(*x.shape[:2], cells), ((0, 0), (0, 0), (0, 1)))
    out = empty((*x.shape[:2], positions[0].shape[1]), x.dtype)
    out.fill(0)
    axes = [
        [(_inside(cell, size, border, align_corners), weight) for cell, weight in _taps(along, method)]
        for along, size in zip(positions, sizes, strict=True)
    ]
    for corner in itertools.product(*axes):
        where, weights = zip(*corner, strict=True)
        places = np.where(np.min(where, 0) < 0, cells, np.ravel_multi_index(where, sizes, "clip"))
        for image, place, weight, target in zip(flat, places, np.prod(weights, 0), out, strict=True):
            target += image.take(place, 1) * weight
    return out


def _taps(position: Array, method: Method) -> list[tuple[Array, Array]]:
    """The cells around each position, with their weights."""
    position = position.clip(-(2**30), 2**30)
    if method == "nearest":
        return [(np.rint(position), np.ones_like(position))]
    floor = np.floor(position)
    past = position - floor
    if method == "linear":
        return [(floor, 1 - past), (floor + 1, past)]
    return [(floor + step, cubic_weights(np.abs(past - step), -0.75)) for step in range(-1, 3)]


def _inside(cell: Array, size: int, border: Border, align_corners: bool) -> Array:
    """The real cell that stands for each one, or -1 if none does."""
    cell = np.nan_to_num(cell, nan=-1).astype(np.intp)
    if border == "zeros":
        return np.where((cell >= 0) & (cell < size), cell, -1)
    if border == "border":
        return cell.clip(0, size - 1)
    # The mirror stands on the last cell's centre if corners are aligned, and otherwise on its outer edge.
    period = max(2 * size - 2, 1) if align_corners else 2 * size
    cell %= period
    return np.minimum(cell, period - cell - (not align_corners))
