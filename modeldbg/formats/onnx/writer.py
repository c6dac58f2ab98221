"""Writing ONNX: a copy of the file with more outputs, or a new model from records."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
    numpy_helper,
    shape_inference,
)

from modeldbg.errors import InputError
from modeldbg.files import map_file
from modeldbg.formats.onnx.copying import PLAIN_CONSTANTS_SINCE
from modeldbg.formats.onnx.families import schema_of
from modeldbg.formats.onnx.reader import FUNCTION
from modeldbg.graph import Dim, Graph, Model, Node, Tensor, Value

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit on a message, less room for the nodes


def expose(model: Model, keys: Sequence[str]) -> list[bytes | memoryview]:
    """The file's own bytes, then a model that has only the extra outputs: protobuf merges the two."""
    own = set(model.graph.outputs)
    extra = [ValueInfoProto(name=key) for key in dict.fromkeys(keys) if key not in own]
    return [map_file(model.path), ModelProto(graph=GraphProto(output=extra)).SerializeToString()]


def cut(
    model: Model, graph: Graph, nodes: Sequence[Node], outputs: Sequence[str], examples: Mapping[str, Value]
) -> bytes:
    """See `Format.cut`."""
    made = {key for node in nodes for key in node.writes}
    wanted = dict.fromkeys([*(key for node in nodes for key in node.reads), *outputs])
    inputs = [key for key in wanted if key not in made and not graph.tensors[key].constant]
    constants = [graph.tensors[key] for key in wanted if key not in made and graph.tensors[key].constant]
    writer = Writer(model)
    stored = ModelProto(producer_name="modeldbg")
    stored.ir_version = max(model.metadata["ir_version"], PLAIN_CONSTANTS_SINCE)
    stored.graph.name = graph.name or "cut"
    stored.graph.node.extend(writer.node(node) for node in nodes)
    stored.graph.input.extend(_value_info(graph.tensors[key], examples.get(key)) for key in inputs)
    stored.graph.output.extend(_value_info(graph.tensors[key], examples.get(key)) for key in outputs)
    writer.finish(stored)
    if sum(tensor.data.nbytes for tensor in constants) > _MOST_BYTES:
        raise InputError(f"Those nodes of {model.name} have over 2 GB of weights, too much for one file. Choose fewer.")
    _infer_outputs(stored, constants)
    stored.graph.initializer.extend(_tensor(tensor) for tensor in constants)
    return stored.SerializeToString()


