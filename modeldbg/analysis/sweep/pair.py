"""Screening two models on one input.

The first model's nodes between two matches are replayed on the second's own values. An error within what the declared
types explain, as measured once, agrees. Anything else sends that input to the full judging of a comparison.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modeldbg.analysis.metrics import Metrics, measure
from modeldbg.analysis.pairs import Link, Matching, Runs, kinship
from modeldbg.analysis.pairs.dither import WIDTH, Band
from modeldbg.analysis.pairs.judging import judge_links
from modeldbg.analysis.pairs.side import Side, store
from modeldbg.analysis.pairs.span import Links, Part, Span, difference, is_rounding
from modeldbg.analysis.precision import clipped_share
from modeldbg.analysis.results import silent
from modeldbg.analysis.sweep.sample import WHOLE, Level, Sample
from modeldbg.graph import Array, Node, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.interpreter import NodeError
from modeldbg.kernels.memory import blocks, contiguous, empty

_MUCH_CLIPPED, _FEWEST_CLIPPED = 0.05, 8  # a share and a count, from which a range is worth a closer look


@dataclass(frozen=True)
class Noise:
    """A match's band, as measured on one input."""

    step: float  # between neighbouring values of the result
    response: Metrics  # to rounded weights and inner tensors
    peak: float  # of the tensor on that input
    floating: bool  # whether the step grows with the values

    def explains(self, error: Metrics, size: int) -> bool:
        # Fainter values carry less noise, and a fault in them must not hide behind that of louder ones.
        share = min(1.0, error.peak / self.peak) if self.peak else 1.0
        step, width = self.step * (share if self.floating else 1.0), WIDTH * share
        # Only one side is rounded here, which leaves half a step at most.
        typical = min(0.5, 0.35 + 0.6 / math.sqrt(max(size, 1))) * step + width * self.response.rmse
        largest = 1.01 * step + width * self.response.max_abs
        return error.comparable and not error.non_finite and error.max_abs <= largest and error.rmse <= typical


@dataclass(frozen=True)
class Guide:
    """What is worked out on one input, and sent to every worker so that all judge alike."""

    matching: Matching
    noise: Mapping[str, Noise]  # by the second model's key


# For each match, the places in the first model that answer for it, and the second's nodes that lead to it.
Reach = Sequence[tuple[list[int], Sequence[Node]]]


def make_guide(runs: Runs) -> Guide:
    matching = runs.matching
    if kinship.unrelated(runs):
        return Guide(_portable(replace(matching, inner=[], outputs=[])), {})
    noise = _noise(runs)
    if not Screen(runs, noise).measure(runs, Sample.blank(len(runs.first.graph.nodes))):
        # Judging drops the matches that turn out to be false.
        sound = {standing.link for standing in judge_links(runs, silent)}
        if not sound.issuperset(matching.inner):
            matching = replace(matching, inner=[link for link in matching.inner if link in sound])
            noise = _noise(replace(runs, matching=matching))
    return Guide(_portable(matching), noise)


class Screen:
    """What follows from a matching and the shapes alone, kept for every input that it fits."""

    def __init__(self, runs: Runs, noise: Mapping[str, Noise]) -> None:
        spans = _spans(runs)
        last = {link: span for span in spans for link in (span.link, *span.sources)}
        self._stages = [
            _Stage(span, noise.get(span.link.other_key), [k for k in (span.link, *span.sources) if last[k] is span])
            for span in spans
        ]
        self._links = Links(runs.matching.links)

    def run(self, runs: Runs, sample: Sample) -> Reach:
        first = runs.first
        if self.measure(runs, sample):
            reach = [(_places(first, stage.link, stage.nodes), stage.other_nodes) for stage in self._stages]
            sample.flag([place for places, _ in reach for place in places], Level.AGREES)
        else:
            standings = judge_links(runs, silent)
            reach = [(_places(first, s.link, s.nodes), s.other_nodes) for s in standings]
            for standing, (places, _) in zip(standings, reach, strict=True):
                level = Level.SLIGHT if standing.status == "agree" and standing.band else Level.of(standing.status)
                sample.flag(places, level)
        for node in reversed(first.graph.order):
            if node in first.constant_nodes and any(sample.levels[n.index] for n in first.graph.children(node)):
                sample.flag(node.index, Level.AGREES)  # a weight is checked through the nodes that use it
            elif node in first.plan.borrowed and sample.levels[node.index] == Level.AGREES:
                sample.levels[node.index] = Level.UNCHECKED
        whole = {link.key for link in runs.matching.outputs}.issuperset(first.graph.outputs) and not runs.second.failure
        sample.flag(WHOLE, Level.AGREES if whole else Level.DOUBT)
        return reach

    def measure(self, runs: Runs, sample: Sample) -> bool:
        """Enter every match's errors. True if all plainly agree."""
        plain, theirs = True, _Real(runs.second)
        for stage in self._stages:
            plain &= stage.enter(runs, self._links, theirs, sample)
            for link in stage.spent:
                theirs.pop(link, None)
        return plain


class _Real(dict[Link, Array]):
    """The second model's tensors in real numbers, laid out as the first's."""

    def __init__(self, second: Side) -> None:
        self._stored = second.values

    def __missing__(self, link: Link) -> Array:
        stored, grid = self._stored[link.other_key], link.other.quantisation
        if grid and grid.per_tensor and stored.dtype.kind in "iu" and stored.itemsize <= 2:
            stored = contiguous(link.layout.to_first(stored))
            real, zero, scale = empty(stored.shape, np.float32), grid.zero_point.item(), grid.scale.item()
            for into, part in blocks(real, stored):
                into[:] = part
                into -= zero
                into *= scale
        else:
            real = link.layout.to_first(link.other.real(stored))
        self[link] = real
        return real


