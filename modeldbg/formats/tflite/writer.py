"""Writing a TFLite file from `Model` records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from modeldbg.errors import InputError
from modeldbg.formats.tflite import storage
from modeldbg.formats.tflite.custom import write_custom
from modeldbg.formats.tflite.options import write_options
from modeldbg.formats.tflite.sparse import sparsify
from modeldbg.graph import Array, Graph, Model, Node, Quantisation, Signature, Tensor, Value
from modeldbg.text import shorten

ALIGNMENT = 16


def write(model: Model) -> bytes:
    """The whole model, with its subgraphs and signatures. Tensors are named by key; metadata is left out."""
    return _File({index: index for index in range(len(model.graphs))}).pack(model.graphs, model.signatures)


def cut(
    model: Model, graph: Graph, nodes: Sequence[Node], outputs: Sequence[str], examples: Mapping[str, Value]
) -> bytes:
    """See `Format.cut`. Variable tensors stay variables, and so are not inputs."""
    made = {key for node in nodes for key in node.writes}
    needed = [key for node in nodes for key in (*node.reads, *node.writes)] + list(outputs)
    inner = [key for node in nodes for key in node.attributes.get("intermediates", ())]
    tensors = {key: _like(graph.tensors[key], examples.get(key)) for key in needed + inner}
    inputs = [k for k in dict.fromkeys(needed) if not (k in made or tensors[k].constant or tensors[k].variable)]
    graphs = [Graph(0, graph.name, tuple(nodes), tensors, tuple(inputs), tuple(outputs))]
    numbers: dict[int, int] = {}
    for caller in graphs:  # grows as callees are found
        for index in (index for node in caller.nodes for index in node.subgraphs.values()):
            if index not in numbers:
                numbers[index] = len(graphs)
                graphs.append(model.graphs[index])
    return _File(numbers).pack(graphs, ())


def _like(tensor: Tensor, example: Value) -> Tensor:
    if not isinstance(example, np.ndarray) or tensor.constant or tensor.kind != "tensor":
        return tensor
    return replace(tensor, dtype=example.dtype, shape=example.shape)


class _Buffer:
    """Stands in for the schema's BufferT, which does not align its data."""

    def __init__(self, data: bytes = b"") -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        if self.data:
            builder.Prep(ALIGNMENT, len(self.data))
            vector = builder.CreateByteVector(self.data)
        schema.BufferStart(builder)
        if self.data:
            schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)


