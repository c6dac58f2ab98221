"""Whether a runtime runs a model and, if not, every kind of node that it refuses."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from modeldbg.analysis.inspection.ceilings import within_ceilings
from modeldbg.analysis.inspection.custom import is_custom, options_text
from modeldbg.analysis.isolation import isolate, untyped
from modeldbg.analysis.issues import Issue
from modeldbg.analysis.results import Progress
from modeldbg.analysis.survey import Survey, Visit
from modeldbg.errors import InputError, RuntimeFailure
from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.graph.structure import data_dependent, plain_name
from modeldbg.interpreter import Plan
from modeldbg.runtimes import MissingRuntime, Runtime
from modeldbg.runtimes.failures import RunFailure, Unfed
from modeldbg.tensors import Inputs
from modeldbg.text import listing, shape_text, shorten

_CLUTTER = "|".join(
    (
        r"^.*Caused by:.* \d+: ",  # tract: all but the innermost cause
        r"at (function \w+ )?(\[\S+\]|$)|^Failed to parse operator #\d+ within subgraph #0 error:",  # Arm NN
        r"subgraph:0 operator:\d+ opcode_index:\d+ opcode:.? / \w+",
        r"\[ONNXRuntimeError\] : \d+ : \w+ :|Load model from \S+ failed:|\S+\.(cc|h):\d+ [^()]*::\w+\([^()]*\)",
        r"(Exception from|Check '.*?' failed at) \S+:\d+:",
    )
)


@dataclass
class Trial:
    """What a target did. `error` is its answer to the whole model, and empty if that ran."""

    label: str
    error: str = ""
    issues: list[Issue] = field(default_factory=list)
    runs: set[Node] = field(default_factory=set)
    refused: set[Node] = field(default_factory=set)
    kinds: int = 0  # how many were tried alone
    guessed: bool = False  # the model loaded, and the inputs that we made up may be all that stopped it
    fed: bool = True  # False if the runtime's Python binding cannot take the inputs


def try_target(plan: Plan, runtime: Runtime, inputs: Inputs, known: Collection[Node], progress: Progress) -> Trial:
    """`known` are nodes that are at fault on any runtime, and need no second line."""
    model = plan.model
    progress(f"Running on {runtime.name}", 0, 0)
    try:
        runtime.run(model, inputs.values)
        return Trial(runtime.label, runs={node for graph in model.graphs for node in graph.nodes})
    except MissingRuntime:
        raise
    except Unfed as error:
        return Trial(runtime.label, _reason(error), fed=False)
    except (RuntimeFailure, InputError) as error:
        if model.format not in runtime.formats:
            raise
        trial = Trial(runtime.label, _reason(error), guessed=_loaded(error) and bool(inputs.advice))
    lowered, trial.issues = within_ceilings(model, runtime)
    nodes = _NodeTrials(Plan(lowered), runtime, progress)
    nodes.run(inputs.values)
    if nodes.for_values and inputs.random and not inputs.advice:
        inputs = replace(inputs, advice="Values were made up: give real ones with --input.")
    originals = {
        copy: node
        for graph, other in zip(model.graphs, lowered.graphs, strict=True)
        for node, copy in zip(graph.nodes, other.nodes, strict=True)
    }
    trial.kinds = len(nodes.outcomes)
    trial.runs = {originals[node] for node in nodes.runs if node not in nodes.refusals}
    trial.refused = {originals[n] for n, refusal in nodes.refusals.items() if not (refusal.doubtful and inputs.advice)}
    causes: dict[str, list[_Refusal]] = {}
    for node, refusal in nodes.refusals.items():
        if originals[node] not in known and not is_custom(node) and not _repeats_inner(refusal, nodes):
            causes.setdefault(_cause(refusal), []).append(refusal)
    working = {node.op for node in trial.runs}
    for cause, refusals in causes.items():
        issue = _describe(refusals, runtime.label, inputs, working)
        trial.issues += [replace(issue, graph=one.graph, nodes=[one.node], kind=cause) for one in refusals]
    trial.issues += _untried(model, {*trial.runs, *(originals[node] for node in nodes.refusals)}, trial.label)
    return trial


@dataclass(frozen=True)
class _Refusal:
    graph: Graph
    node: Node
    reason: str
    fed: str
    ours: str  # why our interpreter fails there too, if it does
    doubtful: bool = False  # nothing shows that its inputs were valid


class _NodeTrials:
    """Runs one node of each kind alone, on the inputs that it gets in our interpreter."""

    def __init__(self, plan: Plan, runtime: Runtime, progress: Progress) -> None:
        self.plan, self.runtime, self.progress = plan, runtime, progress
        self.outcomes: dict[Hashable, tuple[str, bool]] = {}  # the refusal, and whether it is of the weights' unpacking
        self.runs: set[Node] = set()
        self.refusals: dict[Node, _Refusal] = {}
        self._after_loading: set[str] = set()  # the reasons that may be about the values, and not the node
        self.for_values: set[str] = set()  # those that are known to be
        self._varying = {graph: data_dependent(graph) for graph in plan.model.graphs}
        self._total = sum(len(graph.nodes) for graph in plan.model.graphs)

    def run(self, values: Mapping[str, Value]) -> None:
        survey = Survey(self.plan, self._visit)
        survey.run(values)
        survey.run_unvisited()

    def _visit(self, visit: Visit) -> None:
        graph, node = visit.graph, visit.node
        ours = visit.error.reason if visit.error and visit.rejected else ""
        if node in self.runs or node in self.refusals or (ours and not visit.real) or not self._stands_alone(visit):
            return
        # Nodes that unpack weights are tried with the node that uses them, as runtimes fold the two together.
        makers = graph.ancestors(key for key in node.reads if self.plan.is_constant(graph, key))
        kind = _kind(visit, makers, self._varying[graph]), bool(ours)
        if kind not in self.outcomes:
            self.progress("Trying each kind of node", len(self.runs) + len(self.refusals), self._total)
            try:
                self.outcomes[kind] = self._try_both(visit, makers)
            except Unfed:
                return
        reason, unpacking = self.outcomes[kind]
        if not reason:
            self.runs.update((*makers, node))
        elif unpacking:
            self.runs.add(node)
            blamed = [maker for maker in makers if maker.op != "Constant"] or makers
            self.refusals.update({n: _Refusal(graph, n, reason, _fed(graph, n, {}), "") for n in blamed})
        else:
            doubtful = (
                bool(ours) or reason in self.for_values or (visit.error is not None and reason in self._after_loading)
            )
            self.refusals[node] = _Refusal(graph, node, reason, _fed(graph, node, visit.given), ours, doubtful)

    def _stands_alone(self, visit: Visit) -> bool:
        graph, node = visit.graph, visit.node
        if node.family == "state" or any(graph.tensors[key].kind == "resource" for key in node.reads):
            return False
        folded = node in self.plan.constant_nodes(graph) and not set(node.writes) & set(graph.outputs)
        # A loop fed stand-ins may never end.
        return bool(node.writes) and not folded and (visit.real or not node.subgraphs)

    def _try_both(self, visit: Visit, makers: list[Node]) -> tuple[str, bool]:
        reason = self._try(visit, makers)
        if not reason or not makers:
            return reason, False
        alone = self._try(visit, [])
        return alone or reason, not alone

    def _try(self, visit: Visit, makers: list[Node]) -> str:
        graph, node = visit.graph, visit.node
        values = {**visit.given, **(visit.made if visit.error is None else {})}
        lifted, feeds = isolate(graph, [*makers, node], values, self._varying[graph])
        try:
            alone, _ = self.runtime.cut(self.plan.model, lifted, [*makers, node], untyped(feeds), node.writes)
            self.runtime.run(alone, feeds, keep=False)
        except Unfed:
            raise
        except (RuntimeFailure, InputError) as error:
            if _loaded(error):
                self._after_loading.add(_reason(error))
                if not node.subgraphs and any(self._runs_on(alone, feeds, number) for number in (1, 0)):
                    self.for_values.add(_reason(error))
            return _reason(error)
        return ""

    def _runs_on(self, alone: Model, feeds: Mapping[str, Value], number: int) -> bool:
        """Whether the node runs if its inputs hold one tame number, which suits any depth, count, pad or index."""
        numeric = (key for key, value in feeds.items() if isinstance(value, np.ndarray) and value.dtype.kind in "iuf")
        try:
            self.runtime.run(alone, {**feeds, **{key: np.full_like(feeds[key], number) for key in numeric}}, keep=False)
        except RuntimeFailure:
            return False
        return True


def _kind(visit: Visit, makers: Sequence[Node], varying: Collection[str]) -> Hashable:
    """All that a runtime's support for a node is likely to depend on. Sizes and weights are left out."""
    graph, node = visit.graph, visit.node

    def describe(key: str | None) -> Hashable:
        if key is None:
            return None
        tensor, value = graph.tensors[key], visit.given.get(key, visit.made.get(key))
        grain = tensor.quantisation and (tensor.quantisation.per_tensor, tensor.quantisation.block_size)
        if not isinstance(value, np.ndarray):
            return tensor.kind, tensor.dtype
        setting = key not in varying and value.dtype.kind == "i" and value.size <= 16 and not tensor.quantisation
        numbers = (
            (value if plain_name(node) == "transpose" or node.family == "reduce" else np.sign(value))
            if setting
            else None
        )
        broadcast = tuple(size == 1 for size in value.shape) if node.family == "elementwise" else value.ndim
        return value.dtype, broadcast, grain, key in varying, None if numbers is None else numbers.tobytes()

    unpacking = tuple((maker.op, *(graph.tensors[key].dtype for key in maker.reads)) for maker in makers)
    identity = node.op, node.domain, node.version, repr(node.attributes), tuple(node.subgraphs.values())
    return identity, tuple(map(describe, node.inputs)), tuple(map(describe, node.outputs)), unpacking


