"""Constants that differ between the two halves of a span."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from modeldbg.analysis.pairs.constants import Constant, constants
from modeldbg.analysis.pairs.edits import Edit
from modeldbg.analysis.pairs.layouts import Layout, layouts
from modeldbg.analysis.pairs.span import Span
from modeldbg.graph import Array
from modeldbg.text import shorten

ADVICE = "Convert again from the first model. If the constant differs still, report it to the converter's makers."
_MOST_LAYOUTS = 6
_MOST_COMBINATIONS = 16


class Swap(NamedTuple):
    """A constant of the first model, and one of the second that may stand for it."""

    first: Constant
    second: Constant
    layout: Layout
    theirs: Array  # in the first model's layout
    noise: float  # how far apart rounding alone can put them

    @property
    def differs(self) -> bool:
        return not np.allclose(self.first.real, self.theirs, rtol=1e-5, atol=self.noise, equal_nan=True)

    @property
    def distance(self) -> float:
        """As a share of their size."""
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(np.abs(self.first.real - self.theirs).sum() / np.abs(self.first.real).sum()))


def weights(span: Span) -> Iterator[Edit]:
    """A lost bias, each constant exchanged for its counterpart in each layout, and then all of them at once."""
    mine, theirs = constants(span.first), constants(span.second)
    options: dict[tuple[int, str], list[Swap]] = {}
    for one, other in product(mine, theirs):
        if one.key or other.key:
            options.setdefault((one.node.index, one.key or one.kind), []).extend(_swaps(span, one, other))
    likely = [_likeliest(swaps) for swaps in options.values() if swaps]
    for bias in (constant for constant in mine if constant.kind == "bias" and constant.key):
        description, zeros = f"{shorten(bias.node.op)} has lost its bias", np.zeros_like(bias.real)
        yield Edit("bias.dropped", description, ADVICE, span.first, [bias.node], given=bias.replaced(zeros))
    differing = (swap for swaps in likely for swap in swaps if swap.differs)
    for swap in sorted(differing, key=lambda swap: (swap.theirs.size, bool(swap.first.key and swap.second.key))):
        yield from _edits(span, [swap])
    folded = [swaps for swaps in likely if not swaps[0].first.key]
    for chosen in islice(product(*(folded or likely)), _MOST_COMBINATIONS):
        changed = [swap for swap in chosen if swap.differs]
        if len(changed) > 1 and len({id(swap.second) for swap in chosen}) == len(chosen):
            yield from _edits(span, changed)


def _likeliest(swaps: list[Swap]) -> list[Swap]:
    """If a constant is there unchanged, no other can stand for it, but it may still be read in the wrong order."""
    swaps.sort(key=lambda swap: swap.distance)
    changed = swaps[0].differs
    return [swap for swap in swaps if changed or swap.second is swaps[0].second][:_MOST_LAYOUTS]


def _swaps(span: Span, one: Constant, other: Constant) -> Iterator[Swap]:
    noisy = any(side.noisy for side in span.sides)
    for layout in layouts(one.real.shape, other.real.shape)[: 2 * _MOST_LAYOUTS]:
        noise = float(np.ptp(one.real)) / 250 if noisy else 1e-7 * float(np.abs(one.real).max())
        yield Swap(one, other, layout, layout.to_first(other.real), noise)


def _edits(span: Span, swaps: Sequence[Swap]) -> Iterator[Edit]:
    """In both directions: a quantised constant may lack the range for the other's, and a folded one is not stored."""
    swaps = sorted(swaps, key=lambda swap: -swap.theirs.size)
    described = [_describe(swap) for swap in swaps]
    cause, description = described[0][0], ", and ".join(text for _, text in described[:3])
    nodes = list(dict.fromkeys(swap.first.node for swap in swaps))
    if forward := all(swap.first.key for swap in swaps):
        taken = {key: value for swap in swaps for key, value in swap.first.replaced(swap.theirs).items()}
        yield Edit(cause, description, ADVICE, span.first, nodes, given=taken)
    if all(swap.second.key for swap in swaps) and (not forward or span.first.side.noisy):
        restored = (swap.second.replaced(swap.layout.to_second(swap.first.real)) for swap in swaps)
        given = {key: value for entry in restored for key, value in entry.items()}
        yield Edit(cause, description, ADVICE, span.second, nodes, given=given)


def _describe(swap: Swap) -> tuple[str, str]:
    mine, theirs, kind = swap.first.real, swap.theirs, swap.first.kind
    folded = "" if swap.first.key and swap.second.key else ", with the scale and shift that follow folded in,"
    subject = f"{shorten(swap.first.node.op)}'s {kind}{folded} {'are' if kind == 'weights' else 'is'}"

    def close(a: Array, b: Array) -> bool:
        explains = np.abs(a - b).max() < np.abs(mine - theirs).max() / 3  # or a slight change would fit any story
        return bool(explains and np.allclose(a, b, rtol=2e-3, atol=2 * swap.noise))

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
