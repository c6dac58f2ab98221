"""A model's graphs as the page draws them. No weights are included."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from modeldbg.errors import ModeldbgError
from modeldbg.graph import Graph, Model, Node, Tensor, Value
from modeldbg.interpreter import Plan
from modeldbg.text import count, shape_text, shorten
from modeldbg.views.wire import Json

SHORT = 8  # the longest list that is printed


def model_json(plan: Plan, shapes: Mapping[str, Json]) -> Json:
    """`shapes` has what a run or an inspection found out about the main graph's tensors."""
    model = plan.model
    known = [dict(shapes) if graph is model.graph else {} for graph in model.graphs]
    tensors = ((key, t, graph.index) for graph in model.graphs for key, t in graph.tensors.items())
    if any(
        (t.shape is None or t.dtype is None) and "dtype" not in known[index].get(key, ()) for key, t, index in tensors
    ):
        for index, inferred in enumerate(_inferred(model)):
            known[index] = inferred | {key: inferred.get(key, {}) | seen for key, seen in known[index].items()}
    graphs = [_graph(plan, graph, known[graph.index]) for graph in model.graphs]
    return {"name": model.name, "entry": model.entry, "graphs": graphs}


def _inferred(model: Model) -> list[dict[str, Json]]:
    """For each graph, what the format's rules say of its tensors. ONNX files seldom declare the inner ones."""
    from modeldbg.analysis.inspection.facts import gather_facts

    try:
        found = gather_facts(model)
    except (OSError, ModeldbgError):
        return []  # the file has gone since it was loaded
    return [
        {key: {"dtype": _dtype(dtype), "shape": facts.shapes.get(key)} for key, dtype in facts.dtypes.items()}
        for facts in found
    ]


def seen_as(value: Value) -> Json:
    """The part of a tensor's description that its value settles."""
    return {"shape": list(value.shape), "dtype": _dtype(value.dtype)} if isinstance(value, np.ndarray) else {}


def hosts(graph: Graph, constant: frozenset[Node]) -> list[int]:
    """For each node, the node in whose box it is drawn: constants join a user, and a Q/DQ pair joins its source."""
    host = list(range(len(graph.nodes)))
    for node in graph.order:
        source = graph.producer.get(node.inputs[0] or "") if node.inputs else None
        if source and source not in constant and _is_paired(graph, source, node):
            host[node.index] = host[source.index]
    for node in reversed(graph.order):
        if node in constant and (users := graph.children(node)):
            host[node.index] = host[users[0].index]
    return host


def _is_paired(graph: Graph, source: Node, node: Node) -> bool:
    if _is(node, "quantize"):
        users = graph.children(node)
        return bool(users) and all(_is(user, "dequantize") for user in users)
    return _is(node, "dequantize") and _is(source, "quantize")


def _is(node: Node, verb: str) -> bool:
    return node.family == "quantise" and node.op.lower().startswith(verb)


def _graph(plan: Plan, graph: Graph, shapes: Mapping[str, Json]) -> Json:
    place = {key: index for index, key in enumerate(graph.tensors)}
    constant = plan.constant_nodes(graph)
    nodes = [
        {
            "op": node.op,
            "name": node.name,
            "family": node.family,
            "inputs": [place[key] for key in (*node.inputs, *node.captures) if key is not None],
            "outputs": [place[key] for key in node.writes],
            "attributes": [(name, _attribute(value)) for name, value in node.attributes.items()],
            "subgraphs": list(node.subgraphs.items()),
            "host": host,
            "constant": node in constant,
        }
        for node, host in zip(graph.nodes, hosts(graph, constant), strict=True)
    ]
    return {
        "name": graph.name,
        "nodes": nodes,
        "tensors": [_tensor(tensor) | shapes.get(key, {}) for key, tensor in graph.tensors.items()],
        "inputs": [place[key] for key in (*graph.inputs, *graph.captures)],
        "outputs": [place[key] for key in graph.outputs],
        "order": [node.index for node in graph.order],
    }


def _tensor(tensor: Tensor) -> Json:
    dtype = tensor.kind if tensor.kind != "tensor" else "" if tensor.dtype is None else _dtype(tensor.dtype)
    described: Json = {"key": tensor.key, "dtype": dtype, "shape": tensor.shape}
    if quantisation := tensor.quantisation:
        described["scale"] = (
            f"{quantisation.scale.flat[0]:.4g}"
            if quantisation.per_tensor
            else f"{count(quantisation.scale.size, 'scale')} on axis {quantisation.axis}"
        )
        if quantisation.per_tensor:
            described["zero"] = int(quantisation.zero_point.flat[0])
    if tensor.constant:
        described["constant"] = True
    return described


def _dtype(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def _attribute(value: Any) -> str:
    """Arrays and long lists are only described: they may be weights."""
    if isinstance(value, Tensor | np.ndarray):
        return f"{value.dtype} {shape_text(value.shape)}"
    if isinstance(value, bytes):
        return count(len(value), "byte")
    if isinstance(value, Mapping):
        return shorten(", ".join(f"{name}: {_attribute(item)}" for name, item in value.items()), 400)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_attribute, value))}]" if len(value) <= SHORT else count(len(value), "value")
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return shorten(str(value), 200) if isinstance(value, str | int | np.generic | None) else type(value).__name__
