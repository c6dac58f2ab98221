"""A run on our interpreter that carries on past nodes that fail, to learn real shapes and sample inputs."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from modeldbg.errors import ModeldbgError
from modeldbg.graph import Graph, Node, Tensor, Value
from modeldbg.graph.structure import Shape, integers, plain_name
from modeldbg.interpreter import Execution, Frame, NodeError, Plan
from modeldbg.limits import check_size

_STAND_IN_SIZE, _LARGEST_GUESS = 4, 1 << 24


@dataclass(frozen=True)
class Visit:
    """A node's turn. `real` means that its inputs come from the model's own, with no stand-in on the way."""

    graph: Graph
    node: Node
    given: Mapping[str, Value] = field(repr=False)
    made: Mapping[str, Value] = field(repr=False)
    real: bool
    error: NodeError | None = None

    @property
    def rejected(self) -> bool:
        """Whether the node failed on what it was fed, rather than for want of an implementation or of room."""
        return self.error is not None and not self.error.unsupported and "MODELDBG_MAX" not in self.error.reason


class Survey:
    """Runs a graph, calling `watch` for each node; the run ends early if that returns True.

    A node that fails gets stand-in outputs of the declared type, so that those after it can still be visited.
    """

    def __init__(self, plan: Plan, watch: Callable[[Visit], bool | None]) -> None:
        self.plan, self.watch = plan, watch
        self.visited: set[Node] = set()
        self._invented: set[tuple[int, str]] = set()  # by graph and key: stand-ins, and what is made from them

    def run(self, given: Mapping[str, Value], graph: Graph | None = None) -> None:
        execution = Execution(self.plan, given, graph=graph)
        graph = execution.root.graph
        readers = Counter(key for node in graph.nodes for key in node.reads)
        while not execution.finished:
            visit = self._step(execution)
            if visit is None:
                continue
            self.visited.add(visit.node)
            if self.watch(visit):
                return
            # Large inputs would fill the memory if every tensor were kept.
            for key in visit.node.reads if len(execution.frames) == 1 else ():
                readers[key] -= 1
                if not readers[key]:
                    execution.root.values.pop(key, None)

    def run_unvisited(self) -> None:
        """Visit the subgraphs that no run has entered, such as branches not taken, on stand-ins."""
        for graph in self.plan.model.graphs:
            if not self.visited.issuperset(graph.nodes):
                keys = [*graph.inputs, *graph.captures]
                self._invented.update((graph.index, key) for key in keys)
                self.run({key: _stand_in(graph.tensors[key], None) for key in keys}, graph)

    def is_stand_in(self, graph: Graph, key: str) -> bool:
        return (graph.index, key) in self._invented

    def _step(self, execution: Execution) -> Visit | None:
        error = None
        try:
            node = execution.advance()
            if node is None and not self._abandon_loop(execution):
                return None
        except NodeError as failure:
            node, error = None, failure
        frame = execution.frames[-1]
        stand_in = node is None
        node = node or frame.node
        assert node is not None
        given = {key: self._read(execution, frame, key) for key in node.reads}
        real = self._is_real(execution, node)
        if stand_in:
            like = _likely_output(frame.graph, node, given)
            frame.values.update({key: _stand_in(frame.graph.tensors[key], like) for key in node.writes})
            frame.position, frame.pending = frame.position + 1, None
        inner = [self.plan.model.graphs[index] for index in node.subgraphs.values()]
        if stand_in or not real or any((g.index, key) in self._invented for g in inner for key in g.outputs):
            self._invented.update((frame.graph.index, key) for key in node.writes)
        return Visit(frame.graph, node, given, {key: frame.values[key] for key in node.writes}, real, error)

    def _read(self, execution: Execution, frame: Frame, key: str) -> Value:
        try:
            return execution.read(frame, key)
        except ModeldbgError:  # its weights are missing
            self._invented.add((frame.graph.index, key))
            return _stand_in(frame.graph.tensors[key], None)

    def _is_real(self, execution: Execution, node: Node) -> bool:
        if not self._invented:
            return True
        callers = [(frame.graph, frame.node) for frame in execution.frames[:-1]]
        return not any(
            (graph.index, key) in self._invented
            for graph, reader in (*callers, (execution.frames[-1].graph, node))
            if reader is not None
            for key in reader.reads
        )

    def _abandon_loop(self, execution: Execution) -> bool:
        """A loop that runs on stand-ins may never end, and one turn has shown all that it can."""
        if self._invented and execution.frames[-1].iteration:
            execution.frames.pop()
            return True
        return False


def _likely_output(graph: Graph, node: Node, given: Mapping[str, Value]) -> Value:
    """Its first input, or what a reshape asks for: that brings wrong guesses back in line for the nodes after it."""
    like = next((value for value in given.values() if isinstance(value, np.ndarray)), None)
    shape = integers(graph, node, "shape", "new_shape") if plain_name(node) == "reshape" else None
    if like is None or not shape or math.prod(map(abs, shape)) > _LARGEST_GUESS:
        return like
    return np.broadcast_to(np.zeros((), like.dtype), [max(size, 1) for size in shape])


def _stand_in(tensor: Tensor, like: Value) -> Value:
    """Ones of the declared type and shape. What the file leaves open is taken from `like`."""
    dtype = tensor.dtype or (np.dtype(np.float32) if like is None else like.dtype)
    declared: Shape = tensor.shape if tensor.shape is not None else (None,) if like is None else like.shape
    shape = [size if isinstance(size, int) else _STAND_IN_SIZE for size in declared]
    check_size(shape, dtype.itemsize, f"Tensor {tensor.key!r}")
    return np.full(shape, b"a" if dtype.kind == "O" else 1, dtype)
