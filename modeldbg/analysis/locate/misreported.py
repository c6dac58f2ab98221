"""Tensors that were read back wrongly, though the nodes around them are right."""

from dataclasses import replace

from modeldbg.analysis.causes import explain
from modeldbg.analysis.locate.doubts import makers_of
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding

_BYPASSED = "The next nodes are right all the same, so they do not read it: the runtime seems to fuse it into them."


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
    trusted = {key: case.observed[key] for key in case.observed if key not in doubted}
    found, bypassed = list[str](), list[Finding]()
    for nodes in case.groups(trusted):
        keys = [key for node in nodes for key in node.writes if key in doubted]
        merged = case.region(nodes, trusted)
        if keys and merged.judgement.status == "agree" and _far_closer(case, merged):
            makers = [r for r in failing if set(r.judgement.differing) <= set(keys) and not case.inquiry.screening]
            proven = [finding for region in makers if (finding := explain(region, case.inquiry)).proven]
            bypassed += [replace(finding, summary=f"{finding.summary} {_BYPASSED}") for finding in proven]
            found += [key for key in keys if not any(key in finding.tensors for finding in proven)]
            case.doubts = [region for region in case.doubts if set(nodes).isdisjoint(makers_of(region))]
            case.mark((case.graph.producer[key] for key in keys), "unchecked", "its output was not read back intact")
            case.enter(merged)
    return found, bypassed


def _far_closer(case: Investigation, merged: Region) -> bool:
    """Two small faults in a row can hide in the noise band of both nodes together, and must not be cleared by it."""
    before = [case.checks[case.graph.producer[key].index] for key in merged.observed]
    worst = max((check.local.relative for check in before if check.local), default=0.0)
    return all(metrics.relative <= worst / 8 for metrics in merged.judgement.metrics.values())
