"""Replaying a region under theories, cheapest and likeliest first, within a time budget."""

import math
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from modeldbg.analysis.causes import harness
from modeldbg.analysis.causes.cases import record_cases
from modeldbg.analysis.causes.catalogue import hypotheses
from modeldbg.analysis.causes.proof import IN_BAND, Outcome, weigh
from modeldbg.analysis.causes.theory import Case, Hypothesis, Theory
from modeldbg.analysis.judging import gaps
from modeldbg.analysis.metrics import as_array
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Progress, silent
from modeldbg.graph import Value, overlay
from modeldbg.interpreter import NodeError, Vary, replay

SECONDS = 30.0
_USUAL = 3  # once a cause has been proven this often, a further match for it ends the search


@dataclass
class Inquiry:
    """What the searches of one comparison share."""

    suspect: str = "the suspect"
    seconds: float = SECONDS
    progress: Progress = silent
    unverified: Mapping[str, Value] = field(default_factory=dict)  # inputs that the suspect's app prepared for itself
    earlier_states: Callable[[], Iterable[Mapping[Any, Value]]] = tuple  # the variables that earlier runs would leave
    proven: Counter[str] = field(default_factory=Counter)  # by description

    @cached_property
    def deadline(self) -> float:
        return time.monotonic() + self.seconds


class Search:
    """After `run`, `outcomes` has every theory that changed the result, and `complete` says that none was left out."""

    def __init__(self, region: Region, inquiry: Inquiry) -> None:
        self.region, self.inquiry, self.differing = region, inquiry, region.judgement.differing
        self.suspects = region.behind(self.differing)
        self.baseline, cases = record_cases(region)
        blamed = set(self.suspects)
        self.cases = [case for case in cases if (case.caller or case.node) in blamed]
        self.before = gaps(region, region.expected)
        self.direct = all(region.is_direct(key) for key in self.differing)
        self.stateful = any(node.family == "state" for node in region.nodes)
        self.outcomes: list[Outcome] = []
        self.complete = True

    def run(self) -> None:
        inquiry, started = self.inquiry, time.monotonic()
        # However little time is left, a cause that is proven elsewhere gets its turn.
        deadline = max(inquiry.deadline, started + 0.05)
        for count, theory in enumerate(self._theories()):
            inquiry.progress(f"Trying causes for {self.suspects[-1]}", count, 0)
            if (outcome := self._try(theory)) and outcome.matched:
                if inquiry.proven[theory.description] >= _USUAL:
                    return
                if not self.direct:
                    # Look a little further, in case another cause fits as well.
                    deadline = min(deadline, time.monotonic() + 0.5 + (time.monotonic() - started) / 4)
            if time.monotonic() > deadline:
                self.complete = False
                return
        for theory, besides in self._second_thoughts():
            if (
                any(outcome.matched and outcome.fit < IN_BAND for outcome in self.outcomes)
                or time.monotonic() > deadline
            ):
                return
            self._try(theory, besides, listed=False)

    def _theories(self) -> Iterator[Theory]:
        inquiry, region = self.inquiry, self.region
        offers = [(case, hypothesis) for case in self.cases for hypothesis in hypotheses(case)]
        usual = [offer for offer in offers if inquiry.proven[offer[1].description] >= _USUAL]
        yield from self._placed(usual)
        fed = [key for key in inquiry.unverified if any(key in node.reads for node in self.suspects)]
        yield from harness.theories(region.graph, inquiry.unverified, fed)
        if self.stateful or any(
            t.variable for node in self.suspects for t in map(region.graph.tensors.get, node.reads) if t
        ):
            for state in inquiry.earlier_states():
                advice = "Reset the model's variables, or make a new interpreter, before each independent input."
                yield Theory(
                    "state.stale", "The model starts with state left over from an earlier run", advice, state=state
                )
        for rare in (False, True):
            yield from self._placed([offer for offer in offers if offer[1].rare == rare and offer not in usual])

    def _placed(self, offers: Sequence[tuple[Case, Hypothesis]]) -> Iterator[Theory]:
        """Each hypothesis on all the nodes that it applies to, then on all of one op, then on single nodes."""
        if len(self.cases) == 1:
            yield from (Theory.of({case: hypothesis}) for case, hypothesis in offers)
            return
        alike: dict[tuple[Any, ...], dict[Case, Hypothesis]] = defaultdict(dict)
        for case, hypothesis in offers:
            alike[hypothesis.description, hypothesis.form, hypothesis.rare].setdefault(case, hypothesis)
        effects = _Effects(self.region)
        for placed in alike.values():
            live = {case: hypothesis for case, hypothesis in placed.items() if effects.of(case, hypothesis)}
            by_op: dict[str, dict[Case, Hypothesis]] = defaultdict(dict)
            for case, hypothesis in live.items():
                by_op[case.node.op][case] = hypothesis
            for chosen in (live, *(by_op.values() if len(by_op) > 1 else ())):
                if len(chosen) > 1:
                    yield Theory.of(chosen)
        # Late nodes first: less has to be rerun after them.
        place = {case: number for number, case in enumerate(self.cases)}
        seen = set()
        for case, hypothesis in sorted(offers, key=lambda offer: (bool(offer[1].grain), -place[offer[0]])):
            effect = effects.of(case, hypothesis)
            # One that does what another did needs no second run, unless that one matched and both should be listed.
            if effect and ((case, effect) not in seen or self._matched_at(case)):
                seen.add((case, effect))
                yield Theory.of({case: hypothesis})

    def _matched_at(self, case: Case) -> bool:
        return any(outcome.matched and case in outcome.theory.variants for outcome in self.outcomes)

    def _second_thoughts(self) -> Iterator[tuple[Theory, Vary | None]]:
        """For the theories that came closest: each under the legal roundings, and the best with each other one."""
        close = sorted((o for o in self.outcomes if o.remaining < 0.8), key=lambda outcome: outcome.remaining)
        for outcome in close[:3]:
            for _, legal in self.region.noise.legal:
                yield outcome.theory, legal
        if close and not any(outcome.matched for outcome in self.outcomes):
            for outcome in sorted(self.outcomes, key=lambda outcome: outcome.remaining):
                if outcome.theory.cause != close[0].theory.cause and not outcome.theory.grain:
                    yield close[0].theory.plus(outcome.theory), None

    def _try(self, theory: Theory, besides: Vary | None = None, listed: bool = True) -> Outcome | None:
        region, nodes, given = self.region, self.region.nodes, theory.given
        if not (theory.given or theory.state or besides or self.stateful or self.direct):
            nodes, given = self._downstream(theory), self.baseline
        try:
            made = region.evaluate(theory.vary(besides), given=given, state=theory.state, nodes=nodes)
        except NodeError:
            return None
        values = overlay(made, self.baseline)
        if all(_same(values[key], self.baseline[key]) for key in self.differing):
            return None
        outcome = weigh(region, theory, self.before, values, needed_bits=self._chance_bits())
        if listed or outcome.matched:
            self.outcomes.append(outcome)
        return outcome

    def _chance_bits(self) -> float:
        """With many theories tried on a small output, one will fit by luck unless the output says this much."""
        return 0.0 if self.direct else math.log2(30 * len(self.cases)) + 8

    def _downstream(self, theory: Theory) -> list[Any]:
        changed, spoilt, nodes = set(theory.nodes), set[str](), []
        for node in self.region.nodes:
            if node in changed or not spoilt.isdisjoint(node.reads):
                nodes.append(node)
                spoilt.update(key for key in node.writes if key not in self.region.observed)
        return nodes


