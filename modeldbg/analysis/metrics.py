"""How far apart two tensors are. Whether that is too far is for `tolerance` to say."""

import math
from dataclasses import dataclass

import numpy as np

from modeldbg.graph import Array, Quantisation, Value

BLOCK = 1 << 16  # elements at a time, so that the work stays in cache


@dataclass(frozen=True, slots=True)
class Metrics:
    """Errors in real units, over the elements that are finite on both sides."""

    max_abs: float = 0.0
    rmse: float = 0.0
    cosine: float = 1.0
    sqnr: float = math.inf  # dB
    peak: float = 0.0  # the reference's largest magnitude
    steps: float | None = None  # `max_abs` in quantisation steps, for a quantised tensor
    non_finite: int = 0  # elements where NaN or an infinity is not matched by the same on the other side
    worst: int = 0  # flat index of the largest error
    comparable: bool = True  # False if the shapes differ, or strings do

    @property
    def measurable(self) -> bool:
        """Whether the figures describe the whole difference."""
        return self.comparable and not self.non_finite

    @property
    def relative(self) -> float:
        """The largest error as a share of the reference's largest magnitude."""
        if not self.measurable:
            return math.inf
        return self.max_abs / self.peak if self.peak else math.inf if self.max_abs else 0.0

    @property
    def identical(self) -> bool:
        return self.measurable and not self.max_abs


def measure(reference: Array, suspect: Array, quantisation: Quantisation | None = None) -> Metrics:
    """Compare two arrays as stored. With `quantisation`, both hold its integers."""
    if reference.shape != suspect.shape:
        return Metrics(comparable=False)
    if reference.dtype.kind in "OSU" or suspect.dtype.kind in "OSU":
        return Metrics(comparable=bool(np.array_equal(reference, suspect)))
    if quantisation is None:
        return _measure(reference, suspect)
    if quantisation.per_tensor:
        return _measure(reference, suspect, float(quantisation.zero_point.flat[0]), float(quantisation.scale.flat[0]))
    real = _measure(quantisation.dequantise(reference), quantisation.dequantise(suspect))
    steps = _measure(reference, suspect).max_abs
    return Metrics(real.max_abs, real.rmse, real.cosine, real.sqnr, real.peak, steps, real.non_finite, real.worst)


def _measure(reference: Array, suspect: Array, zero: float = 0.0, scale: float | None = None) -> Metrics:
    if reference.dtype.kind == "c" or suspect.dtype.kind == "c":
        reference, suspect = (np.stack([x.real, x.imag], -1) for x in (reference, suspect))
    left, right = reference.reshape(-1), suspect.reshape(-1)
    narrow = all(x.itemsize <= 2 or x.dtype == np.float32 for x in (left, right))
    signal = overlap = noise = largest = peak = 0.0
    worst, non_finite = 0, 0
    with np.errstate(all="ignore"):
        for start in range(0, left.size, BLOCK):
            a: Array = left[start : start + BLOCK].astype(np.float32 if narrow else np.float64, copy=False)
            b: Array = right[start : start + BLOCK].astype(a.dtype, copy=False)
            if zero:
                a, b = a - zero, b - zero
            d = b - a
            aa, dd = float(a @ a), float(d @ d)
            # Squares overflow or vanish in float32 long before the values do.
            if not 1e-20 < aa + dd < 1e30:
                a, d, unmatched = _finite_part(a, b)
                aa, dd = float(a @ a), float(d @ d)
                if unmatched.size and not non_finite:
                    worst = start + int(unmatched[0])
                non_finite += unmatched.size
            signal, noise, peak = signal + aa, noise + dd, max(peak, float(a.max()), -float(a.min()))
            if dd:
                overlap += float(a @ d)
                at = int(np.abs(d, out=d).argmax())
                if d[at] > largest:
                    largest, worst = float(d[at]), worst if non_finite else start + at
    unit = 1.0 if scale is None else abs(scale)
    return Metrics(
        max_abs=largest * unit,
        rmse=math.sqrt(noise / max(left.size, 1)) * unit,
        cosine=_cosine(signal, overlap, noise),
        sqnr=math.inf if not noise else 10 * (math.log10(signal) - math.log10(noise)) if signal else -math.inf,
        peak=peak * unit,
        steps=None if scale is None else largest,
        non_finite=non_finite,
        worst=worst,
    )


def _finite_part(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The reference and the difference in float64, zero where a side is not finite, and where those disagree."""
    finite = np.isfinite(a) & np.isfinite(b)
    unmatched = np.flatnonzero(~finite & (a != b) & ~(np.isnan(a) & np.isnan(b)))
    a, b = (np.where(finite, x, 0).astype(np.float64) for x in (a, b))
    return a, b - a, unmatched


def _cosine(signal: float, overlap: float, noise: float) -> float:
    """From |a|², a·d and |d|² with d = b - a, in a form that stays accurate next to 1."""
    a, b = math.sqrt(signal), math.sqrt(max(signal + 2 * overlap + noise, 0.0))
    if not a or not b:
        return float(not noise)
    gap = (2 * overlap + noise) / (a + b)
    return min(1.0, max(-1.0, 1 - (noise - gap * gap) / (2 * a * b)))


def as_array(value: Value) -> Array:
    """Any value as one array: a sequence's tensors end to end, and nothing for an empty optional."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, list | tuple) and value:
        return np.concatenate([as_array(item).reshape(-1) for item in value])
    return np.zeros(0, np.float32) if value is None or isinstance(value, list | tuple) else np.asarray(value)


def same_values(a: Value, b: Value) -> bool:
    return a is b or bool(np.array_equal(as_array(a), as_array(b)))


def measure_values(reference: Value, suspect: Value, quantisation: Quantisation | None = None) -> Metrics:
    """`measure`, for sequences and optionals too."""
    return measure(as_array(reference), as_array(suspect), quantisation)
