"""Bringing in a runtime. Both files are compared on our interpreter, so a runtime's faults are its own."""

from collections.abc import Sequence
from dataclasses import replace

from modeldbg.analysis.causes import Inquiry
from modeldbg.analysis.locate import compare_live
from modeldbg.analysis.pairs.judging import Standing
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.results import Comparison, Finding, Note
from modeldbg.errors import RuntimeFailure
from modeldbg.runtimes import Runtime
from modeldbg.text import node_list


def run_on(side: Side, runtime: Runtime, inquiry: Inquiry) -> Comparison | Note:
    """One model on `runtime` against itself on our interpreter, or why it does not run there."""
    try:
        return compare_live(side.plan, {key: side.values[key] for key in side.graph.inputs}, runtime, replace(inquiry))
    except RuntimeFailure as failure:
        return Note("cannot_run", f"{side.plan.model.name} does not run on {runtime.label}: {failure}")


def in_first_model(finding: Finding, checked: Comparison, first: Side, standings: Sequence[Standing]) -> Finding:
    """A runtime's fault in the second model, placed on the nodes of the first that correspond."""
    theirs = {checked.model.graph.nodes[index] for index in finding.nodes}
    spans = [standing for standing in standings if not theirs.isdisjoint(standing.other_nodes)]
    mine = [node for standing in spans for node in standing.nodes]
    families = {node.family for node in theirs}
    mine = [node for node in mine if node.family in families] or [node for node in mine if first.weight(node)] or mine
    summary = (
        f"The runtime is at fault here, not the converter: on {checked.suspect_name}, at the second model's "
        f"{node_list(finding.nodes)}, {finding.summary}"
    )
    nodes, tensors = tuple(sorted({node.index for node in mine})), tuple(standing.link.key for standing in spans)
    return replace(
        finding, nodes=nodes, other_nodes=finding.nodes, summary=summary, tensors=tensors, replays={}, vary=None
    )


def blaming_converter(finding: Finding, runtime: Runtime) -> Finding:
    blame = f" The converter is at fault, not {runtime.label}: the file itself says this."
    return replace(finding, summary=finding.summary + blame)


def on_reference(checked: Comparison) -> Note:
    """Our interpreter stands in for the reference runtime only as far as the two agree."""
    lead = f"{checked.model.name} on {checked.suspect_name}"
    if checked.verdict == "agree":
        return Note("reference", f"{lead} agrees with our interpreter at every node, which therefore stood in for it.")
    nodes = tuple(checked.nodes_with("fault", "inconclusive"))
    summary = (
        f"{lead} does not agree with our interpreter ({node_list(nodes)}), so it is no sound reference. "
        "Compare that model with that runtime first."
    )
    return Note("unsound_reference", summary, nodes)
