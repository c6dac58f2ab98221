"""Tensors, nodes, graphs and models. All are plain frozen records, so an analysis can derive a changed copy."""

import heapq
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modeldbg.errors import InputError
from modeldbg.graph.quantisation import Quantisation
from modeldbg.text import node_list

Array: TypeAlias = NDArray[Any]
# What flows along an edge: an array (of objects, for strings), a list of arrays, or None for an empty optional.
Value: TypeAlias = Any
# A fixed size, the name or formula of a dynamic one, or None for a dynamic one with no name.
Dim: TypeAlias = int | str | None
Family: TypeAlias = Literal[
    "conv",
    "matmul",
    "pool",
    "resize",
    "norm",  # softmax too
    "activation",
    "elementwise",
    "reduce",
    "movement",  # copies values without arithmetic: reshape, transpose, slice, concat, gather, pad
    "quantise",  # quantise, dequantise, cast
    "recurrent",
    "selection",  # picks by comparing, so ties matter: argmax, top-k, non-maximum suppression
    "control",
    "state",
    "random",
    "constant",
    "other",
    "custom",  # outside the format's standard
]


@dataclass(frozen=True, eq=False)
class Tensor:
    """What the file declares about a tensor. `dtype` and `shape` are None where it says nothing."""

    key: str  # unique in its graph: the name, or `name#index` where that is missing or repeated
    name: str
    index: int
    dtype: np.dtype[Any] | None = None
    shape: tuple[Dim, ...] | None = None
    quantisation: Quantisation | None = None
    kind: Literal["tensor", "sequence", "optional", "resource", "other"] = "tensor"
    variable: bool = False  # state that an op updates in place; its op sees None until it is first written
    load: Callable[[], Array] | None = field(default=None, repr=False)
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)  # facts that only its format knows

    @property
    def constant(self) -> bool:
        return self.load is not None

    @cached_property
    def data(self) -> Array:
        """A constant's read-only value, loaded on first use."""
        assert self.load is not None, f"{self.key} is not a constant"
        array = self.load()
        array.flags.writeable = False
        return array

    def real(self, stored: Array) -> Array:
        """`stored` as real numbers: dequantised if this tensor is quantised, otherwise unchanged."""
        return self.quantisation.dequantise(stored) if self.quantisation and stored.dtype.kind != "f" else stored


