"""The versions of one tensor that are shown together, as arrays that a browser can read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from modeldbg.graph import Array, Quantisation
from modeldbg.graph.quantisation import integer_range

TILE = 1 << 16  # elements scored at a time, so that the work stays in cache
_READABLE = {np.dtype(name) for name in "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64".split()}  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Sides:
    """Arrays of one shape, by side: "reference", and perhaps "suspect" and "replay". real = (value - zero) * scale.

    A tensor with a scale for each channel is held dequantised, with its integers as the further side "stored".
    """

    arrays: Mapping[str, Array] = field(repr=False)
    dtype: str
    scale: float = 1.0
    zero: float = 0.0
    limits: tuple[int, int] | None = None  # the values at which a quantised tensor saturates

    @classmethod
    def of(cls, arrays: Mapping[str, Array], quantisation: Quantisation | None = None) -> "Sides":
        stored = arrays["reference"]
        integers = {side for side, array in arrays.items() if "int" in array.dtype.name}
        readable = {side: _readable(array) for side, array in arrays.items()}
        if quantisation is None or not integers:
            return cls(readable, stored.dtype.name)
        if quantisation.per_tensor and integers == set(arrays):
            scale, zero = float(quantisation.scale.flat[0]), float(quantisation.zero_point.flat[0])
            return cls(readable, stored.dtype.name, scale, zero, integer_range(stored.dtype))
        real = readable | {side: _readable(quantisation.dequantise(arrays[side])) for side in integers}
        return cls(real | ({"stored": readable["reference"]} if "reference" in integers else {}), stored.dtype.name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays["reference"].shape

    @property
    def scored(self) -> list[Array]:
        """The arrays that `score` takes parts of."""
        return [self.arrays[side] for side in ("reference", "suspect") if side in self.arrays]

    def classes(self, axis: int) -> "Sides":
        """The winning channel at each position."""
        kind = np.min_scalar_type(self.shape[axis])
        sides = [side for side in self.arrays if side != "stored"]
        return Sides({side: self.arrays[side].argmax(axis, keepdims=True).astype(kind) for side in sides}, "class")

    def with_real_values(self) -> "Sides":
        if self.limits is None:
            return self
        real = {side: (array.astype(np.float64) - self.zero) * self.scale for side, array in self.arrays.items()}
        return replace(self, arrays=real, scale=1.0, zero=0.0, limits=None)

    def score(self, reference: Array, suspect: Array | None = None) -> Array:
        """How much each element deserves to be seen: its error or, with no suspect, its distance from the median."""
        work = np.result_type(reference, reference if suspect is None else suspect, np.float32)
        with np.errstate(all="ignore"):
            scores = np.subtract(reference, self._median if suspect is None else suspect, dtype=work)
            if np.isfinite(np.abs(scores, out=scores).max()):
                return scores
        odd = ~np.isfinite(scores)
        scores[odd] = np.inf
        if suspect is not None:
            # The same NaN or infinity on both sides is worth seeing, but less than any real error.
            scores[odd & ((reference == suspect) | (np.isnan(reference) & np.isnan(suspect)))] = np.finfo(work).tiny
        return scores

    @cached_property
    def _median(self) -> float:
        values = self.arrays["reference"]
        sample = values.flat[np.linspace(0, values.size - 1, min(values.size, 1001)).astype(np.intp)]
        finite = sample[np.isfinite(sample)]
        return float(np.median(finite)) if finite.size else 0.0


def _readable(array: Array) -> Array:
    """The same numbers in a type that JavaScript has. Complex numbers gain a last axis: real, imaginary."""
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    elif array.dtype not in _READABLE:
        native = array.dtype.newbyteorder("=")
        array = array.astype(native if native in _READABLE else np.float64 if array.itemsize > 4 else np.float32)
    return np.atleast_1d(array)
