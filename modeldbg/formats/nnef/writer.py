"""Writing nodes as a flat NNEF archive, with each call to a fragment replaced by its body."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.nnef.container import GRAPH, QUANTISATION, pack
from modeldbg.formats.nnef.dat import write_dat
from modeldbg.formats.nnef.ops import BODY
from modeldbg.formats.nnef.quantisation import entry_text
from modeldbg.formats.nnef.syntax import graph_text, spell, type_name
from modeldbg.graph import Graph, Model, Node, Tensor, Value
from modeldbg.graph.structure import read_from_outside

_TAKES_ARRAY = ("concat", "stack", "add_n")
_GIVES_ARRAY = ("split", "unstack", "copy_n")
_NEEDS_TYPE = ("cast", "constant")


def expose(model: Model, keys: Sequence[str]) -> list[bytes]:
    graph = model.graph
    outputs = list(dict.fromkeys((*graph.outputs, *keys)))
    return [_Writer(model, graph).archive(graph.order, graph.inputs, outputs, {})]


def cut(
    model: Model, graph: Graph, nodes: Sequence[Node], outputs: Sequence[str], examples: Mapping[str, Value]
) -> bytes:
    inputs = [key for key in read_from_outside(nodes) if not graph.tensors[key].constant]
    return _Writer(model, graph).archive(nodes, inputs, outputs, examples)


class _Writer:
    def __init__(self, model: Model, graph: Graph) -> None:
        self.model, self.graph = model, graph
        self.lines: list[str] = []
        self.entries: list[str] = []
        self.files: dict[str, bytes] = {}
        self.taken = set(graph.tensors)

    def archive(
        self, nodes: Sequence[Node], inputs: Sequence[str], outputs: Sequence[str], examples: Mapping[str, Value]
    ) -> bytes:
        tensors, names = self.graph.tensors, {key: key for key in inputs}
        for key in inputs:
            self._external(key, tensors[key], examples[key].shape if key in examples else tensors[key].shape)
        for node in nodes:
            names.update({key: key for key in node.writes})
            self._node(self.graph, node, names)
        made = {key for node in nodes for key in node.writes}
        results = [key if key in made else self._copy(self._name(tensors[key], names), tensors[key]) for key in outputs]
        text = "version 1.0;\n\n" + graph_text(self.graph.name, inputs, results, self.lines)
        quantisation = {QUANTISATION: "".join(self.entries).encode()} if any(self.entries) else {}
        return pack({GRAPH: text.encode(), **quantisation, **self.files})

    def _node(self, graph: Graph, node: Node, names: dict[str, str]) -> None:
        """Write a node whose outputs are in `names` already."""
        inputs = [self._name(graph.tensors[key], names) for key in node.inputs if key is not None]
        outputs = [names[key] for key in node.writes]
        self.entries += [entry_text(names[key], graph.tensors[key]) for key in node.writes]
        if BODY in node.subgraphs:
            self._inline(self.model.graphs[node.subgraphs[BODY]], inputs, outputs)
            return
        if node.family == "custom":
            raise Unsupported(f"the file declares {node.op} but does not define it")
        arguments = [f"[{', '.join(inputs)}]"] if node.op in _TAKES_ARRAY else inputs
        arguments += [f"{name} = {spell(_as_stored(value))}" for name, value in node.attributes.items()]
        results = f"[{', '.join(outputs)}]" if node.op in _GIVES_ARRAY else ", ".join(outputs)
        generic = _generic(graph.tensors[node.writes[0]]) if node.op in _NEEDS_TYPE else ""
        self.lines.append(f"{results} = {node.op}{generic}({', '.join(arguments)});")

    def _inline(self, body: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        names = dict(zip((*body.inputs, *body.outputs), (*inputs, *outputs), strict=True))
        for node in body.order:
            names.update({key: self._fresh(f"{outputs[0]}_{key}") for key in node.writes if key not in names})
            self._node(body, node, names)

    def _external(self, name: str, tensor: Tensor, shape: Sequence[Any] | None) -> None:
        if shape is None:
            raise Unsupported(f"the shape of {tensor.key!r} is not known")
        self.lines.append(f"{name} = external{_generic(tensor)}(shape = {spell(list(shape))});")
        self.entries.append(entry_text(name, tensor))

    def _name(self, tensor: Tensor, names: dict[str, str]) -> str:
        """What to write for a tensor, declaring it first if it is a constant."""
        if tensor.key not in names:
            data = tensor.data
            if not data.ndim and not tensor.quantisation and not tensor.variable and not np.isnan(data):
                return spell(data)
            name = names[tensor.key] = tensor.key if tensor.key.isidentifier() else self._fresh("constant")
            self.lines.append(f"{name} = variable{_generic(tensor)}(shape = {list(data.shape)}, label = '{name}');")
            self.entries.append(entry_text(name, tensor))
            self.files[f"{name}.dat"] = write_dat(data, tensor.quantisation is not None)
        return names[tensor.key]

    def _copy(self, source: str, tensor: Tensor) -> str:
        """An input cannot also be a result."""
        name = self._fresh(f"{source}_copy" if source.isidentifier() else "copy_of_constant")
        self.lines.append(f"{name} = copy({source});")
        self.entries.append(entry_text(name, tensor))
        return name

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name


def _generic(tensor: Tensor) -> str:
    return f"<{'scalar' if tensor.quantisation or tensor.dtype is None else type_name(tensor.dtype)}>"


def _as_stored(value: Any) -> Any:
    """An edited attribute may hold any sequence. The standard ops take arrays, of values or of pairs."""
    if isinstance(value, list | tuple):
        return [tuple(item) if isinstance(item, list | tuple) else item for item in value]
    return value
