"""Reading an ONNX file into records."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto

from modeldbg.errors import InputError
from modeldbg.files import map_file
from modeldbg.formats.onnx import values
from modeldbg.formats.onnx.external import ExternalData
from modeldbg.formats.onnx.families import family_of
from modeldbg.formats.onnx.outline import take_outline
from modeldbg.formats.onnx.quantisation import annotate
from modeldbg.graph import Graph, Model, Node, Tensor
from modeldbg.text import shorten

# The role of a local function's graph in the `subgraphs` of a node that calls it.
FUNCTION = "function"
_MOST_DEPTH = 100
_MOST_GRAPHS = 100_000


def read(path: Path) -> Model:
    """Open a model. The weights in its own file are copied out once, and external ones are left where they are."""
    try:
        stored = ModelProto.FromString(map_file(path))
    except DecodeError:
        stored = ModelProto()
    if not stored.HasField("graph"):
        raise InputError(f"{path} is not a complete ONNX model. It may be cut short: copy or download it again.")
    if stored.ir_version >= 3 and not stored.opset_import:
        raise InputError(f"{path} names no opset, so it is probably cut short. Copy or download it again.")
    reader, opsets = _Reader(stored, ExternalData(path)), _opsets(stored.opset_import) or {"": 1}
    try:
        reader.graph(stored.graph, _Scope(opsets))
    except (InputError, ValueError, TypeError) as error:
        reason = str(error).removeprefix(f"{path.absolute()}: ").removesuffix(". Export the model again.")
        raise InputError(f"{path}: {reason}. Export the model again.") from None
    usable = reader.external.usable()
    metadata = {
        "ir_version": stored.ir_version,
        "opsets": opsets,
        "producer": f"{stored.producer_name} {stored.producer_version}".strip(),
        "external_files": usable,
        "unusable_files": sorted(reader.external.locations.difference(usable)),
        "properties": {str(entry.key): str(entry.value) for entry in stored.metadata_props},
    }
    graphs = tuple(reader.graphs[index] for index in range(len(reader.graphs)))
    beside = tuple(path.parent / name for name in usable)
    outline = None if reader.external.locations else take_outline(stored, path.stat().st_size)
    return Model("onnx", path, graphs, metadata=metadata, source=outline, beside=beside)


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else str(name)


@dataclass(frozen=True)
class _Scope:
    """What a graph's nodes can refer to."""

    opsets: Mapping[str, int]
    tensors: ChainMap[str, Tensor] = field(default_factory=ChainMap)
    constants: ChainMap[str, Tensor] = field(default_factory=ChainMap)  # also what Constant nodes make
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)  # of the enclosing function
    left_out: frozenset[str] = frozenset()  # that function's inputs which its caller does not give
    depth: int = 0


