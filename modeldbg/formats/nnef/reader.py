"""From the parser's records to a `Model`. `external` and `variable` declare tensors, so they are not nodes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.nnef.container import Container
from modeldbg.formats.nnef.dat import read_dat
from modeldbg.formats.nnef.ops import BODY, FAMILIES, UPDATED_BY
from modeldbg.formats.nnef.quantisation import annotate, decode
from modeldbg.formats.nnef.syntax import DTYPES, Document, leaves, spell, type_name
from modeldbg.graph import Array, Graph, Model, Node, Tensor


def read(path: Path) -> Model:
    """Opens a graph whose weights are absent, or whose shapes do not fit. `metadata` then lists what is wrong."""
    return _Reader(path).model()


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.files = path, Container(path)
        self.document = Document(path, *self.files.texts())
        self.nnef = self.document.nnef
        self.bodies: dict[str, Graph] = {}
        self.invalid: list[str] = []
        self.absent: list[str] = []

    def model(self) -> Model:
        main = self._graph(self.document.graph, 0, self.document.graph.name)
        metadata = {"version": self.document.version, "invalid": self.invalid, "absent_weights": self.absent}
        metadata = {name: value for name, value in metadata.items() if value}
        graphs = (main, *self.bodies.values())
        return Model("nnef", self.path, graphs, metadata=metadata, beside=tuple(self.files.found.values()))

    def _graph(self, parsed: Any, index: int, name: str) -> Graph:
        tensors: dict[str, Tensor] = {}
        nodes: list[Node] = []
        for operation in parsed.operations:
            body = self._body(operation, parsed) if operation.name in self.document.fragments else None
            self._infer_shapes(operation, parsed, body)
            for key in map(str, leaves(operation.outputs.values())):
                tensors[key] = self._tensor(parsed.tensors[key], len(tensors))
            if operation.name == "variable":
                tensors[key] = self._variable(tensors[key], operation.attribs["label"] + ".dat")
            elif operation.name != "external":
                nodes.append(self._node(operation, len(nodes), tensors, body))
        return Graph(index, name, tuple(nodes), tensors, tuple(parsed.inputs), tuple(parsed.outputs))

    def _body(self, operation: Any, parsed: Any) -> Graph:
        source = self.document.body_source(operation, parsed.tensors)
        if source not in self.bodies:
            self.bodies[source] = self._graph(self.document.expand(source), len(self.bodies) + 1, operation.name)
        return self.bodies[source]

    def _infer_shapes(self, operation: Any, parsed: Any, body: Graph | None) -> None:
        """One op at a time, so that an invalid one costs only the shapes that depend on it."""
        outputs = list(leaves(operation.outputs.values()))
        if body:
            for key, inner in zip(outputs, body.outputs, strict=True):
                shape = body.tensors[inner].shape
                parsed.tensors[key] = parsed.tensors[key]._replace(shape=None if shape is None else list(shape))
            return
        inputs = [key for key in leaves(operation.inputs.values()) if isinstance(key, self.nnef.Identifier)]
        if operation.name not in FAMILIES and operation.name not in ("external", "variable"):
            return
        if any(parsed.tensors[key].shape is None for key in inputs):
            return
        if operation.name == "external" and -1 in operation.attribs["shape"]:
            return
        local = {key: parsed.tensors[key]._replace(quantization=None) for key in (*inputs, *outputs)}
        try:
            self.nnef.infer_shapes(self.nnef.Graph("", local, [operation], [], []))
        except (self.nnef.Error, ArithmeticError, LookupError, TypeError, ValueError) as error:
            self.invalid.append(f"{outputs[0]} = {operation.name}(...): {str(error).rpartition('): ')[2]}")
            return
        for key in outputs:
            parsed.tensors[key] = parsed.tensors[key]._replace(shape=local[key].shape)

    def _tensor(self, parsed: Any, index: int) -> Tensor:
        shape = None if parsed.shape is None else tuple(parsed.shape)
        tensor = Tensor(str(parsed.name), str(parsed.name), index, DTYPES.get(parsed.dtype), shape)
        try:
            return annotate(tensor, parsed.quantization) if parsed.quantization else tensor
        except InputError as error:
            raise InputError(f"{self.path}: in graph.quant, {error}. Correct that entry.") from None

    def _variable(self, tensor: Tensor, file: str) -> Tensor:
        if not self.files.has(file):
            self.absent.append(file)
        return replace(tensor, load=partial(_load, self.files, file, tensor))

    def _node(self, operation: Any, index: int, tensors: dict[str, Tensor], body: Graph | None) -> Node:
        inputs: list[str | None] = []
        for parameter, argument in operation.inputs.items():
            for value in leaves([argument]):
                if isinstance(value, self.nnef.Identifier):
                    inputs.append(str(value))
                else:
                    left_out = parameter == "bias" and value == 0 and operation.name in FAMILIES
                    inputs.append(None if left_out else _literal(value, tensors))
        outputs = tuple(map(str, leaves(operation.outputs.values())))
        if operation.name == "update" and inputs[0]:
            tensors[inputs[0]] = replace(
                tensors[inputs[0]], variable=True, details={**tensors[inputs[0]].details, UPDATED_BY: index}
            )
        if body:  # its attributes are already part of its body
            return Node(index, operation.name, tuple(inputs), outputs, {}, "control", subgraphs={BODY: body.index})
        family = FAMILIES.get(operation.name, "custom")
        return Node(index, operation.name, tuple(inputs), outputs, dict(operation.attribs), family)


def _literal(value: float, tensors: dict[str, Tensor]) -> str:
    """A number in a tensor's place becomes a constant, keyed by its spelling, which no identifier can be."""
    key = spell(value)
    if key not in tensors:
        dtype = DTYPES[type_name(np.asarray(value).dtype)]
        tensors[key] = Tensor(key, key, len(tensors), dtype, (), load=partial(np.array, value, dtype))
    return key


def _load(files: Container, file: str, tensor: Tensor) -> Array:
    name = files.describe(file)
    stored = read_dat(files.read(file), name)
    declared = stored.shape if tensor.shape is None else tensor.shape
    rank = max(stored.ndim, len(declared))
    if (*stored.shape, *[1] * rank)[:rank] != (*declared, *[1] * rank)[:rank]:  # trailing axes of 1 mean nothing
        raise InputError(
            f"{name} has shape {list(stored.shape)}, but the graph says {list(declared)}. Export it again."
        )
    return decode(stored.reshape(declared), tensor, name)  # type: ignore[arg-type]
