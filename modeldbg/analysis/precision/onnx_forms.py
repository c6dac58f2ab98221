"""What ONNX's quantised ops are in float, and the scales that dynamic quantisation gives only as the model runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from modeldbg.formats.binding import Op, Site
from modeldbg.graph import Graph, Node, Quantisation, Tensor, Value
from modeldbg.graph.structure import stored
from modeldbg.interpreter import Plan

_EVERY_THIRD = range(2, 3000, 3)
# Each op's float form, and the places of the inputs that remain once scales and zero points are gone.
_FORMS: dict[str, tuple[str, tuple[int, ...] | range]] = {
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), ("Identity", (0,))),
    "QLinearConv": ("Conv", (0, 3, 8)),
    "QGemm": ("Gemm", (0, 3, 6)),
    "QLinearConcat": ("Concat", _EVERY_THIRD),
    **{f"QLinear{op}": (op, (0, 3)) for op in ("MatMul", "Add", "Mul")},
    **{f"QLinear{op}": (op, (0,)) for op in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")},
}
_ON_LEVELS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
_OPSET = 13


def data_inputs(node: Node) -> list[str]:
    """A node's inputs, less those that are only scales and zero points."""
    places = _FORMS[node.op][1] if node.op in _FORMS else (0, 1) if node.op in _ON_LEVELS else range(len(node.inputs))
    return [key for place, key in enumerate(node.inputs) if key is not None and place in places]


def float_form(plan: Plan, graph: Graph, node: Node) -> Op | None:
    """The op on real numbers, for a quantised op whose scales are all known. `graph` has the file's own tensors."""
    if node.op == "DynamicQuantizeLinear" and (known := graph.tensors[node.writes[0]].details.get("dynamic")):
        return lambda site, x: (x, *known)
    if node.op not in _FORMS or node.subgraphs:
        return None
    name, places = _FORMS[node.op]
    integers = node.writes if node.op == "QuantizeLinear" else data_inputs(node)
    if node.attributes.get("channels_last") or not all(graph.tensors[key].quantisation for key in integers):
        return None
    attributes = {
        k: v for k, v in node.attributes.items() if name != "Identity" and k not in ("channels_last", "opset")
    }
    op = _bound(plan, replace(node, op=name, attributes=attributes, version=node.attributes.get("opset", _OPSET)))
    return lambda site, *inputs: op(site, *(x for place, x in enumerate(inputs) if place in places))


def unrounded_form(plan: Plan, node: Node) -> Op | None:
    """For an op that sums products of levels, the same on levels that need not be whole."""
    if node.op not in _ON_LEVELS:
        return None
    op = _bound(plan, replace(node, op=_ON_LEVELS[node.op], version=_OPSET))

    def run(site: Site, a: Value, b: Value, a_zero: Value = None, b_zero: Value = None) -> Value:
        a, b = a.astype(np.float32), b.astype(np.float32)
        if a_zero is not None:
            a -= a_zero.reshape(-1, 1) if a_zero.ndim == 1 and a_zero.size > 1 else a_zero
        if b_zero is not None:
            b -= b_zero.reshape(-1, *[1] * (b.ndim - 1)) if node.family == "conv" else b_zero
        return op(site, a, b)

    return run


def _bound(plan: Plan, node: Node) -> Op:
    node = replace(node, domain="")
    op = plan.format.bind(plan.model, node)
    assert op is not None
    # Ops that share a function tell themselves apart by their node.
    return lambda site, *inputs: op(replace(site, node=node), *inputs)


def dynamic_tensors(graph: Graph, values: Mapping[str, Value]) -> Iterator[Tensor]:
    """Tensors whose scale the file does not attach to them, each with the one that it had in the run `values`."""
    for node in graph.nodes:
        if node.op == "DynamicQuantizeLinear" and len(node.writes) == 3:
            tensor, known = graph.tensors[node.writes[0]], tuple(values[key] for key in node.writes[1:])
            details = {**tensor.details, "dynamic": known}
            yield replace(tensor, dtype=known[1].dtype, quantisation=Quantisation.of(*known), details=details)
        elif node.op in _ON_LEVELS and len(node.reads) > 1:
            weights = graph.tensors[node.reads[1]]
            if not weights.constant or weights.quantisation:
                continue
            scale, zero = _weight_scale(graph, node), stored(graph, (*node.inputs, None, None)[3])
            axis = 0 if node.family == "conv" else weights.data.ndim - 1
            if scale is not None and scale.size in (1, weights.data.shape[axis]):
                scales, zeros = np.broadcast_arrays(scale.ravel(), 0 if zero is None else zero)
                yield replace(weights, quantisation=Quantisation.of(scales, zeros, axis))


def _weight_scale(graph: Graph, node: Node) -> Value:
    """The sum is cast to float and multiplied by the product of the two scales, of which the weights' is stored."""
    casts = [child for child in graph.children(node) if child.op == "Cast"]
    scalings = [child for cast in casts for child in graph.children(cast) if child.op == "Mul"]
    products = [parent for scaling in scalings for parent in graph.parents(scaling) if parent.op == "Mul"]
    return next((value for n in products for key in n.reads if (value := stored(graph, key)) is not None), None)
