"""Reductions and running sums."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.ops.shape import Ints, either
from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range

op = OpTable()

Axes: TypeAlias = tuple[int, ...]


def _sum(x: Array, axes: Axes) -> Array:
    return np.add.reduce(x, axes, keepdims=True)


def _extremes(x: Array) -> tuple[Any, Any]:
    """The least and greatest value of a type: what the maximum and minimum of nothing are."""
    return (False, True) if x.dtype == bool else (-np.inf, np.inf) if x.dtype.kind == "f" else integer_range(x.dtype)


def _mean(x: Array, axes: Axes) -> Array:
    return _sum(x, axes) / math.prod(x.shape[axis] for axis in axes)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    peak = np.nan_to_num(x.max(axes, keepdims=True, initial=_extremes(x)[0]), posinf=0, neginf=0)
    return np.log(_sum(np.exp(x - peak), axes)) + peak


_REDUCTIONS: dict[str, Callable[[Array, Axes], Array]] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceProd": lambda x, axes: x.prod(axes, keepdims=True),
    "ReduceMax": lambda x, axes: x.max(axes, keepdims=True, initial=_extremes(x)[0]),
    "ReduceMin": lambda x, axes: x.min(axes, keepdims=True, initial=_extremes(x)[1]),
    "ReduceL1": lambda x, axes: _sum(np.abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(_sum(x * x, axes)),
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
    "ReduceLogSum": lambda x, axes: np.log(_sum(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


@op(*_REDUCTIONS)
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
    result = np.asarray(_REDUCTIONS[site.node.op](x, reduced)).astype(x.dtype, copy=False)
    return result if keepdims else result.squeeze(reduced)


@op("CumSum", "CumProd")
def accumulate(site: Site, x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
    operation = np.add if site.node.op == "CumSum" else np.multiply
    direction = slice(None, None, -1 if reverse else 1)
    rows = np.moveaxis(x, axis.item(), 0)[direction]
    if exclusive:
        rows = np.concatenate([np.full_like(rows[:1], operation.identity), rows[:-1]])
    return np.moveaxis(operation.accumulate(rows, dtype=x.dtype)[direction], 0, axis.item())
