"""What is worked out once for a model and shared by all its runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats import format_named
from modeldbg.formats.binding import Hook, Op
from modeldbg.graph import Graph, Model, Node, Tensor, Value
from modeldbg.kernels.cache import freeze
from modeldbg.limits import limit

Transform: TypeAlias = Callable[[list[Value]], Sequence[Value]]


@dataclass(frozen=True)
class Variant:
    """A way to evaluate a node other than as its file says."""

    attributes: Mapping[str, Any] = field(default_factory=dict)
    version: int | None = None
    hook: Hook | None = None  # stands in for each kernel call
    before: Transform | None = None  # changes the inputs
    after: Transform | None = None  # changes the outputs
    op: Op | None = None  # replaces the op, and is called as op(site, *inputs)

    def edit(self, node: Node) -> Node:
        if not self.attributes and self.version is None:
            return node
        version = node.version if self.version is None else self.version
        return replace(node, attributes={**node.attributes, **self.attributes}, version=version)


# Picks the variant, if any, for each node that runs, in subgraphs too.
Vary: TypeAlias = Callable[[Graph, Node], Variant | None]

# Families whose outputs may depend on more than their inputs.
IMPURE = ("random", "state", "control", "custom", "recurrent")


@dataclass(frozen=True, slots=True)
class Step:
    """A node, ready to run. Without an `op`, `missing` says why."""

    op: Op | None
    missing: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]


class Plan:
    """A model's nodes bound to their ops, and the values that depend on no input. Both are filled in on first use."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.format = format_named(model.format)
        self.folded: dict[Node, tuple[Value, ...]] = {}  # the outputs of constant nodes that have run
        self.borrowed: set[Node] = set()  # nodes that an outside runtime has had to run for us
        self._room = limit("MODELDBG_MEMORY_BYTES") // 2  # for `folded`
        self._steps: dict[Node, Step] = {}
        self._constant: dict[Graph, frozenset[Node]] = {}

    def step(self, graph: Graph, node: Node) -> Step:
        if node not in self._steps:
            self._steps[node] = self.bind(graph, node)
        return self._steps[node]

    def bind(self, graph: Graph, node: Node) -> Step:
        try:
            op, missing = self.format.bind(self.model, node), "modeldbg has no implementation of it"
        except Unsupported as error:
            op, missing = None, str(error)
        inputs, outputs = (
            tuple(None if key is None else graph.tensors[key] for key in keys) for keys in (node.inputs, node.outputs)
        )
        return Step(op, missing, inputs, outputs)

    def fold(self, node: Node, outputs: tuple[Value, ...]) -> None:
        """Keep a constant node's outputs for later runs, while there is room: unpacked weights can be huge."""
        arrays = [value for value in outputs if isinstance(value, np.ndarray)]
        if (size := sum(array.nbytes for array in arrays)) <= self._room:
            for array in arrays:
                freeze(array)  # kernels keep their packed forms of frozen weights
            self.folded[node] = outputs
            self._room -= size

    def constant_nodes(self, graph: Graph) -> frozenset[Node]:
        """The nodes that give the same value on every run, such as those that unpack weights."""
        if graph not in self._constant:
            given = {*graph.inputs, *graph.captures}
            known = {key for key, t in graph.tensors.items() if t.constant and not t.variable and key not in given}
            nodes = []
            for node in graph.order:
                if node.family not in IMPURE and known.issuperset(node.reads):
                    known.update(node.writes)
                    nodes.append(node)
            self._constant[graph] = frozenset(nodes)
        return self._constant[graph]

    def is_constant(self, graph: Graph, key: str) -> bool:
        """Whether a tensor is stored in the file, or computed from stored tensors alone."""
        return graph.tensors[key].constant or graph.producer.get(key) in self.constant_nodes(graph)
