"""Choosing and cutting the two-dimensional slices that a heatmap shows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np

from modeldbg.graph import Array
from modeldbg.views.sides import TILE, Sides
from modeldbg.views.wire import Json


@dataclass(frozen=True)
class Axes:
    """Which axis runs down, which across, and which is the channel. A vector has only a column axis."""

    row: int | None
    column: int
    channel: int | None


@dataclass(frozen=True)
class Window:
    """Part of the plane through the index `at`, in cells of `down` by `across` elements."""

    at: Sequence[int]
    row: int | None
    column: int
    top: int
    left: int
    rows: int
    columns: int
    down: int = 1
    across: int = 1


def choose_axes(shape: Sequence[int], channel: int | None = None) -> Axes:
    """The natural picture of a shape. `channel` is the channel axis, where the model tells it."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long) < 3:
        return Axes(long[0] if len(long) == 2 else None, long[-1] if long else len(shape) - 1, None)
    if channel not in long:
        first, middle, last = (shape[axis] for axis in long[-3:])
        channels_last = first == middle or (middle != last and last < first)
        channel = long[-1] if channels_last else long[-3]
    row, column = [axis for axis in long if axis != channel][-2:]
    return Axes(row, column, channel)


def rank_channels(sides: Sides, channel: int | None) -> tuple[list[int], Array, Array]:
    """The index of the element with the highest score, the channels from worst to best, and their highest scores.

    Quantised channels often tie at one step, so those where it is commoner come first.
    """
    shape = sides.shape
    count, inner = (1, 1) if channel is None else (shape[channel], math.prod(shape[channel + 1 :]))
    arrays = [array.reshape(-1, count, inner) for array in sides.scored]
    scores, spread = np.zeros(count), np.zeros(count)
    if count > 1:
        for channels, tiles in _tiles(sides, arrays):
            # Tiles are merged element by element, since reducing over a few interleaved channels is slow.
            _, merged = next(tiles)
            for _, tile in tiles:
                np.maximum(merged[: len(tile)], tile, out=merged[: len(tile)])
            scores[channels] = np.maximum(scores[channels], merged.max(axis=(0, 2)))
            spread[channels] += np.count_nonzero(merged, axis=(0, 2))
    order = np.lexsort((-spread, -scores))
    first, worst, highest = order[0], 0, -1.0
    for _, tiles in _tiles(sides, [array[:, first : first + 1] for array in arrays]):
        for (outer, start), tile in tiles:
            if tile.flat[place := int(tile.argmax())] > highest:
                row, column = divmod(place, tile.shape[2])
                highest, worst = tile.flat[place], ((outer + row) * count + first) * inner + start + column
    scores[first] = highest
    return [int(i) for i in np.unravel_index(worst, shape)], order, scores


def _tiles(sides: Sides, arrays: list[Array]) -> Iterator[tuple[slice, Iterator[tuple[tuple[int, int], Array]]]]:
    """Scores of arrays shaped [outer, channel, inner]: for each run of channels, its tiles and where they start."""
    outer, count, inner = arrays[0].shape
    width = min(inner, TILE)
    depth = min(count, TILE // width)
    height = TILE // (width * depth)

    def column(channels: slice, i: int) -> Iterator[tuple[tuple[int, int], Array]]:
        for o in range(0, outer, height):
            yield (o, i), sides.score(*(array[o : o + height, channels, i : i + width] for array in arrays))

    for c, i in product(range(0, count, depth), range(0, inner, width)):
        yield slice(c, c + depth), column(slice(c, c + depth), i)


def plane_size(shape: Sequence[int], axes: Axes) -> tuple[int, int]:
    return 1 if axes.row is None else shape[axes.row], shape[axes.column]


def whole_plane(shape: Sequence[int], axes: Axes, at: Sequence[int], most_rows: int, most_columns: int) -> Window:
    """The plane through `at`, shrunk to at most that many cells."""
    height, width = plane_size(shape, axes)
    down, across = math.ceil(height / max(most_rows, 1)), math.ceil(width / max(most_columns, 1))
    return Window(at, axes.row, axes.column, 0, 0, math.ceil(height / down), math.ceil(width / across), down, across)


def cut(sides: Sides, window: Window) -> Json:
    """A window's values. Each cell holds its element with the highest score, so shrinking hides no bad element."""
    parts = {side: _part(array, window) for side, array in sides.arrays.items()}
    if window.down == window.across == 1:
        return asdict(window) | {"arrays": parts}
    ys, xs = _pick(sides, [_part(array, window) for array in sides.scored], window)
    picks = ys % window.down * window.across + xs % window.across
    return asdict(window) | {
        "arrays": {side: part[ys, xs] for side, part in parts.items()},
        "picks": picks.astype(np.min_scalar_type(window.down * window.across)),
    }


def _part(array: Array, window: Window) -> Array:
    index: list[int | slice] = list(window.at)
    index[window.column] = slice(window.left, window.left + window.columns * window.across)
    if window.row is None:
        return array[tuple(index)][None]
    index[window.row] = slice(window.top, window.top + window.rows * window.down)
    return array[tuple(index)] if window.row < window.column else array[tuple(index)].T


def _pick(sides: Sides, parts: list[Array], window: Window) -> tuple[Array, Array]:
    """For each cell, the row and column in `parts` of its element with the highest score."""
    down, across = window.down, window.across
    ys, xs = (np.empty((window.rows, window.columns), np.intp) for _ in range(2))
    cells = max(1, 2 * TILE // (down * across))
    wide = min(window.columns, cells)
    high = cells // wide
    for y, x in product(range(0, window.rows, high), range(0, window.columns, wide)):
        scores = sides.score(*(p[y * down : (y + high) * down, x * across : (x + wide) * across] for p in parts))
        if scores.shape[0] % down or scores.shape[1] % across:
            scores = np.pad(scores, [(0, -scores.shape[0] % down), (0, -scores.shape[1] % across)], constant_values=-1)
        bands = scores.reshape(-1, down, scores.shape[1])
        columns = bands.max(1).reshape(len(bands), -1, across).argmax(2) + np.arange(0, bands.shape[2], across)
        band = np.arange(len(bands))[:, None]
        ys[y : y + high, x : x + wide] = bands[band, :, columns].argmax(2) + (y + band) * down
        xs[y : y + high, x : x + wide] = columns + x * across
    return ys, xs
