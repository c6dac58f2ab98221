"""Faults of quantisation that are visible in the file."""

from collections.abc import Iterator

import numpy as np

from modeldbg.analysis.issues import Issue, around
from modeldbg.graph import Graph, Quantisation, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import is_float, stored
from modeldbg.text import count, quoted, shape_text

Fault = tuple[str, str, str]  # cause, summary and advice
_CALIBRATE = "Its calibrated range was empty or not finite: calibrate with real data, or leave it in float."
# A quantiser that clips in float32 can stop this far short of the limit.
_SATURATED = 2**31 - 128


def quantisation_issues(graph: Graph) -> Iterator[Issue]:
    """Unusable scales, zero points and quantised dimensions, and biases that overflowed."""
    captured = set(graph.captures)
    for key, tensor in graph.tensors.items():
        if key in captured or not (key in graph.producer or graph.consumers[key]):
            continue
        if tensor.quantisation is not None:
            for check in (_scale, _zero_point, _dimension, _bias):
                if fault := check(graph, tensor, tensor.quantisation):
                    cause, summary, advice = fault
                    yield Issue(f"quantisation.{cause}", summary, advice, graph, around(graph, key), key)
        # Old converters also write a zero scale on plain integers, such as shapes, and on unused LSTM slots.
        elif tensor.details.get("zero_scale") and _needs_scale(graph, tensor):
            summary = f"Tensor {quoted(key)} has a scale of zero."
            yield Issue("quantisation.scale", summary, _CALIBRATE, graph, around(graph, key), key)


def _needs_scale(graph: Graph, tensor: Tensor) -> bool:
    """Whether an op takes a tensor's integers for real numbers."""
    nodes = [*graph.consumers[tensor.key], *around(graph, tensor.key)]
    if tensor.dtype is None or tensor.dtype.itemsize > 2:
        return False
    return any(
        node.family in ("conv", "matmul")
        or node.op in ("QUANTIZE", "DEQUANTIZE")
        or any(graph.tensors[key].quantisation for key in (*node.reads, *node.writes))
        for node in nodes
    )


def _scale(graph: Graph, tensor: Tensor, quantisation: Quantisation) -> Fault | None:
    scale = quantisation.scale
    # A block of zeros may have a zero scale, since nothing divides by it.
    if np.isfinite(scale).all() and (quantisation.block_size or scale.all()):
        return None
    bad = scale[~np.isfinite(scale) | (scale == 0)]
    where = f" in {bad.size} of {count(scale.size, 'channel')}" if scale.size > 1 else ""
    return "scale", f"Tensor {quoted(tensor.key)} has a scale of {bad[0] or 'zero'}{where}.", _CALIBRATE


def _zero_point(graph: Graph, tensor: Tensor, quantisation: Quantisation) -> Fault | None:
    points = quantisation.zero_point
    if tensor.dtype is None or is_float(tensor.dtype) or tensor.dtype.kind not in "iuV" or not points.any():
        return None
    low, high = integer_range(tensor.dtype)
    outside = points[(points < low) | (points > high)]
    if not outside.size:
        return None
    summary = f"Tensor {quoted(tensor.key)} has zero point {outside[0]}, which {tensor.dtype} cannot hold."
    return "zero_point", summary, "Quantise the model again."


def _dimension(graph: Graph, tensor: Tensor, quantisation: Quantisation) -> Fault | None:
    shape, scales = tensor.shape, quantisation.scale.size
    axis = tensor.details.get("quantized_dimension", quantisation.axis)
    if not shape or quantisation.block_size or quantisation.per_tensor:
        return None
    what = f"Tensor {quoted(tensor.key)} of shape {shape_text(shape)} has"
    fitting = [place for place, size in enumerate(shape) if size == scales]
    advice = f"Set its quantised dimension to {fitting[0]}." if len(fitting) == 1 else "Quantise the model again."
    if not -len(shape) <= axis < len(shape):
        return (
            "dimension",
            f"{what} its quantised dimension (quantized_dimension or axis) out of range: {axis}.",
            advice,
        )
    if isinstance(shape[axis], int) and shape[axis] != scales:
        return "scale_count", f"{what} {count(scales, 'scale')} along its quantised dimension, {axis}.", advice
    return None


def _bias(graph: Graph, tensor: Tensor, quantisation: Quantisation) -> Fault | None:
    bias = stored(graph, tensor.key) if tensor.dtype == np.int32 else None
    if bias is None or not (stuck := np.count_nonzero((bias >= _SATURATED) | (bias <= -_SATURATED))):
        return None
    summary = (
        f"Bias {quoted(tensor.key)} overflows int32 in {stuck} of {count(bias.size, 'channel')}: "
        "the weights' scale is too small for it."
    )
    return "bias_overflow", summary, "Quantise those weights per tensor, or with a lower bound on their scale."
