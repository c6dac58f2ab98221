"""Faults that hide when watched: exposing a tensor stops a runtime from fusing the nodes around it."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from modeldbg.analysis.causes import explain
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.metrics import as_array, measure
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding, Note
from modeldbg.analysis.tolerance import allowance
from modeldbg.errors import RuntimeFailure
from modeldbg.graph import Value
from modeldbg.runtimes import Runtime
from modeldbg.text import listing, node_list

_ROUNDS = 12  # the most hidden faults that are looked for


def check_untouched(case: Investigation, runtime: Runtime, outputs: Mapping[str, Value], keys: Sequence[str]) -> None:
    """Check the outputs of the model as an app runs it. If only they are wrong, find the nodes that are fused wrongly."""
    if all(_same(case, key, value) for key, value in outputs.items()):
        return
    if any(finding.cause.startswith("precision.") for finding in case.findings):
        return  # the number format that was found moves these outputs too
    probe = _Probe(case, runtime, keys)
    # Faults already found would be found again, so the tensors around them stay exposed.
    known = [case.graph.nodes[i] for i, check in enumerate(case.checks) if check.status in ("fault", "inconclusive")]
    pinned = {key for node in (*known, *case.random, *case.errors) for key in (*node.reads, *node.writes)}
    hidden = [key for key in probe.keys if key not in pinned]
    watched = case.observed
    try:
        failing = probe.failing(hidden, observed=None if pinned else outputs)
        for _ in range(_ROUNDS):
            if not failing:
                break
            window = _narrow(probe, hidden, failing[0])
            for region in probe.failing(window):
                _report(case, probe, region, window)
            hidden = [key for key in hidden if key not in window]
            failing = probe.failing(hidden) if hidden else []
    except RuntimeFailure as failure:
        summary = (
            f"The untouched model gives other outputs than the watched one, and narrowing that down failed: {failure}"
        )
        case.notes.append(Note("inconclusive", summary))
        case.mark((case.graph.producer[key] for key in outputs if key in case.graph.producer), "inconclusive", summary)
    if case.observed is watched and not pinned:
        case.notes.append(Note("untouched", "The untouched model differs from the watched one by rounding alone."))


def _same(case: Investigation, key: str, untouched: Value) -> bool:
    watched, untouched = as_array(case.observed[key]), as_array(untouched)
    metrics = measure(watched, untouched, case.graph.tensors[key].quantisation)
    return allowance(case.graph, key, watched, metrics, direct=False).holds(watched, untouched, metrics)


class _Probe:
    """Runs the suspect with every tensor exposed but some."""

    def __init__(self, case: Investigation, runtime: Runtime, keys: Sequence[str]) -> None:
        graph = case.graph
        self.case, self.runtime = case, runtime
        inner = (key for key in keys if key not in graph.outputs and key in graph.producer)
        self.keys = sorted(inner, key=lambda key: graph.rank[graph.producer[key].index])

    def failing(
        self, hidden: Sequence[str], disabled: Sequence[str] = (), observed: Mapping[str, Value] | None = None
    ) -> list[Region]:
        """The regions with a hidden tensor inside that do not agree."""
        case, unseen = self.case, set(hidden)
        case.inquiry.progress("Narrowing down a fault that hides when watched", 0, 0)
        if observed is None:
            options = {"disabled_optimizers": list(disabled)} if disabled else None
            expose = [key for key in self.keys if key not in unseen]
            observed = self.runtime.run(case.plan.model, case.inputs, expose, options)
        groups = [nodes for nodes in case.groups(observed) if any(k in unseen for n in nodes for k in n.writes)]
        regions = (case.region(nodes, observed) for nodes in groups)
        return [region for region in regions if region.judgement.status != "agree"]


def _narrow(probe: _Probe, hidden: list[str], first: Region) -> list[str]:
    """A short run of tensors which, hidden alone, still brings the fault on."""
    end = bisect_left(range(len(hidden)), True, 1, key=lambda n: bool(probe.failing(hidden[:n])))
    start = bisect_left(range(end), True, 1, key=lambda n: not probe.failing(hidden[n:end])) - 1
    window = hidden[start:end]
    if 2 < len(window) <= 24:  # nodes of other branches may lie in between
        window = _smallest(window, lambda keys: bool(probe.failing(keys)))
    return window


def _smallest(items: Sequence[str], works: Callable[[list[str]], bool]) -> list[str]:
    """A subset that works and from which nothing can be dropped, given that all of `items` do."""
    needed, rest = list[str](), list(items)
    while rest and not (needed and works(needed)):
        last = bisect_left(range(len(rest) - 1), True, key=lambda n: works([*needed, *rest[: n + 1]]))
        needed, rest = [rest[last], *needed], rest[:last]
    return needed


def _report(case: Investigation, probe: _Probe, region: Region, window: list[str]) -> None:
    finding = explain(region, case.inquiry)
    constant = case.plan.constant_nodes(case.graph)
    fused = [node for node in region.behind(region.judgement.differing) if node not in constant]
    nodes = tuple(sorted(node.index for node in fused))
    if region.judgement.status == "inconclusive" and not finding.proven:
        reason = f"when they are not watched, {region.judgement.reason}"
        case.mark(fused, "inconclusive", reason)
        case.notes.append(Note("inconclusive", f"Cannot tell for {node_list(nodes)}: {reason}.", nodes))
        return
    hides = "It happens only when these nodes are fused, and vanishes when the tensors between them are exposed."
    summary = (
        f"{finding.summary} {hides}" if finding.proven else f"{probe.runtime.label} fuses these nodes wrongly. {hides}"
    )
    advice = "Make a tensor between these nodes an output of the model, which stops the fusion."
    finding = replace(finding, nodes=nodes, summary=summary, advice=advice)
    passes = probe.runtime.optimiser_passes()
    if passes and not probe.failing(window, passes):
        finding = _with_passes(finding, _smallest(passes, lambda some: not probe.failing(window, some)))
    # Show the run that went wrong, not the watched one that did not.
    case.observed = {key: region.observed.get(key, value) for key, value in case.observed.items() if key not in window}
    case.enter(region)
    case.blame(finding)


def _with_passes(finding: Finding, passes: list[str]) -> Finding:
    summary = f"{finding.summary} Disabling the optimiser's {listing(passes, 99)} makes it right."
    advice = f"Pass disabled_optimizers={passes} to onnxruntime.InferenceSession."
    cause = finding.cause if finding.proven else f"optimiser.{passes[0]}"
    return replace(finding, cause=cause, proven=True, summary=summary, advice=advice)
