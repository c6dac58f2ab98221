"""The figures for each narrow tensor, its channels and its parts, and for each weight."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.metrics import Metrics, measure
from modeldbg.analysis.precision.grids import Grid, Rounding
from modeldbg.analysis.precision.onnx_forms import data_inputs
from modeldbg.analysis.precision.outputs import joined_parts
from modeldbg.analysis.precision.sources import inside_source
from modeldbg.analysis.precision.study import Study, stored_weight
from modeldbg.analysis.results import Progress
from modeldbg.graph import Array
from modeldbg.kernels.memory import blocks

COLLAPSED = 10.0  # dB: what is left of values that span about one step


@dataclass(frozen=True)
class Slice:
    """A channel, or the part of a joined tensor that one input fills. The figures are for rounding its float values."""

    name: str
    least: float
    most: float
    sqnr: float
    clipped: float
    levels: int | None


@dataclass(frozen=True)
class TensorFigures:
    """`local` is the error made here, from the narrow run's own inputs, and `carried` that against the float run."""

    key: str
    node: int
    type: str
    local: Metrics | None
    carried: Metrics
    least: float  # of its finite values in the float run
    most: float
    step: float | None = None
    low: float | None = None  # the range that it can hold
    high: float | None = None
    sqnr: float = math.inf  # of rounding its float values, and nothing else
    clipped: float = 0.0  # the share of its float values that lie outside the range
    flushed: float = 0.0  # the share of its non-zero float values that round to zero
    levels: int | None = None  # in use in the narrow run
    channel_axis: int | None = None
    collapsed_channels: int = 0  # those under `COLLAPSED`
    parts: Sequence[Slice] = field(default=(), repr=False)


@dataclass(frozen=True)
class WeightFigures:
    """Without the float original, `sqnr` is what the step size leads one to expect, and `measured` is False."""

    key: str
    node: int
    type: str
    sqnr: float
    measured: bool
    worst_channel_sqnr: float | None = None


def tensor_figures(study: Study, progress: Progress) -> dict[str, TensorFigures]:
    axes = channel_axes(study.model, study.model.graph)
    inside = {source.key for source in study.sources if source.kind == "inside"}
    found = {}
    for done, node in enumerate(study.nodes):
        progress("Measuring tensors", done, len(study.nodes))
        keys = [key for key in node.writes if key in study.floats and (key in study.rounded or key in inside)]
        local = study.local(node) if keys else {}
        for key in keys:
            exact, narrow = study.exact[key], study.narrow[key]
            made = measure(local[key], narrow) if key in local else None
            if made and key in study.rounded and key not in inside and _departs(study, key, local[key], made):
                study.sources.append(inside_source(node))
            axis = axes.get(key, exact.ndim - 1) if exact.ndim > 1 else None
            carried, (least, most) = measure(exact, narrow), extent(exact)
            plain = TensorFigures(key, node.index, "float32", made, carried, least, most, channel_axis=axis)
            found[key] = _with_rounding(study, plain) if key in study.rounded else plain
    return found


def _departs(study: Study, key: str, local: Array, made: Metrics) -> bool:
    """Whether an op's integer arithmetic loses far more than rounding its result does. Replays must then use it."""
    grid = study.rounded[key]
    if not isinstance(grid, Grid) or made.max_abs < 3 * grid.step:
        return False
    beyond = measure(grid.round(local), study.narrow[key])
    return beyond.max_abs >= 3 * grid.step and beyond.rmse > made.rmse / 2


def extent(x: Array) -> tuple[float, float]:
    """The least and greatest of the finite values."""
    least, most = float(x.min()), float(x.max())
    if not math.isfinite(most - least):
        finite = x[np.isfinite(x)]
        least, most = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return least, most


def _with_rounding(study: Study, plain: TensorFigures) -> TensorFigures:
    key, axis = plain.key, plain.channel_axis
    exact, rounding = study.exact[key], study.rounded[key]
    rounded = rounding.round(exact)
    signal, noise = _powers(exact, rounded, axis)
    parts = joined_parts(study, study.graph.producer.get(study.wiring.chain(key)[-1]))
    uniform = not isinstance(rounding, Grid) or rounding.scale.size == 1
    return replace(
        plain,
        type=rounding.name,
        step=rounding.step if isinstance(rounding, Grid) else None,
        low=rounding.low,
        high=rounding.high,
        sqnr=float(_decibels(signal.sum(), noise.sum())),
        clipped=_clipped(exact, rounding),
        flushed=flushed_share(exact, rounded),
        levels=_distinct(study.stored[key]) if isinstance(rounding, Grid) else None,
        # A channel of one value collapses whenever that is small, which says nothing.
        collapsed_channels=int((_decibels(signal, noise) < COLLAPSED).sum()) if exact.size >= 4 * signal.size else 0,
        parts=[_slice(name, exact[index], rounded[index], rounding) for name, index in parts if uniform],
    )


