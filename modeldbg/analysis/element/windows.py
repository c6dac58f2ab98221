"""One output of a pool, a reduction or a resize: the cells that it reads, and what it makes of them."""

import math
from collections.abc import Mapping

import numpy as np

from modeldbg.analysis.element.stage import MOST_ROWS, Index, Rows, Stage, at, number, params, place
from modeldbg.formats.binding import Call
from modeldbg.graph import Array
from modeldbg.kernels.pool import cell_counts
from modeldbg.kernels.quantised.resize import fixed_point_taps, float_taps
from modeldbg.kernels.resize import samplings
from modeldbg.kernels.window import slides, spatial_axes

_DIVISORS = {
    "real_cells": "the cells on the input",
    "padded_cells": "the cells on the input and on its padding",
    "whole_kernel": "every cell of the window",
    "leading_pads": "the cells on the input and on the padding before it",
}
_FOLDED = {np.add: "Sum", np.multiply: "Product", np.maximum: "Largest", np.minimum: "Smallest"}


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


def reduction(call: Call, index: Index) -> list[Stage]:
    x, operation = call.args[0], call.get("operation")
    axes = sorted(axis % x.ndim for axis in call.get("axes"))
    part = x[(*(slice(None) if axis in axes else slice(i, i + 1) for axis, i in enumerate(index)), ...)]
    values = part.reshape(-1)
    rows: Rows = [("Over", f"{part.size:,} values along axes {place(axes)}")]
    rows.append((_FOLDED.get(operation, "Gives"), number(call.kernel(part, **params(call)))))
    corner = np.array([0 if axis in axes else i for axis, i in enumerate(index)], int)
    shown = _largest(np.abs(values).astype(np.float64), rows)
    table = [[place(corner + np.unravel_index(i, part.shape)), number(values[i])] for i in shown]
    return [Stage("Reduce", rows, (["input at", "value"], table))]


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
            rows.append(_lies_at(axis, index, sampling.size, source, sampling.cells))
    if given["method"] == "nearest":
        rows.append(("Nearest cell by", given["nearest"]))
    return [Stage("Source coordinate", rows), _blend(call.args[0], index, along, shares)]


def resizing_levels(call: Call, index: Index) -> list[Stage]:
    x, coordinates, rounding = call.args[0], call.get("coordinates"), call.get("rounding")
    fixed = rounding == "fixed_point"
    rows: Rows = [("Coordinates", f"{coordinates}, worked out in {'steps of 1/1024' if fixed else 'float32'}")]
    along, shares = {}, {}
    for axis, size in enumerate(call.get("sizes"), 1):
        taps = (fixed_point_taps if fixed else float_taps)(x.shape[axis], size, coordinates)
        cells, weights = (part[:, index[axis]] for part in taps)
        weights = weights / weights.sum() if fixed else weights
        rows.append(_lies_at(axis, index, size, cells[0] + float(weights[1]), x.shape[axis]))
        along[axis], shares[axis] = (cells[:1], np.ones(1)) if cells[0] == cells[1] else (cells, weights)
    neighbours = _blend(x, index, along, shares)
    neighbours.rows.append(("Rounded", number(call.kernel(x, **params(call))[index])))
    return [Stage("Source coordinate", rows), neighbours]


def _lies_at(axis: int, index: Index, size: int, source: float, cells: int) -> tuple[str, str]:
    return f"Axis {axis}", f"cell {index[axis]} of {size} lies at {source:.9g} of {cells}"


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
