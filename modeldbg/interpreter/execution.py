"""The run loop. It keeps its own call stack, so it can pause anywhere and has no recursion limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import GeneratorType
from typing import Any

import numpy as np

from modeldbg.errors import InputError, ModeldbgError, Unsupported
from modeldbg.formats.binding import Control, Site
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter.plan import Plan, Variant, Vary
from modeldbg.interpreter.store import Store
from modeldbg.interpreter.supplied import REGISTERED
from modeldbg.limits import limit
from modeldbg.text import shorten


class NodeError(ModeldbgError):
    """A node could not be run. The execution stays paused before it."""

    def __init__(self, node: Node, path: Sequence[str], cause: Exception) -> None:
        self.node, self.path, self.unsupported = node, tuple(path), isinstance(cause, Unsupported)
        self.reason = str(cause) or type(cause).__name__
        where = "".join(f"{part} > " for part in path)
        # NumPy's words, such as "tuple index out of range", are no help by themselves.
        hint = "" if isinstance(cause, ModeldbgError) else ". Its inputs or options do not fit: try `modeldbg inspect`."
        super().__init__(f"{where}{node} {'cannot be run' if self.unsupported else 'failed'}: {self.reason}{hint}")


@contextmanager
def _arithmetic() -> Iterator[None]:
    with np.errstate(all="ignore"):  # which also puts the buffer size back
        np.setbufsize(1024)  # NumPy copies broadcast rows that are shorter than its buffer
        yield


@dataclass(eq=False, repr=False)
class Frame:
    """One run through a graph, paused before `nodes[position]`."""

    graph: Graph
    nodes: Sequence[Node]
    given: Mapping[str, Value]  # inputs, captures, or the tensors around a replayed region
    label: str = ""  # for a subgraph, such as "node 4 WHILE body"
    iteration: int | None = None
    position: int = 0
    values: MutableMapping[str, Value] = field(default_factory=dict)  # what its nodes have made
    overrides: Mapping[str, Value] = field(default_factory=dict)  # read in place of any other value
    call: int = 0  # how many subgraph runs the calling node made before this one
    pending: tuple[Control, Variant | None] | None = None  # the control-flow op that waits for the frame above

    @property
    def node(self) -> Node | None:
        return self.nodes[self.position] if self.position < len(self.nodes) else None

    def __str__(self) -> str:
        return self.label if self.iteration is None else f"{self.label}, iteration {self.iteration}"

    def __repr__(self) -> str:
        return f"<{str(self) or 'main graph'}: before {self.node or 'its end'}>"


class Execution:
    """A run of a graph, or of some of its nodes, that advances one node at a time.

    `state` holds the model's variables and is updated in place: pass the same one again to carry them over.
    `values` receives the tensors that are made: a `Store` keeps them, and those of subgraphs, within a budget.
    With `borrows` off, as for a what-if run, only nodes that were borrowed before may go to an outside runtime.
    """

    def __init__(
        self,
        plan: Plan,
        given: Mapping[str, Value],
        *,
        graph: Graph | None = None,
        nodes: Sequence[Node] | None = None,
        state: dict[Any, Value] | None = None,
        vary: Vary | None = None,
        values: MutableMapping[str, Value] | None = None,
        borrows: bool = True,
    ) -> None:
        graph = graph or plan.model.graph
        self.plan, self.vary, self._borrows = plan, vary, borrows
        self.state = {} if state is None else state
        self.root = Frame(
            graph, graph.order if nodes is None else nodes, given, values={} if values is None else values
        )
        self.frames = [self.root]
        self._varied = False  # once a constant may differ from the file's, the plan's folded values don't apply

    @property
    def finished(self) -> bool:
        return self.root.node is None

    def run(self, after: Callable[[Frame, Node], bool | None] | None = None) -> MutableMapping[str, Value]:
        """Run to the end, or until `after`, called as each node completes, returns True. Gives the tensors made."""
        with _arithmetic():
            while not self.finished:
                done = self._advance()
                if after and done and after(self.frames[-1], done):
                    break
        return self.root.values

    def advance(self) -> Node | None:
        """Run one node, or enter or leave a subgraph. Gives the node of the top frame that completed, if one did."""
        with _arithmetic():
            return self._advance()

    def read(self, frame: Frame, key: str) -> Value:
        """A tensor's value as `frame` sees it."""
        if key in frame.overrides:
            return frame.overrides[key]
        if key in frame.values:
            return frame.values[key]
        if key in frame.given:
            return frame.given[key]
        graph = frame.graph
        tensor = graph.tensors[key]
        if tensor.constant:
            return tensor.data
        if tensor.variable:
            return None
        if self.plan.is_constant(graph, key):
            node = graph.producer[key]
            if node not in self.plan.folded:
                return replay(self.plan, graph.ancestors([key]), {}, graph=graph)[key]
            return self.plan.folded[node][node.outputs.index(key)]
        raise InputError(f"tensor {shorten(key)!r} has no value: it is not an input, a constant or a node's output")

    def _advance(self) -> Node | None:
        frame = self.frames[-1]
        try:
            if frame.node is not None:
                return self._start(frame, frame.node)
            callee, frame = self.frames.pop(), self.frames[-1]
            return self._continue(frame, [self.read(callee, key) for key in callee.graph.outputs], callee.call + 1)
        except Exception as error:
            assert frame.node is not None
            raise NodeError(frame.node, [str(f) for f in self.frames[1:]], error) from error

    def _start(self, frame: Frame, node: Node) -> Node | None:
        plan, graph = self.plan, frame.graph
        variant = self.vary(graph, node) if self.vary else None
        constant = node in plan.constant_nodes(graph)
        if constant:
            replaced = any(key in frame.given or key in frame.overrides for key in node.reads)
            self._varied = self._varied or replaced or variant is not None
            if not self._varied and node in plan.folded:
                return self._complete(frame, node, plan.folded[node], None)
        inputs = [None if key is None else self.read(frame, key) for key in node.inputs]
        result = self._evaluate(graph, node, inputs, variant)
        if isinstance(result, GeneratorType):
            frame.pending = (result, variant)
            return self._continue(frame, None, 0)
        self._complete(frame, node, result, variant)
        if constant and not self._varied:
            plan.fold(node, tuple(None if key is None else frame.values[key] for key in node.outputs))
        return node

    def _evaluate(self, graph: Graph, node: Node, inputs: list[Value], variant: Variant | None) -> Any:
        edited = variant.edit(node) if variant else node
        step = self.plan.step(graph, node) if edited is node else self.plan.bind(graph, edited)
        if variant and variant.before:
            inputs = list(variant.before(inputs))
        op = (variant and variant.op) or step.op
        hook = variant.hook if variant else None
        site = Site(self.plan.model, graph, edited, step.inputs, step.outputs, self.state, hook)
        try:
            if op is None:
                raise Unsupported(step.missing)
            result = op(site, *inputs)
        except Unsupported as error:
            return self._fall_back(site, node, inputs, error)
        return self._guard(result, site, node, inputs) if isinstance(result, GeneratorType) else result

    def _guard(self, control: Control, site: Site, node: Node, inputs: list[Value]) -> Control:
        """A control-flow op's code runs only as it is resumed, so that is when it may refuse."""
        try:
            return (yield from control)
        except Unsupported as error:
            return self._fall_back(site, node, inputs, error)

    def _fall_back(self, site: Site, node: Node, inputs: list[Value], error: Unsupported) -> Any:
        """Run a node that we cannot with the user's function, or else on the format's runtime."""
        if node.op in REGISTERED:
            return REGISTERED[node.op](site, *inputs)
        if not self._borrows and node not in self.plan.borrowed:
            raise error
        from modeldbg.runtimes import borrow

        outputs = borrow(site.model, site.graph, site.node, inputs, str(error))
        self.plan.borrowed.add(node)
        return outputs

    def _continue(self, frame: Frame, outputs: list[Value] | None, call: int) -> Node | None:
        """Hand a subgraph's outputs to the control-flow op that asked for them."""
        node = frame.node
        assert node is not None and frame.pending is not None
        control, variant = frame.pending
        try:
            enter = next(control) if outputs is None else control.send(outputs)
        except StopIteration as stop:
            frame.pending = None
            return self._complete(frame, node, stop.value, variant)
        if max(enter.iteration or 0, len(self.frames)) > limit("MODELDBG_MAX_ITERATIONS"):
            raise InputError("it does not seem to end. If it should run longer, raise MODELDBG_MAX_ITERATIONS")
        graph = self.plan.model.graphs[node.subgraphs[enter.role]]
        given = {key: self.read(frame, key) for key in graph.captures}
        given.update(zip(graph.inputs, enter.inputs, strict=True))
        values = frame.values.nested() if isinstance(frame.values, Store) else {}
        label = f"{node} {enter.role}"
        self.frames.append(Frame(graph, graph.order, given, label, enter.iteration, values=values, call=call))
        return None

    def _complete(self, frame: Frame, node: Node, result: Any, variant: Variant | None) -> Node:
        outputs = result if isinstance(result, tuple) else (result,)
        if variant and variant.after:
            outputs = tuple(variant.after(list(outputs)))
        for place, key in enumerate(node.outputs):
            if key is not None:
                value = outputs[place]
                frame.values[key] = np.asarray(value) if isinstance(value, np.generic) else value
        frame.position += 1
        return node


def replay(
    plan: Plan,
    nodes: Iterable[Node],
    given: Mapping[str, Value],
    *,
    graph: Graph | None = None,
    state: dict[Any, Value] | None = None,
    vary: Vary | None = None,
    borrows: bool = True,
) -> dict[str, Value]:
    """Run `nodes`, in the order given, reading from `given` whatever they do not make themselves."""
    values: dict[str, Value] = {}
    Execution(plan, given, graph=graph, nodes=list(nodes), state=state, vary=vary, values=values, borrows=borrows).run()
    return values