def channel_figures(study: Study, figures: TensorFigures) -> Iterator[Slice]:
    exact, rounding, axis = study.exact[figures.key], study.rounded[figures.key], figures.channel_axis
    pairs = (np.moveaxis(x, axis, 0) if axis is not None else x[None] for x in (exact, rounding.round(exact)))
    return (_slice(str(n), np.asarray(x), np.asarray(y), rounding) for n, (x, y) in enumerate(zip(*pairs, strict=True)))


def _slice(name: str, exact: Array, rounded: Array, rounding: Rounding) -> Slice:
    sqnr, clipped = float(_decibels(*_powers(exact, rounded, None))[0]), _clipped(exact, rounding)
    levels = len(np.unique(rounded)) if isinstance(rounding, Grid) else None
    return Slice(name, *extent(exact), sqnr, clipped, levels)


def _powers(exact: Array, rounded: Array, axis: int | None) -> tuple[Array, Array]:
    """The sums of squares of the values and of their errors, for each entry of `axis`."""
    shape = (1, 1, -1) if axis is None else (math.prod(exact.shape[:axis]), exact.shape[axis], -1)
    both = [x.reshape(shape) for x in (exact, np.asarray(rounded - exact))]
    signal, noise = (np.einsum("ijk,ijk->j", x, x).astype(np.float64) for x in both)
    if not 1e-20 < signal.sum() + noise.sum() < 1e30:  # too much, or too little, for float32
        finite = np.isfinite(both[0])
        signal, noise = (np.square(np.where(finite, x, 0), dtype=np.float64).sum((0, 2)) for x in both)
    return signal, noise


def _decibels(signal: ArrayLike, noise: ArrayLike) -> Array:
    with np.errstate(all="ignore"):
        return np.where(np.equal(noise, 0), np.inf, 10 * np.log10(np.divide(signal, noise)))


def flushed_share(exact: Array, rounded: Array) -> float:
    before, after = (int(np.count_nonzero(x != 0)) for x in (exact, rounded))
    return max(0.0, 1 - after / before) if before else 0.0


def _clipped(exact: Array, rounding: Rounding) -> float:
    """A value within a step of the range is only rounded: a softmax's 1.0 is stored as 255/256."""
    margin = rounding.step if isinstance(rounding, Grid) else 0.0
    low, high = np.float64(rounding.low - margin), np.float64(rounding.high + margin)
    if low <= exact.min() and exact.max() <= high:
        return 0.0
    outside = (exact < np.float32(low)) | (exact > np.float32(high))
    return float(np.count_nonzero(outside if margin else outside & np.isfinite(exact)) / exact.size)


def _distinct(stored: Array) -> int:
    if stored.itemsize > 2:
        return len(np.unique(stored))
    levels = stored.ravel("K").view(f"u{stored.itemsize}")
    # In blocks, because counting first widens every level to 64 bits.
    counts = sum(np.bincount(part, minlength=256**stored.itemsize) for (part,) in blocks(levels))
    return int(np.count_nonzero(counts))


def weight_figures(study: Study) -> dict[str, WeightFigures]:
    found = {}
    for node in study.nodes:
        for key in data_inputs(node):
            if key in found or key in study.exact or not study.twin.is_constant(study.graph, key):
                continue
            source = study.by_key.get(key)
            if source and source.value and source.rounding:
                exact, rounded = study.originals.get(key, study.constant(key)), source.value()
                signal, noise = _powers(exact, rounded, _output_axis(node.op, exact) if exact.ndim > 1 else None)
                sqnr, least = float(_decibels(signal.sum(), noise.sum())), float(_decibels(signal, noise).min())
                found[key] = WeightFigures(key, node.index, source.rounding.name, sqnr, True, least)
            elif not study.half and (stored := stored_weight(study.twin, key)) and study.constant(key).any():
                sqnr = _expected_sqnr(study.constant(stored[0]), stored[1])
                found[key] = WeightFigures(key, node.index, stored[1].name, sqnr, False)
    return found


def _output_axis(op: str, weights: Array) -> int:
    return weights.ndim - 1 if op == "DEPTHWISE_CONV_2D" or "matmul" in op.lower() else 0


def _expected_sqnr(weights: Array, rounding: Rounding) -> float:
    """Rounding errors are spread evenly over a step, so their mean square is a twelfth of the step's square."""
    if not isinstance(rounding, Grid):
        return 73.7 if rounding.name == "float16" else 55.6  # 6.02 dB a bit, and 7.44, whatever the values
    signal = measure(weights, np.zeros_like(weights)).rmse ** 2
    noise = np.square(rounding.scale, dtype=np.float64).mean() / 12
    return float(_decibels(signal, noise)) if signal else math.inf
