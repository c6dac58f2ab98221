"""Which nodes cost the most, and the fewest to leave in float, both by replay."""

import heapq
import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from modeldbg.analysis.precision.figures import TensorFigures
from modeldbg.analysis.precision.outputs import Outputs, pooled, worst
from modeldbg.analysis.precision.sources import Source, holders_of
from modeldbg.analysis.results import Progress
from modeldbg.graph import Model, Node

_FIRST, _DRAWS = 3, 6
_FEW = 12  # a group no larger is measured node by node


@dataclass(frozen=True)
class Ranked:
    """What one node's rounding costs. A figure is None if time ran out before it was measured."""

    node: int
    op: str
    name: str
    gain: float | None  # the share of the output error that goes away when it alone is left in float
    alone: float | None  # the output error when it alone is narrow


@dataclass(frozen=True)
class Keep:
    """Nodes to leave in float. `names` are as the format's quantiser takes them, and `error` is what would remain."""

    nodes: Sequence[int]
    names: Sequence[str]
    error: float
    minimal: bool = True  # whether leaving out each of them was tried


def quantiser_name(model: Model, node: Node) -> str:
    """ONNX Runtime's quantiser knows a node by its name in the float model, and TFLite's by its output's name."""
    if model.format != "onnx":
        return model.graph.tensors[node.writes[0]].name if node.writes else ""
    return node.name.removesuffix("_quant") if node.op.startswith("Q") or node.op.endswith("Integer") else node.name


class Ranking:
    """`cures` are sets of roundings that are only worth removing together."""

    def __init__(
        self,
        outputs: Outputs,
        tensors: Mapping[str, TensorFigures],
        cures: Sequence[Sequence[Source]],
        progress: Progress,
    ) -> None:
        self.outputs, self.study, self.cures, self.progress = outputs, outputs.study, cures, progress
        self.owned: dict[Node, list[Source]] = {}
        for source in self.study.sources:
            local = tensors[source.key].local if source.kind == "made" else None
            if not (local and local.identical):  # a reshape, say, rounds nothing that was not rounded already
                self.owned.setdefault(source.owner, []).append(source)
        noise = {key: 10 ** (-max(t.sqnr, 0) / 20) for key, t in tensors.items()}
        # `alone`, or its share of a group's. Until one is measured, a trace of the node's own noise breaks ties.
        self.guess = {node: 1e-9 * max(noise.get(s.key, 0) for s in own) for node, own in self.owned.items()}

    def freed(self, node: Node) -> list[Source]:
        """What goes when a node is left in float: its own roundings, and those that would only repeat them."""
        study, own = self.study, self.owned[node]
        later = (key for source in own if source.kind == "made" for key in study.wiring.onwards(source.key))
        cured = (source for cure in self.cures if cure[0] in own for source in cure)
        return [*own, *(study.by_key[key] for key in later), *cured]

    def rank(self, seconds: float) -> list[Ranked]:
        """Groups of nodes are measured first and the costliest is split, so that the worst are reached in time."""
        outputs, study, order = self.outputs, self.study, count()
        deadline, alone, gain = time.thread_time() + seconds, dict[Node, float](), dict[Node, float]()
        # The faulty and the noisiest come first: a very large model leaves time for little else.
        faulty = (cure[0].owner for cure in self.cures if cure[0].owner in self.owned)
        first = list(dict.fromkeys([*faulty, *heapq.nlargest(_FIRST, self.owned, self.guess.__getitem__)]))[:_FEW]
        rest = [node for node in self.owned if node not in first]
        heap = [(-math.inf, next(order), nodes) for nodes in (*([node] for node in first), rest) if nodes]
        while heap and time.thread_time() < deadline:
            self.progress("Ranking nodes", len(alone) + len(gain), 2 * len(self.owned))
            nodes = heapq.heappop(heap)[2]
            if len(nodes) == 1 and nodes[0] in alone:
                gain[nodes[0]] = self._gain(nodes[0])
                continue
            size = 1 if len(nodes) <= _FEW else math.ceil(len(nodes) / 4)
            for part in (nodes[start : start + size] for start in range(0, len(nodes), size)):
                if time.thread_time() >= deadline:
                    break
                errors = outputs.replayed(study.only, (source for node in part for source in self.owned[node]))
                each = pooled(errors) / math.sqrt(len(part))  # independent errors add up as squares
                self.guess.update(dict.fromkeys(part, each))
                alone.update({part[0]: worst(errors)} if len(part) == 1 else {})
                if part[0] in first:
                    gain[part[0]] = self._gain(part[0])
                else:
                    heapq.heappush(heap, (-each, next(order), part))

        # Any change makes later nodes round differently. The gains below zero show how much of a gain is such luck.
        luck = 0.005 + 2 * max([0.0, *(-share for share in gain.values())])

        def place(node: Node) -> tuple[float, ...]:
            return -gain[node] if gain.get(node, 0) > luck else 0, node not in alone, -self.guess[node]

        return [
            Ranked(node.index, node.op, quantiser_name(study.model, node), gain.get(node), alone.get(node))
            for node in sorted(self.owned, key=place)
        ]

    def _gain(self, node: Node) -> float:
        whole = pooled(self.outputs.errors(self.study.simulated))
        return 1 - pooled(self.outputs.replayed(self.study.without, self.freed(node))) / whole if whole else 0.0

    def keep(self, budget: float | None, seconds: float) -> Keep:
        """The nodes that cure the faults, and then those that bring the error within `budget`."""
        study = self.study

        @cache
        def error(left: frozenset[int]) -> float:
            self.progress("Choosing nodes to keep in float", 0, 0)
            spared = [source for source in study.sources if source.holders <= left]
            if not left:
                return worst(self.outputs.errors(study.narrow))
            # One replay would pick a list that is merely lucky, and a runtime's own rounding would undo the luck.
            draws = range(_DRAWS if self.outputs.chancy else 1)
            errors = [worst(self.outputs.replayed(partial(study.without, draw=draw), spared)) for draw in draws]
            return math.hypot(*errors) / math.sqrt(len(errors))

        needed = holders_of(source for cure in self.cures for source in cure)
        if budget is None or error(needed) <= budget:
            return self._keep(needed, error(needed), True)
        order, ends = dict.fromkeys(needed), []
        for sources in (*map(self.freed, sorted(self.owned, key=lambda node: -self.guess[node])), study.sources):
            order.update(dict.fromkeys(sorted(holders_of(sources))))
            ends.append(len(order))
        nodes = list(order)
        # Each replay rounds a little differently, so the error does not fall steadily; the end is always checked.
        place = bisect_left(ends, True, 0, len(ends) - 1, key=lambda end: error(frozenset(nodes[:end])) <= budget)
        chosen, deadline = frozenset(nodes[: ends[place]]), time.thread_time() + seconds
        latest_first = nodes[len(needed) :][::-1]
        while True:
            before = chosen
            for index in (index for index in latest_first if index in before):
                if time.thread_time() >= deadline:
                    return self._keep(chosen, error(chosen), False)
                if error(chosen - {index}) <= budget:
                    chosen -= {index}
            if chosen == before:
                return self._keep(chosen, error(chosen), True)

    def _keep(self, left: Iterable[int], error: float, minimal: bool) -> Keep:
        model, nodes = self.study.model, sorted(left)
        names = (quantiser_name(model, model.graph.nodes[index]) for index in nodes)
        return Keep(nodes, list(dict.fromkeys(filter(None, names))), error, minimal)
