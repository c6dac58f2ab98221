"""Profiling a model: the whole run first, then its nodes."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress

from modeldbg.analysis.profiling.costs import live_bytes, multiply_accumulates, size_in_bytes
from modeldbg.analysis.profiling.result import Method, NodeCost, Profile
from modeldbg.analysis.profiling.timing import Alone, Kernel, from_profiler, on_interpreter
from modeldbg.analysis.results import Note, Progress, silent
from modeldbg.analysis.survey import Survey, Visit
from modeldbg.errors import InputError, ModeldbgError
from modeldbg.graph import Model, Node, Value
from modeldbg.interpreter import NodeError, Plan
from modeldbg.runtimes import RunFailure, Runtime, Timing
from modeldbg.tensors import Inputs
from modeldbg.text import listing, node_list, shorten

_REPEATS, _SECONDS = 30, 1.0  # unless told: that many steady runs, or as many as fit


class _Tally:
    """What one run on our interpreter shows of each node of the main graph."""

    def __init__(self, plan: Plan, inputs: Mapping[str, Value], alone: Alone | None, progress: Progress) -> None:
        self.plan, self.alone, self.progress = plan, alone, progress
        self.macs: dict[int, int | None] = {}
        self.seconds: dict[int, float] = {}
        self.sizes = {key: size_in_bytes(value) for key, value in inputs.items()}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.failed: dict[Node, NodeError | None] = {}  # with no error where it only lacks real inputs
        self.invented: list[int] = []  # nodes that ran on stand-ins for what a failed node would have made
        self.given = dict(inputs)  # and those stand-ins
        self._inner_macs = 0
        self._inner_error: NodeError | None = None
        Survey(plan, self._watch).run(inputs)

    def _watch(self, visit: Visit) -> None:
        model, node = self.plan.model, visit.node
        macs = None if visit.error else multiply_accumulates(model, node, {**visit.given, **visit.made})
        if visit.graph is not model.graph:
            self._inner_macs += macs or 0
            self._inner_error = self._inner_error or visit.error
            return
        self.progress("Measuring nodes", len(self.macs), len(model.graph.nodes))
        error = visit.error or self._inner_error
        self.macs[node.index] = None if macs is None or error else macs + self._inner_macs
        self._inner_macs, self._inner_error = 0, None
        if node in self.plan.constant_nodes(visit.graph) and not error:
            return  # a runtime works these out once, as it loads
        self.sizes.update((key, size_in_bytes(value)) for key, value in visit.made.items())
        # On stand-ins, a loop might never end.
        if error or (node.subgraphs and not visit.real):
            self.failed[node] = error if visit.real or node.family == "custom" else None
            self.given.update(visit.made)
            return
        if visit.real:
            self.shapes.update((key, value.shape) for key, value in visit.made.items() if hasattr(value, "shape"))
        else:
            self.invented.append(node.index)
        if self.alone and (seconds := self.alone.seconds(visit)) is not None:
            self.seconds[node.index] = seconds

    def require_parts(self, failure: Exception | None = None) -> list[Node]:
        """The nodes that run, if the rest fail only for want of an op. Otherwise the failure is raised."""
        errors = [error for error in self.failed.values() if error]
        broken = next((error for error in errors if not error.unsupported), None)
        nodes = [node for node in self.plan.model.graph.order if node not in self.failed]
        if broken or (failure and not errors) or (errors and not nodes):
            raise failure or broken or errors[0]
        return nodes


def profile_model(
    plan: Plan, inputs: Inputs, runtime: Runtime | None, repeats: int | None = None, progress: Progress = silent
) -> Profile:
    """Profile on `runtime`, or on our interpreter if that is None. A run that fails raises, and gives no timing."""
    if repeats is not None and repeats < 1:
        raise InputError(f"The number of repeats is {repeats}; give 1 or more.")
    model, budget = plan.model, (repeats, None) if repeats else (_REPEATS, _SECONDS)
    timing: Timing | None
    method: Method
    kernels: list[Kernel] = []
    if runtime is None:
        tally = _Tally(plan, inputs.values, None, progress)
        progress("Timing", 0, 0)
        timing, seconds = on_interpreter(model, tally.require_parts(), tally.given, *budget)
        method, partial = "interpreter", bool(tally.failed)
    else:
        progress(f"Timing {runtime.label}", 0, 0)
        timing, failure = _whole(runtime, model, inputs.values, budget)
        seconds, kernels = from_profiler(runtime, model, inputs.values, len(timing.steady)) if timing else ({}, [])
        method, partial = "profiler" if seconds else "alone", failure is not None
        tally = _Tally(plan, inputs.values, None if seconds else Alone(runtime, model, budget[0]), progress)
        seconds = seconds or tally.seconds
        if failure:
            timing = _parts(runtime, model, tally.require_parts(failure), tally.given, budget)
    live = live_bytes(model.graph, tally.sizes)
    costs = [
        NodeCost(n.index, n.op, seconds.get(n.index), tally.macs[n.index], live[n.index]) for n in model.graph.nodes
    ]
    return Profile(
        model,
        runtime.label if runtime else "modeldbg",
        timing,
        method,
        costs,
        sorted(node.index for node in tally.failed) if partial else [],
        kernels,
        _notes(tally, partial, timing, method, seconds) + _mismatch(timing, seconds, kernels),
        inputs.preparation,
        tally.shapes,
    )


def _whole(
    runtime: Runtime, model: Model, inputs: Mapping[str, Value], budget: tuple[int, float | None]
) -> tuple[Timing | None, RunFailure | None]:
    try:
        return runtime.profile(model, inputs, *budget), None
    except RunFailure as failure:
        if not any(node.family == "custom" for graph in model.graphs for node in graph.nodes):
            raise
        return None, failure


def _parts(
    runtime: Runtime, model: Model, nodes: Sequence[Node], given: Mapping[str, Value], budget: tuple[int, float | None]
) -> Timing | None:
    """The time of the nodes that run, together, or None if the runtime does not run them so."""
    graph, kept = model.graph, set(nodes)
    ends = [
        key
        for node in nodes
        for key in node.writes
        if graph.tensors[key].kind == "tensor" and (key in graph.outputs or not kept.issuperset(graph.consumers[key]))
    ]
    with suppress(ModeldbgError):
        return runtime.profile(*runtime.cut(model, graph, nodes, given, ends), *budget)
    return None


def _mismatch(timing: Timing | None, seconds: Mapping[int, float], kernels: Sequence[Kernel]) -> list[Note]:
    total = sum(seconds.values()) + sum(kernel[2] for kernel in kernels)
    ratio = total / statistics.median(timing.steady) if timing else 1
    if ratio < 1.5:
        return []
    summary = f"Timed one by one, the nodes add up to {ratio:.1f} times a whole run, so read their times as shares."
    return [Note("overhead", summary)]


def _notes(
    tally: _Tally, partial: bool, timing: Timing | None, method: Method, seconds: Mapping[int, float]
) -> list[Note]:
    graph, notes = tally.plan.model.graph, []

    def note(kind: str, nodes: Sequence[int], summary: str) -> None:
        if nodes:
            notes.append(Note(kind, summary.replace("{nodes}", node_list(nodes), 1), tuple(sorted(nodes))))

    failed = [node.index for node in tally.failed]
    ops = listing(sorted({shorten(node.op, 40) for node, error in tally.failed.items() if error}))
    if partial:
        note("left out", failed, f"Every time leaves out {{nodes}}, since nothing here runs {ops}.")
    else:
        note("uncounted", failed, f"MACs and memory are not known for {{nodes}}: our interpreter does not run {ops}.")
    note("stand-ins", tally.invented, "Sizes at {nodes} rest on made-up inputs, so their real cost may differ.")
    if timing is None:
        notes.append(Note("no total", "The other nodes do not run together on this runtime, so there is no total."))
    constant = tally.plan.constant_nodes(graph)
    untimed = [n.index for n in graph.nodes if n.index not in seconds and n not in constant and n not in tally.failed]
    if method == "profiler":
        note(
            "fused",
            untimed,
            "The runtime fused or removed {nodes}; their time is at another node, or under its own ops.",
        )
    else:
        note("untimed", untimed, "The runtime does not run {nodes} alone, so there is no time for that.")
    if method == "interpreter":
        borrowed = [node.index for node in graph.nodes if node in tally.plan.borrowed]
        note("borrowed", borrowed, "The time of {nodes} includes a trip to the format's own runtime.")
    return notes
