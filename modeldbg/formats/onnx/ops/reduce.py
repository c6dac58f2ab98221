"""Reductions and running sums."""

import math

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.ops.shape import Ints, either
from modeldbg.graph import Array
from modeldbg.kernels import reduce as kernels
from modeldbg.kernels.arithmetic import binary, unary

op = OpTable()

# What is done to each element, how they are folded, and what is done to the result.
_REDUCTIONS: dict[str, tuple[np.ufunc | None, np.ufunc, np.ufunc | None]] = {
    "ReduceSum": (None, np.add, None),
    "ReduceProd": (None, np.multiply, None),
    "ReduceMax": (None, np.maximum, None),
    "ReduceMin": (None, np.minimum, None),
    "ReduceL1": (np.abs, np.add, None),
    "ReduceL2": (np.square, np.add, np.sqrt),
    "ReduceSumSquare": (np.square, np.add, None),
    "ReduceLogSum": (None, np.add, np.log),
}


@op(*_REDUCTIONS, "ReduceMean", "ReduceLogSumExp")
def reduce(
    site: Site,
    x: Array,
    given: Array | None = None,
    *,
    axes: Ints | None = None,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Array:
    reduced = either(given, axes) or (() if noop_with_empty_axes else tuple(range(x.ndim)))
    how = {"ReduceMean": _mean, "ReduceLogSumExp": _log_sum_exp}.get(site.node.op, _by_table)
    result = np.asarray(how(site, x, reduced)).astype(x.dtype, copy=False)
    return result if keepdims else result.squeeze(reduced)


def _by_table(site: Site, x: Array, axes: Ints) -> Array:
    before, fold, after = _REDUCTIONS[site.node.op]
    folded = site.call(kernels.reduce, before(x) if before else x, axes=axes, operation=fold)
    return site.call(unary, folded, operation=after) if after else folded


def _mean(site: Site, x: Array, axes: Ints) -> Array:
    sums = site.call(kernels.reduce, x, axes=axes, operation=np.add)
    count = np.asarray(math.prod(x.shape[axis] for axis in axes), sums.dtype)
    return site.call(binary, sums, count, operation=np.divide)


def _log_sum_exp(site: Site, x: Array, axes: Ints) -> Array:
    peak = np.nan_to_num(kernels.reduce(x, axes=axes, operation=np.maximum), posinf=0, neginf=0)
    return np.log(kernels.total(np.exp(x - peak), axes)) + peak


@op("GlobalAveragePool")
def global_average_pool(site: Site, x: Array) -> Array:
    return _mean(site, x, tuple(range(2, x.ndim)))


@op("GlobalMaxPool")
def global_max_pool(site: Site, x: Array) -> Array:
    return site.call(kernels.reduce, x, axes=tuple(range(2, x.ndim)), operation=np.maximum)


@op("CumSum", "CumProd")
def accumulate(site: Site, x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
    operation = np.add if site.node.op == "CumSum" else np.multiply
    direction = slice(None, None, -1 if reverse else 1)
    rows = np.moveaxis(x, axis.item(), 0)[direction]
    if exclusive:
        rows = np.concatenate([np.full_like(rows[:1], operation.identity), rows[:-1]])
    return np.moveaxis(operation.accumulate(rows, dtype=x.dtype)[direction], 0, axis.item())
