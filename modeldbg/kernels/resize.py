"""Resizing, one axis at a time. `sampling` says which cells are read."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.kernels.accumulate import float_type
from modeldbg.kernels.memory import contiguous, empty
from modeldbg.kernels.sampling import Coordinates, CoordinateType, Method, Nearest, Sampling
from modeldbg.limits import check_size

_remembered = lru_cache(128)(Sampling)


def resize(
    x: Array,
    *,
    axes: Sequence[int],
    sizes: Sequence[int],
    scales: Sequence[float] | None = None,
    method: Method,
    coordinates: Coordinates,
    nearest: Nearest = "floor",
    coordinate_type: CoordinateType = "exact",
    cubic_coefficient: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
) -> Array:
    """Resize `axes` to `sizes`. `scales` replace out / in in the coordinates. Interpolated integers become floats."""
    chosen = samplings(
        x.shape,
        axes,
        sizes,
        scales,
        method=method,
        coordinates=coordinates,
        nearest=nearest,
        coordinate_type=coordinate_type,
        cubic_coefficient=float(cubic_coefficient),
        exclude_outside=exclude_outside,
        antialias=antialias,
    )
    shape = [chosen[axis].size if axis in chosen else size for axis, size in enumerate(x.shape)]
    x = contiguous(x, x.dtype if method == "nearest" else float_type(x))
    # The taps of one long axis can outweigh the result.
    check_size(shape, x.itemsize if max(shape) < 1 << 20 else 64, "A resize")
    if min(shape) < 0 or (not x.size and min(shape) > 0):
        raise InputError(f"a tensor of shape {list(x.shape)} cannot be resized to {shape}")
    if not min(shape):
        return np.empty(shape, x.dtype)
    apply = _pick if method == "nearest" else _multiply if np.isfinite(x).all() else _weigh
    # Inner axes are the slow ones, so they go while the tensor is small: last when it shrinks, first when it grows.
    for axis in sorted(chosen, key=lambda axis: (0, axis) if shape[axis] < x.shape[axis] else (1, -axis)):
        sampling, outer, inner = chosen[axis], x.shape[:axis], x.shape[axis + 1 :]
        if not sampling.identity:
            out = empty((math.prod(outer), sampling.size, math.prod(inner)), x.dtype)
            apply(x.reshape(len(out), sampling.cells, -1), sampling, out)
            x = out.reshape(*outer, sampling.size, *inner)
    return x


def samplings(
    shape: Sequence[int], axes: Sequence[int], sizes: Sequence[int], scales: Sequence[float] | None, **rules: Hashable
) -> dict[int, Sampling]:
    """The sampling of each resized axis. `rules` are the remaining fields of `Sampling`."""
    factors = [None] * len(axes) if scales is None else [float(scale) for scale in scales]
    return {
        int(axis) % len(shape): _remembered(shape[axis], int(size), scale, **rules)
        for axis, size, scale in zip(axes, sizes, factors, strict=True)
    }


def _pick(x: Array, sampling: Sampling, out: Array) -> None:
    x.take(sampling.taps[0][:, 0], 1, out, "clip")


def _multiply(x: Array, sampling: Sampling, out: Array) -> None:
    for outputs, inputs, matrix in sampling.bands:
        if x.shape[2] == 1:
            np.matmul(x[:, inputs, 0], matrix.T.astype(x.dtype), out=out[:, outputs, 0])
        else:
            np.matmul(matrix.astype(x.dtype), x[:, inputs], out=out[:, outputs])


def _weigh(x: Array, sampling: Sampling, out: Array) -> None:
    """Slower than `_multiply`, but a NaN or an infinity reaches only the cells that give it some weight."""
    out.fill(0)
    for cells, weights in zip(*(part.T for part in sampling.taps), strict=True):
        used = weights != 0
        out[:, used] += x[:, cells[used]] * weights[used, None].astype(x.dtype)
