"""Selections that differ only because the candidates were tied, or nearly so."""

from collections.abc import Mapping, Sequence

import numpy as np

from modeldbg.graph import Array, Graph, Node, Value


def score_input(node: Node) -> str | None:
    """The tensor by which a selection node chooses."""
    return node.inputs[0 if _kind(node) in ("argmax", "argmin", "topk") else 1] if _kind(node) else None


def is_tie(
    graph: Graph,
    node: Node,
    inputs: Sequence[Value],
    ours: Mapping[str, Value],
    theirs: Mapping[str, Value],
    margin: float,
) -> bool:
    """Whether the suspect chose candidates whose scores are within `margin` of those that we chose."""
    if any(key not in theirs or np.shape(ours[key]) != np.shape(theirs[key]) for key in node.writes):
        return False
    try:
        mine, other = (_chosen(graph, node, inputs, [side[key] for key in node.writes]) for side in (ours, theirs))
    except (IndexError, ValueError):
        return False
    if not np.all(np.abs(mine - other) <= margin):
        return False
    if _kind(node) == "topk":
        index = theirs[node.writes[1]]
        repeated = np.any(np.diff(np.sort(index, _axis(node, inputs)), axis=_axis(node, inputs)) == 0)
        values = graph.tensors[node.writes[0]].real(theirs[node.writes[0]]).astype(np.float64)
        return not repeated and bool(np.all(np.abs(values - mine) <= margin))
    if _kind(node) == "detection":
        # A detection whose score stands alone must be the same box and class.
        gaps = np.abs(np.diff(mine, prepend=np.inf, append=mine[..., -1:]))
        alone = (gaps[..., :-1] > margin) & (gaps[..., 1:] > margin)
        return all(np.allclose(ours[key][alone], theirs[key][alone], atol=1e-4 + margin) for key in node.writes[:2])
    return True


def _kind(node: Node) -> str:
    name = node.op.lower().replace("_", "")
    return next((kind for kind in ("argmax", "argmin", "topk", "nonmaxsuppression", "detection") if kind in name), "")


def _axis(node: Node, inputs: Sequence[Value]) -> int:
    if _kind(node) == "topk":
        return int(node.attributes.get("axis", -1))
    return int(inputs[1].item()) if len(inputs) > 1 else int(node.attributes.get("axis", 0))


def _chosen(graph: Graph, node: Node, inputs: Sequence[Value], outputs: Sequence[Array]) -> Array:
    """The score of each choice in `outputs`."""
    kind, key = _kind(node), score_input(node)
    if key is None:
        raise ValueError("not a selection by score")
    if kind == "detection":
        return outputs[2].astype(np.float64)
    scores = graph.tensors[key].real(inputs[node.inputs.index(key)]).astype(np.float64)
    if kind == "nonmaxsuppression":
        return scores[tuple(outputs[0].T)] if outputs[0].ndim == 2 else scores[outputs[0]]
    index, axis = outputs[-1], _axis(node, inputs)
    return np.take_along_axis(scores, index if index.ndim == scores.ndim else np.expand_dims(index, axis), axis)
