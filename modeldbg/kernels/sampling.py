"""Which input cells a resize reads for each output cell along one axis, and with what weights."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.graph import Array

Method: TypeAlias = Literal["nearest", "linear", "cubic"]
Coordinates: TypeAlias = Literal[
    "asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel", "tf_half_pixel_for_nn", "half_pixel_symmetric"
]
Nearest: TypeAlias = Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
# Runtimes work in float32: they divide by the scale, multiply by in / out, or multiply by 1 / scale.
CoordinateType: TypeAlias = Literal["exact", "float32", "float32_step", "float32_reciprocal"]


@dataclass(frozen=True)
class Sampling:
    """One axis of a resize from `cells` to `size` cells."""

    cells: int
    size: int
    scale: float | None
    method: Method
    coordinates: Coordinates
    nearest: Nearest
    coordinate_type: CoordinateType
    cubic_coefficient: float
    exclude_outside: bool
    antialias: bool

    @cached_property
    def ratio(self) -> Fraction:
        """Output cells for each input cell. A float32 scale stands for the simple fraction that rounds to it."""
        if self.scale is None:
            return Fraction(self.size, self.cells)
        stored = Fraction(float(np.float32(self.scale)))
        simple = stored.limit_denominator(max(self.cells, 1000))
        return simple if np.float32(float(simple)) == np.float32(self.scale) else stored

    @cached_property
    def source(self) -> Array:
        """Each output cell's coordinate on the input.

        The exact form is one division of whole numbers, so a coordinate that is whole or a half comes out as just that.
        """
        if self.size == 1 and self.coordinates in ("align_corners", "pytorch_half_pixel"):
            return np.zeros(1)
        if self.coordinate_type != "exact":
            return self._source_in_float32().astype(np.float64)
        x, (p, q) = np.arange(self.size), self.ratio.as_integer_ratio()
        if self.coordinates == "align_corners":
            return x * (self.cells - 1) / (self.size - 1)
        offset = {
            "asymmetric": 0,
            "tf_half_pixel_for_nn": q,
            "half_pixel_symmetric": q - p + self.cells * p - self.size * q,
        }.get(self.coordinates, q - p)
        return (2 * q * x + offset) / (2 * p)

    def _source_in_float32(self) -> Array:
        x, cells, size = np.arange(self.size, dtype=np.float32), np.float32(self.cells), np.float32(self.size)
        if self.coordinates == "align_corners":
            divides = self.coordinate_type == "float32"
            return x * (cells - 1) / (size - 1) if divides else x * ((cells - 1) / (size - 1))
        scale = size / cells if self.scale is None else np.float32(self.scale)
        step = cells / size if self.coordinate_type == "float32_step" and self.scale is None else 1 / scale
        x = x if self.coordinates == "asymmetric" else x + 0.5
        x = x / scale if self.coordinate_type == "float32" else x * step
        if self.coordinates == "half_pixel_symmetric":
            x = cells / 2 * (1 - size / (scale * cells)) + x
        return x if self.coordinates in ("asymmetric", "tf_half_pixel_for_nn") else x - 0.5

    @cached_property
    def taps(self) -> tuple[Array, Array]:
        """The cells that are read and their weights, both [size, taps]. Beyond the edge, the edge cell is read."""
        if self.method == "nearest":
            cells, weights = self._nearest_cell()[:, None], np.ones((self.size, 1))
        else:
            # Antialiasing stretches the filter over all the cells that one output cell covers.
            squeeze = min(float(self.ratio), 1.0) if self.antialias else 1.0
            reach = math.ceil((1 if self.method == "linear" else 2) / squeeze)
            cells = np.floor(self.source)[:, None] + np.arange(1 - reach, reach + 1)
            weights = self._filter(np.abs(cells - self.source[:, None]) * squeeze)
            if self.exclude_outside:
                weights = np.where((cells >= 0) & (cells < self.cells), weights, 0)
            total = weights.sum(1, keepdims=True)
            weights = weights / np.where(total == 0, 1, total)
        return np.clip(cells, 0, self.cells - 1).astype(np.intp), weights

    def _nearest_cell(self) -> Array:
        if self.nearest in ("floor", "ceil"):
            return np.floor(self.source) if self.nearest == "floor" else np.ceil(self.source)
        return np.ceil(self.source - 0.5) if self.nearest == "round_prefer_floor" else np.floor(self.source + 0.5)

    def _filter(self, distance: Array) -> Array:
        if self.method == "linear":
            return np.maximum(1 - distance, 0)
        return cubic_weights(distance, self.cubic_coefficient)

    @cached_property
    def identity(self) -> bool:
        cells, weights = self.taps
        if self.size != self.cells:
            return False
        return bool(weights.any()) and not weights[cells != np.arange(self.size)[:, None]].any()

    @cached_property
    def bands(self) -> list[tuple[slice, slice, Array]]:
        """The weights as small dense matrices: each has a run of output cells and the run of input cells they read."""
        found = []
        for start in range(0, self.size, 32):
            cells, weights = (part[start : start + 32] for part in self.taps)
            first, end = int(cells.min()), int(cells.max()) + 1
            matrix = np.zeros((len(cells), end - first))
            np.add.at(matrix, (np.arange(len(cells))[:, None], cells - first), weights)
            found.append((slice(start, start + 32), slice(first, end), matrix))
        return found


def cubic_weights(d: Array, a: float) -> Array:
    """Keys's cubic convolution at distances `d`, with the coefficient `a`."""
    return np.select([d < 1, d < 2], [((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2])