class Writer:
    """Writes nodes, and gathers the opsets and functions that they need."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.written: list[Node] = []
        self.functions: dict[int, FunctionProto] = {}

    def node(self, node: Node) -> NodeProto:
        self.written.append(node)
        stored = NodeProto(op_type=node.op, name=node.name or None, domain=node.domain or None)
        stored.output.extend(key or "" for key in node.outputs)
        if FUNCTION in node.subgraphs:
            stored.op_type = self._function(node).name
            stored.input.extend(key for key in node.inputs if key is not None)
            return stored
        stored.input.extend(key or "" for key in node.inputs)
        stored.attribute.extend(_attribute(node, name, v) for name, v in node.attributes.items() if v is not None)
        for role, index in node.subgraphs.items():
            stored.attribute.append(helper.make_attribute(role, self._subgraph(self.model.graphs[index])))
        return stored

    def finish(self, stored: ModelProto) -> None:
        """Add the opsets and functions of every node written so far."""
        by_age = sorted(self.written, key=lambda node: node.version)
        opsets = {"": self.model.metadata["opsets"].get("", 1)} | {node.domain: node.version for node in by_age}
        for node in by_age:
            # A function or an edited node may have an older opset, which is fine if its op has not changed since.
            schema = schema_of(node.op, opsets[node.domain], node.domain)
            if schema and schema.since_version > node.version:
                raise InputError(
                    f"{node} needs opset {node.version} and another node needs {opsets[node.domain]}, "
                    "but a file has one opset. Write them separately."
                )
        stored.functions.extend(self.functions.values())
        for holder in (stored, *stored.functions):
            holder.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())

    def _subgraph(self, graph: Graph) -> GraphProto:
        captured = set(graph.captures)
        return GraphProto(
            name=graph.name or f"graph{graph.index}",
            node=[self.node(node) for node in graph.order],
            input=[_value_info(graph.tensors[key]) for key in graph.inputs],
            output=[_value_info(graph.tensors[key]) for key in graph.outputs],
            initializer=[_tensor(t) for key, t in graph.tensors.items() if t.constant and key not in captured],
        )

    def _function(self, call: Node) -> FunctionProto:
        """Attribute references are resolved in the records, so each different use becomes a function of its own."""
        graph = self.model.graphs[call.subgraphs[FUNCTION]]
        if graph.index not in self.functions:
            nodes = [self.node(node) for node in graph.order]
            taken = any(function.name == call.op for function in self.functions.values())
            name = f"{call.op}_{graph.index}" if taken else call.op
            self.functions[graph.index] = FunctionProto(
                name=name, domain=call.domain, input=graph.inputs, output=graph.outputs, node=nodes
            )
        return self.functions[graph.index]


def _attribute(node: Node, name: str, value: Any) -> AttributeProto:
    """The schema decides the type, since an edit may give 1 for 1.0, and an empty list has none."""
    schema = schema_of(node.op, node.version, node.domain)
    kind: Any = int(cast(Any, schema.attributes[name].type)) if schema and name in schema.attributes else None
    try:
        if isinstance(value, list | tuple):
            items = [_stored_value(item, kind == AttributeProto.FLOATS) for item in value]
            return helper.make_attribute(name, items, attr_type=None if items else kind or AttributeProto.INTS)
        return helper.make_attribute(name, _stored_value(value, kind == AttributeProto.FLOAT))
    except (AssertionError, TypeError, ValueError):
        raise InputError(f"{node} has the wrong type of value for its attribute {name!r}. Correct it.") from None


def _stored_value(value: Any, real: bool) -> Any:
    if isinstance(value, Tensor | np.ndarray):
        return numpy_helper.from_array(value.data if isinstance(value, Tensor) else value)
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    return float(value) if real else int(value) if isinstance(value, bool | np.bool_) else value


def _tensor(tensor: Tensor) -> TensorProto:
    return numpy_helper.from_array(tensor.data, tensor.key)


def _value_info(tensor: Tensor, example: Value = None) -> ValueInfoProto:
    stored = None
    if "type" in tensor.details:
        stored = TypeProto.FromString(tensor.details["type"])
    elif example is not None:
        stored = type_of(example)
    elif tensor.dtype is not None:
        stored = _tensor_type(tensor.dtype, tensor.shape)
    return ValueInfoProto(name=tensor.key, type=stored)


def type_of(value: Value) -> TypeProto:
    """The type of an array, or of a list of arrays."""
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_tensor_type(value[0].dtype if value else np.dtype(np.float32), None))
    return _tensor_type(value.dtype, value.shape)


def _tensor_type(dtype: np.dtype[Any], shape: Sequence[Dim] | None) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def _infer_outputs(stored: ModelProto, constants: Iterable[Tensor]) -> None:
    """Fill in the output types that neither an example nor the file gives: the checker demands them."""
    vague = [place for place, output in enumerate(stored.graph.output) if not _is_typed(output.type)]
    if not vague:
        return
    light = ModelProto.FromString(stored.SerializeToString())
    for tensor in constants:  # only small ones can decide a shape
        if tensor.data.size <= 256:
            light.graph.initializer.append(_tensor(tensor))
        light.graph.input.append(_value_info(tensor, tensor.data))
    try:
        inferred = shape_inference.infer_shapes(light, data_prop=True).graph
    except shape_inference.InferenceError:  # a runtime will say what is wrong with the nodes
        return
    types = {info.name: info.type for info in (*inferred.value_info, *inferred.output) if info.type.ByteSize()}
    for place in vague:
        output = stored.graph.output[place]
        if output.name in types:
            output.type.CopyFrom(types[output.name])


def _is_typed(stored: TypeProto) -> bool:
    return stored.tensor_type.HasField("shape") if stored.HasField("tensor_type") else bool(stored.ByteSize())
