"""What a model is, at a glance, as data fit for JSON."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from modeldbg.analysis.inspection.custom import full_name, is_custom, options
from modeldbg.analysis.inspection.facts import Facts
from modeldbg.formats.providers import provider
from modeldbg.graph import Graph, Model, Node, Tensor
from modeldbg.graph.structure import WEIGHTED, is_float

_UNPACKING = ("quantise", "movement")  # families through which weights may reach their op
_named = cache(str)  # NumPy is slow to name a type


def summarise(model: Model, facts: Sequence[Facts]) -> dict[str, Any]:
    main, signature = facts[model.entry], model.signature
    nodes = [(graph, node) for graph in model.graphs for node in graph.nodes]
    schemes = Counter(scheme for one in facts for node in one.graph.nodes if (scheme := _scheme(one, node)))
    return {
        "nodes": len(model.graph.nodes),
        "inputs": _ends(main, model.graph.inputs, dict(signature.inputs) if signature else {}),
        "outputs": _ends(main, model.graph.outputs, dict(signature.outputs) if signature else {}),
        "signatures": [{"name": entry.name, "graph": entry.graph} for entry in model.signatures],
        "ops": dict(Counter(full_name(model, node) for _, node in nodes).most_common()),
        "custom_ops": [_custom(model, graph, node) for graph, node in nodes if is_custom(node)],
        "parameters": sum(size for graph in model.graphs for size in _parameter_counts(graph)),
        "quantisation": dict(schemes.most_common()),
        "subgraphs": [
            {"graph": graph.index, "name": graph.name, "nodes": len(graph.nodes)}
            for graph in model.graphs
            if graph is not model.graph
        ],
        "metadata": dict(model.metadata),
    }


def _ends(facts: Facts, keys: Sequence[str], named: dict[str, str]) -> list[dict[str, Any]]:
    """Inputs or outputs in tensor order, each with its name and place in the signature."""
    entries = {key: (place, name) for place, (name, key) in enumerate(named.items())}
    found = []
    for key in keys:
        tensor, dtype = facts.graph.tensors[key], facts.dtypes.get(key)
        shape = facts.shapes.get(key) if tensor.shape is None else tensor.shape
        quantisation = tensor.quantisation if tensor.quantisation and tensor.quantisation.per_tensor else None
        place, name = entries.get(key, (None, None))
        found.append(
            {
                "name": key,
                "dtype": tensor.kind if dtype is None else "string" if dtype.kind == "O" else dtype.name,
                "shape": None if shape is None else list(shape),
                "scale": quantisation and quantisation.scale.item(),
                "zero_point": quantisation and quantisation.zero_point.item(),
                "signature_name": name,
                "signature_position": place,
            }
        )
    return found


def _custom(model: Model, graph: Graph, node: Node) -> dict[str, Any]:
    where = {"graph": graph.index, "node": node.index}
    return {"op": full_name(model, node), **where, "provider": provider(node).name, "options": options(node)}


def _is_stored(graph: Graph, key: str) -> bool:
    return graph.tensors[key].constant or (key in graph.producer and graph.producer[key].op == "Constant")


def _parameter_counts(graph: Graph) -> Iterator[int]:
    """The sizes of the float and quantised constants. Shapes and axes are not parameters."""
    captured = set(graph.captures)
    for key, tensor in graph.tensors.items():
        if tensor.dtype is None or key in captured or not _is_stored(graph, key):
            continue
        if tensor.quantisation or tensor.dtype.itemsize == 1 or is_float(tensor.dtype):
            yield math.prod(size for size in tensor.shape or () if isinstance(size, int))


def _scheme(facts: Facts, node: Node) -> str | None:
    """How a node with weights computes, such as 'int8 activations, int8 weights per channel'."""
    if node.family not in WEIGHTED and not node.op.startswith("MatMul"):
        return None
    graph = facts.graph
    origins = {key: _stored_origin(graph, key) for key in node.reads}
    weights = next((origin for origin in origins.values() if origin and len(origin.shape or ()) > 1), None)
    data = [key for key, origin in origins.items() if origin is None]
    if weights is None or not data:
        return None
    # TRANSPOSE_CONV takes its output's shape first.
    key = data[-1 if node.op == "TRANSPOSE_CONV" else 0]
    maker = graph.producer.get(key)
    paired = maker is not None and maker.op == "DequantizeLinear" and bool(maker.reads)
    activations = facts.dtypes.get(maker.reads[0] if maker and paired else key, weights.dtype)
    found = weights.quantisation
    grain = (
        "" if not found else " per block" if found.block_size else " per tensor" if found.per_tensor else " per channel"
    )
    hybrid = found and not paired and key in facts.dtypes and is_float(facts.dtypes[key])
    form = " (QDQ)" if paired else " (hybrid)" if hybrid else ""
    return f"{_named(activations)} activations, {_named(weights.dtype)} weights{grain}{form}"


def _stored_origin(graph: Graph, key: str) -> Tensor | None:
    """The constant that a tensor is, or is unpacked from in a few steps."""
    for _ in range(4):
        if _is_stored(graph, key):
            return graph.tensors[key]
        maker = graph.producer.get(key)
        if maker is None or maker.family not in _UNPACKING or not maker.reads or "gather" in maker.op.lower():
            break
        key = maker.reads[0]
    return None
