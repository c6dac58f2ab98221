"""Constants that differ between the two halves of a span."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from modeldbg.analysis.pairs.edits import Edit
from modeldbg.analysis.pairs.layouts import Layout, layouts
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.side import WEIGHTED, store
from modeldbg.analysis.pairs.span import Part, Span
from modeldbg.graph import Array, Node
from modeldbg.text import shorten

ADVICE = "Convert again from the first model. If the constant differs still, report it to the converter's makers."
_MOST_LAYOUTS = 6
_MOST_COMBINATIONS = 16
_MOST_CONSTANTS = 12


class Swap(NamedTuple):
    """A constant of `node`, and one of the second model that may stand for it."""

    node: Node
    link: Link
    mine: Array  # real values, both in the first model's layout
    theirs: Array
    noise: float  # how far apart rounding alone can put them

    @property
    def differs(self) -> bool:
        return not np.allclose(self.mine, self.theirs, rtol=1e-6, atol=self.noise, equal_nan=True)


def weights(span: Span) -> Iterator[Edit]:
    """Each constant exchanged for its counterpart, in each layout, and then all of them at once."""
    theirs = _constants(span.second)
    options = [
        [swap for other in theirs for swap in _swaps(span, node, key, other)]
        for key, node in _constants(span.first).items()
    ]
    options = [sorted(swaps, key=_distance)[:_MOST_LAYOUTS] for swaps in options if swaps]
    for swap in sorted((swap for swaps in options for swap in swaps if swap.differs), key=lambda swap: swap.mine.size):
        yield from _edits(span, [swap])
    for key, node in _constants(span.first).items():
        yield from _lost(span.first, node, key)
    for chosen in islice(product(*options), _MOST_COMBINATIONS):
        changed = [swap for swap in chosen if swap.differs]
        if len(changed) > 1 and len({swap.link.other_key for swap in chosen}) == len(chosen):
            yield from _edits(span, changed)


def _constants(part: Part) -> dict[str, Node]:
    """The constants that are real numbers, with the node that reads each."""
    side = part.side
    found = {
        key: node
        for node in part.nodes
        if node.family != "quantise"
        for key in node.inputs
        if key and side.is_constant(key)
    }
    real = (k for k in found if side.graph.tensors[k].real(np.asarray(side.constant(k))).dtype.kind == "f")
    return {key: found[key] for key in islice(real, _MOST_CONSTANTS)}


def _swaps(span: Span, node: Node, key: str, other_key: str) -> Iterator[Swap]:
    first, second = span.sides
    tensor, other = first.graph.tensors[key], second.graph.tensors[other_key]
    mine, theirs = first.constant(key), second.constant(other_key)
    options: Sequence[Layout] = layouts(mine.shape, theirs.shape) if mine.size else ()
    for layout in options[: 2 * _MOST_LAYOUTS]:
        real = tensor.real(mine).astype(np.float32), layout.to_first(other.real(theirs)).astype(np.float32)
        noise = float(np.ptp(real[0])) / 250 if first.noisy or second.noisy else 0.0
        yield Swap(node, Link(tensor, other, layout, (mine.dtype, theirs.dtype)), *real, noise)


def _lost(part: Part, node: Node, key: str) -> Iterator[Edit]:
    """A bias may have no counterpart at all."""
    value = part.side.constant(key)
    if _kind(node, key, value) == "bias":
        zeros = store(np.zeros(value.shape, np.float32), part.side.graph.tensors[key], value.dtype)
        yield Edit("bias.dropped", f"{shorten(node.op)} has lost its bias", ADVICE, part, [node], given={key: zeros})


def _kind(node: Node, key: str, value: Array) -> str:
    vector = node.inputs.index(key) > 1 and value.size in (1, *value.shape)
    return "constant" if node.family not in WEIGHTED else "bias" if vector else "weights"


def _distance(swap: Swap) -> float:
    return float(np.nan_to_num(np.abs(swap.mine - swap.theirs)).mean())


def _edits(span: Span, swaps: Sequence[Swap]) -> Iterator[Edit]:
    """In both directions, since a quantised constant may not have the range for the other's values."""
    first, second = span.sides
    swaps = sorted(swaps, key=lambda swap: -swap.mine.size)
    described = [_describe(swap) for swap in swaps]
    cause, description = described[0][0], ", and ".join(text for _, text in described[:3])
    nodes = list(dict.fromkeys(swap.node for swap in swaps))
    taken = {swap.link.key: swap.link.to_first(second.constant(swap.link.other_key)) for swap in swaps}
    yield Edit(cause, description, ADVICE, span.first, nodes, given=taken)
    if any(swap.link.tensor.quantisation for swap in swaps):
        restored = {swap.link.other_key: swap.link.to_second(first.constant(swap.link.key)) for swap in swaps}
        yield Edit(cause, description, ADVICE, span.second, nodes, given=restored)


def _describe(swap: Swap) -> tuple[str, str]:
    mine, theirs, node = swap.mine, swap.theirs, swap.node
    kind = _kind(node, swap.link.key, mine)
    subject = f"{shorten(node.op)}'s {kind} {'are' if kind == 'weights' else 'is'}"

    def close(a: Array, b: Array) -> bool:
        return bool(np.allclose(a, b, rtol=1e-4, atol=2 * swap.noise))

    if not theirs.any():
        return f"{kind}.dropped", f"{subject} lost (all zeros)"
    axes = [axis for axis, size in enumerate(mine.shape) if size > 1]
    for flipped in (*combinations(axes, 1), *combinations(axes, 2)):
        if close(np.flip(mine, flipped), theirs):
            return f"{kind}.flipped", f"{subject} flipped along axes {list(flipped)}"
    if mine.size > 1 and close(np.sort(mine, None), np.sort(theirs, None)):
        return f"{kind}.permuted", f"{subject} the same values in another order, as a wrong transpose leaves them"
    for axis in (None, *(axes if len(axes) > 1 else ())) if mine.size > 1 else ():
        over = tuple(other for other in range(mine.ndim) if other != axis)
        factor = (mine * theirs).sum(over, keepdims=True) / np.maximum((mine * mine).sum(over, keepdims=True), 1e-30)
        if close(mine * factor, theirs):
            how = "scaled channel by channel, as by a BatchNorm that is folded twice or not at all"
            return f"{kind}.scaled", f"{subject} {f'multiplied by {factor.item():.4g}' if axis is None else how}"
    gap = np.abs(mine - theirs)
    changed = np.count_nonzero(~(gap <= swap.noise + 1e-6 * np.abs(mine)))
    return f"{kind}.changed", f"{subject} different ({changed:,} of {mine.size:,} values, by up to {gap.max():.3g})"
