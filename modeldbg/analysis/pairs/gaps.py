"""What to say when an output has no counterpart: the second model stopped, or took another shape on the way."""

from collections.abc import Sequence

from modeldbg.analysis.pairs.diagnosis import ADVICE
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.mapping import quoted
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.results import Finding, Note
from modeldbg.graph import Node
from modeldbg.text import node_list, shape_text, shorten


def on_missing_outputs(runs: Runs, links: Sequence[Link], missing: Sequence[str]) -> Finding | Note:
    first, second, failure = runs.first, runs.second, runs.second.failure
    name = second.plan.model.name
    if failure and failure.unsupported:
        return Note("cannot_run", f"{name} cannot be run, so its outputs were not checked: {failure}")
    paired = {link.other_key for link in runs.matching.outputs}
    left_over = [key for key in second.graph.outputs if key not in paired]
    if not left_over:
        return Note(
            "unchecked_output", f"Output {quoted(missing)} has no counterpart in {name}, so it was not checked."
        )
    ends = second.stopped_at.reads if second.stopped_at else left_over
    mine = _frontier(first, missing, {link.key for link in links})
    theirs = _frontier(second, ends, {link.other_key for link in links})
    if failure:
        summary, cause = f"{name} is not a valid model: {failure}.", "second.invalid"
        theirs += [second.stopped_at] if second.stopped_at else []
    else:
        shapes = [shape_text(side.shapes.get(keys[0])) for side, keys in ((first, missing), (second, left_over))]
        cause = "shape"
        summary = f"Output {shorten(missing[0])!r} is {shapes[0]}, but the second model gives {shapes[1]}."
    nodes = tuple(node.index for node in mine)
    where = f" The models can be followed together as far as {node_list(nodes)}." if nodes else ""
    other_nodes = tuple(dict.fromkeys(node.index for node in theirs))
    return Finding(nodes, cause, False, summary + where, ADVICE, tensors=tuple(missing), other_nodes=other_nodes)


def _frontier(side: Side, ends: Sequence[str], known: set[str]) -> list[Node]:
    """The first arithmetic on the way to `ends` whose result has no counterpart."""
    unknown = [key for key in ends if key not in known and not side.is_constant(key)]
    nodes = side.graph.ancestors(unknown, lambda key: key in known or side.is_constant(key))
    lost: set[str] = set()
    found = []
    for node in nodes:
        follows = not lost.isdisjoint(node.reads)
        computes = side.weight(node) and any(map(side.is_data, node.writes))
        if computes and not follows:
            found.append(node)
        if computes or follows:
            lost.update(node.writes)
    return found or nodes[:1]
