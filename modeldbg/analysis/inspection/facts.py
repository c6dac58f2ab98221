"""The best that is known of each tensor's type and shape without running the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeldbg.graph import Graph, Model, Node, Tensor
from modeldbg.graph.structure import Shape


@dataclass(frozen=True)
class Facts:
    """For one graph. Where the format's rules and the file's declarations differ, these follow the rules."""

    model: Model
    graph: Graph
    dtypes: Mapping[str, np.dtype[Any]]
    shapes: Mapping[str, Shape]
    complaints: Sequence[tuple[Node, str]]  # nodes whose inputs the format's own shape inference refuses


def gather_facts(model: Model) -> list[Facts]:
    """One for each of the model's graphs."""
    if model.format != "onnx":
        return [_facts(model, g, {}, _invalid(model, g) if model.format == "nnef" else []) for g in model.graphs]
    from modeldbg.formats.onnx.inference import infer

    inferred = infer(model)
    complaints: dict[int, list[tuple[Node, str]]] = {}
    for graph, node, text in inferred.complaints:
        complaints.setdefault(graph.index, []).append((node, text))
    return [_facts(model, g, inferred.tensors.get(g.index, {}), complaints.get(g.index, [])) for g in model.graphs]


def _invalid(model: Model, graph: Graph) -> list[tuple[Node, str]]:
    """What Khronos's shape rules refused, which the NNEF reader lists as 'y = op(...): reason'."""
    entries = (re.fullmatch(r"(\w+) = (\w+)\(\.\.\.\): (.*)", text, re.S) for text in model.metadata.get("invalid", ()))
    found = ((graph.producer.get(entry[1]), entry) for entry in entries if entry)
    return [(node, entry[3]) for node, entry in found if node and node.op == entry[2]]


def _facts(model: Model, graph: Graph, inferred: Mapping[str, Tensor], complaints: list[tuple[Node, str]]) -> Facts:
    dtypes: dict[str, np.dtype[Any]] = {}
    shapes: dict[str, Shape] = {}
    for key, declared in graph.tensors.items():
        for tensor in (declared, inferred.get(key)):
            if tensor is not None and tensor.dtype is not None:
                dtypes[key] = tensor.dtype
            if tensor is not None and tensor.shape is not None:
                shapes[key] = _merge(shapes.get(key), tensor.shape)
    return Facts(model, graph, dtypes, shapes, complaints)


def _merge(declared: Shape | None, inferred: Shape) -> Shape:
    if declared is None or len(declared) != len(inferred):
        return inferred
    return tuple(old if new is None else new for old, new in zip(declared, inferred, strict=True))
