"""Naming the cause of a span that does not agree."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from modeldbg.analysis.causes import Inquiry, explain
from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.pairs import edits
from modeldbg.analysis.pairs.dither import Band
from modeldbg.analysis.pairs.edits import Edit, blamed
from modeldbg.analysis.pairs.span import SLIGHT, Part, Span, is_rounding
from modeldbg.analysis.pairs.weights import weights
from modeldbg.analysis.results import Finding, Trial
from modeldbg.graph import Array, Node
from modeldbg.interpreter import NodeError
from modeldbg.text import listing, node_list, shorten

ADVICE = "Compare these nodes with their counterparts, and report what differs to the converter's makers."
_OF_RUNTIMES = ("quantisation.saturation", "quantisation.rounding", "integer.saturation")
_MOST_EDITS = 60  # of each kind
_FEWEST_ELEMENTS = 16  # under quantisation noise, a smaller tensor can be reproduced by luck


def diagnose(band: Band, inquiry: Inquiry) -> Finding:
    """First the differences that the two files show, then the hypotheses that serve for runtimes too."""
    span = band.span
    trials = []
    sources = (edits.ranges, weights, edits.ops, edits.transposes)
    offers = (edits.attributes(span.first, span.second), *(source(span) for source in sources))
    for edit in chain.from_iterable(islice(offer, _MOST_EDITS) for offer in offers):
        try:
            result = edit.part.run(edit.vary, edit.given)
        except NodeError:
            continue
        left = _left(span, edit.part, result)
        trials.append(Trial(edit.cause, edit.description, _proves(band, left), _size(left)))
        if trials[-1].matched:
            return _placed(span, from_edit(edit, edit.part is span.first, result, (trials[-1], *trials[:-1])))
    found = _hypothesis(band, span.first, inquiry)
    if not (found and found.proven):
        repair = _hypothesis(band, span.second, inquiry)
        found = _from_repair(span, repair) if repair and repair.proven else _unexplained(span, found)
    return _placed(span, replace(found, trials=(*found.trials, *trials)))


def _left(span: Span, part: Part, result: Array) -> Metrics:
    """The error that remains when `part` gives `result`."""
    return span.gap(result, span.second.value) if part is span.first else span.gap(span.first.value, result)


def _size(metrics: Metrics) -> float:
    return metrics.max_abs if metrics.measurable else math.inf


def _proves(band: Band, left: Metrics) -> bool:
    span = band.span
    before, theirs = span.metrics, span.second.value
    if theirs.size > 1 and np.all(theirs == theirs.flat[0]):
        return False  # many causes leave a tensor blank
    if is_rounding(span.first.side, span.link.key, span.link.to_first(theirs), left):
        return _size(left) <= _size(before) / 4
    if _size(left) <= _size(before) / 100 and is_rounding(
        span.first.side, span.link.key, span.first.value, left, SLIGHT
    ):
        return True
    better = _size(left) <= _size(before) / 3 or left.rmse <= before.rmse / 3
    return better and theirs.size >= _FEWEST_ELEMENTS and band.excess(left) <= 1


def _hypothesis(band: Band, part: Part, inquiry: Inquiry) -> Finding | None:
    """What `part` would have to do differently to give the other part's result."""
    span, link = band.span, band.span.link
    if not part.nodes or not span.metrics.comparable:
        return None
    observed = link.to_first(span.second.value) if part is span.first else link.to_second(span.first.value)
    # Where the error is small and even, as a lost bias is, the full slack would hide it.
    region = part.region(observed, min(band.slack, span.metrics.max_abs / 3))
    if region.judgement.status == "agree":
        return None
    finding = explain(region, inquiry)
    if finding.proven and not (
        _is_possible(finding, part) and _proves(band, _left(span, part, finding.replays[part.key]))
    ):
        return replace(finding, proven=False, trials=tuple(replace(trial, matched=False) for trial in finding.trials))
    return replace(finding, summary=f"In the second model, {finding.summary}")


def _is_possible(finding: Finding, part: Part) -> bool:
    """Whether the cause could be in a file, and is not one that merely has the same effect."""
    if finding.cause == "broadcast.axis":
        # Before a softmax or a norm, it only cancels the operand, as many other faults do.
        return not any(node.family == "norm" for node in part.nodes)
    return part.key in finding.replays and finding.cause not in _OF_RUNTIMES


def from_edit(edit: Edit, forward: bool, result: Array | None, trials: tuple[Trial, ...]) -> Finding:
    """`forward` says that the edit was made in the first model, where it gave `result`."""
    proof = (
        "Making that change in the first model reproduces the second's tensor."
        if forward
        else "Undoing that in the second model gives the first's tensor."
    )
    return Finding(
        tuple(sorted({node.index for node in edit.nodes})),
        edit.cause,
        True,
        f"In the second model, {edit.description}. {proof}",
        edit.advice,
        trials=trials,
        replays={edit.part.key: result} if forward and result is not None else {},
        vary=edit.vary if forward and edit.variants else None,
    )


def _from_repair(span: Span, repair: Finding) -> Finding:
    """`repair` is about the second model's nodes: it says how they would have to behave to be right."""
    graph = span.second.side.graph
    ops = listing([shorten(graph.nodes[index].op) for index in repair.nodes], 3)
    families = {graph.nodes[index].family for index in repair.nodes}
    nodes = [node for node in span.nodes if node.family in families] or blamed(span)
    summary = (
        f"The second model's {ops} is not what the first model has. "
        f"It gives the first's tensor when it {repair.trials[0].description}."
    )
    indices = tuple(node.index for node in nodes)
    return Finding(
        indices, f"second.{repair.cause}", True, summary, ADVICE, trials=repair.trials, other_nodes=repair.nodes
    )


def _unexplained(span: Span, searched: Finding | None) -> Finding:
    nodes = blamed(span)
    mine, theirs = (listing([shorten(node.op) for node in part], 4) for part in (nodes, span.second.arithmetic))
    summary = (
        f"From the same values, the second model's {theirs or 'graph'} does not give what {mine or 'the first'} does. "
        "No cause that was tried reproduces the difference."
    )
    pattern, trials = (searched.pattern, searched.trials) if searched else ("", ())
    return Finding(tuple(node.index for node in nodes), "unexplained", False, summary, ADVICE, pattern, trials=trials)


def _placed(span: Span, finding: Finding) -> Finding:
    graph = span.second.side.graph
    theirs = [graph.nodes[index] for index in finding.other_nodes] or span.second.arithmetic or span.second.nodes
    return placed(finding, span.link.key, theirs)


def placed(finding: Finding, key: str, theirs: Sequence[Node]) -> Finding:
    """`finding`, with the tensor in which it shows and the second model's nodes."""
    indices = tuple(node.index for node in theirs)
    ops = listing(list(dict.fromkeys(shorten(node.op) for node in theirs)), 3)
    where = f"; the second model's counterpart is {node_list(indices)} ({ops})" if theirs else ""
    return replace(
        finding, summary=f"{finding.summary} It shows in {shorten(key)!r}{where}.", tensors=(key,), other_nodes=indices
    )
