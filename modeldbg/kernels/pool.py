"""Maximum and average pooling. Both work one spatial axis at a time, and never build the padding."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.accumulate import float_type
from modeldbg.kernels.memory import empty
from modeldbg.kernels.window import Padding, Slide, slides, spatial_axes

# What an average divides by: the window's cells on the input; those and the ones on the padding, but not where ceil
# mode overhangs it; all of them; or those on the input and on the padding before it.
Divisor: TypeAlias = Literal["real_cells", "padded_cells", "whole_kernel", "leading_pads"]


def max_pool(
    x: Array,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
    channels_last: bool,
    border: Literal["ignore", "zero"] = "ignore",
) -> Array:
    """The largest value under each window. `border` says whether padding takes part, as zeros."""
    travel = slides(x.shape, window, strides, dilations, padding, channels_last, ceil_mode)
    lowest = integer_range(x.dtype)[0] if x.dtype.kind in "iu" else -np.inf
    out = _fold(x, np.maximum, lowest, x.dtype, travel, channels_last)
    if border == "zero":
        touches_padding = cell_counts(travel, "real_cells", channels_last) < cell_counts(
            travel, "padded_cells", channels_last
        )
        return np.where(touches_padding, np.maximum(out, 0), out)
    return out


def average_pool(
    x: Array,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
    channels_last: bool,
    divisor: Divisor = "real_cells",
) -> Array:
    """The mean under each window."""
    sums, divisors = window_sums(
        x,
        window=window,
        strides=strides,
        dilations=dilations,
        padding=padding,
        ceil_mode=ceil_mode,
        channels_last=channels_last,
        divisor=divisor,
    )
    dtype = float_type(x)
    return np.divide(sums, divisors.astype(dtype), out=empty(sums.shape, dtype))


def window_sums(
    x: Array,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
    channels_last: bool,
    divisor: Divisor = "real_cells",
) -> tuple[Array, Array]:
    """The sum under each window (int64 for integers), and int64 divisors that broadcast against the sums."""
    travel = slides(x.shape, window, strides, dilations, padding, channels_last, ceil_mode)
    dtype = np.dtype(np.int64) if x.dtype.kind in "iu" else float_type(x)
    return _fold(x, np.add, 0, dtype, travel, channels_last), cell_counts(travel, divisor, channels_last)


def _fold(
    x: Array, operation: np.ufunc, neutral: float, dtype: np.dtype[Any], travel: Sequence[Slide], channels_last: bool
) -> Array:
    for axis, slide in zip(spatial_axes(x.ndim, channels_last), travel, strict=True):
        lead: tuple[Any, ...] = (slice(None),) * axis
        out = empty((*x.shape[:axis], slide.stops, *x.shape[axis + 1 :]), dtype)
        if slide.stops < slide.taps:
            for stop in range(slide.stops):
                under = x[(*lead, slide.inside_for_stop(stop)[1])]
                operation.reduce(under, axis, dtype, out[(*lead, stop)], initial=neutral)
        else:
            out.fill(neutral)
            for stops, cells in map(slide.inside_for_tap, range(slide.taps)):
                target = out[(*lead, stops)]
                operation(target, x[(*lead, cells)], out=target)
        x = out
    return x


@functools.lru_cache(256)
def cell_counts(travel: tuple[Slide, ...], divisor: Divisor, channels_last: bool) -> Array:
    """What each window's sum is divided by, shaped to broadcast against the sums."""
    counts = np.ones((), np.int64)
    for slide in travel:
        starts = np.arange(slide.stops) * slide.stride - slide.before
        low = 0 if divisor == "real_cells" else -slide.before
        high = {"padded_cells": slide.cells + slide.after, "whole_kernel": slide.extent}.get(divisor, slide.cells)
        first, end = (np.clip(-((starts - edge) // slide.dilation), 0, slide.taps) for edge in (low, high))
        counts = np.multiply.outer(counts, end - first)
    counts.flags.writeable = False
    return counts[None, ..., None] if channels_last else counts[None, None]
