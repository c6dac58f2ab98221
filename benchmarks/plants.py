"""Faults to plant in a real model, made by editing its records. None of them uses modeldbg's hypotheses."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modeldbg.formats import format_named
from modeldbg.graph import Array, Graph, Model, Node, Tensor


@dataclass(frozen=True)
class Plant:
    """`cause` is a pattern that a right explanation matches, and empty for a fault that no hypothesis covers."""

    kind: str
    cause: str
    node: Node
    tensor: Tensor | None = None  # a constant that the edited node reads in place of the original


def write(model: Model, faults: Sequence[Plant], path: Path, examples: dict[str, Array]) -> Path:
    """Save a copy of the model with `faults` in it."""
    graph, changed = model.graph, {fault.node.index: fault.node for fault in faults}
    nodes = tuple(changed.get(node.index, node) for node in graph.nodes)
    tensors = {**graph.tensors, **{fault.tensor.key: fault.tensor for fault in faults if fault.tensor}}
    edited = replace(graph, nodes=nodes, tensors=tensors)
    path.write_bytes(format_named(model.format).cut(model, edited, edited.order, graph.outputs, examples))
    return path


# Attributes to change, where the node has the first value: (kind, cause, attribute, from, to).
ATTRIBUTES = [
    *(("activation dropped", "activation", "fused_activation_function", f, "NONE") for f in ("RELU", "RELU6")),
    ("ReLU for ReLU6", "activation", "fused_activation_function", "RELU6", "RELU"),
    ("resize convention", "resize|align_corners", "align_corners", True, False),
    ("resize convention", "resize|half_pixel", "half_pixel_centers", True, False),
    ("resize convention", "resize|coordinate", "coordinate_transformation_mode", "asymmetric", "align_corners"),
    ("resize method", "resize|mode", "mode", "nearest", "linear"),
    ("pad mode", "mode", "mode", "REFLECT", "SYMMETRIC"),
    ("pad mode", "mode", "mode", "reflect", "edge"),
    ("padding side", "pad", "pads", [1, 1, 1, 1], [0, 0, 2, 2]),
    ("softmax axis", "ax[ie]s", "axis", -1, 1),
]
UNORDERED = ("SUB", "DIV", "Sub", "Div")
ACTIVATIONS = ("Relu", "Sigmoid", "HardSwish", "Tanh", "Erf")
OTHER_OP = {"ADD": "SUB", "Add": "Sub", "Relu": "Abs", "Sigmoid": "Softsign", "Sqrt": "Sigmoid"}


def plants(graph: Graph, node: Node, random: np.random.Generator) -> Iterator[Plant]:
    """Every fault that suits `node`."""
    for kind, cause, name, old, new in ATTRIBUTES:
        current = node.attributes.get(name)
        current = list(current) if isinstance(current, tuple) else current
        if current == old and (name != "axis" or node.op == "Softmax"):
            yield Plant(kind, cause, replace(node, attributes={**node.attributes, name: new}))
    if node.attributes.get("dilation_h_factor", 1) > 1:
        ones = {"dilation_h_factor": 1, "dilation_w_factor": 1}
        yield Plant("dilation ignored", "dilation", replace(node, attributes={**node.attributes, **ones}))
    if node.op in UNORDERED or (node.op in ("CONCATENATION", "Concat") and len(node.inputs) == 2):
        yield Plant("operands exchanged", "exchanged", replace(node, inputs=node.inputs[::-1]))
    if node.op in ACTIVATIONS:
        yield Plant("activation dropped", "activation|skipped", replace(node, op="Identity", attributes={}))
    if node.op in OTHER_OP:
        yield Plant("another op", "", replace(node, op=OTHER_OP[node.op]))
    if node.family in ("conv", "matmul"):
        yield from _weight_plants(graph, node, random)


def _weight_plants(graph: Graph, node: Node, random: np.random.Generator) -> Iterator[Plant]:
    def edit(kind: str, cause: str, place: int, change: Callable[[Array], Array], **fields: object) -> Plant:
        original = graph.tensors[node.inputs[place]]
        data = np.ascontiguousarray(change(original.data)).astype(original.data.dtype)
        key = f"planted{node.index}"
        tensor = replace(original, key=key, name=key, index=len(graph.tensors), load=lambda: data, **fields)
        return Plant(kind, cause, replace(node, inputs=(*node.inputs[:place], key, *node.inputs[place + 1 :])), tensor)

    stored = [key is not None and graph.tensors[key].constant for key in node.inputs]
    if stored[2:3] == [True]:
        yield edit("bias lost", "bias", 2, np.zeros_like)
    if stored[1:2] != [True]:
        return
    weights = graph.tensors[node.inputs[1]].data
    spatial = (1, 2) if node.op.isupper() else (2, 3)
    if weights.ndim == 4 and weights.shape[spatial[0]] == weights.shape[spatial[1]] > 1:
        yield edit("kernel flipped", "flipped", 1, lambda w: np.flip(w, spatial))
        yield edit("kernel transposed", "permuted", 1, lambda w: w.swapaxes(*spatial))
    if weights.ndim == 2 and weights.shape[0] == weights.shape[1]:
        yield edit("weights transposed", "permuted|transpose", 1, np.transpose)
    keep = random.random(weights.shape) > 0.2
    yield edit("weights damaged", "", 1, lambda w: w * keep)


def print_scores(totals: Mapping[str, Counter], healthy: Counter) -> None:
    print(f"{'':34}{'plants':>8}{'located':>9}{'explained':>11}{'wrong proof':>13}")
    for kind, c in totals.items():
        print(f"{kind:34}{c['plants']:8}{c['located']:9}{c['explained']:11}{c['wrong_proof']:13}")
    print(f"Healthy controls: {healthy['plants']}, false alarms: {healthy['false_alarm']}")
