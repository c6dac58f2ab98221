"""Where a sliding window lies: the geometry that convolutions and pools share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array

# The "same" forms say which end gets the odd cell. Otherwise (before, after) for each spatial axis.
Padding: TypeAlias = Literal["same_upper", "same_lower"] | Sequence[tuple[int, int]]


class Slide(NamedTuple):
    """A window's travel along one axis. Tap `t` of stop `o` lies on cell `o * stride + t * dilation - before`."""

    cells: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    stops: int

    @property
    def extent(self) -> int:
        """The cells, padding included, from the first tap of the first stop to the last tap of the last."""
        return (self.stops - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def cells_of_stop(self, stop: int) -> Array:
        """The cell under each tap. Those outside `range(cells)` are padding."""
        return stop * self.stride - self.before + np.arange(self.taps) * self.dilation

    def stops_over_cell(self, cell: int) -> Array:
        """The stop at which each tap lies on a cell. Those outside `range(stops)` mean that it never does."""
        stops, between = np.divmod(cell + self.before - np.arange(self.taps) * self.dilation, self.stride)
        return np.where(between, -1, stops)

    def inside_for_tap(self, tap: int) -> tuple[slice, slice]:
        """The stops at which a tap lies on a real cell, and those cells."""
        return _inside(tap * self.dilation - self.before, self.stride, self.stops, self.cells)

    def inside_for_stop(self, stop: int) -> tuple[slice, slice]:
        """The taps that lie on a real cell at a stop, and those cells."""
        return _inside(stop * self.stride - self.before, self.dilation, self.taps, self.cells)


def _inside(start: int, step: int, count: int, cells: int) -> tuple[slice, slice]:
    first, end = max(0, -(start // step)), min(count, (cells - 1 - start) // step + 1)
    if end <= first:
        return slice(0, 0), slice(0, 0)
    return slice(first, end), slice(start + first * step, start + (end - 1) * step + 1, step)


def spatial_axes(rank: int, channels_last: bool) -> range:
    return range(1, rank - 1) if channels_last else range(2, rank)


def slides(
    shape: tuple[int, ...],
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    channels_last: bool,
    ceil_mode: bool = False,
) -> tuple[Slide, ...]:
    """The travel along each spatial axis of an input of `shape`."""
    cells = shape[1:-1] if channels_last else shape[2:]
    pads = padding if isinstance(padding, str) else tuple(map(tuple, padding))
    return _slides(cells, tuple(window), tuple(strides), tuple(dilations), pads, ceil_mode)


@lru_cache(4096)
def _slides(
    sizes: tuple[int, ...],
    window: tuple[int, ...],
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Padding,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    _check(sizes, window, strides, dilations, padding)
    found = []
    for axis, numbers in enumerate(zip(sizes, window, strides, dilations, strict=True)):
        cells, taps, stride, dilation = map(int, numbers)
        span = (taps - 1) * dilation + 1
        before, after = _pads(padding, axis, (-(-cells // stride) - 1) * stride + span - cells)
        room = cells + before + after - span
        stops = room // stride + 1
        # The extra stop of ceil mode must start on the input or its leading padding.
        if ceil_mode and room % stride and stops * stride < cells + before:
            stops += 1
        if stops < 0:
            raise InputError(f"a window that spans {span} cells does not fit in {cells + before + after}")
        found.append(Slide(cells, taps, stride, dilation, before, after, stops))
    return tuple(found)


def transposed_slides(
    shape: tuple[int, ...],
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    channels_last: bool,
    output_size: Sequence[int] | None,
    output_padding: Sequence[int] | None,
) -> tuple[Slide, ...]:
    """The travel over the *output* of a transposed convolution, which has one stop for each input cell."""
    sizes = shape[1:-1] if channels_last else shape[2:]
    _check(sizes, window, strides, dilations, padding)
    found = []
    for axis, numbers in enumerate(zip(sizes, window, strides, dilations, strict=True)):
        stops, taps, stride, dilation = map(int, numbers)
        full = (stops - 1) * stride + (taps - 1) * dilation + 1
        full += 0 if output_padding is None else int(output_padding[axis])
        natural = stops * stride if isinstance(padding, str) else full - int(sum(padding[axis]))
        cells = natural if output_size is None else int(output_size[axis])
        found.append(Slide(cells, taps, stride, dilation, *_pads(padding, axis, full - cells), stops))
    return tuple(found)


def _pads(padding: Padding, axis: int, same_total: int) -> tuple[int, int]:
    if not isinstance(padding, str):
        return int(padding[axis][0]), int(padding[axis][1])
    half, odd = divmod(max(same_total, 0), 2)
    return (half, half + odd) if padding == "same_upper" else (half + odd, half)


def _check(
    sizes: Sequence[int], window: Sequence[int], strides: Sequence[int], dilations: Sequence[int], padding: Padding
) -> None:
    for name, values in (("window", window), ("strides", strides), ("dilations", dilations)):
        if len(values) != len(sizes) or min(values, default=1) < 1:
            raise InputError(f"the {name} {[int(v) for v in values]} should be {len(sizes)} positive numbers")
    if not isinstance(padding, str) and len(padding) != len(sizes):
        raise InputError(f"the padding has {len(padding)} pairs, but the input has {len(sizes)} spatial axes")
