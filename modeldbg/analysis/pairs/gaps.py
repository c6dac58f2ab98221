"""Faults that leave nothing to compare: the second model stopped, or took another shape on the way."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from modeldbg.analysis.metrics import measure
from modeldbg.analysis.pairs import edits
from modeldbg.analysis.pairs.diagnosis import ADVICE, from_edit, placed
from modeldbg.analysis.pairs.layouts import layouts
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.mapping import quoted
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.pairs.span import Part
from modeldbg.analysis.results import Finding, Note, Trial
from modeldbg.graph import Array, Node, Value, overlay
from modeldbg.interpreter import NodeError, replay
from modeldbg.text import shape_text, shorten

_MOST_STEPS = 8  # nodes past the last match among which the cause is looked for
_SQNR, _SQNR_IF_NOISY = 70.0, 15.0  # dB, for a replay to have given the second model's tensor


def on_missing_outputs(runs: Runs, links: Sequence[Link], missing: Sequence[str]) -> Finding | Note:
    first, second, failure = runs.first, runs.second, runs.second.failure
    name = second.plan.model.name
    if failure and failure.unsupported:
        return Note("cannot_run", f"{name} cannot be run, so its outputs were not checked: {failure}")
    paired = {link.other_key for link in runs.matching.outputs}
    left_over = [key for key in second.graph.outputs if key not in paired]
    if not left_over:
        summary = f"Output {quoted(missing)} has no counterpart in {name}, so it was not checked."
        return Note("unchecked_output", summary)
    stop = [second.stopped_at] if second.stopped_at else []
    theirs = _lost(second, stop[0].reads if stop else left_over, {link.other_key for link in links})
    # Branches that the second model never reached are lost too, but are not where it went wrong.
    reads = {key for node in theirs or stop for key in node.reads}
    starts = {first.root(link.key) for link in links if link.other_key in reads}
    mine = _lost(first, missing, {link.key for link in links}, starts)
    if failure:
        cause, effect = "second.invalid", f"{name} is not a valid model: {failure}."
    else:
        shapes = [shape_text(side.shapes.get(keys[0])) for side, keys in ((first, missing), (second, left_over))]
        cause, effect = (
            "shape",
            f"Output {shorten(missing[0])!r} is {shapes[0]}, but the second model gives {shapes[1]}.",
        )
    if proven := changed_shape(runs, mine, theirs):
        return replace(proven, summary=f"{proven.summary} {effect}")
    nodes = tuple(node.index for node in _frontier(first, mine))
    summary = effect + " The models can be followed together only as far as here." * bool(nodes)
    other_nodes = tuple(node.index for node in (*_frontier(second, theirs), *stop))
    return Finding(nodes, cause, False, summary, ADVICE, tensors=tuple(missing), other_nodes=other_nodes)


def _lost(side: Side, ends: Sequence[str], known: Container[str], starts: Container[str] = ()) -> list[Node]:
    """The nodes between the last matches and `ends`: if any follow from `starts`, only those."""
    unknown = [key for key in ends if key not in known and not side.is_constant(key)]
    nodes = side.graph.ancestors(unknown, lambda key: key in known or side.is_constant(key))
    after = set(side.graph.descendants(n for n in nodes if any(side.root(key) in starts for key in n.reads)))
    return [node for node in nodes if node in after] or nodes


def _frontier(side: Side, lost: Sequence[Node]) -> list[Node]:
    """The first arithmetic on each way through `lost`."""
    computing = list(filter(side.computes, lost))
    later = set(side.graph.descendants(child for node in computing for child in side.graph.children(node)))
    return [node for node in computing if node not in later] or list(lost[:1])


def changed_shape(runs: Runs, mine: Sequence[Node], theirs: Sequence[Node]) -> Finding | None:
    """A stride, padding or size that, put into the first model, gives one of the second's tensors."""
    first, second, mine, theirs = runs.first, runs.second, mine[:_MOST_STEPS], theirs[:_MOST_STEPS]
    sizes = [
        {math.prod(side.shapes.get(node.writes[0], ())) for node in nodes if node.writes}
        for side, nodes in ((first, mine), (second, theirs))
    ]
    if not mine or not theirs or (sizes[0] == sizes[1] and not second.failure):
        return None
    parts = (Part(side, nodes, nodes[-1].writes[0], {}) for side, nodes in ((first, mine), (second, theirs)))
    targets = [key for node in theirs for key in node.writes if second.is_data(key)]
    for edit in edits.attributes(*parts):
        for key, real in _new_shapes(first, edit):
            for target in targets:
                value = second.graph.tensors[target].real(second.values[target])
                for layout in layouts(real.shape, value.shape, runs.matching.feed.batch):
                    left = measure(real, layout.to_first(value))
                    if left.peak and left.sqnr > (_SQNR_IF_NOISY if first.noisy or second.noisy else _SQNR):
                        trial = Trial(edit.cause, edit.description, True, left.max_abs)
                        alike = [node for node in theirs if node.family == edit.nodes[0].family]
                        return placed(from_edit(edit, True, None, (trial,)), key, alike[:1])
    return None


def _new_shapes(side: Side, edit: edits.Edit) -> Iterator[tuple[str, Array]]:
    """The edited node's result and those of the ops that may be fused into it, if the edit changes their shape."""
    made: dict[str, Value] = {}
    key: str | None = edit.nodes[0].writes[0]
    while key and len(made) < _MOST_STEPS:
        try:
            made.update(replay(side.plan, [side.graph.producer[key]], overlay(made, side.values), vary=edit.vary))
        except NodeError:
            return
        if made[key].shape != side.shapes[key]:
            yield key, side.graph.tensors[key].real(made[key])
        key = side.follower(key)