class _Stage:
    """A span, without the values of the input that it was laid out on."""

    def __init__(self, span: Span, noise: Noise | None, spent: list[Link]) -> None:
        (first, second), self.link = span.sides, span.link
        self.nodes, self.other_nodes, self.noise, self.spent = span.nodes, span.other_nodes, noise, spent
        sources, made = {s.key: s for s in span.sources}, {key for node in span.nodes for key in node.writes}
        reads = {key for node in span.nodes for key in node.reads if key not in made and not first.is_constant(key)}
        # None if the two halves start from different views of a tensor.
        self.sources = [sources[key] for key in reads] if span.nodes and reads <= sources.keys() else None
        grid = second.grid(span.link.other_key)
        self.grid = None if grid is None else second.graph.tensors[grid]
        self.ends = None if grid is None else _clipping_ends(second.graph.tensors[grid], second.values[grid].dtype)

    def enter(self, runs: Runs, links: Links, theirs: _Real, sample: Sample) -> bool:
        first, second, link = runs.first, runs.second, self.link
        mine = first.values[link.key]
        clipped = self._clipped(second)
        if link.same_type:
            local = accumulated = difference(link, mine, second.values[link.other_key])
        else:
            local = accumulated = measure(link.tensor.real(mine), theirs[link])
        # Nothing is made here if nothing has gathered by here.
        if not (plain := is_rounding(first, link.key, mine, accumulated)):
            try:
                local = self._local(runs, links, theirs, bool(clipped))
            except NodeError:
                return False
            plain = bool(self.noise and self.noise.explains(local, mine.size)) or is_rounding(
                first, link.key, mine, local
            )
        if maker := first.graph.producer.get(link.key):
            sample.enter(maker.index, local, accumulated, clipped)
        if clipped and clipped > max(_MUCH_CLIPPED, _FEWEST_CLIPPED / mine.size):
            sample.flag(WHOLE, Level.SLIGHT)
            sample.enter(WHOLE, None, None, clipped)
        return plain

    def _local(self, runs: Runs, links: Links, theirs: _Real, clipped: bool) -> Metrics:
        link = self.link
        if self.sources is None:
            return Span(runs.first, runs.second, link, links).metrics
        fed = {source.key: store(theirs[source], source.tensor, source.dtypes[0]) for source in self.sources}
        mine = link.tensor.real(Part(runs.first, self.nodes, link.key, fed).value)
        if clipped and self.grid and self.ends:  # which has a figure of its own
            ends = self.grid.real(np.array(self.ends)).tolist()
            low, high = min(ends[0], 0) or -math.inf, max(ends[-1], 0) or math.inf
            mine = np.clip(mine, low, high, out=empty(mine.shape, np.result_type(mine, np.float32)))
        return measure(mine, theirs[link])

    def _clipped(self, second: Side) -> float | None:
        if self.grid is None:
            return None
        stored = second.values[self.grid.key]
        if self.ends is None:
            return clipped_share(self.grid, stored)
        return sum(int(np.count_nonzero(stored == end)) for end in self.ends) / max(stored.size, 1)


def _places(first: Side, link: Link, nodes: Sequence[Node]) -> list[int]:
    """Where only the second model does anything, the node that made the value answers for it."""
    maker = first.graph.producer.get(link.key)
    return [node.index for node in nodes] or [maker.index if maker else WHOLE]


def _clipping_ends(tensor: Tensor, dtype: np.dtype[np.generic]) -> list[int] | None:
    """The ends of a plain range that clip. One that does an activation's work does not, and both models need it."""
    if not tensor.quantisation or not tensor.quantisation.per_tensor or dtype.kind not in "iu":
        return None
    return [end for end in integer_range(dtype) if clipped_share(tensor, np.array([end], dtype))]


def _spans(runs: Runs) -> list[Span]:
    links, ends = Links(runs.matching.links), (*runs.matching.inner, *runs.matching.outputs)
    ordered = sorted(ends, key=lambda link: runs.second.place(link.other_key))
    return [Span(runs.first, runs.second, link, links) for link in ordered]


def _noise(runs: Runs) -> dict[str, Noise]:
    found = {}
    for span in _spans(runs) if runs.first.noisy or runs.second.noisy else ():
        if any(node.family == "random" for node in (*span.nodes, *span.other_nodes)):
            continue
        try:
            band = Band(span)
        except NodeError:
            continue
        band.excess(Metrics(comparable=False))  # which no noise explains, so all of it is measured
        grids = (
            part.side.graph.tensors[grid] for part in (span.first, span.second) if (grid := part.side.grid(part.key))
        )
        floating = any(tensor.quantisation is None for tensor in grids)
        found[span.link.other_key] = Noise(band.step, band.noise, span.metrics.peak, floating)
    return found


def _portable(matching: Matching) -> Matching:
    """Without what only the process that read the files can use."""

    def bare(links: Sequence[Link]) -> list[Link]:
        tensors = ([replace(t, load=None, details={}) for t in (link.tensor, link.other)] for link in links)
        return [replace(link, tensor=a, other=b) for link, (a, b) in zip(links, tensors, strict=True)]

    return Matching(
        replace(matching.feed, links=bare(matching.feed.links)), bare(matching.inner), bare(matching.outputs)
    )
