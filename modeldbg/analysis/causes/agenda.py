"""The order in which theories are tried. Each can cost a run of the whole model, so the likeliest go first."""

import heapq
import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from modeldbg.analysis.causes import harness
from modeldbg.analysis.causes.catalogue import hypotheses
from modeldbg.analysis.causes.proof import FAINT, IN_BAND, Outcome
from modeldbg.analysis.causes.theory import Case, Hypothesis, Theory
from modeldbg.analysis.metrics import as_array, same_values
from modeldbg.interpreter import NodeError, replay

if TYPE_CHECKING:
    from modeldbg.analysis.causes.search import Search

Offer: TypeAlias = tuple[Case, Hypothesis]
Placed: TypeAlias = dict[Case, Hypothesis]
_SLIGHT = 2.0**-5  # of a tensor's peak: a few roundings to bfloat16
_STACKED = 3  # the most faults that are put together
_PARTNERS = 40  # theories that are tried on top of the closest one


class Agenda:
    """Yields theories, choosing each by the outcomes that the search has so far."""

    def __init__(self, search: "Search") -> None:
        self.search = search
        self._effects: dict[Offer, int] = {}
        self._tried: set[Hashable] = set()
        self._sets: list[tuple[float, int, Placed]] = []  # a heap of those yet to be halved

    def __iter__(self) -> Iterator[Theory]:
        search, inquiry = self.search, self.search.inquiry
        fed = [key for key in inquiry.unverified if any(key in node.reads for node in search.suspects)]
        if inquiry.proven:
            yield from self._together(self._offers["usual"])
        yield from harness.theories(search.region.graph, inquiry.unverified, fed, rare=False)
        yield from self._stale_states()
        yield from self._together(self._offers["common"])
        yield from self._halved(most=40)
        yield from harness.theories(search.region.graph, inquiry.unverified, fed, rare=True)
        if not search.direct:
            yield from self._stacked()
        yield from self._halved()
        yield from self._together(self._offers["rare"])
        yield from self._halved()
        yield from self._rounded_otherwise()
        yield from self._stacked()

    @cached_property
    def _offers(self) -> dict[str, list[Offer]]:
        """Drawn up only once they are needed, since a deep graph has hundreds of thousands."""
        found, proven = defaultdict(list), self.search.inquiry.proven
        for case in self.search.cases:
            self.search.keep_time()
            for hypothesis in hypotheses(case):
                kind = "usual" if hypothesis.description in proven else "rare" if hypothesis.rare else "common"
                found[kind].append((case, hypothesis))
        # On large tensors there is time for few theories, and a slight error is most often a number format's.
        if self.search.direct and all(gap.metrics.relative < _SLIGHT for gap in self.search.before.values()):
            found["common"].sort(key=lambda offer: not offer[1].cause.startswith("precision."))
        return found

    def _stale_states(self) -> Iterator[Theory]:
        tensors = self.search.region.graph.tensors
        if self.search.stateful or any(tensors[key].variable for node in self.search.suspects for key in node.reads):
            description = "The model starts with state left over from an earlier run"
            advice = "Reset the model's variables, or make a new interpreter, before each independent input."
            for state in self.search.inquiry.earlier_states():
                yield Theory("state.stale", description, advice, state=state)

    def _together(self, offers: Sequence[Offer]) -> Iterator[Theory]:
        """Each hypothesis on all the nodes that it changes, then on all those of one op."""
        if len(self.search.cases) == 1:
            yield from (Theory.of({case: hypothesis}) for case, hypothesis in offers)
            return
        alike: dict[Hashable, Placed] = defaultdict(dict)
        for case, hypothesis in offers:
            alike[hypothesis.description, hypothesis.form].setdefault(case, hypothesis)
        # A convention that few nodes have is both quick to try and a common source of faults.
        for placed in sorted(alike.values(), key=len):
            live = {case: hypothesis for case, hypothesis in placed.items() if self._effect(case, hypothesis)}
            by_op: dict[str, Placed] = defaultdict(dict)
            for case, hypothesis in live.items():
                by_op[case.node.op][case] = hypothesis
            if live:
                yield from self._offer(live, list(by_op.values()))

    def _halved(self, most: float = math.inf) -> Iterator[Theory]:
        """Home in on single nodes, always splitting the set that moved the result most as the suspect's has moved."""
        while self._sets and (most := most - 1) >= 0:
            items = list(heapq.heappop(self._sets)[-1].items())
            yield from self._offer(dict(items[len(items) // 2 :]))
            yield from self._offer(dict(items[: len(items) // 2]))

    def _offer(self, placed: Placed, parts: Sequence[Placed] = ()) -> Iterator[Theory]:
        """One that does what another did needs no run, unless something matched and all its names should be listed."""
        theory, outcomes = Theory.of(placed), self.search.outcomes
        doing = frozenset((case, self._effect(case, hypothesis)) for case, hypothesis in placed.items())
        new = doing not in self._tried
        if new or any(match.theory.variants.keys() == placed.keys() for match in self.search.matches):
            self._tried.add(doing)
            yield theory
        if not new or len(placed) == 1:
            return
        likeness = outcomes[-1].likeness if outcomes and outcomes[-1].theory is theory else -1.0
        if len(parts) > 1 and likeness != FAINT:
            for part in parts:
                yield from self._offer(part)
        else:
            # A smaller set takes fewer runs to settle.
            heapq.heappush(self._sets, (-likeness / len(placed) ** 0.2, len(self._tried), placed))

    def _closest(self) -> list[Outcome]:
        return sorted(self.search.outcomes, key=lambda outcome: outcome.remaining)

    def _rounded_otherwise(self) -> Iterator[Theory]:
        """The suspect may both be wrong and round in its own way."""
        for outcome in self._closest()[:3]:
            if outcome.remaining < 0.8:
                for _, legal in self.search.region.noise.legal:
                    if all(match.fit == IN_BAND for match in self.search.matches):
                        yield outcome.theory.under(legal)

    def _stacked(self) -> Iterator[Theory]:
        """Several faults at once: while a theory takes much of the error away, others are tried on top of it."""
        bar = 0.97
        while not self.search.matches and (closest := self._closest()) and closest[0].remaining < bar:
            best, bar = closest[0].theory, 0.85 * closest[0].remaining
            if len(best.parts) >= _STACKED or best.grain or best.rare:
                return
            # Of each cause, the theory that was closest.
            others = {o.theory.description: o.theory for o in reversed(closest) if not o.theory.parts}
            partners = [o.theory for o in closest if others.get(o.theory.description) is o.theory]
            partners = [other for other in partners if best.combines_with(other)]
            for other in partners[:_PARTNERS]:
                if (best, other) not in self._tried and not self.search.matches:
                    self._tried.add((best, other))
                    yield best.plus(other)

    def _effect(self, case: Case, hypothesis: Hypothesis) -> int:
        """A checksum of what a hypothesis does to its node alone; 0 if it changes nothing or cannot run."""
        if (case, hypothesis) not in self._effects:
            self.search.keep_time()
            self._effects[case, hypothesis] = _checksum(case, hypothesis)
        return self._effects[case, hypothesis]


def _checksum(case: Case, hypothesis: Hypothesis) -> int:
    node = case.node
    if case.caller or node.subgraphs:
        return id(hypothesis)  # a later iteration may differ where the first does not
    try:
        made = replay(case.plan, [node], case.given, vary=lambda graph, _: hypothesis.variant, borrows=False)
    except NodeError:
        return 0
    if all(same_values(made[key], old) for key, old in zip(node.outputs, case.outputs, strict=False) if key):
        return 0
    flat = [(x.shape, np.ascontiguousarray(x).reshape(-1)) for x in map(as_array, made.values()) if x.dtype.kind != "O"]
    return 1 + abs(hash(tuple((shape, zlib.crc32(x.view(np.uint8).data)) for shape, x in flat)))
