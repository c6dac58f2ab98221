"""Bilinear resizing of stored values."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.memory import empty
from modeldbg.kernels.quantised.fixed_point import shift_away
from modeldbg.kernels.sampling import Coordinates, Sampling


def resize_levels(
    x: Array,
    *,
    sizes: Sequence[int],
    coordinates: Coordinates,
    rounding: Literal["fixed_point", "float32", "nearest_level"],
) -> Array:
    """Resize the height and width of an NHWC tensor.

    "fixed_point" steps through the input in units of 1 / 1024. "float32" adds a half and truncates towards zero.
    """
    out = empty((len(x), *sizes, x.shape[3]), x.dtype)
    place = fixed_point_taps if rounding == "fixed_point" else float_taps
    (rows, down), (columns, across) = (place(x.shape[1 + i], size, coordinates) for i, size in enumerate(sizes))
    channels = x.shape[3]
    # Width and channels are merged into one axis, as NumPy is slow on short rows.
    cells = (columns[..., None] * channels + np.arange(channels)).reshape(2, -1)
    across = np.repeat(across, channels, 1)
    source, target = x.reshape(*x.shape[:2], -1), out.reshape(*out.shape[:2], -1)
    for image, result in zip(source, target, strict=True):
        wide = [image.take(side, 1).astype(down.dtype) for side in cells]
        step = max((1 << 15) // result.shape[1], 1)
        for start in range(0, len(result), step):
            part = slice(start, start + step)
            total = _blend(wide, rows[:, part], down[:, part, None], across)
            if rounding == "fixed_point":
                result[part] = shift_away(total, 20)
            else:
                result[part] = total + np.float32(0.5) if rounding == "float32" else np.rint(total)
    return out


def _blend(wide: Sequence[Array], rows: Array, down: Array, across: Array) -> Array:
    """The four corners' shares, multiplied and added in LiteRT's order, since float32 rounds at each step."""
    total = None
    for side, weight in zip(wide, across, strict=True):
        for row, height in zip(rows, down, strict=True):
            term = side.take(row, 0)
            term *= height
            term *= weight
            total = term if total is None else np.add(total, term, out=total)
    assert total is not None
    return total


def float_taps(cells: int, size: int, coordinates: Coordinates) -> tuple[Array, Array]:
    """The two cells that each output cell reads, and their weights."""
    sampling = Sampling(cells, size, None, "linear", coordinates, "floor", "float32_step", 0, False, False)
    source = sampling.source.astype(np.float32)
    taps = np.clip([np.floor(source), np.ceil(source)], 0, cells - 1)
    fraction = source - taps[0]
    return taps.astype(np.intp), np.array([1 - fraction, fraction])


def fixed_point_taps(cells: int, size: int, coordinates: Coordinates) -> tuple[Array, Array]:
    span, count = (cells - 1, size - 1) if coordinates == "align_corners" and size > 1 else (cells, size)
    step = (1024 * span + count // 2) // count
    offset = {"asymmetric": 0, "align_corners": 0, "tf_half_pixel_for_nn": step // 2}.get(coordinates, step // 2 - 512)
    source = np.arange(size) * step + offset
    taps = np.clip([source >> 10, (source + 1023) >> 10], 0, cells - 1)
    fraction = source - (taps[0] << 10)
    return taps, np.array([1024 - fraction, fraction])
