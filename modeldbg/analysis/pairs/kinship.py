"""Telling a faulty conversion from a model that was trained apart, and from another network altogether."""

from collections import Counter
from collections.abc import Sequence

from modeldbg.analysis.metrics import as_array
from modeldbg.analysis.pairs.judging import Standing
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.results import Finding, Note
from modeldbg.graph.structure import WEIGHTED
from modeldbg.text import count

_FEWEST_LAYERS = 3


def unrelated(runs: Runs) -> Note | None:
    first, second = runs.first, runs.second
    if first.graph.inputs and not runs.matching.feed.links:
        reason = "no input of one has the size of an input of the other"
    else:
        # By structure alone, any two first layers of one size are matched.
        # So are the activations after them, by value, since each match is fed on. Only a layer's own span counts.
        links = {link.key: link for link in (*runs.matching.inner, *runs.matching.outputs)}
        alike = [key for key, link in links.items() if link.evidence == "value"]
        if any(node.family in WEIGHTED or node.subgraphs for node in first.graph.ancestors(alike, links.__contains__)):
            return None
        mine, theirs = _layer_sizes(first), _layer_sizes(second)
        # Layers come in a few usual sizes, so half may coincide. That counts only if an output's size does too.
        needed = 1 / 2 if second.failure or _output_sizes(first) & _output_sizes(second) else 2 / 3
        most = max(mine.total(), theirs.total())
        if (mine & theirs).total() >= needed * most and (most or _alike_ops(runs)):
            return None
        if second.failure and not second.ran:
            return None
        reason = "their layers differ, and none of them computes the same values"
    return Note("unrelated", f"These do not look like the same network: {reason}.")


def _layer_sizes(side: Side) -> Counter[int]:
    nodes = (node for node in side.graph.nodes if node not in side.constant_nodes)
    return Counter(weights.size for weights in map(side.weights, nodes) if weights is not None)


def _output_sizes(side: Side) -> set[int]:
    return {as_array(side.values[key]).size for key in side.graph.outputs if key in side.values}


def _alike_ops(runs: Runs) -> bool:
    """For graphs with no weights, which have little else to go by."""
    return bool(runs.matching.outputs or runs.matching.inner or runs.second.failure)


def differing_layers(first: Side, faulty: Sequence[Standing]) -> list[int]:
    """The nodes with weights in `faulty`, if those are most of the model's."""
    layers = {node for node in first.ran if first.weights(node) is not None}
    spans = [found for s in faulty if s.status != "agree" and (found := layers.intersection(s.nodes))]
    wrong = {node.index for found in spans for node in found}
    return sorted(wrong) if len(spans) >= _FEWEST_LAYERS and 2 * len(wrong) > len(layers) else []


def retrained(nodes: Sequence[int], faulty: Sequence[Standing], sample: Finding) -> Finding:
    """`sample` is the diagnosis of the first of those layers."""
    checked = "the weights of the first of them" if sample.proven else ""
    summary = (
        f"The two models have the same architecture but different weights: {count(len(nodes), 'layer')} give other "
        "results from the same values."
    )
    return Finding(
        tuple(nodes),
        "weights.different",
        False,
        summary + (f" Exchanging {checked} accounts for its difference." if checked else ""),
        "Check that both files come from the same checkpoint. Quantisation-aware training also changes every weight.",
        tensors=tuple(standing.link.key for standing in faulty),
        trials=sample.trials,
        other_nodes=tuple(node.index for s in faulty for node in s.other_nodes if node.family in WEIGHTED),
    )