class _File:
    """Gathers the buffers and op codes that a file's subgraphs share."""

    def __init__(self, subgraph_numbers: Mapping[int, int]) -> None:
        self.subgraph_numbers = subgraph_numbers
        self.buffers = [_Buffer()]
        self.codes: dict[tuple[str, bool, int], int] = {}

    def pack(self, graphs: Sequence[Graph], signatures: Sequence[Signature]) -> bytes:
        subgraphs = [self._graph(graph) for graph in graphs]
        root = schema.ModelT(3, [_code(*code) for code in self.codes], subgraphs, "modeldbg", self.buffers)
        root.signatureDefs = [_signature(signature, graphs[signature.graph]) for signature in signatures] or None
        size = sum(len(buffer.data) for buffer in self.buffers) + (1 << 16)
        if size >= flatbuffers.Builder.MAX_BUFFER_SIZE:
            raise InputError("These nodes hold over 2 GB of weights, too much for one flatbuffer. Choose fewer nodes.")
        builder = flatbuffers.Builder(size)
        builder.Finish(root.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _graph(self, graph: Graph) -> Any:
        place = _places(graph)
        tensors = [self._tensor(tensor) for tensor in graph.tensors.values()]
        for tensor, record in zip(graph.tensors.values(), list(tensors), strict=True):
            if tensor.quantisation:
                record.quantization = self._quantisation(tensor.key, tensor.quantisation, tensors)
        inputs, outputs = ([place[key] for key in keys] for keys in (graph.inputs, graph.outputs))
        operators = [self._operator(node, place) for node in graph.nodes]
        return schema.SubGraphT(tensors, inputs, outputs, operators, graph.name)

    def _tensor(self, tensor: Tensor) -> Any:
        if tensor.constant:
            return self._constant(tensor.key, tensor.data, tensor.details.get("sparsity"))
        sizes = tensor.shape or ()
        stored = tensor.details.get("stored_shape", ())
        stored = stored if len(stored) == len(sizes) else (1,) * len(sizes)
        shape = [size if isinstance(size, int) else other for size, other in zip(sizes, stored, strict=True)]
        signature = [size if isinstance(size, int) else -1 for size in sizes]
        record = schema.TensorT(shape, _type(tensor), 0, tensor.key, isVariable=tensor.variable)
        record.shapeSignature, record.hasRank = signature if -1 in signature else None, tensor.shape is not None
        return record

    def _constant(self, key: str, data: Array, sparsity: Any = None) -> Any:
        code = _type(Tensor(key, key, 0, data.dtype))
        record = schema.TensorT(list(data.shape), code, len(self.buffers), key, hasRank=True)
        if sparsity:
            data, record.sparsity = sparsify(data, sparsity)
        self.buffers.append(_Buffer(storage.encode(data)))
        return record

    def _quantisation(self, key: str, quantisation: Quantisation, tensors: list[Any]) -> Any:
        """Block scales and zero points are added to `tensors`."""
        scale, zero_point = quantisation.scale.astype(np.float32), quantisation.zero_point.astype(np.int64)
        if not quantisation.block_size:
            return schema.QuantizationParametersT(None, None, scale, zero_point, quantizedDimension=quantisation.axis)
        blocks = schema.BlockwiseQuantizationT(len(tensors), -1, quantisation.block_size)
        half = scale.astype(np.float16)
        tensors.append(self._constant(f"{key}/block scales", half if np.array_equal(half, scale) else scale))
        if zero_point.any():
            blocks.zeroPoints = len(tensors)
            tensors.append(self._constant(f"{key}/block zero points", zero_point.astype(np.int32)))
        kind = schema.QuantizationDetails.BlockwiseQuantization
        return schema.QuantizationParametersT(detailsType=kind, details=blocks)

    def _operator(self, node: Node, place: Mapping[str | None, int]) -> Any:
        code = self.codes.setdefault((node.op, bool(node.domain), node.version), len(self.codes))
        record = schema.OperatorT(code, [place[key] for key in node.inputs], [place[key] for key in node.outputs])
        attributes = dict(node.attributes)
        record.intermediates = [place[key] for key in attributes.pop("intermediates", ())] or None
        if node.domain:
            record.customOptions = np.frombuffer(write_custom(attributes), np.uint8) if attributes else None
        else:
            subgraphs = {role: self.subgraph_numbers[index] for role, index in node.subgraphs.items()}
            write_options(node, attributes, subgraphs, record)
        return record


def _places(graph: Graph) -> dict[str | None, int]:
    return {None: -1, **{key: place for place, key in enumerate(graph.tensors)}}


def _type(tensor: Tensor) -> int:
    if tensor.dtype is None:
        return int(schema.TensorType.RESOURCE if tensor.kind == "resource" else schema.TensorType.VARIANT)
    if not hasattr(schema.TensorType, storage.type_name(tensor.dtype)):
        raise InputError(f"Tensor {shorten(tensor.key)!r} is {tensor.dtype}, which TFLite cannot store.")
    return int(getattr(schema.TensorType, storage.type_name(tensor.dtype)))


def _code(op: str, custom: bool, version: int) -> Any:
    number = getattr(schema.BuiltinOperator, "CUSTOM" if custom else op, None)
    if number is None:
        raise InputError(f"{op} is not a TFLite op that the installed ai-edge-litert knows. Upgrade that package.")
    return schema.OperatorCodeT(min(number, 127), op if custom else None, version, number)


def _signature(signature: Signature, graph: Graph) -> Any:
    place = _places(graph)
    inputs, outputs = (
        [schema.TensorMapT(name, place[key]) for name, key in entries.items()]
        for entries in (signature.inputs, signature.outputs)
    )
    return schema.SignatureDefT(inputs, outputs, signature.name, signature.graph)
