"""Opening a TFLite file. It is mapped, so weights are read from disk only when used."""

import struct
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from modeldbg.errors import InputError
from modeldbg.files import map_file
from modeldbg.formats.tflite.custom import read_custom
from modeldbg.formats.tflite.families import family
from modeldbg.formats.tflite.metadata import read_metadata
from modeldbg.formats.tflite.options import Options, names, read_options
from modeldbg.formats.tflite.read_tensors import TensorReader, pick
from modeldbg.formats.tflite.slots import (
    BufferSlot,
    CodeSlot,
    EntrySlot,
    GraphSlot,
    ModelSlot,
    OperatorSlot,
    SignatureSlot,
    TensorSlot,
)
from modeldbg.formats.tflite.table import Table
from modeldbg.graph import Graph, Model, Node, Signature, unique_keys


@dataclass(frozen=True)
class Source:
    """A file's bytes, and the graphs that were read from them."""

    data: memoryview
    graphs: tuple[Graph, ...]


@dataclass(frozen=True)
class _Code:
    op: str
    domain: str
    version: int
    options: dict[Hashable, Options] = field(default_factory=dict)  # those read so far


def read(path: Path) -> Model:
    try:
        return _model(path, Table(map_file(path)))
    except (struct.error, ValueError, TypeError, LookupError) as error:
        detail = str(error) if isinstance(error, ValueError) else "it points outside itself"
        raise InputError(f"{path} is a damaged or cut-off TFLite file ({detail}). Copy or export it again.") from error


def _model(path: Path, root: Table) -> Model:
    buffers = [_bytes(table, BufferSlot.DATA, BufferSlot.OFFSET) for table in root.tables(ModelSlot.BUFFERS)]
    codes = [_code(table) for table in root.tables(ModelSlot.OPERATOR_CODES)]
    tables = root.tables(ModelSlot.SUBGRAPHS)
    graphs = tuple(_graph(path, index, table, codes, buffers) for index, table in enumerate(tables))
    if not graphs:
        raise ValueError("it has no graph")
    for index in (index for graph in graphs for node in graph.nodes for index in node.subgraphs.values()):
        pick(graphs, index, "subgraph")
    entries = {
        entry.text(EntrySlot.NAME): pick(buffers, entry.number(EntrySlot.INDEX, "I"), "buffer")
        for entry in root.tables(ModelSlot.METADATA)
    }
    metadata = {"description": root.text(ModelSlot.DESCRIPTION), **read_metadata(entries, graphs[0].inputs)}
    signatures = tuple(_signature(table, graphs) for table in root.tables(ModelSlot.SIGNATURES))
    return Model("tflite", path, graphs, 0, signatures, metadata, Source(root.data, graphs))


def _bytes(table: Table, slot: int, offset_slot: int) -> memoryview:
    """Bytes held in the table or, in files made for more than 2 GB, after the flatbuffer. Offset 1 means none."""
    offset = table.number(offset_slot, "Q")
    if offset <= 1:
        return table.blob(slot)
    end = offset + table.number(offset_slot + 1, "Q")
    if end > len(table.data):
        raise ValueError("its weights run past the end")
    return table.data[offset:end]


def _code(table: Table) -> _Code:
    # Old files set only the one-byte field, and new ones cap it at 127.
    number = max(table.number(CodeSlot.OLD_BUILTIN, "b"), table.number(CodeSlot.BUILTIN, "i"))
    version = table.number(CodeSlot.VERSION, "i", 1)
    if number == schema.BuiltinOperator.CUSTOM:
        name = table.text(CodeSlot.CUSTOM_NAME) or "CUSTOM"
        return _Code(name, "flex" if name.startswith("Flex") else "custom", version)
    return _Code(names(schema.BuiltinOperator).get(number, f"BUILTIN_{number}"), "", version)


def _graph(path: Path, index: int, table: Table, codes: Sequence[_Code], buffers: Sequence[memoryview]) -> Graph:
    stored = table.tables(GraphSlot.TENSORS)
    labels = [tensor.text(TensorSlot.NAME) for tensor in stored]
    keys = unique_keys(labels)
    nodes = tuple(_node(place, op, codes, keys) for place, op in enumerate(table.tables(GraphSlot.OPERATORS)))
    inputs, outputs = (
        tuple(pick(keys, place, "tensor") for place in table.integers(slot) if place != -1)
        for slot in (GraphSlot.INPUTS, GraphSlot.OUTPUTS)
    )
    made = {key for node in nodes for key in node.outputs if key}
    used = {key for node in nodes for key in node.inputs if key}
    reader = TensorReader(path, stored, buffers, set(inputs), made, used)
    tensors = {key: reader.read(place, key, labels[place]) for place, key in enumerate(keys)}
    return Graph(index, table.text(GraphSlot.NAME), nodes, tensors, inputs, outputs)


def _node(index: int, table: Table, codes: Sequence[_Code], keys: Sequence[str]) -> Node:
    try:
        code = pick(codes, table.number(OperatorSlot.CODE, "I"), "op code")
        inputs, outputs, intermediates = (
            tuple([None if place == -1 else pick(keys, place, "tensor") for place in table.integers(slot)])
            for slot in (OperatorSlot.INPUTS, OperatorSlot.OUTPUTS, OperatorSlot.INTERMEDIATES)
        )
    except ValueError as error:
        raise ValueError(f"node {index}: {error}") from None
    stored = _bytes(table, OperatorSlot.CUSTOM_OPTIONS, OperatorSlot.CUSTOM_OFFSET)  # checked here for `expose` too
    if code.domain:
        attributes, subgraphs = read_custom(code.op, bytes(stored)), dict[str, int]()
    else:
        attributes, subgraphs = read_options(code.op, table, code.options)
    if intermediates:
        attributes["intermediates"] = intermediates
    kind = family(code.op, code.domain)
    return Node(index, code.op, inputs, outputs, attributes, kind, "", code.domain, code.version, subgraphs)


def _signature(table: Table, graphs: Sequence[Graph]) -> Signature:
    graph = pick(graphs, table.number(SignatureSlot.SUBGRAPH, "I"), "subgraph")
    keys = list(graph.tensors)
    inputs, outputs = (
        {e.text(EntrySlot.NAME): pick(keys, e.number(EntrySlot.INDEX, "I"), "tensor") for e in table.tables(slot)}
        for slot in (SignatureSlot.INPUTS, SignatureSlot.OUTPUTS)
    )
    return Signature(table.text(SignatureSlot.NAME), graph.index, inputs, outputs)
