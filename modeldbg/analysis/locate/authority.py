"""Letting a runtime, and not our interpreter, say what is right."""

from collections.abc import Mapping
from dataclasses import replace

from modeldbg.analysis.causes import explain_each
from modeldbg.analysis.judging import gaps
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding
from modeldbg.graph import Node, Value, overlay
from modeldbg.runtimes import Runtime


def defer_to(case: Investigation, runtime: Runtime) -> None:
    """Running every node alone on the runtime would be slow, so our interpreter stands in wherever the two agree."""
    model = case.plan.model
    theirs = runtime.run(model, case.inputs, runtime.observable(model), keep=False)
    regions = (case.region(nodes, theirs) for nodes in case.groups(theirs))
    disputed: set[Node] = {node for region in regions if region.judgement.status != "agree" for node in region.nodes}

    def authority(region: Region) -> Mapping[str, Value]:
        ours = region.evaluate()
        if disputed.isdisjoint(region.nodes) and all(gap.allowed for gap in gaps(region, ours).values()):
            return ours
        return runtime.run_nodes(model, region.graph, region.nodes, region.given, list(region.observed))

    case.reference = overlay(theirs, case.reference)
    case.authority = authority


def explain_reference(case: Investigation, region: Region) -> list[Finding]:
    """If our interpreter sides with the suspect, then it is the reference whose behaviour needs a cause."""
    if not region.authority or replace(region, authority=None).judgement.status != "agree":
        return []
    turned = replace(region, observed=region.expected, authority=None)
    if not turned.judgement.differing:
        return []
    lead = "They differ, but our interpreter sides with the suspect. On the reference,"
    findings = explain_each(turned, replace(case.inquiry, suspect="the reference", unverified={}))
    return [replace(finding, summary=f"{lead} {finding.summary}", replays={}) for finding in findings]
