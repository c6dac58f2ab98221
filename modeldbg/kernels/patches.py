"""The fast forms of a convolution's sum: a matrix product over unfolded patches, and the depthwise case."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.accumulate import centred
from modeldbg.kernels.memory import contiguous, empty
from modeldbg.kernels.window import Slide

_PATCH_ELEMENTS = 1 << 17  # unfolded at a time, so that they stay in cache
_LONG_RUN = 128  # elements on which einsum is near its full speed


def padded(x: Array, zero: Array, dtype: np.dtype[Any], travel: Sequence[Slide], channels_last: bool) -> Array:
    """`x - zero` in C order, with zeros around it, so that the first window starts at the first cell."""
    if all(slide.before == 0 and slide.extent <= slide.cells for slide in travel):
        return centred(x, zero, dtype)
    zero = zero.astype(dtype)
    sizes = [max(slide.extent, 0) for slide in travel]
    out = empty((len(x), *sizes, x.shape[-1]) if channels_last else (*x.shape[:2], *sizes), dtype)
    lead = [slice(None)] * (1 if channels_last else 2)
    target, source = list(lead), list(lead)
    for slide, size in zip(travel, sizes, strict=True):
        start = min(max(slide.before, 0), size)
        end = max(start, min(size, slide.before + slide.cells))
        if start:
            out[(*target, slice(start))] = zero
        if end < size:
            out[(*target, slice(end, None))] = zero
        target.append(slice(start, end))
        source.append(slice(start - slide.before, end - slide.before))
    out[tuple(target)] = x[tuple(source)]
    if np.count_nonzero(zero):
        out -= zero
    return out


def _view(x: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """`as_strided` for a C-ordered array, but quicker, and NumPy checks that it stays inside."""
    return np.ndarray(shape, x.dtype, x, 0, strides)


def _steps(x: Array, first: int, travel: Sequence[Slide]) -> tuple[list[int], list[int]]:
    """The bytes between stops and between taps, on each spatial axis."""
    pairs = list(zip(x.strides[first:], travel, strict=False))
    return [step * slide.stride for step, slide in pairs], [step * slide.dilation for step, slide in pairs]


def multiply_patches(x: Array, weights: Array, travel: Sequence[Slide], channels_last: bool) -> Array:
    """Convolve a padded input with [group, out, patch] weights, whose patches are ordered like `x`."""
    groups, outputs, depth = weights.shape
    stops, taps = [slide.stops for slide in travel], [slide.taps for slide in travel]
    inputs, cells = depth // math.prod(taps), math.prod(stops)
    out = empty((len(x), *stops, groups * outputs) if channels_last else (len(x), groups * outputs, *stops), x.dtype)
    if not out.size:
        return out
    by_stop, by_tap = _steps(x, 1 if channels_last else 2, travel)
    if channels_last:
        steps = (x.strides[0], *by_stop, inputs * x.itemsize, *by_tap, x.itemsize)
        patches = _view(x, (len(x), *stops, groups, *taps, inputs), steps)
        target = out.reshape(len(x), cells, groups, outputs).swapaxes(1, 2)
    else:
        patches = _view(x, (*x.shape[:2], *taps, *stops), (*x.strides[:2], *by_tap, *by_stop))
        target = out.reshape(len(x), groups, outputs, cells)
    row = cells // stops[0]
    rows = stops[0] if patches.flags.c_contiguous else max(_PATCH_ELEMENTS // (len(x) * groups * depth), 1024) // row
    rows = max(rows, 1)
    for start in range(0, stops[0], rows):
        some, part = slice(start, start + rows), slice(start * row, (start + rows) * row)
        if channels_last:
            unfolded = contiguous(patches[:, some]).reshape(len(x), -1, groups, depth)
            np.matmul(unfolded.swapaxes(1, 2), weights.swapaxes(1, 2), out=target[:, :, part])
        else:
            unfolded = contiguous(patches[(slice(None),) * (2 + len(taps)) + (some,)])
            np.matmul(weights, unfolded.reshape(len(x), groups, depth, -1), out=target[..., part])
    return out


def depthwise(x: Array, weights: Array, travel: Sequence[Slide]) -> Array:
    """Convolve each channel of a padded, channels-last input with its own [*kernel, channel] weights."""
    channels = weights.shape[-1]
    if channels != x.shape[-1]:
        x = np.repeat(x, channels // x.shape[-1], -1)
    stops, taps = [slide.stops for slide in travel], [slide.taps for slide in travel]
    out = empty((len(x), *stops, channels), x.dtype)
    if not out.size:
        return out
    by_stop, by_tap = _steps(x, 1, travel)
    target = out
    if travel[-1].stride > 1 and channels < _LONG_RUN:
        # Gather the cells under each tap of the last axis side by side, as if the stride were 1.
        steps = (*x.strides[:-2], by_tap[-1], by_stop[-1], x.itemsize)
        x = contiguous(_view(x, (*x.shape[:-2], taps[-1], stops[-1], channels), steps))
        by_stop, by_tap = _steps(x, 1, travel[:-1])
        by_stop, by_tap = [*by_stop, channels * x.itemsize], [*by_tap, stops[-1] * channels * x.itemsize]
    if by_stop[-1] == channels * x.itemsize:
        # A whole row is then one run in memory, and einsum is several times faster on long runs.
        row = empty((*taps, stops[-1], channels), x.dtype)
        row[...] = weights[..., None, :]
        weights, target = row.reshape(*taps, -1), out.reshape(*out.shape[:-2], -1)
        del stops[-1], by_stop[-1]
    windows = _view(x, (len(x), *stops, *taps, weights.shape[-1]), (x.strides[0], *by_stop, *by_tap, x.itemsize))
    labels = "ijklm"[: len(taps)]
    np.einsum(f"...{labels}x,{labels}x->...x", windows, weights, out=target)
    return out
