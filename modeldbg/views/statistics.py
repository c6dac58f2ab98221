"""The figures and histograms of the Values and Histogram tabs."""

import math

import numpy as np

from modeldbg.analysis.metrics import Metrics, measure
from modeldbg.graph import Array, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.views.sides import Sides
from modeldbg.views.wire import Json, number


def statistics(sides: Sides, quantised: Tensor | None, bins: int) -> Json:
    """In real units. `quantised` is the tensor whose grid is drawn over the histogram."""
    arrays = sides.with_real_values().arrays
    real = {side: arrays[side] for side in ("reference", "suspect") if side in arrays}
    finite = {side: _finite(array) for side, array in real.items()}
    step = abs(sides.scale) if "int" in sides.arrays["reference"].dtype.name else 0.0
    result: Json = {
        "sides": {side: _figures(array, finite[side]) for side, array in real.items()},
        "values": _histogram(finite, bins, step),
        "grid": _grid(quantised),
    }
    if sides.limits:
        for side, figures in result["sides"].items():
            # After a ReLU the lowest level stands for zero, and is no sign of clipping.
            ends = [end for end in sides.limits if end != sides.zero]
            figures["saturated"] = sum(int(np.count_nonzero(sides.arrays[side] == end)) for end in ends)
    if "suspect" in real:
        with np.errstate(all="ignore"):
            difference = np.subtract(real["suspect"], real["reference"], dtype=np.result_type(*real.values(), "f4"))
        result["differences"] = _histogram({"difference": _finite(difference)}, bins, step)
        result["metrics"] = metrics_json(measure(real["reference"], real["suspect"]))
    return result


def metrics_json(metrics: Metrics | None) -> Json | None:
    if metrics is None:
        return None
    names = ("max_abs", "relative", "rmse", "cosine", "sqnr", "steps", "non_finite")
    return {name: number(getattr(metrics, name)) for name in names} | {"comparable": metrics.comparable}


def _finite(array: Array) -> Array:
    good = np.isfinite(array)
    return array.reshape(-1) if good.all() else array[good]


def _figures(array: Array, finite: Array) -> Json:
    nans = int(np.isnan(array).sum()) if finite.size < array.size else 0
    figures: Json = {"nan": nans, "infinite": array.size - finite.size - nans}
    if finite.size:
        with np.errstate(all="ignore"):
            spread = {"low": finite.min(), "high": finite.max(), "mean": finite.mean(dtype=np.float64)}
        figures |= {name: number(float(value)) for name, value in spread.items()}
        figures["zeros"] = finite.size - int(np.count_nonzero(finite))
    return figures


def _histogram(series: dict[str, Array], bins: int, step: float) -> Json | None:
    """Shared bins. Values that come in multiples of `step` get the same number of levels in every bin."""
    filled = [values for values in series.values() if values.size]
    if not filled:
        return None
    bins = min(bins, max(math.isqrt(filled[0].size), 15))
    # Clipped, so that the width of the range is itself a finite number.
    low = max(min(float(values.min()) for values in filled), -1e300)
    high = min(max(float(values.max()) for values in filled), 1e300)
    least = max(abs(low), abs(high)) * 1e-6
    if step > least:
        levels = round((high - low) / step) + 1
        per_bin = -(-levels // (3 * bins))
        bins = -(-levels // per_bin)
        low, high = low - step / 2, low + (bins * per_bin - 0.5) * step
    elif high - low <= max(least, 1e-300):
        margin = abs(low) / 2 if abs(low) > 1e-290 else 0.5
        low, high, bins = low - margin, high + margin, bins | 1
    edges = np.linspace(low, high, bins + 1)  # given edges, NumPy sorts, which is faster than dividing
    if max(-low, high) >= 1e300:
        series = {name: values.clip(low, high) for name, values in series.items()}
    counts = {name: np.histogram(values, edges)[0].tolist() for name, values in series.items()}
    return {"low": low, "high": high, "counts": counts}


def _grid(tensor: Tensor | None) -> Json | None:
    if not (tensor and tensor.quantisation and tensor.quantisation.per_tensor and tensor.dtype is not None):
        return None
    scale, zero = float(tensor.quantisation.scale.flat[0]), int(tensor.quantisation.zero_point.flat[0])
    if "int" not in tensor.dtype.name or not 0 < scale < np.inf:
        return None
    low, high = integer_range(tensor.dtype)
    return {"step": scale, "low": (low - zero) * scale, "high": (high - zero) * scale}
