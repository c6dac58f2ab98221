"""Inputs for a quantised model with float inputs, whose first quantisation shows the range that it expects."""

from dataclasses import replace
from typing import Any

import numpy as np

from modeldbg.analysis.precision.grids import Grid, rounding_of
from modeldbg.graph import Graph, Model
from modeldbg.tensors import ImageOptions, Inputs, prepare_inputs
from modeldbg.tensors.images import SCALES
from modeldbg.text import shorten


def suited_inputs(model: Model, inputs: Any, image: ImageOptions | None, **options: Any) -> Inputs:
    """As `prepare_inputs`, but what that would guess is made to fit the calibrated range."""
    grids = {key: grid for key in model.graph.inputs if (grid := _first_grid(model.graph, key))}
    image = image or ImageOptions()
    if len(grids) == 1 and not image.scale and not model.metadata.get("normalisation"):
        image = replace(image, scale=_image_scale(*grids.values()))
    given = prepare_inputs(model, inputs, image=image, **options)
    values, lines = dict(given.values), list(given.preparation)
    for key, grid in grids.items():
        fits = grid.low < -0.9 and grid.high > 0.9 and grid.high - grid.low < 16
        if key in given.random and not fits and values[key].min() < 0:
            # The middle half, since real data seldom reaches the ends.
            centre, reach = (grid.high + grid.low) / 2, (grid.high - grid.low) / 4
            values[key] = (centre + reach * values[key]).astype(values[key].dtype)
            lines.append(f"{shorten(key)}: moved to {centre - reach:.3g} to {centre + reach:.3g}, to suit its scale")
    return replace(given, values=values, preparation=tuple(lines))


def _first_grid(graph: Graph, key: str) -> Grid | None:
    tensor = graph.tensors[key]
    if tensor.dtype is None or tensor.dtype.kind != "f":
        return None
    while not (tensor.quantisation and tensor.quantisation.per_tensor and tensor.dtype is not None):
        passing = [n for n in graph.consumers[tensor.key] if n.family in ("movement", "quantise") and n.writes]
        if not passing:
            return None
        tensor = graph.tensors[passing[0].writes[0]]
    grid = rounding_of(tensor, np.zeros(1, tensor.dtype))
    return grid if isinstance(grid, Grid) and np.isfinite(grid.step) else None


def _image_scale(grid: Grid) -> Any:
    """The usual scaling whose range is the grid's, if one is."""
    for name, (mean, std) in SCALES.items():
        low, high = (-np.array(mean) / std).min(), ((255 - np.array(mean)) / std).max()
        if max(abs(low - grid.low), abs(high - grid.high)) < 0.1 * (high - low):
            return name
    return None
