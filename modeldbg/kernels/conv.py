"""Convolution and its transpose, over any number of spatial axes.

With an integer input, both give the exact sum of (x - zero_points[0]) * (weights - zero_points[1]), held in whichever
of float32, float64 and int64 is exact and fastest.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.kernels.accumulate import (
    NO_CLAMP,
    Clamp,
    ZeroPoints,
    add_along_rows,
    centred,
    clamp_in_place,
    exact_type,
    float_type,
    tag_of,
)
from modeldbg.kernels.cache import prepared
from modeldbg.kernels.memory import contiguous, empty
from modeldbg.kernels.patches import depthwise, multiply_patches, padded
from modeldbg.kernels.window import Padding, slides, transposed_slides


def conv(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    groups: int = 1,
    channels_last: bool,
    clamp: Clamp = NO_CLAMP,
    zero_points: ZeroPoints = (0, 0),
) -> Array:
    """`weights` are [out, in / groups, *kernel], whatever the layout of `x`."""
    _check_channels(x, weights, weights.shape[1] * groups, groups, channels_last)
    travel = slides(x.shape, weights.shape[2:], strides, dilations, padding, channels_last)
    x_zero, weight_zero = np.asarray(zero_points[0]), np.asarray(zero_points[1])
    weight_zero = weight_zero.reshape(-1, *[1] * (weights.ndim - 1))
    # The input's zero point may differ on every run, so it must not be part of the tag of the packed weights.
    dtype = _sum_type(x, x_zero, weights, weight_zero, tuple(range(1, weights.ndim)))
    by_channel = channels_last and groups > 1 and weights.shape[1] == 1

    def pack() -> Array:
        ordered = centred(np.moveaxis(weights, 1, -1) if channels_last else weights, weight_zero, dtype)
        if by_channel:
            return contiguous(np.moveaxis(ordered[..., 0], 0, -1))
        return ordered.reshape(groups, len(weights) // groups, -1)

    packed = prepared(weights, ("conv", dtype, groups, channels_last, tag_of(weight_zero)), pack)
    source = padded(x, x_zero, dtype, travel, channels_last)
    out = depthwise(source, packed, travel) if by_channel else multiply_patches(source, packed, travel, channels_last)
    return _finish(out, bias, clamp, channels_last)


def conv_transpose(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    output_size: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    groups: int = 1,
    channels_last: bool,
    clamp: Clamp = NO_CLAMP,
    zero_points: ZeroPoints = (0, 0),
) -> Array:
    """`weights` are [in, out / groups, *kernel]. `padding` is cropped from the output."""
    _check_channels(x, weights, len(weights), groups, channels_last)
    window, channels = weights.shape[2:], weights.shape[1] * groups
    travel = transposed_slides(x.shape, window, strides, dilations, padding, channels_last, output_size, output_padding)
    grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], *window)
    x_zero, weight_zero = np.asarray(zero_points[0]), np.asarray(zero_points[1])
    weight_zero = weight_zero.reshape(groups if weight_zero.size > 1 else 1, 1, -1, *[1] * len(window))
    dtype = _sum_type(x, x_zero, grouped, weight_zero, (1, *range(3, grouped.ndim)))

    def pack() -> Array:
        """[tap, group, in, out]."""
        ordered = centred(grouped, weight_zero, dtype).reshape(*grouped.shape[:3], -1)
        return contiguous(ordered.transpose(3, 0, 1, 2))

    packed = prepared(weights, ("conv_transpose", dtype, groups, tag_of(weight_zero)), pack)
    source, sizes = centred(x, x_zero, dtype), [slide.cells for slide in travel]
    out = empty((len(x), *sizes, channels) if channels_last else (len(x), channels, *sizes), dtype)
    out.fill(0)
    lead = (slice(None),) * (1 if channels_last else 2)
    overlaps = itertools.product(*([slide.inside_for_tap(tap) for tap in range(slide.taps)] for slide in travel))
    for matrices, overlap in zip(packed, overlaps, strict=True):
        stops, cells = zip(*overlap, strict=True)
        target = out[(*lead, *cells)]
        target += _mix_channels(source, matrices, channels_last)[(*lead, *stops)]
    return _finish(out, bias, clamp, channels_last)


def _mix_channels(x: Array, matrices: Array, channels_last: bool) -> Array:
    """Each cell's channels times its group's [in, out] matrix."""
    groups, inputs, outputs = matrices.shape
    if channels_last:
        out = empty((*x.shape[:-1], groups * outputs), x.dtype)
        rows, target = x.reshape(-1, groups, inputs), out.reshape(-1, groups, outputs)
        np.matmul(rows.swapaxes(0, 1), matrices, out=target.swapaxes(0, 1))
    else:
        out, cells = empty((len(x), groups * outputs, *x.shape[2:]), x.dtype), math.prod(x.shape[2:])
        columns, mixed = x.reshape(len(x), groups, inputs, cells), out.reshape(len(x), groups, outputs, cells)
        (np.multiply if inputs == 1 else np.matmul)(matrices.swapaxes(1, 2), columns, out=mixed)
    return out


def _check_channels(x: Array, weights: Array, needed: int, groups: int, channels_last: bool) -> None:
    if x.ndim != weights.ndim or x.ndim < 3:
        raise InputError(f"an input of shape {list(x.shape)} does not suit weights of rank {weights.ndim}")
    channels = x.shape[-1 if channels_last else 1]
    if channels != needed:
        raise InputError(f"the input of shape {list(x.shape)} has {channels} channels, but the weights take {needed}")
    if groups < 1 or len(weights) % groups:
        raise InputError(f"{len(weights)} channels cannot be split into {groups} groups")


def _sum_type(x: Array, x_zero: Array, weights: Array, weight_zero: Array, axes: tuple[int, ...]) -> np.dtype[Any]:
    return exact_type(x, x_zero, weights, weight_zero, axes) if x.dtype.kind in "iu" else float_type(x, weights)


def _finish(out: Array, bias: Array | None, clamp: Clamp, channels_last: bool) -> Array:
    if bias is not None and channels_last:
        add_along_rows(out, bias)
    elif bias is not None:
        out += bias.reshape(-1, *[1] * (out.ndim - 2))
    return clamp_in_place(out, clamp)