def _fed(graph: Graph, node: Node, given: Mapping[str, Value]) -> str:
    arrays = [given.get(key, graph.tensors[key]) for key in node.reads]
    return listing([f"{a.dtype} {shape_text(a.shape)}" for a in arrays if getattr(a, "dtype", None) is not None], 3)


def _loaded(error: Exception) -> bool:
    return isinstance(error, RunFailure) and not (error.unsupported or error.crashed)


def _reason(error: Exception) -> str:
    """The runtime's own words, without its source locations and chains of callers."""
    text = getattr(error, "reason", "") or str(error)
    return shorten(" ".join(re.sub(_CLUTTER, " ", text).split()).rstrip(". "), 300)


def _repeats_inner(refusal: _Refusal, trials: _NodeTrials) -> bool:
    """Whether a loop or branch is refused only for a node inside it."""
    inner = (other for other in trials.refusals.values() if other.graph is not refusal.graph)
    return bool(refusal.node.subgraphs) and any(other.node.op in refusal.reason for other in inner)


def _cause(refusal: _Refusal) -> str:
    """What refusals of one cause share: the words of the reason, and the op if that is among them."""
    node = refusal.node
    own = refusal.doubtful or plain_name(node) in refusal.reason.lower().replace("_", "")
    words = re.findall(r"[A-Za-z]\w+", re.sub(r"'[^']*'|\"[^\"]*\"", "", refusal.reason))
    return " ".join([node.op if own else "", *words])