def _same(a: Value, b: Value) -> bool:
    a, b = as_array(a), as_array(b)
    return a.shape == b.shape and (a is b or bool(np.array_equal(a, b)))


class _Effects:
    """What a hypothesis does to its node alone, which is far cheaper to learn than what it does to the region."""

    def __init__(self, region: Region) -> None:
        self.plan = region.plan
        self.known: dict[tuple[Case, Hypothesis], int] = {}

    def of(self, case: Case, hypothesis: Hypothesis) -> int:
        """A checksum of the node's outputs under the hypothesis; 0 if it changes nothing or cannot run."""
        if (case, hypothesis) not in self.known:
            self.known[case, hypothesis] = self._measure(case, hypothesis)
        return self.known[case, hypothesis]

    def _measure(self, case: Case, hypothesis: Hypothesis) -> int:
        node = case.node
        if case.caller or node.subgraphs:
            return id(hypothesis)  # a later iteration may differ where the first does not
        given = {key: value for key, value in zip(node.inputs, case.inputs, strict=True) if key}
        try:
            made = replay(self.plan, [node], given, vary=lambda graph, _: hypothesis.variant)
        except NodeError:
            return 0
        outputs = [made.get(key or "") for key in node.outputs]
        if all(_same(new, old) for key, new, old in zip(node.outputs, outputs, case.outputs, strict=False) if key):
            return 0
        arrays = (np.ascontiguousarray(x) for x in map(as_array, outputs) if x.dtype.kind != "O")
        return 1 + sum(zlib.crc32(x.reshape(-1).view(np.uint8).data) + hash(x.shape) for x in arrays)
