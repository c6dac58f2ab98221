"""Letting a runtime, and not our interpreter, say what is right."""

from collections.abc import Mapping

from modeldbg.analysis.judging import gaps
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.region import Region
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
