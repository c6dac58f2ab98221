"""What ONNX's own rules say about each tensor's type and shape, whatever the file declares for it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, TypeProto, checker, defs, shape_inference

from modeldbg.errors import InputError
from modeldbg.files import map_file
from modeldbg.formats.onnx.families import schema_of
from modeldbg.formats.onnx.values import declared, dtype_of
from modeldbg.graph import Graph, Model, Node, Tensor

_MOST_KEPT = 256  # only a small constant can decide a shape
_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data")
# The innermost complaint about a node, which `_strip` has named "graph:index".
_COMPLAINT = re.compile(r"node name: (\d+):(\d+)\): \[ShapeInferenceError\] (?!Inference error)([^\n]*)")
_ERRORS = (shape_inference.InferenceError, checker.ValidationError, ValueError, RuntimeError)


@dataclass
class Inferred:
    """By graph index: a nameless record for each tensor that has a type, and the nodes whose inputs do not fit."""

    tensors: dict[int, dict[str, Tensor]] = field(default_factory=dict)
    complaints: list[tuple[Graph, Node, str]] = field(default_factory=list)


def infer(model: Model) -> Inferred:
    stored = ModelProto.FromString(model.source or map_file(model.path))
    for graph, part in stored_graphs(model, stored.graph):
        _strip(graph, part)
    light, result = stored.SerializeToString(), Inferred()
    try:
        stored = shape_inference.infer_shapes(light, strict_mode=True)
    except _ERRORS as error:
        for index, place, text in _COMPLAINT.findall(str(error)):
            # A missing type or unreadable weights are faults of their own, reported elsewhere.
            if not re.search("external|expected to have|type case|Data size mismatch", text):
                graph = model.graphs[int(index)]
                result.complaints.append((graph, graph.nodes[int(place)], text.strip()))
        try:
            stored = shape_inference.infer_shapes(light)
        except _ERRORS:
            return result
    for graph, part in stored_graphs(model, stored.graph):
        infos = (*part.value_info, *part.output)
        result.tensors[graph.index] = {info.name: _record(info.type.SerializeToString()) for info in infos}
    return result


def stored_graphs(model: Model, root: GraphProto) -> Iterator[tuple[Graph, GraphProto]]:
    """Each graph's record beside its stored form. Functions are left to ONNX."""
    stack = [(model.graphs[0], root)]
    while stack:
        graph, stored = stack.pop()
        yield graph, stored
        for node in (node for node in graph.nodes if node.subgraphs):
            for attribute in stored.node[node.index].attribute:
                if attribute.type == AttributeProto.GRAPH and attribute.name in node.subgraphs:
                    stack.append((model.graphs[node.subgraphs[attribute.name]], attribute.g))


def _strip(graph: Graph, stored: GraphProto) -> None:
    """Drop the weights, and the declared types of all that ONNX can work out for itself."""
    for tensor in stored.initializer:
        _drop_data(tensor)
    for node, part in zip(graph.nodes, stored.node, strict=True):
        part.name = f"{graph.index}:{node.index}"
        if node.op == "Constant" and part.attribute:
            _drop_data(part.attribute[0].t)
    for info in (*stored.value_info, *stored.output):
        maker = graph.producer.get(info.name)
        if maker is not None and maker.family != "custom" and not (maker.domain and not maker.subgraphs):
            info.ClearField("type")


def _drop_data(tensor: TensorProto) -> None:
    if math.prod(tensor.dims[:]) > _MOST_KEPT:
        for name in _DATA_FIELDS:
            tensor.ClearField(name)


@cache
def _record(stored: bytes) -> Tensor:
    try:
        tensor = declared("", 0, TypeProto.FromString(stored))
    except InputError:
        return Tensor("", "", 0)
    if tensor.shape is None:
        return tensor
    # ONNX invents a name for each size that it cannot work out.
    shape = tuple(None if isinstance(size, str) and size.startswith("unk__") else size for size in tensor.shape)
    return Tensor("", "", 0, tensor.dtype, shape)


@dataclass(frozen=True)
class TypeRule:
    """An op's type variables: one for each input and output, the last standing for any further ones."""

    inputs: tuple[str | None, ...]  # None where each use may have its own type
    outputs: tuple[str | None, ...]
    allowed: dict[str, frozenset[np.dtype[Any] | None]]  # the tensor types that each may stand for
    counts: range  # of inputs


@cache
def type_rule(op: str, version: int, domain: str) -> TypeRule | None:
    """None if the standard has no such op at that opset."""
    schema = schema_of(op, version, domain)
    if schema is None:
        return None
    inputs, outputs = (
        tuple(formal.type_str if formal.is_homogeneous else None for formal in formals)
        for formals in (schema.inputs, schema.outputs)
    )
    allowed = {f.type_str: frozenset(map(_dtype, f.types)) for f in schema.inputs}
    return TypeRule(inputs, outputs, allowed, range(schema.min_input, schema.max_input + 1))


def first_opset(op: str, domain: str) -> int | None:
    """The opset in which the standard gained an op."""
    versions = range(1, defs.onnx_opset_version() + 1)
    return next((version for version in versions if defs.has(op, version, domain)), None)


@cache
def _dtype(text: str) -> np.dtype[Any] | None:
    """float32 for 'tensor(float)', and None for a sequence or the like."""
    code = getattr(TensorProto, text.removeprefix("tensor(").removesuffix(")").upper(), None)
    return None if code is None else dtype_of(code)
