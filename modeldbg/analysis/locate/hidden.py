"""Faults that hide when watched: exposing a tensor stops a runtime from fusing the nodes around it."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from modeldbg.analysis.causes import explain
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.locate.passes import blame_passes, smallest
from modeldbg.analysis.metrics import as_array, measure
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Note
from modeldbg.analysis.tolerance import allowance
from modeldbg.errors import RuntimeFailure
from modeldbg.graph import Value
from modeldbg.runtimes import Runtime
from modeldbg.text import node_list

_ROUNDS = 12  # the most hidden faults that are looked for


def check_untouched(case: Investigation, runtime: Runtime, outputs: Mapping[str, Value], keys: Sequence[str]) -> None:
    """Check the outputs of the model as an app runs it. If only they are wrong, find the wrongly fused nodes."""
    case.answers = outputs
    if all(_same(case, key, value) for key, value in outputs.items()):
        return
    if any(finding.cause.startswith("precision.") for finding in case.findings):
        return  # the number format that was found moves these outputs too
    probe = _Probe(case, runtime, keys)
    # Faults already found would be found again, so the tensors around them stay exposed.
    known = [case.graph.nodes[i] for i, check in enumerate(case.checks) if check.status in ("fault", "inconclusive")]
    pinned = {key for node in (*known, *case.random, *case.errors) for key in (*node.reads, *node.writes)}
    hidden = [key for key in probe.keys if key not in pinned]
    try:
        failing = probe.failing(hidden, observed=None if pinned else outputs)
        for region in failing if case.inquiry.screening else ():
            case.flag(region)
        for _ in range(_ROUNDS):
            if not failing or case.inquiry.screening:
                break
            window = _narrow(probe, hidden)
            for region in probe.failing(window):
                _report(case, probe, region, window, hidden)
            hidden = [key for key in hidden if key not in window]
            failing = probe.failing(hidden) if hidden else []
    except RuntimeFailure as failure:
        summary = (
            f"The untouched model gives other outputs than the watched one, and narrowing that down failed: {failure}"
        )
        case.notes.append(Note("inconclusive", summary))
        case.mark((case.graph.producer[key] for key in outputs if key in case.graph.producer), "inconclusive", summary)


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
        self, hidden: Sequence[str], options: Any = None, observed: Mapping[str, Value] | None = None
    ) -> list[Region]:
        """The regions with a hidden tensor inside that do not agree."""
        case, unseen = self.case, set(hidden)
        case.inquiry.progress("Narrowing down a fault that hides when watched", 0, 0)
        if observed is None:
            expose = [key for key in self.keys if key not in unseen]
            observed = self.runtime.run(case.plan.model, case.inputs, expose, options, keep=False)
        groups = [nodes for nodes in case.groups(observed) if any(k in unseen for n in nodes for k in n.writes)]
        regions = (case.region(nodes, observed) for nodes in groups)
        return [region for region in regions if region.judgement.status != "agree"]


def _narrow(probe: _Probe, hidden: list[str]) -> list[str]:
    """A short run of tensors which, hidden alone, still brings the fault on."""
    end = bisect_left(range(len(hidden)), True, 1, key=lambda n: bool(probe.failing(hidden[:n])))
    start = bisect_left(range(end), True, 1, key=lambda n: not probe.failing(hidden[n:end])) - 1
    window = hidden[start:end]
    if 2 < len(window) <= 24:  # nodes of other branches may lie in between
        window = smallest(window, lambda keys: bool(probe.failing(keys)))
    return window


def _report(case: Investigation, probe: _Probe, region: Region, window: list[str], hidden: list[str]) -> None:
    finding = explain(region, case.inquiry)
    constant = case.plan.constant_nodes(case.graph)
    fused = [node for node in region.behind(region.judgement.differing) if node not in constant]
    nodes = tuple(sorted(node.index for node in fused))
    if region.judgement.status == "inconclusive" and not finding.proven:
        reason = f"when they are not watched, {region.judgement.reason}"
        case.mark(fused, "inconclusive", reason)
        case.notes.append(Note("inconclusive", f"At {node_list(nodes)}, {reason}.", nodes))
        return
    advice = "Make a tensor between these nodes an output of the model, which stops the fusion."
    summary = finding.summary if finding.proven else f"{probe.runtime.label} fuses these nodes wrongly."
    finding = replace(finding, nodes=nodes, summary=summary, advice=advice)

    def is_right(options: Any) -> bool:
        """With all hidden again, since a pass that needs more than the window may spoil the same nodes."""
        around = (region.behind(region.judgement.differing) for region in probe.failing(hidden, options))
        return all(set(fused).isdisjoint(spoilt) for spoilt in around)

    finding = blame_passes(finding, probe.runtime, is_right)
    hides = "The fault vanishes when the tensors between them are exposed."
    # Show the run that went wrong, not the watched one that did not.
    case.observed = {key: region.observed.get(key, value) for key, value in case.observed.items() if key not in window}
    case.forget(window)
    case.enter(region)
    case.blame(replace(finding, summary=f"{finding.summary} {hides}"))
