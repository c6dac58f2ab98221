"""Settling the regions that do not plainly agree: clear them, prove a cause, or say that we cannot tell."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from modeldbg.analysis.causes import explain, explain_each
from modeldbg.analysis.causes.numbers import FORMATS
from modeldbg.analysis.judging import gaps
from modeldbg.analysis.legal import CARRIES_WIDE, carry_wide, everywhere, in_float
from modeldbg.analysis.locate.authority import explain_reference
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.metrics import as_array
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding, Note
from modeldbg.analysis.tolerance import NARROW_FLOATS
from modeldbg.graph import Node, Value
from modeldbg.interpreter import Execution, NodeError, Store
from modeldbg.text import count, listing, node_list, shorten

# Names an independent runtime that gives what the suspect gave, if there is one.
Witness = Callable[[Region], str | None]
_BYPASSED = "The next nodes are right all the same, so they do not read it: the runtime seems to fuse it into them."


def settle(
    case: Investigation,
    witness: Witness | None = None,
    further: Callable[[Region, Finding], Finding] | None = None,
    excuse: Callable[[Region], str] = lambda region: "",
) -> None:
    """`further` looks for a cause beyond replay, by experiments on a live suspect.

    `excuse` gives a reason, if it has one, why a difference without a cause may be no fault.
    """
    doubts, case.doubts = case.doubts, []
    unexplained, carried = [], defaultdict[bool, Store](Store)
    for region in doubts:
        if region.judgement.status != "agree" and _carries_wide(case, region, carried):
            case.mark(_makers(region), "agree", CARRIES_WIDE)
            continue
        if case.inquiry.screening:
            case.flag(region)
            continue
        finding, *more = explain_reference(case, region) or explain_each(region, case.inquiry)
        if further and not finding.proven and region.judgement.status == "fault":
            finding = further(region, finding)
        if finding.proven:
            for each in (finding, *more):
                case.blame(each)
        elif region.judgement.status != "agree":
            unexplained.append((region, finding))
    unexplained = _without_coarse_rounding(case, unexplained)
    for number, (region, finding) in enumerate(unexplained):
        judgement, where = region.judgement, node_list(finding.nodes)
        if (excused := excuse(region)) or judgement.status == "inconclusive":
            reason = excused or judgement.reason
        elif any(node in case.plan.borrowed for node in region.behind(judgement.differing)):
            reason = "it differs from the format's usual runtime, which had to run a node for us"
        elif witness and number < 20 and (name := witness(region)):
            reason = f"{name} gives what the suspect does, so our interpreter may be the one that is wrong"
        else:
            case.blame(finding)
            continue
        case.mark(_makers(region), "inconclusive", reason)
        case.notes.append(Note("inconclusive", f"At {where}, {reason}. {finding.pattern}", finding.nodes))


def _makers(region: Region) -> list[Node]:
    return [region.graph.producer[key] for key in region.judgement.differing]


def _carries_wide(case: Investigation, region: Region, carried: Mapping[bool, Store]) -> bool:
    """Whether the region is right if the narrow tensors before it were only copies of float32 ones."""
    graph, nodes = case.graph, set(region.nodes)
    # ONNX spells its quantisation out as ops, which a runtime may not skip.
    quantised = case.plan.model.format != "onnx" and any(graph.tensors[key].quantisation for key in region.reads)
    vary = everywhere(in_float(case.plan, requantise=False)) if quantised else carry_wide()

    def is_narrow(key: str) -> bool:
        if key not in region.given or key not in graph.producer:
            return False
        return (
            bool(graph.tensors[key].quantisation)
            if quantised
            else as_array(region.given[key]).dtype.name in NARROW_FLOATS
        )

    def holds(wider: Region, given: Mapping[str, Value] | None = None) -> bool:
        found = gaps(wider, wider.evaluate(vary, given=given))
        return all(gap.allowed or (gap.metrics.steps and gap.metrics.relative < 1e-3) for gap in found.values())

    earlier = set(nodes)
    for _ in range(2 if quantised else 12):
        earlier = {graph.producer[key] for node in earlier for key in node.reads if is_narrow(key)} - nodes
        if not earlier:
            return False
        nodes |= earlier
        with suppress(NodeError):
            if holds(replace(region, nodes=sorted(nodes, key=lambda node: graph.rank[node.index]))):
                return True
    # Last, wide all the way from the start. Regions share that run, or each fault would cost a run of the model.
    wide = carried[quantised]

    def is_known(key: str) -> bool:
        return key in wide or not is_narrow(key)

    before = graph.ancestors([key for key in region.reads if not is_known(key)], is_known)
    try:
        Execution(case.plan, region.given, nodes=before, vary=vary, values=wide, borrows=False).run()
        return holds(region, wide)
    except NodeError:
        return False


def _without_coarse_rounding(case: Investigation, open_: list[tuple[Region, Finding]]) -> list[tuple[Region, Finding]]:
    """Where a coarse number format is proven, report in one finding the other errors that are of its size."""
    name = next((name for name in FORMATS if any(f.cause == f"precision.{name}" for f in case.findings)), None)
    if name is None:
        return open_
    reach = 16 * 2.0 ** -FORMATS[name][0]
    near = [(r, f) for r, f in open_ if all(r.judgement.metrics[k].relative <= reach for k in r.judgement.differing)]
    if near:
        nodes = tuple(sorted({index for _, finding in near for index in finding.nodes}))
        more = count(len(nodes), "more node")
        summary = f"The error of {more} is about the rounding of {name}, though no replay matches it."
        case.blame(
            replace(near[0][1], nodes=nodes, cause=f"precision.{name}", summary=summary, advice=FORMATS[name][1])
        )
    return [pair for pair in open_ if pair not in near]


def find_misreported(case: Investigation) -> tuple[list[str], list[Finding]]:
    """Clear the regions that fail only because a tensor was read back wrongly, and give those tensors.

    Such a tensor makes both its producer and its readers fail, yet they agree when judged together without it.
    One with a proven cause is given as a finding instead: its node is wrong, but the runtime fused it into its readers.
    """
    failing = [region for region in case.doubts if region.judgement.status == "fault"]
    spoilt = {node for region in failing for node in region.behind(region.judgement.differing)}
    wrong = (key for region in failing for key in region.judgement.differing if key not in case.graph.outputs)
    doubted = {key for key in wrong if not spoilt.isdisjoint(case.graph.consumers[key])}
    if not doubted:
        return [], []
    trusted = _without(case.observed, doubted)
    found, bypassed = list[str](), list[Finding]()
    for nodes in case.groups(trusted):
        keys = [key for node in nodes for key in node.writes if key in doubted]
        merged = case.region(nodes, trusted)
        if keys and merged.judgement.status == "agree" and _far_closer(case, merged):
            makers = [r for r in failing if set(r.judgement.differing) <= set(keys) and not case.inquiry.screening]
            proven = [finding for region in makers if (finding := explain(region, case.inquiry)).proven]
            bypassed += [replace(finding, summary=f"{finding.summary} {_BYPASSED}") for finding in proven]
            found += [key for key in keys if not any(key in finding.tensors for finding in proven)]
            case.doubts = [region for region in case.doubts if set(nodes).isdisjoint(_makers(region))]
            case.mark((case.graph.producer[key] for key in keys), "unchecked", "its output was not read back intact")
            case.enter(merged)
    return found, bypassed


def _far_closer(case: Investigation, merged: Region) -> bool:
    """Two small faults in a row can hide in the noise band of both nodes together, and must not be cleared by it."""
    before = [case.checks[case.graph.producer[key].index] for key in merged.observed]
    worst = max((check.local.relative for check in before if check.local), default=0.0)
    return all(metrics.relative <= worst / 8 for metrics in merged.judgement.metrics.values())


def _without(values: Mapping[str, Value], keys: set[str]) -> Mapping[str, Value]:
    return {key: values[key] for key in values if key not in keys}


def names(keys: list[str]) -> str:
    return listing([repr(shorten(key)) for key in keys], 3)
