"""The nodes of both models that lie between matched tensors, fed the same values."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from modeldbg.analysis.metrics import Metrics, measure
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.side import Side, activation_bounds, store
from modeldbg.analysis.region import Region
from modeldbg.analysis.tolerance import allowance
from modeldbg.graph import Array, Node, Tensor, Value, overlay
from modeldbg.graph.structure import WEIGHTED
from modeldbg.interpreter import Vary, replay

SLIGHT = 30.0  # times float32 rounding
_OFTEN = 0.02  # of the elements; a range also starts at 0 if calibration happened to see nothing below


@dataclass(frozen=True, eq=False)
class Part:
    """One model's half of a span: `nodes` make `key`, reading `fed` in place of the values of the model's own run."""

    side: Side
    nodes: Sequence[Node]
    key: str
    fed: Mapping[str, Value] = field(repr=False)

    @property
    def tensor(self) -> Tensor:
        return self.side.graph.tensors[self.key]

    @property
    def given(self) -> Mapping[str, Value]:
        return overlay(self.fed, self.side.values)

    @cached_property
    def value(self) -> Array:
        return self.run() if self.fed else self.side.values[self.key]

    def run(self, vary: Vary | None = None, given: Mapping[str, Value] | None = None) -> Array:
        fed = overlay({**self.fed, **(given or {})}, self.side.values)
        return replay(self.side.plan, self.nodes, fed, vary=vary)[self.key] if self.nodes else fed[self.key]

    @cached_property
    def arithmetic(self) -> list[Node]:
        return list(filter(self.side.computes, self.nodes))

    def region(self, observed: Array, slack: float = 0.0) -> Region:
        return Region(self.side.plan, self.nodes, self.given, {self.key: observed}, slack={self.key: slack})


class Links:
    """The matches that are still believed, by the keys of either model."""

    def __init__(self, links: Iterable[Link]) -> None:
        self.by_other = {link.other_key: link for link in links}
        self.by_key: dict[str, set[Link]] = defaultdict(set)
        for link in self.by_other.values():
            self.by_key[link.key].add(link)

    def remove(self, link: Link) -> None:
        del self.by_other[link.other_key]
        self.by_key[link.key].discard(link)


class Span:
    """What leads to `link` from the other links, apart from those that are `skipped`."""

    def __init__(self, first: Side, second: Side, link: Link, links: Links, skipped: Container[Link] = ()) -> None:
        self.link, self.sides = link, (first, second)

        def is_source(key: str) -> bool:
            return key in links.by_other and links.by_other[key] not in skipped

        self.other_nodes = second.behind(link.other_key, is_source)
        reads = dict.fromkeys(key for node in self.other_nodes for key in node.reads)
        self.sources = [links.by_other[key] for key in filter(is_source, reads)]
        fed, inside = {source.key for source in self.sources}, set(self.other_nodes)
        roots, end = {first.root(key) for key in fed}, second.place(link.other_key)

        def is_start(key: str) -> bool:
            """Both halves must start at the same place, so not at what the second makes on its way, or later."""
            others = (k.other_key for k in links.by_key.get(key, ()) if k not in skipped)
            earlier = (second.place(k) < end and second.graph.producer.get(k) not in inside for k in others)
            return key in fed or key in roots or any(earlier)

        self.nodes = [] if link.key in fed or link.key in roots else first.behind(link.key, is_start)

    @cached_property
    def mirrored(self) -> dict[Link, list[str]]:
        """The sources that the second model rounds, each with the first half's inputs that have its values."""
        first, second = self.sides
        reads = {key for node in self.nodes for key in node.reads} if self.nodes else {self.link.key}
        reads -= {key for node in self.nodes for key in node.writes}
        coarse = (source for source in self.sources if source.other_key in second.coarse and not source.same_type)
        found = {source: [key for key in reads if first.root(key) == first.root(source.key)] for source in coarse}
        return {source: keys for source, keys in found.items() if keys}

    @cached_property
    def first(self) -> Part:
        """Its inputs are rounded and clipped as the second model's are, so that only new errors show."""
        (first, second), fed = self.sides, {}
        for source, keys in self.mirrored.items():
            for key in keys:
                tensor, value = first.graph.tensors[key], first.values[key]
                fed[key] = store(second.rounded(tensor.real(value), source.other_key), tensor, value.dtype)
        return Part(first, self.nodes, self.link.key, fed)

    @cached_property
    def second(self) -> Part:
        first, second = self.sides
        fed = {source.other_key: source.to_second(first.values[source.key]) for source in self.sources}
        return Part(second, self.other_nodes, self.link.other_key, fed)

    @cached_property
    def metrics(self) -> Metrics:
        """The error made here."""
        return self.gap(self.first.value, self.second.value)

    def gap(self, mine: Array, theirs: Array) -> Metrics:
        """Between results of the two parts, apart from what either model's type for the result cannot hold."""
        (first, second), link = self.sides, self.link
        if mine.shape != link.layout.shape or theirs.shape != link.layout.other_shape:
            return Metrics(comparable=False)
        if link.same_type and (link.tensor.quantisation or not (first.grid(link.key) or second.grid(link.other_key))):
            return difference(link, mine, theirs)
        mine, theirs = link.tensor.real(mine), link.layout.to_first(link.other.real(theirs))
        held = [second.rounded(mine, link.other_key), first.rounded(theirs, link.key)]
        for place, (part, real) in enumerate(((self.first, mine), (self.second, theirs))):
            if bounds := self.lacking_activation(part):
                held[place] = np.where((real < bounds[0]) | (real > bounds[1]), real, held[place])
        return measure(held[0], held[1])

    def lacking_activation(self, part: Part) -> tuple[float, float] | None:
        """The bounds of a ReLU that the other half has as its quantised range, if `part` often goes past them."""
        other = self.second if part is self.first else self.first
        grid, side = other.side.grid(other.key), part.side
        sums = (n.family in WEIGHTED or sum(map(side.is_real, n.reads)) > 1 for n in part.arithmetic)
        if grid is None or not any(sums) or side.is_activated_later(part.key):
            return None
        low, high = activation_bounds(other.side.graph.tensors[grid], other.side.dtypes[grid])
        if math.isinf(low):
            return None
        real = part.tensor.real(part.value)
        margin = 0.02 * float(np.abs(real).max())
        return (low, high) if np.mean(real < low - margin) > _OFTEN or real.max() > high + margin else None


def difference(link: Link, mine: Array, theirs: Array) -> Metrics:
    """Between a value of each model, in real units."""
    if link.same_type:
        return measure(mine, link.layout.to_first(theirs), link.tensor.quantisation)
    return measure(link.tensor.real(mine), link.layout.to_first(link.other.real(theirs)))


def is_rounding(side: Side, key: str, value: Array, metrics: Metrics, times: float = 1.0) -> bool:
    """Whether an error in `value` is no more than float32 arithmetic explains."""
    if metrics.identical or value.dtype not in (np.float32, np.float64) or not metrics.measurable:
        return metrics.identical
    narrow = value.astype(np.float32, copy=False)
    return metrics.max_abs <= times * allowance(side.graph, key, narrow, metrics, direct=False).absolute
