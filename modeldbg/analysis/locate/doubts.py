"""Settling the regions that do not plainly agree: clear them, prove a cause, or say that we cannot tell."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from modeldbg.analysis.causes import explain_each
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
from modeldbg.text import count, node_list

# Names an independent runtime that gives what the suspect gave, if there is one.
Witness = Callable[[Region], str | None]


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
            case.mark(makers_of(region), "agree", CARRIES_WIDE)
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
        case.mark(makers_of(region), "inconclusive", reason)
        case.notes.append(Note("inconclusive", f"At {where}, {reason}. {finding.pattern}", finding.nodes))


def makers_of(region: Region) -> list[Node]:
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
            if holds(replace(region, nodes=graph.in_order(nodes))):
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
