"""Reductions along axes and over segments, and the Fourier transform."""

import math
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import grid, integers, only_unquantised, output, quantised, to_output
from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.arithmetic import divide
from modeldbg.kernels.quantised.fixed_point import rescale
from modeldbg.kernels.reduce import reduce
from modeldbg.limits import check_size

op = OpTable()

_FOLDS = {"SUM": np.add, "PROD": np.multiply, "MAX": np.maximum, "MIN": np.minimum, "ANY": np.logical_or,
          "ALL": np.logical_and}  # fmt: skip


def _axes(x: Array, axes: Array) -> tuple[int, ...]:
    """An axis may be repeated, and a scalar ignores them all."""
    listed = integers(axes) if x.ndim else []
    if not all(-x.ndim <= axis < x.ndim for axis in listed):
        raise InputError(f"the axes {listed} do not suit a tensor of shape {list(x.shape)}")
    return tuple(sorted({axis % x.ndim for axis in listed}))


def _neutral(operation: np.ufunc, dtype: np.dtype[Any]) -> Any:
    if operation.identity is not None:
        return operation.identity
    low, high = integer_range(dtype) if dtype.kind in "iu" else (np.finfo(dtype).min, np.finfo(dtype).max)
    return low if operation is np.maximum else high


def _fold(
    site: Site, x: Array, axes: tuple[int, ...], operation: np.ufunc, keep_dims: bool, dtype: Any = None
) -> Array:
    folded = site.call(reduce, x, axes=axes, operation=operation, dtype=dtype)
    return folded if keep_dims else folded.squeeze(axes)


@op("REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def extreme(site: Site, x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    operation = _FOLDS[site.node.op.removeprefix("REDUCE_")]
    return _fold(site, x, _axes(x, axes), operation, keep_dims)


@op("SUM", "MEAN")
def total(site: Site, x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    over = _axes(x, axes)
    count = math.prod(x.shape[axis] for axis in over)
    sums = _fold(site, x, over, np.add, keep_dims, np.int64 if x.dtype.kind in "iu" else None)
    if quantised(site):
        source = grid(site.inputs[0])
        multiplier = grid(site.outputs[0]).ratio(source.scale)
        divisor = max(count, 1) if site.node.op == "MEAN" else 1
        return to_output(site, sums - source.zero * count, multiplier, divisor=divisor)
    if site.node.op == "MEAN":
        sums = site.call(divide, sums, np.asarray(count, sums.dtype), integer="truncate")
    return sums.astype(x.dtype, copy=False)


@op("REDUCE_PROD")
def product(site: Site, x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    over = _axes(x, axes)
    if not quantised(site):
        return _fold(site, x, over, np.multiply, keep_dims, x.dtype)
    source, kept = grid(site.inputs[0]), [size for axis, size in enumerate(x.shape) if axis not in over]
    first, *factors = np.moveaxis(source.steps(x), over, range(len(over))).reshape(-1, *kept)
    # The rescaling is spread over the factors, so that the running product stays in range.
    multiplier = float(source.scale) / float(grid(site.outputs[0]).scale) ** (1 / (len(factors) + 1))
    for factor in factors:
        first = rescale(first * factor, multiplier, "single", 15)
    result = to_output(site, np.asarray(first), multiplier, rounding="single", multiplier_bits=15)
    return np.expand_dims(result, over) if keep_dims else result


@op("CUMSUM")
def cumsum(site: Site, x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
    only_unquantised(site)
    along = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
    sums = np.cumsum(along, 0, x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis.item())


@op("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")))
def segments(site: Site, x: Array, ids: Array, count: Array | None = None) -> Array:
    """Entries with a negative id are dropped."""
    only_unquantised(site)
    operation = _FOLDS[site.node.op.rpartition("_")[2]]
    shape = (int(ids.max(initial=-1)) + 1 if count is None else count.item(), *x.shape[ids.ndim :])
    check_size(shape, x.itemsize, "A table of segments")
    out = np.full(shape, _neutral(operation, x.dtype), x.dtype)
    operation.at(out, ids[ids >= 0], x[ids >= 0])
    return out


@op("ARG_MAX", "ARG_MIN")
def arg_extreme(site: Site, x: Array, axis: Array, *, output_type: str = "INT64") -> Array:
    """The first of equal values wins."""
    found = (np.argmax if site.node.op == "ARG_MAX" else np.argmin)(x, axis.item())
    return np.asarray(found, output(site).dtype)


@op("RFFT2D")
def rfft2d(site: Site, x: Array, lengths: Array) -> Array:
    check_size((*x.shape[:-2], *integers(lengths)), 16, "A Fourier transform")
    return np.fft.rfft2(x.astype(np.float64), integers(lengths)).astype(np.complex64)