def _describe(refusals: Sequence[_Refusal], label: str, inputs: Inputs, working: Collection[str]) -> Issue:
    """Refusals of one cause, with the first as the example."""
    first, ops = refusals[0], list(dict.fromkeys(refusal.node.op for refusal in refusals))
    node = first.node
    detail = f"{'It' if len(refusals) == 1 else 'The first'} is fed {first.fed}"
    detail += f", with {options_text(node)}" if node.attributes else ""
    detail += f". The runtime says: {first.reason}."
    if first.doubtful and inputs.advice:
        summary = f"{node.op} is unchecked: it fails, but perhaps only on made-up inputs ({first.reason})."
        return Issue("target.inputs", summary, inputs.advice, blocking=False)
    if first.ours:
        summary = f"{node.op} fails on {label}, and on modeldbg too ({first.ours.rstrip('.')})."
        advice = "The node is invalid, or its inputs do not suit it."
        return Issue("node.invalid", summary, advice, detail=detail)
    advice = "Replace it with ops or types that the runtime has, or do that step outside the model."
    if all(op in working for op in ops):
        advice = f"It runs other {listing(ops)} nodes, so change the types or options here."
    return Issue("target.unsupported", f"{label} cannot run {listing(ops)}.", advice, detail=detail)


def _untried(model: Model, tried: Collection[Node], label: str) -> Iterator[Issue]:
    for graph in model.graphs:
        for node in graph.nodes:
            if node not in tried and node.op != "Constant":
                summary = f"Some nodes could not be tried alone on {label}, and are unchecked."
                yield Issue("target.unchecked", summary, "", graph, [node], blocking=False)
