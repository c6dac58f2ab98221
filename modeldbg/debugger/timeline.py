"""An execution that can also go back, and that computes a node again only if something that it read has changed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from modeldbg.debugger.edits import Edit, Place, overrides, variant
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter import Execution, Frame, Plan, Store, Variant
from modeldbg.interpreter.plan import IMPURE

State: TypeAlias = Mapping[Any, Value]


@dataclass
class _History:
    """What an open frame has done. A call that has ended keeps none: going back into it runs it again."""

    call: Place
    came_from: Place  # where the run was just before it entered
    states: list[State]  # the model's variables before each position, up to the present one
    valid: dict[Node, tuple[State, State]] = field(default_factory=dict)  # nodes whose outputs stand: before, after

    def forget(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.valid.pop(node, None)


class Timeline:
    """One invocation of a model, under `edits`, starting from the variables in `state`."""

    def __init__(self, plan: Plan, inputs: Mapping[str, Value], state: State, edits: list[Edit], budget: int | None):
        self.edits, self.initial_state = edits, dict(state)
        self.execution = Execution(plan, inputs, state=dict(state), vary=self.vary, values=Store(budget))
        self.frames = self.execution.frames
        self.computed: dict[Node, None] = {}  # nodes that have really run since this was cleared, in order
        self._history: WeakKeyDictionary[Frame, _History] = WeakKeyDictionary()
        self._open((), (0,))

    @property
    def place(self) -> Place:
        return self.place_in(self.frames[-1], self.frames[-1].position)

    @property
    def previous(self) -> Place:
        """One step back: over the last node, or to the call before this one, or out to the node that called."""
        frame = self.frames[-1]
        return self.place_in(frame, frame.position - 1) if frame.position else self._history[frame].came_from

    def call_of(self, frame: Frame) -> Place:
        return self._history[frame].call

    def place_in(self, frame: Frame, position: int) -> Place:
        return (*self.call_of(frame), position)

    def advance(self, enter: bool) -> Node | None:
        """As `Execution.advance`. Unless `enter` is set, a control-flow node whose outputs stand is passed over."""
        frame, came_from = self.frames[-1], self.place
        if (node := frame.node) is not None:
            if not (enter and node.subgraphs) and self._reuse(frame, node):
                return node
            # Staleness spreads a node at a time, as the run reaches it.
            self._history[frame].forget([node, *frame.graph.children(node)])
        done = self.execution.advance()
        if done is not None:
            self._record(self.frames[-1], done)
        else:
            caller = self.frames[-2]
            self._open((*self.place_in(caller, caller.position), self.frames[-1].call), came_from)
        return done

    def seek(self, target: Place) -> None:
        """Go to `target`, or just past it if the run no longer comes by there."""
        if target < self.place:
            frame = next(f for f in reversed(self.frames) if _within(target, self.call_of(f)))
            self._rewind(frame, target[len(self.call_of(frame))])
        while (place := self.place) < target and not self.execution.finished:
            self.advance(enter=_within(target, place))

    def revise(self, edit: Edit) -> None:
        """Catch up with an edit that has joined or left `edits`, and come back to the same place."""
        place, callers, stale = self.place, edit.callers(self.execution.plan.model), []
        for frame, inner in zip(self.frames, [*self.frames[1:], None], strict=True):
            graph, history = frame.graph, self._history[frame]
            frame.overrides = overrides(self.edits, graph, history.call)
            nodes = {node for node in graph.nodes if node in callers}
            # The call under way need not start again if the edit cannot have changed the calls before it.
            if inner and frame.node and (not inner.call or _within(edit.call or (), self.call_of(inner))):
                nodes.discard(frame.node)
            nodes.update(edit.touched(graph) if edit.applies(history.call) else ())
            history.forget(nodes)
            first = min((graph.rank[node.index] for node in nodes), default=len(graph.nodes) + 1)
            if first <= frame.position:
                stale.append((frame, first))
        if stale:
            self._rewind(*stale[0])
            self.seek(place)

    def recover(self) -> None:
        """Drop whatever an error or an interrupt has left half done."""
        frame = next(frame for frame in reversed(self.frames) if frame in self._history)
        self._rewind(frame, min(frame.position, len(self._history[frame].states) - 1))

    def vary(self, graph: Graph, node: Node) -> Variant | None:
        if not self.edits:
            return None
        frame = next((frame for frame in reversed(self.frames) if frame.graph is graph), self.frames[-1])
        return variant(self.edits, node, self.call_of(frame))

    def _open(self, call: Place, came_from: Place) -> None:
        frame = self.frames[-1]
        frame.overrides = overrides(self.edits, frame.graph, call)
        self._history[frame] = _History(call, came_from, [dict(self.execution.state)])

    def _record(self, frame: Frame, node: Node) -> None:
        history = self._history[frame]
        before = history.states[-1]
        after = dict(self.execution.state) if _stateful(frame.graph, node) else before
        history.valid[node] = (before, after)
        history.states.append(after)
        self.computed[node] = None

    def _reuse(self, frame: Frame, node: Node) -> bool:
        history = self._history[frame]
        if node not in history.valid:
            return False
        state = history.states[-1]
        if _stateful(frame.graph, node):
            before, after = history.valid[node]
            if before.keys() != state.keys() or any(before[key] is not state[key] for key in state):
                return False
            self._restore(state := after)
        history.states.append(state)
        frame.position += 1
        return True

    def _rewind(self, frame: Frame, position: int) -> None:
        states = self._history[frame].states
        del self.frames[self.frames.index(frame) + 1 :]
        frame.position, frame.pending = position, None
        del states[position + 1 :]
        self._restore(states[-1])

    def _restore(self, state: State) -> None:
        self.execution.state.clear()
        self.execution.state.update(state)


def _within(place: Place, prefix: Place) -> bool:
    return place[: len(prefix)] == prefix


def _stateful(graph: Graph, node: Node) -> bool:
    return node.family in IMPURE or any(graph.tensors[key].variable for key in node.reads)