class _Reader:
    def __init__(self, stored: ModelProto, external: ExternalData) -> None:
        self.external = external
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in stored.functions}
        self.graphs: dict[int, Graph] = {}
        self.count = 0
        self.calls: dict[Any, int] = {}

    def graph(self, stored: GraphProto, outer: _Scope) -> Graph:
        index = self.count
        self.count += 1
        if outer.depth > _MOST_DEPTH or index > _MOST_GRAPHS:
            raise InputError(
                f"graph {stored.name!r} is nested over {_MOST_DEPTH} deep, or is one of over {_MOST_GRAPHS:,}"
            )
        tensors, inputs = self._tensors(stored)
        constants = {key: tensor for key, tensor in tensors.items() if tensor.constant}
        scope = replace(
            outer,
            tensors=outer.tensors.new_child(tensors),
            constants=outer.constants.new_child(constants),
            depth=outer.depth + 1,
        )
        nodes = tuple(self._node(place, node, scope) for place, node in enumerate(stored.node))
        outputs = tuple(output.name for output in stored.output)
        captures = _capture(stored.name, tensors, nodes, outputs, outer)
        annotate(tensors, nodes, scope.constants)
        self.graphs[index] = Graph(index, str(stored.name), nodes, tensors, inputs, outputs, captures)
        return self.graphs[index]

    def _tensors(self, stored: GraphProto) -> tuple[dict[str, Tensor], tuple[str, ...]]:
        """The tensors that a graph itself defines, and which of them its caller must supply."""
        tensors: dict[str, Tensor] = {}
        for dense in stored.initializer:
            tensors[dense.name] = values.constant(dense, len(tensors), self.external)
        for sparse in stored.sparse_initializer:
            tensors[sparse.values.name] = values.sparse_constant(sparse, len(tensors), self.external)
        inputs = tuple(info.name for info in stored.input if info.name not in tensors)
        listed = (*stored.value_info, *stored.output, *stored.input)
        types = {info.name: info.type for info in listed if info.HasField("type")}
        for name in (*inputs, *(name for node in stored.node for name in node.output[:] if name)):
            if name in tensors or not isinstance(name, str):
                raise InputError(f"tensor {shorten(str(name))!r} is defined twice, or its name is not text")
            tensors[name] = values.declared(name, len(tensors), types.get(name))
        return tensors, inputs

    def _node(self, index: int, stored: NodeProto, scope: _Scope) -> Node:
        op, domain = str(stored.op_type), _domain(stored.domain)
        # A slice copies a repeated field several times faster than a loop over it.
        inputs = tuple([name if name and name not in scope.left_out else None for name in stored.input[:]])
        outputs = tuple([name or None for name in stored.output[:]])
        given = _resolved(stored.attribute[:], scope.arguments)
        function = self.functions.get((domain, op, stored.overload)) if self.functions else None
        attributes: dict[str, Any] = {}
        subgraphs: dict[str, int] = {}
        if function is not None:
            subgraphs[FUNCTION] = self._function(function, given, inputs, scope)
        else:
            for name, attribute in given.items():
                if attribute.type == AttributeProto.GRAPH:
                    subgraphs[name] = self.graph(attribute.g, scope).index
                else:
                    attributes[name] = values.attribute_value(attribute, self.external)
        inner = (key for graph in subgraphs.values() for key in self.graphs[graph].captures) if subgraphs else None
        captures = tuple(dict.fromkeys(inner)) if inner else ()
        family = "control" if function is not None else family_of(domain, op)
        if op == "Dropout" and _may_train(inputs, scope):
            family = "random"
        if family == "movement" and attributes.get("reduction", "none") != "none":  # a scatter that does arithmetic
            family = "reduce"
        if op == "Constant" and not domain:
            _note_constant(outputs, attributes, scope)
        version = scope.opsets.get(domain, 1)
        return Node(
            index, op, inputs, outputs, attributes, family, str(stored.name), domain, version, subgraphs, captures
        )

    def _function(
        self, stored: FunctionProto, given: dict[str, AttributeProto], inputs: tuple[str | None, ...], scope: _Scope
    ) -> int:
        """The graph of a function as this call sees it. Calls with the same attributes share one."""
        arguments = {attribute.name: attribute for attribute in stored.attribute_proto} | given
        supplied = [name for name, key in zip(stored.input, inputs, strict=False) if key is not None]
        written = frozenset((name, attribute.SerializeToString()) for name, attribute in arguments.items())
        call = (stored.domain, stored.name, stored.overload, tuple(supplied), written)
        if call not in self.calls:
            body = GraphProto(name=stored.name, node=stored.node, value_info=stored.value_info)
            for name in supplied:
                body.input.add(name=name)
            for name in stored.output:
                body.output.add(name=name)
            opsets = {**scope.opsets, **_opsets(stored.opset_import)}
            left_out = frozenset(stored.input) - set(supplied)
            self.calls[call] = self.graph(
                body, _Scope(opsets, arguments=arguments, left_out=left_out, depth=scope.depth)
            ).index
        return self.calls[call]


def _resolved(stored: Iterable[AttributeProto], arguments: Mapping[str, AttributeProto]) -> dict[str, AttributeProto]:
    """Attributes by name. One that refers to an argument which the caller left out takes its op's default."""
    found = {}
    for attribute in stored:
        reference = attribute.ref_attr_name
        if not reference or reference in arguments:
            found[str(attribute.name)] = arguments[reference] if reference else attribute
    return found


def _note_constant(outputs: tuple[str | None, ...], attributes: dict[str, Any], scope: _Scope) -> None:
    """Give a Constant node's output the type and shape of its value."""
    if "sparse_value" in attributes:
        attributes["value"] = attributes.pop("sparse_value")
    value = attributes.get("value", np.float32(attributes["value_float"]) if "value_float" in attributes else None)
    if value is not None and outputs and outputs[0]:
        key = outputs[0]
        tensor = scope.tensors[key] = replace(scope.tensors[key], dtype=value.dtype, shape=value.shape)
        scope.constants[key] = value if isinstance(value, Tensor) else replace(tensor, load=lambda: np.asarray(value))


def _may_train(inputs: tuple[str | None, ...], scope: _Scope) -> bool:
    """Whether a Dropout's third input can switch it on."""
    key = inputs[2] if len(inputs) > 2 else None
    return key is not None and (key not in scope.constants or bool(scope.constants[key].data.any()))


def _capture(
    name: str, tensors: dict[str, Tensor], nodes: Iterable[Node], outputs: Iterable[str], outer: _Scope
) -> tuple[str, ...]:
    """Add to `tensors` what a graph reads from the graphs around it, and give their keys."""
    wanted: dict[str, Node | str] = {key: node for node in nodes for key in node.reads if key not in tensors}
    wanted |= {key: f"an output of graph {name!r}" for key in outputs if key not in tensors}
    for key, user in wanted.items():
        if key not in outer.tensors:
            raise InputError(f"{user} needs tensor {shorten(str(key))!r}, which nothing makes")
        tensors[key] = replace(outer.tensors[key], index=len(tensors))
    return tuple(wanted)
