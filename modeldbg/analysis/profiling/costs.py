"""What a node costs on any machine: multiply-accumulates, and the memory that is live while it runs."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.graph.structure import plain_name

_TRANSPOSED_LEFT = ("transA", "adj_x", "transposeA")


def multiply_accumulates(model: Model, node: Node, values: Mapping[str, Value]) -> int | None:
    """Those of convolutions, matrix products and recurrent cells. None for a custom op, whose work is unknown."""
    shapes = [
        np.shape(values[key]) if isinstance(values.get(key or ""), np.ndarray) else () for key in node.inputs if key
    ]
    output = getattr(values.get(node.writes[0]), "shape", ()) if node.writes else ()
    op, matrices = plain_name(node), [shape for shape in shapes if len(shape) >= 2]
    if node.family == "conv" and len(matrices) >= 2 and output:
        transposed = "transpose" in op or op == "deconv"
        # TFLite's transposed convolution takes its weights before its data.
        data, weights = matrices[1::-1] if transposed and model.format == "tflite" else matrices[:2]
        side = data if transposed else output
        positions = math.prod(side) // max(1, side[-1 if model.format == "tflite" else 1])
        return positions * math.prod(weights)
    if op == "einsum":
        return _einsum(str(node.attributes.get("equation", "")), shapes)
    if node.family == "matmul" and "attention" not in op and shapes and shapes[0]:
        depth = shapes[0][-2 if any(node.attributes.get(name) for name in _TRANSPOSED_LEFT) else -1]
        return math.prod(output) * (shapes[1][-1] if op == "fullyconnected" else depth)
    if node.family == "recurrent" and shapes and shapes[0]:
        return math.prod(shapes[0][:-1]) * sum(_cell_weights(model, node, values))
    return None if node.family == "custom" or "attention" in op else 0


def _cell_weights(model: Model, node: Node, values: Mapping[str, Value]) -> list[int]:
    keys = node.inputs[1:3] if model.format != "tflite" else node.inputs[1:]
    # TFLite lists a matrix for each gate, among biases and the cell's state, which is None until it has run.
    return [values[key].size for key in keys if key and getattr(values[key], "ndim", 0) >= 2]


def _einsum(equation: str, shapes: list[tuple[int, ...]]) -> int | None:
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    if "..." in equation or len(terms) != 2:
        return 0 if len(terms) == 1 else None
    sizes = {
        letter: size
        for term, shape in zip(terms, shapes, strict=False)
        for letter, size in zip(term, shape, strict=False)
    }
    return math.prod(sizes.values())


def size_in_bytes(value: Value) -> int:
    return sum(map(size_in_bytes, value)) if isinstance(value, list) else getattr(value, "nbytes", 0)


def live_bytes(graph: Graph, sizes: Mapping[str, int]) -> dict[int, int]:
    """For each node, the total of `sizes` over the tensors that it uses or that a later node still needs."""
    readers = Counter(key for node in graph.nodes for key in node.reads) + Counter(graph.outputs)
    live, found = sum(sizes.get(key, 0) for key in graph.inputs if readers[key]), {}
    for node in graph.order:
        live += sum(sizes.get(key, 0) for key in node.writes)
        found[node.index] = live
        readers.subtract(node.reads)
        live -= sum(sizes.get(key, 0) for key in (*node.reads, *node.writes) if not readers[key])
    return found
