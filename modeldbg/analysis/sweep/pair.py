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
from modeldbg.analysis.pairs.side import activation_bounds, store
from modeldbg.analysis.pairs.span import Links, Part, Span, difference, is_rounding
from modeldbg.analysis.precision import clipped_share
from modeldbg.analysis.results import silent
from modeldbg.analysis.sweep.sample import WHOLE, Level, Sample
from modeldbg.graph import Array, Node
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
        typical = min(0.5, 0.3 + 0.6 / math.sqrt(max(size, 1))) * step + width * self.response.rmse
        largest = 1.01 * step + width * self.response.max_abs
        return error.comparable and not error.non_finite and error.max_abs <= largest and error.rmse <= typical


@dataclass(frozen=True)
class Guide:
    """What is worked out on one input, and sent to every worker so that all judge alike."""

    matching: Matching
    noise: Mapping[str, Noise]  # by the second model's key


Reach = Sequence[tuple[Sequence[Node], Sequence[Node]]]  # for each match, the nodes of both models that lead to it


def make_guide(runs: Runs) -> Guide:
    matching = runs.matching
    if not kinship.unrelated(runs):
        noise = _noise(runs)
        if _Screen(runs, noise).run(Sample.blank(len(runs.first.graph.nodes))):
            return Guide(_portable(matching), noise)
        # Judging drops the matches that turn out to be false.
        sound = {standing.link for standing in judge_links(runs, silent)}
        if not sound.issuperset(matching.inner):
            runs = replace(runs, matching=replace(matching, inner=[link for link in matching.inner if link in sound]))
            noise = _noise(runs)
        return Guide(_portable(runs.matching), noise)
    return Guide(_portable(replace(matching, inner=[], outputs=[])), {})


def screen_pair(runs: Runs, guide: Guide, sample: Sample) -> Reach:
    first = runs.first
    screen = _Screen(runs, guide.noise if runs.matching is guide.matching else {})
    if screen.run(sample):
        reach = [(span.nodes, span.other_nodes) for span in screen.spans]
        sample.flag([node.index for nodes, _ in reach for node in nodes], Level.AGREES)
    else:
        standings = judge_links(runs, silent)
        reach = [(standing.nodes, standing.other_nodes) for standing in standings]
        for standing in standings:
            level = Level.SLIGHT if standing.status == "agree" and standing.band else Level.of(standing.status)
            sample.flag([node.index for node in standing.nodes] or WHOLE, level)
    for node in reversed(first.graph.order):
        if node in first.constant_nodes and any(sample.levels[n.index] for n in first.graph.children(node)):
            sample.flag(node.index, Level.AGREES)  # a weight is checked through the nodes that use it
        elif node in first.plan.borrowed and sample.levels[node.index] == Level.AGREES:
            sample.levels[node.index] = Level.UNCHECKED
    paired = {link.key for link in runs.matching.outputs}
    sample.flag(
        WHOLE, Level.AGREES if paired.issuperset(first.graph.outputs) and not runs.second.failure else Level.DOUBT
    )
    return reach


class _Screen:
    def __init__(self, runs: Runs, noise: Mapping[str, Noise]) -> None:
        self.first, self.second, self.noise, self.spans = runs.first, runs.second, noise, _spans(runs)
        self._real: dict[Link, Array] = {}
        self._last_use = {link: span for span in self.spans for link in (span.link, *span.sources)}

    def run(self, sample: Sample) -> bool:
        """Enter every match's errors. True if all plainly agree."""
        plain = True
        for span in self.spans:
            plain &= self._enter(span, sample)
            for link in (span.link, *span.sources):
                if self._last_use[link] is span:
                    self._real.pop(link, None)
        return plain

    def _enter(self, span: Span, sample: Sample) -> bool:
        first, second, link = self.first, self.second, span.link
        mine, grid = first.values[link.key], second.grid(link.other_key)
        clipped = None if grid is None else clipped_share(second.graph.tensors[grid], second.values[grid])
        if link.same_type:
            accumulated = difference(link, mine, second.values[link.other_key])
        else:
            accumulated = measure(link.tensor.real(mine), self._theirs(link))
        try:
            # Nothing is made here if nothing has gathered by here.
            local = accumulated if is_rounding(first, link.key, mine, accumulated) else self._local(span, clipped)
        except NodeError:
            return False
        if maker := first.graph.producer.get(link.key):
            sample.enter(maker.index, local, accumulated, clipped)
        if clipped and clipped > max(_MUCH_CLIPPED, _FEWEST_CLIPPED / mine.size):
            sample.flag(WHOLE, Level.SLIGHT)
            sample.enter(WHOLE, None, None, clipped)
        return is_rounding(first, link.key, mine, local) or self._is_noise(span, local)

    def _is_noise(self, span: Span, local: Metrics) -> bool:
        noise = self.noise.get(span.link.other_key)
        return noise is not None and noise.explains(local, math.prod(span.link.layout.shape))

    def _local(self, span: Span, clipped: float | None) -> Metrics:
        first, link = self.first, span.link
        sources, made = {s.key: s for s in span.sources}, {key for node in span.nodes for key in node.writes}
        reads = {key for node in span.nodes for key in node.reads if key not in made and not first.is_constant(key)}
        if not span.nodes or not reads <= sources.keys():  # the halves start from different views of a tensor
            return span.metrics
        fed = {key: store(self._theirs(sources[key]), sources[key].tensor, sources[key].dtypes[0]) for key in reads}
        mine, theirs = link.tensor.real(Part(first, span.nodes, link.key, fed).value), self._theirs(link)
        return measure(self._within_range(mine, link) if clipped else mine, theirs)

    def _theirs(self, link: Link) -> Array:
        """The second model's tensor in real numbers, laid out as the first's."""
        if link not in self._real:
            stored, grid = link.layout.to_first(self.second.values[link.other_key]), link.other.quantisation
            if grid and grid.per_tensor and stored.dtype.kind in "iu" and stored.itemsize <= 2:
                real, zero, scale = (
                    empty(stored.shape, np.float32),
                    np.float32(grid.zero_point.item()),
                    grid.scale.item(),
                )
                for into, part in blocks(real, contiguous(stored)):
                    into[:] = part
                    into -= zero
                    into *= scale
            else:
                real = link.layout.to_first(link.other.real(self.second.values[link.other_key]))
            self._real[link] = real
        return self._real[link]

    def _within_range(self, real: Array, link: Link) -> Array:
        """Clipping has a figure of its own. A limit that does an activation's work is not clipping."""
        key = self.second.grid(link.other_key) or link.other_key
        tensor, dtype = self.second.graph.tensors[key], self.second.values[key].dtype
        if not tensor.quantisation or not tensor.quantisation.per_tensor or dtype.kind not in "iu":
            return real
        ends = tensor.real(np.array(integer_range(dtype), dtype)).tolist()
        low, high = (
            end if math.isinf(bound) else math.copysign(math.inf, side)
            for end, bound, side in zip(ends, activation_bounds(tensor, dtype), (-1, 1), strict=True)
        )
        return np.clip(real, low, high, out=empty(real.shape, np.result_type(real, np.float32)))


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
