"""One output of a pool or a resize: the cells that it reads, and what it makes of them."""

import math
from collections.abc import Mapping

import numpy as np

from modeldbg.analysis.element.stage import MOST_ROWS, Index, Rows, Stage, at, number, params, place
from modeldbg.formats.binding import Call
from modeldbg.graph import Array
from modeldbg.kernels.pool import cell_counts
from modeldbg.kernels.resize import samplings
from modeldbg.kernels.window import slides, spatial_axes

_DIVISORS = {
    "real_cells": "the cells on the input",
    "padded_cells": "the cells on the input and on its padding",
    "whole_kernel": "every cell of the window",
    "leading_pads": "the cells on the input and on the padding before it",
}


def _cells(x: Array, index: Index, along: Mapping[int, Array]) -> tuple[Array, Array]:
    """The index of each cell that is read, a row each, and its value. `along` has the cells on some axes."""
    grids = np.meshgrid(*(along.get(axis, [part]) for axis, part in enumerate(index)), indexing="ij")
    return np.stack(grids, -1).reshape(-1, x.ndim), x[tuple(grids)].reshape(-1)


def pooling(call: Call, index: Index) -> list[Stage]:
    x, last = call.args[0], call.get("channels_last")
    travel = slides(x.shape, **params(call, "window", "strides", "dilations", "padding", "channels_last", "ceil_mode"))
    rows: Rows = []
    along = {}
    for axis, slide in zip(spatial_axes(x.ndim, last), travel, strict=True):
        cells = slide.cells_of_stop(index[axis])
        along[axis] = cells[(cells >= 0) & (cells < slide.cells)]
        step = f" in steps of {slide.dilation}" if slide.dilation > 1 else ""
        rows.append((f"Axis {axis}", f"cells {cells[0]} to {cells[-1]}{step}, of 0 to {slide.cells - 1}"))
    where, values = _cells(x, index, along)
    rows.append(("Cells on the input", f"{len(values):,} of {math.prod(slide.taps for slide in travel):,}"))
    if call.name == "max_pool":
        padded = call.get("border") == "zero" and len(values) < at(cell_counts(travel, "padded_cells", last), index)
        rows.append(("Padding", "counts as 0" if call.get("border") == "zero" else "is ignored"))
        rows.append(("Largest", number(values.astype(np.float64).max(initial=0 if padded else -np.inf))))
    else:
        total, divisor = values.sum(dtype=np.float64), at(cell_counts(travel, call.get("divisor"), last), index)
        rows.append(("Sum", number(total)))
        if call.name == "average_pool" or x.dtype.kind in "iu":
            rows.append(("Divisor", f"{divisor}: {_DIVISORS[call.get('divisor')]}"))
            rows.append(("Mean", number(total / divisor)))
    shown = _largest(values.astype(np.float64), rows)
    return [Stage("Window", rows, (["input at", "value"], [[place(where[i]), number(values[i])] for i in shown]))]


def resizing(call: Call, index: Index) -> list[Stage]:
    given = params(call)
    chosen = samplings(call.args[0].shape, **given)
    rule = f"{given['coordinates']}, worked out in {given['coordinate_type']} arithmetic"
    rows: Rows = [("Coordinates", rule)]
    along, shares = {}, {}
    for axis, sampling in sorted(chosen.items()):
        source, (cells, weights) = sampling.source[index[axis]], (part[index[axis]] for part in sampling.taps)
        along[axis], shares[axis] = cells[weights != 0], weights[weights != 0]
        if sampling.size != sampling.cells or not sampling.identity:
            rows.append(
                (f"Axis {axis}", f"cell {index[axis]} of {sampling.size} lies at {source:.9g} of {sampling.cells}")
            )
    if given["method"] == "nearest":
        rows.append(("Nearest cell by", given["nearest"]))
    return [Stage("Source coordinate", rows), _blend(call.args[0], index, along, shares)]


def _blend(x: Array, index: Index, along: Mapping[int, Array], shares: Mapping[int, Array]) -> Stage:
    where, values = _cells(x, index, along)
    weights = np.prod(np.meshgrid(*shares.values(), indexing="ij"), 0).reshape(-1)
    terms = values.astype(np.float64) * weights
    rows = [("Weighted sum", number(terms.sum()))]
    table = [
        [place(where[i]), *(number(part[i]) for part in (values, weights, terms))] for i in _largest(weights, rows)
    ]
    return Stage("Neighbours", rows, (["input at", "value", "weight", "product"], table))


def _largest(values: Array, rows: Rows) -> Array:
    """Which entries a table lists. If not all, `rows` is told."""
    if len(values) <= MOST_ROWS:
        return np.arange(len(values))
    rows.insert(0, ("Listed", f"the {MOST_ROWS} largest of {len(values):,}"))
    return np.argsort(-np.nan_to_num(values, nan=np.inf), kind="stable")[:MOST_ROWS]