@dataclass(frozen=True, eq=False)
class Node:
    """One stored op. Tensors are given by key, with None for an optional one that is left out."""

    index: int
    op: str  # a custom op's own name, not "CUSTOM"
    inputs: tuple[str | None, ...]
    outputs: tuple[str | None, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # the format's names; enums as strings
    family: Family = "other"
    name: str = ""
    domain: str = ""  # empty for the format's standard ops
    version: int = 1  # ONNX: the opset of its domain; TFLite: the op's version
    subgraphs: Mapping[str, int] = field(default_factory=dict)  # role, such as "body" -> index in `Model.graphs`
    captures: tuple[str, ...] = ()  # tensors that its subgraphs read from this graph
    reads: tuple[str, ...] = field(init=False, repr=False)
    writes: tuple[str, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # Set at once: every node is asked for them, and a cached property takes a lock.
        vars(self).update(
            reads=tuple(dict.fromkeys(filter(None, (*self.inputs, *self.captures)))),
            writes=tuple(filter(None, self.outputs)),
        )

    def __str__(self) -> str:
        return f"node {self.index} {self.op}"


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in stored order. `tensors` has every key that they use, captured ones included."""

    index: int
    name: str
    nodes: tuple[Node, ...] = field(repr=False)
    tensors: Mapping[str, Tensor] = field(repr=False)
    inputs: tuple[str, ...]  # only what the caller must supply
    outputs: tuple[str, ...]
    captures: tuple[str, ...] = ()  # read from the enclosing graph

    @cached_property
    def producer(self) -> dict[str, Node]:
        return {key: node for node in self.nodes for key in node.writes}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {key: [] for key in self.tensors}
        for node in self.nodes:
            for key in node.reads:
                found[key].append(node)
        return found

    def parents(self, node: Node) -> list[Node]:
        return [self.producer[key] for key in node.reads if key in self.producer]

    def children(self, node: Node) -> list[Node]:
        return [child for key in node.writes for child in self.consumers[key]]

    @cached_property
    def order(self) -> tuple[Node, ...]:
        """Execution order: the stored order, except that a node waits for its inputs."""
        made_by = self.producer
        if all(made_by[key].index < node.index for node in self.nodes for key in node.reads if key in made_by):
            return tuple(self.nodes)
        waiting = [len(self.parents(node)) for node in self.nodes]
        ready = [index for index, count in enumerate(waiting) if not count]
        done: list[Node] = []
        while ready:
            done.append(self.nodes[heapq.heappop(ready)])
            for child in self.children(done[-1]):
                waiting[child.index] -= 1
                if not waiting[child.index]:
                    heapq.heappush(ready, child.index)
        if len(done) < len(self.nodes):
            stuck = node_list(index for index, count in enumerate(waiting) if count)
            raise InputError(f"graph {self.name!r} has a cycle, so {stuck} can never run. Export the model again.")
        return tuple(done)

    @cached_property
    def rank(self) -> dict[int, int]:
        """Each node index's place in `order`."""
        return {node.index: place for place, node in enumerate(self.order)}

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=lambda node: self.rank[node.index])

    def ancestors(self, keys: Iterable[str], stop: Callable[[str], bool] = lambda key: False) -> list[Node]:
        """The nodes needed to compute `keys`, in execution order, not looking past tensors for which `stop` holds."""
        start = (self.producer[key] for key in keys if key in self.producer)
        return self._reach(start, lambda n: (self.producer[k] for k in n.reads if k in self.producer and not stop(k)))

    def descendants(self, nodes: Iterable[Node]) -> list[Node]:
        """`nodes` and all that depends on them, in execution order."""
        return self._reach(nodes, self.children)

    def _reach(self, start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
        seen, stack = {}, list(start)
        while stack:
            node = stack.pop()
            if node.index not in seen:
                seen[node.index] = node
                stack.extend(neighbours(node))
        return self.in_order(seen.values())


@dataclass(frozen=True)
class Signature:
    """A named entry point: argument and result names, each with its tensor's key."""

    name: str
    graph: int
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Model:
    """A model file. `graph` is the entry point; `graphs` also has loop bodies, branches and functions."""

    format: Literal["tflite", "onnx", "nnef"]
    path: Path
    graphs: tuple[Graph, ...] = field(repr=False)
    entry: int = 0
    signatures: tuple[Signature, ...] = field(default=(), repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)  # fit for JSON
    source: Any = field(default=None, repr=False)  # the parsed file, for its format's writer alone
    beside: tuple[Path, ...] = field(default=(), repr=False)  # its other files, such as external weights

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it is read from, none of which may be written over."""
        return self.beside if self.path.is_dir() else (self.path, *self.beside)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def graph(self) -> Graph:
        return self.graphs[self.entry]

    @property
    def signature(self) -> Signature | None:
        return next((signature for signature in self.signatures if signature.graph == self.entry), None)


def overlay(*layers: Mapping[str, Value]) -> Mapping[str, Value]:
    """Several mappings of tensors read as one, in which the first that has a key wins. Nothing is copied."""
    return ChainMap(*layers)  # type: ignore[arg-type]


def unique_keys(names: Sequence[str]) -> list[str]:
    """Each name, or `name#index` where it is missing or repeated."""
    counts = Counter(names)
    keys = [name if name and counts[name] == 1 else f"{name}#{index}" for index, name in enumerate(names)]
    # A file may itself hold a name such as "x#3".
    return keys if len(set(keys)) == len(keys) else [f"{name}#{index}" for index, name in enumerate(names)]
