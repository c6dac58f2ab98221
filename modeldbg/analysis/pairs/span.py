"""The nodes of both models that lie between matched tensors, fed the same values."""

from collections import ChainMap
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from modeldbg.analysis.metrics import Metrics, measure
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.side import Side, store
from modeldbg.analysis.region import Region
from modeldbg.analysis.tolerance import allowance
from modeldbg.graph import Array, Node, Tensor, Value
from modeldbg.interpreter import Vary, replay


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
        return ChainMap(dict(self.fed), self.side.values)

    @cached_property
    def value(self) -> Array:
        return self.run() if self.fed else self.side.values[self.key]

    def run(self, vary: Vary | None = None, given: Mapping[str, Value] | None = None) -> Array:
        fed = ChainMap({**self.fed, **(given or {})}, self.side.values)
        return replay(self.side.plan, self.nodes, fed, vary=vary)[self.key] if self.nodes else fed[self.key]

    @cached_property
    def arithmetic(self) -> list[Node]:
        """The nodes that do more than rearrange or requantise values, or work out shapes."""
        side = self.side
        return [n for n in self.nodes if side.weight(n) and any(map(side.is_data, n.writes))]

    def region(self, observed: Array, slack: float = 0.0) -> Region:
        return Region(self.side.plan, self.nodes, self.given, {self.key: observed}, slack={self.key: slack})


class Span:
    """What leads to `link` from the other links. `known` are the first model's linked keys, `links` the second's."""

    def __init__(self, first: Side, second: Side, link: Link, known: Container[str], links: Mapping[str, Link]) -> None:
        self.link, self.sides = link, (first, second)
        self.other_nodes = second.behind(link.other_key, links.__contains__)
        reads = dict.fromkeys(key for node in self.other_nodes for key in node.reads)
        self.sources = [links[key] for key in reads if key in links]
        repeated = any(source.key == link.key for source in self.sources)
        self.nodes = [] if repeated else first.behind(link.key, known.__contains__)

    @cached_property
    def first(self) -> Part:
        """Its inputs are rounded and clipped as the second model's are, so that only new errors show."""
        (first, second), fed = self.sides, {}
        reads = {key for node in self.nodes for key in node.reads} if self.nodes else {self.link.key}
        made = {key for node in self.nodes for key in node.writes}
        for source in self.sources:
            if second.is_coarse(source.other_key) and not source.same_type:
                origin = first.origin.get(source.key, source.key)
                for key in (key for key in reads - made if first.origin.get(key, key) == origin):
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
        return measure(second.rounded(mine, link.other_key), first.rounded(theirs, link.key))


def difference(link: Link, mine: Array, theirs: Array) -> Metrics:
    """Between a value of each model, in real units."""
    if link.same_type:
        return measure(mine, link.layout.to_first(theirs), link.tensor.quantisation)
    return measure(link.tensor.real(mine), link.layout.to_first(link.other.real(theirs)))


def is_rounding(side: Side, key: str, value: Array, metrics: Metrics, times: float = 1.0) -> bool:
    """Whether an error in `value` is no more than float32 arithmetic explains."""
    if metrics.identical or value.dtype not in (np.float32, np.float64) or not metrics.comparable or metrics.non_finite:
        return metrics.identical
    narrow = value.astype(np.float32, copy=False)
    return metrics.max_abs <= times * allowance(side.graph, key, narrow, metrics, direct=False).absolute
