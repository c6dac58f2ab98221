"""The part of the debugger that moves: where the run is, and the commands that take it elsewhere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from modeldbg.analysis.results import Comparison
from modeldbg.debugger.breakpoints import Breakpoint, Output
from modeldbg.debugger.edits import Edit
from modeldbg.debugger.lookup import NodeLike, find_node
from modeldbg.debugger.timeline import Timeline
from modeldbg.errors import InputError
from modeldbg.graph import Model, Node, Value
from modeldbg.interpreter import Frame, NodeError, Plan, Vary
from modeldbg.tensors import Inputs
from modeldbg.text import printable

# Turns what a user gives into the model's inputs, with the options that the run was started with.
Prepare: TypeAlias = Callable[[Any], Inputs]

_LAPSED = "This run is not compared, because the suspect ran with other inputs or state."


@dataclass(frozen=True)
class Pause:
    """Where a command left the run, and why. It prints as a line or two."""

    where: str
    reason: str

    def __repr__(self) -> str:
        return printable(f"{self.where}.\n{self.reason}".strip())


class Stepping:
    """Each command gives a `Pause`. A node that fails pauses the run before it, with `error` set."""

    def __init__(
        self, plan: Plan, inputs: Inputs, prepare: Prepare, against: Comparison | None, budget: int | None
    ) -> None:
        self.plan = plan
        self.preparation = inputs.preparation  # how each input was made, a line each
        self.reason = ""  # why it paused, if not simply because the command was done
        self.error: NodeError | None = None
        self.breakpoints: list[Breakpoint] = []
        self.edits: list[Edit] = []
        self._prepare, self._comparison, self._budget = prepare, against, budget
        self._subscribers: list[Callable[[], object]] = []
        self._timeline = Timeline(plan, _frozen(inputs.values), {}, self.edits, budget)

    @property
    def model(self) -> Model:
        return self.plan.model

    @property
    def frames(self) -> list[Frame]:
        """The call stack, from the main graph to the subgraph where the run is paused."""
        return list(self._timeline.frames)

    @property
    def node(self) -> Node | None:
        """The node that runs next. None at the end of the model, and at the end of a subgraph."""
        return self._timeline.frames[-1].node

    @property
    def last(self) -> Node | None:
        """The node before this place, whose outputs can be read. None at the start of a graph."""
        frame = self._timeline.frames[-1]
        return frame.nodes[frame.position - 1] if frame.position else None

    @property
    def finished(self) -> bool:
        return self._timeline.execution.finished

    @property
    def state(self) -> dict[Any, Value]:
        """The model's variables at this place."""
        return dict(self._timeline.execution.state)

    @property
    def computed(self) -> list[Node]:
        """The nodes that the last command really ran. Any others that it passed had their outputs already."""
        return list(self._timeline.computed)

    @property
    def vary(self) -> Vary:
        """How the edits have a node evaluated, in the innermost open call of its graph."""
        return self._timeline.vary

    @property
    def against(self) -> Comparison | None:
        """The comparison with the suspect. None if there is none, or this run has other inputs or carried state."""
        return None if self._timeline.initial_state else self._comparison

    @property
    def pause(self) -> Pause:
        calls = "".join(f"{frame} > " for frame in self.frames[1:])
        where = f"Paused before {calls}{self.node}" if self.node else f"Paused at the end of {calls[:-3]}"
        return Pause("Finished" if self.finished else where, self.reason)

    def has_run(self, node: NodeLike) -> bool:
        """Whether the run is past a node, in the present call of its graph."""
        frame, node = self._locate(node)
        return frame is not None and frame.graph.rank[node.index] < frame.position

    def step(self) -> Pause:
        """Run one node, with all that it calls. At the end of a subgraph, go on to the next call or leave."""
        return self._run_to_depth(len(self.frames))

    def step_into(self) -> Pause:
        """Enter the next node's loop, branch or function. On any other node, step."""
        return self._command(partial(self._run, lambda: True, enter=True))

    def step_out(self) -> Pause:
        """Finish the loop, branch or function that the run is in."""
        return self._run_to_depth(len(self.frames) - 1)

    def resume(self) -> Pause:
        """Run to the next breakpoint, or to the end."""
        return self._run_to_depth(0)

    def back(self) -> Pause:
        """Go back over one node. At the start of a subgraph, go to the end of the call before it, or leave."""
        return self._command(partial(self._timeline.seek, self._timeline.previous))

    def run_to(self, node: NodeLike) -> Pause:
        """Pause before a node, earlier or later, passing breakpoints by. In another graph, at its next call."""
        frame, target = self._locate(node)
        if frame is None:
            return self._command(partial(self._run, lambda: self.node is target, enter=True, breaking=False))
        place = self._timeline.place_in(frame, frame.graph.rank[target.index])
        return self._command(partial(self._timeline.seek, place))

    def next_finding(self) -> Pause:
        """Pause just after the next node that the comparison blames, going round to the first after the last."""
        against, rank = self._require_against(), self.model.graph.rank
        ends = {rank[index] + 1: finding for finding in reversed(against.findings) for index in finding.nodes}

        def move() -> str:
            if not ends:
                return (
                    " ".join(f.summary for f in against.findings) or f"No findings: the verdict is {against.verdict}."
                )
            position = min((end for end in ends if end > self.frames[0].position), default=min(ends))
            self._timeline.seek((position,))
            return ends[position].summary

        return self._command(move)

    def restart(self, keep_state: bool = False, *, inputs: Any = None) -> Pause:
        """Go back to before the first node. Breakpoints, watches and edits stay.

        With `keep_state`, the variables as they are now carry over, as they do into a model's next invocation.
        `inputs`, in any form that `modeldbg.run` accepts, replaces some or all of the present ones.
        """
        given, compared = self.frames[0].given, self.against is not None
        if inputs is not None:
            fresh = self._prepare(inputs)
            if fresh.random:
                fresh = self._prepare([inputs, {key: given[key] for key in fresh.random}])
            given, self.preparation, self._comparison = _frozen(fresh.values), fresh.preparation, None
        self._timeline = Timeline(self.plan, given, self.state if keep_state else {}, self.edits, self._budget)
        lapsed = compared and self.against is None
        return self._command(lambda: _LAPSED if lapsed else "")

    def subscribe(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Have `callback()` called after each change. Gives the function that ends that."""
        self._subscribers.append(callback)
        return partial(self._subscribers.remove, callback)

    def _notify(self) -> None:
        for callback in list(self._subscribers):
            callback()

    def _require_against(self) -> Comparison:
        if self.against is None:
            raise InputError(
                "This run is not compared with anything. Start it with modeldbg.debug(model, inputs, against=...): "
                "a comparison holds for those inputs alone, and with no state carried over."
            )
        return self.against

    def _locate(self, node: NodeLike) -> tuple[Frame | None, Node]:
        """A node, and the innermost open frame of its graph."""
        graph, node = find_node(self.model, self._timeline.frames[-1].graph, node)
        return next((frame for frame in reversed(self._timeline.frames) if frame.graph is graph), None), node

    def _command(self, move: Callable[[], str | None]) -> Pause:
        """Carry out `move`, which may say why it stopped. However it ends, the run is left at a sound place."""
        self.reason, self.error = "", None
        self._timeline.computed.clear()
        try:
            self.reason = move() or ""
        except NodeError as error:
            ways = "undo(), another edit" if self.edits else "an edit"
            self.error, self.reason = error, f"{error}\nGo on with {ways}, supply(outputs) or register(op, function)."
        except BaseException as error:
            self.reason = "Interrupted." if isinstance(error, KeyboardInterrupt) else f"Stopped by {error!r}."
            raise
        finally:
            self._timeline.recover()
            self._notify()
        return self.pause

    def _run_to_depth(self, depth: int) -> Pause:
        failed_at = self._timeline.place if self.error else None
        frames = self._timeline.frames
        pause = self._command(partial(self._run, lambda: len(frames) <= depth, enter=bool(self.breakpoints)))
        # Pausing again and again would hang `while not debugger.finished: debugger.step()`.
        if self.error and self._timeline.place == failed_at:
            raise self.error
        return pause

    def _run(self, arrived: Callable[[], bool], *, enter: bool, breaking: bool = True) -> str:
        while not self.finished:
            done = self._timeline.advance(enter)
            reason = self._hits(done) if breaking and self.breakpoints else ""
            if reason or arrived():
                return reason
        return ""

    def _hits(self, done: Node | None) -> str:
        """What the breakpoints say about the node that has just run and the one that is next."""
        execution, frame = self._timeline.execution, self._timeline.frames[-1]
        against = self.against if frame is execution.root else None
        reasons = []
        with np.errstate(all="ignore"):
            for key in done.writes if done else ():
                if done and isinstance(value := execution.read(frame, key), np.ndarray):
                    output = Output(execution, frame, done, frame.graph.tensors[key], read_only(value), against)
                    reasons += [point.after(output) for point in self.breakpoints]
        if frame.node is not None:
            reasons += [point.before(frame.node) for point in self.breakpoints]
        return "\n".join(dict.fromkeys(filter(None, reasons)))


def read_only(value: Value) -> Value:
    """A view that cannot be written to: a change in place would reach tensors that the run believes unchanged."""
    if not isinstance(value, np.ndarray):
        return [read_only(item) for item in value] if isinstance(value, list) else value
    view = value.view()
    view.flags.writeable = False
    return view


def _frozen(inputs: Mapping[str, Value]) -> dict[str, Value]:
    """Copies, since the user may fill the same arrays again while the run is paused."""
    return {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in inputs.items()}
