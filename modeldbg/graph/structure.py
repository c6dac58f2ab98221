"""Facts about nodes and tensors that can be read from a graph of any format, without running it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph.model import Array, Dim, Graph, Model, Node, Tensor

Shape = tuple[Dim, ...]
WEIGHTED = ("conv", "matmul", "recurrent")  # the families of layers

# Ops whose outputs' shapes depend on the values that they are fed, whichever input those are.
_SIZED_BY_VALUES = {"nonzero", "unique", "compress", "range", "constantofshape", "fill"}
# Ops whose later inputs are data or indices, and not sizes.
_JOINING = ("concat", "pack", "stack", "gather", "scatter", "update", "lookup")


def plain_name(node: Node) -> str:
    """The op's name in lower case with no underscores, which the formats mostly share."""
    return _plain(node.op)


@lru_cache(1024)
def _plain(op: str) -> str:
    return op.lower().replace("_", "")


def is_float(dtype: np.dtype[Any]) -> bool:
    """True also for bfloat16 and the other narrow types, which NumPy does not count as floats."""
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)


def fits(shape: Sequence[int], declared: Sequence[Dim]) -> bool:
    """Whether a shape has the declared rank and fixed sizes."""
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(size == dim or not isinstance(dim, int) for size, dim in pairs)


def read_from_outside(nodes: Sequence[Node]) -> list[str]:
    """The tensors that `nodes` read and do not make, in order of first use."""
    made = {key for node in nodes for key in node.writes}
    return list(dict.fromkeys(key for node in nodes for key in node.reads if key not in made))


def data_dependent(graph: Graph) -> set[str]:
    """The tensors that are computed from the graph's inputs, rather than from weights and shapes alone."""
    found = {*graph.inputs, *graph.captures}
    sizes = {op for op in {node.op for node in graph.nodes} if _plain(op) in ("shape", "size", "rank")}
    for node in graph.order:
        if (node.op not in sizes and not found.isdisjoint(node.reads)) or node.family in ("state", "random"):
            found.update(node.writes)
    return found


def sized_by_data(graph: Graph) -> set[str]:
    """The tensors whose shapes may depend on the inputs' values, and not on their shapes alone."""
    varying = data_dependent(graph)

    def is_source(node: Node) -> bool:
        name = plain_name(node)
        if name in _SIZED_BY_VALUES or node.op == "WHERE" or node.subgraphs or "nonmax" in name:
            return not varying.isdisjoint(node.reads)
        shaping = node.family in ("movement", "resize", "reduce", "selection", "other")
        sizes = () if node.op == "SPLIT" or any(word in name for word in _JOINING) else node.inputs[1:]
        return shaping and not varying.isdisjoint(sizes)

    return {key for node in graph.descendants(filter(is_source, graph.nodes)) for key in node.writes}


def stored(graph: Graph, key: str | None) -> Array | None:
    """A tensor's value if the file holds it and it can be read, as a constant or in a Constant node."""
    if key is None:
        return None
    holder, maker = graph.tensors[key], graph.producer.get(key)
    if maker is not None and maker.op == "Constant" and maker.attributes:
        holder = next(iter(maker.attributes.values()))
        if not isinstance(holder, Tensor):
            return np.asarray(holder)
    try:
        return holder.data if holder.constant else None
    except InputError:
        return None


def integers(graph: Graph, node: Node, *names: str) -> list[int] | None:
    """A list, such as axes, that a node has as one of the attributes `names` or as its constant second input."""
    value = next((node.attributes[name] for name in names if name in node.attributes), None)
    array = np.asarray(stored(graph, node.inputs[1]) if value is None and len(node.inputs) > 1 else value)
    return array.reshape(-1).tolist() if array.dtype.kind in "iu" else None


def permutation(graph: Graph, node: Node) -> list[int] | None:
    """A Transpose's order of axes, if the node is one and the order is stored and valid."""
    order = integers(graph, node, "perm", "axes") if plain_name(node) == "transpose" else None
    if not (order and node.reads and node.writes):
        return None
    order = [axis + len(order) if axis < 0 else axis for axis in order]
    return order if sorted(order) == list(range(len(order))) else None


def keeps_rank(model: Model, node: Node) -> bool:
    """Whether a reduction leaves its axes in place, with size 1."""
    return bool(node.attributes.get("keepdims", node.attributes.get("keep_dims", model.format != "tflite")))


def rewritten(model: Model, edit: Callable[[Graph], Graph]) -> Model:
    """A copy of the model's records in which `edit` has replaced each graph."""
    return replace(model, graphs=tuple(edit(graph) for graph in model.graphs))


def is_softmax(node: Node) -> bool:
    return plain_name(node).endswith("softmax")
