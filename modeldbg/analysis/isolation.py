"""Lifting nodes out of their graph, so that a runtime sees them as it does in the whole model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from modeldbg.graph import Graph, Node, Value
from modeldbg.graph.structure import read_from_outside


def isolate(
    graph: Graph, nodes: Sequence[Node], values: Mapping[str, Value], varying: Collection[str]
) -> tuple[Graph, dict[str, Value]]:
    """Tensor records to write `nodes` from, and the inputs to feed them, in order of first use.

    What is not `varying`, such as a size worked out from shapes, becomes a constant: a runtime would know it ahead
    of the run, and some need to. Tensors that the nodes make take the type and shape that `values` has for them.
    """
    made = {key for node in nodes for key in node.writes}
    keys = (key for node in nodes for key in (*node.reads, *node.writes, *node.attributes.get("intermediates", ())))
    tensors = {key: graph.tensors[key] for key in keys}
    outside = read_from_outside(nodes)
    feeds = {key: values[key] for key in outside if not tensors[key].constant and not tensors[key].variable}
    has_input = any(key in varying for key in feeds)
    # Runtimes check the shapes in every branch, and fixed sizes may not suit one that is never taken.
    loose = any(node.captures for node in nodes)
    for key, tensor in tensors.items():
        value = values.get(key)
        if isinstance(value, np.ndarray) and tensor.kind == "tensor" and (key in made or key in feeds):
            known = has_input and key in feeds and key not in varying
            declared = (None,) * value.ndim if tensor.shape is None else tensor.shape
            shape = declared if loose and not known else value.shape
            tensors[key] = replace(tensor, dtype=value.dtype, shape=shape, load=feeds.pop(key).view if known else None)
    return replace(graph, tensors=tensors), feeds


def untyped(feeds: Mapping[str, Value]) -> dict[str, Value]:
    """The examples that a writer still needs after `isolate`, which has put each array's type in its record."""
    return {key: value for key, value in feeds.items() if not isinstance(value, np.ndarray)}
