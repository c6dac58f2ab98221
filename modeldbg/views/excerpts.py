"""Which tensor values a report keeps, and how much of each fits in its budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from modeldbg.errors import ModeldbgError
from modeldbg.graph import Graph
from modeldbg.interpreter import Plan
from modeldbg.views.planes import Window, cut, plane_size, whole_plane
from modeldbg.views.source import Opened, Ref, Source
from modeldbg.views.subject import Subject
from modeldbg.views.wire import Json

# The most that one excerpt takes before compression, in bytes.
FAULTY, END, OTHER = 2_400_000, 900_000, 40_000
MOST_OTHERS = 1500
MOST_EXPLAINED = 12  # each takes several replays
THUMBNAIL, MOST_THUMBNAILS = 32, 16
CLOSE_UP = 48  # the side of the exact patch around the worst element, where its slice is too large to keep
_CONSTANTS_ARE_SETTINGS = ("resize", "pool", "reduce", "selection")


@dataclass(frozen=True)
class Wish:
    """A tensor worth keeping, and the most bytes worth spending on it."""

    ref: Ref
    most: int
    explained: bool = False  # with the arithmetic of its worst element


def wishes(subject: Subject) -> list[Wish]:
    """The most telling first: faulty tensors, the model's ends and what faulty nodes read, then the rest."""
    graph = subject.plan.model.graph
    checks = subject.comparison.checks if subject.comparison else ()
    doubted = [index for index, check in enumerate(checks) if check.status == "inconclusive"]
    blamed = [graph.nodes[index] for index in (*(i for f in subject.findings for i in f.nodes), *doubted)]
    faulty = [key for key in map(subject.tensor_of, subject.findings) if key is not None]
    faulty += [key for node in blamed for key in node.writes]
    ends = [*graph.outputs, *graph.inputs, *(key for node in blamed for key in node.reads)]
    errors = {check.tensor: check.local.relative for check in checks if check.local}
    others = sorted(graph.producer, key=lambda key: -errors.get(key, 0.0))

    found, skipped = [], weights(subject.plan, graph)
    for keys, most in ((faulty, FAULTY), (ends, END), (others, OTHER)):
        fresh = [key for key in dict.fromkeys(keys) if key not in skipped and key in subject.values]
        skipped.update(fresh)
        for key in fresh[:MOST_OTHERS]:
            bases = subject.bases(graph.index, key)
            # Others keep the accumulated error alone: their local one is rounding, and takes a replay to get.
            first, rest = (next(iter(bases), None), bases[1:]) if most == FAULTY else (min(bases, default=None), [])
            found.append(Wish(Ref(graph.index, key, first), most, key in faulty[:MOST_EXPLAINED]))
            found += [Wish(Ref(graph.index, key, basis), END) for basis in rest]
            if key in graph.outputs or most == FAULTY:
                found.append(Wish(Ref(graph.index, key, first, classes=True), END))
    return found


def weights(plan: Plan, graph: Graph) -> set[str]:
    """Constants, and tensors that only copy from them, such as the rows of an embedding."""
    found = {key for key in graph.tensors if plan.is_constant(graph, key)}
    for node in graph.order:
        if node.family in ("movement", "quantise") and node.inputs and node.inputs[0] in found:
            found.update(node.writes)
    return found


def excerpt(source: Source, wish: Wish, size: int) -> Json | None:
    """What the page needs to show a tensor, with about `size` bytes of values. None if there is nothing to keep."""
    ref = wish.ref
    opened = source.open(ref)
    if opened.sides is None:
        return None if ref.classes else opened.summary
    if ref.classes:
        return opened.summary | _values(opened, size, True) if opened.axes.channel is not None else None
    kept = opened.summary | _values(opened, size, wish.most == FAULTY)
    kept["statistics"] = source.statistics(ref, 48 if wish.most == OTHER else 96)
    if wish.explained and (accounts := _explained(source, ref, opened.summary["worst"])):
        kept["element"] = (opened.summary["worst"], accounts)
    return kept


def _values(opened: Opened, size: int, exact: bool) -> Json:
    sides = opened.sides
    assert sides is not None
    cells = max(size // sum(array.itemsize for array in sides.arrays.values()), 16)
    if math.prod(sides.shape) <= cells:
        return {"whole": dict(sides.arrays)}
    return {"tiles": [cut(sides, window) for window in _windows(opened, cells, exact)]}


def _windows(opened: Opened, cells: int, exact: bool) -> Iterator[Window]:
    """The worst slices, as finely as `cells` allows, and thumbnails of the channels that come next."""
    axes, shape, worst = opened.axes, opened.summary["shape"], opened.summary["worst"]
    height, width = plane_size(shape, axes)

    def plane(channel: int, most: int) -> Window:
        at = [channel if axis == axes.channel else index for axis, index in enumerate(worst)]
        rows = min(height, max(math.isqrt(most), most // width))
        return whole_plane(shape, axes, at, rows, most // rows)

    channels = [0] if axes.channel is None else list(dict.fromkeys([worst[axes.channel], *opened.summary["ranking"]]))
    small = min(THUMBNAIL**2, height * width)
    thumbnails = min(len(channels) - 1, MOST_THUMBNAILS, cells // 2 // small)
    cells -= thumbnails * small
    fitting = cells // (height * width)
    # Colour needs all three channels at one resolution.
    full = 3 if len(channels) == 3 and (fitting >= 3 or not exact) else min(max(fitting, 1), len(channels))
    yield from (plane(channel, max(cells // full, 1)) for channel in channels[:full])
    yield from (plane(channel, small) for channel in channels[full : full + thumbnails])
    if exact and not fitting:
        side = min(CLOSE_UP, math.isqrt(cells))
        rows, columns = min(side, height), min(side, width)
        row = 0 if axes.row is None else worst[axes.row]
        top = min(max(row - rows // 2, 0), height - rows)
        left = min(max(worst[axes.column] - columns // 2, 0), width - columns)
        yield Window(worst, axes.row, axes.column, top, left, rows, columns)


def _explained(source: Source, ref: Ref, index: list[int]) -> list[Json]:
    """The arithmetic of one element, unless that would print weights."""
    plan = source.subject.plan
    graph = plan.model.graph
    node = graph.producer.get(ref.key)
    if node is None:
        return []
    printed = node.reads[:1] if node.family in _CONSTANTS_ARE_SETTINGS else node.reads
    if not weights(plan, graph).isdisjoint(printed):
        return []
    try:
        return source.element(ref, index)
    except ModeldbgError:
        return []  # such as a node that could not be run, which the findings already say
