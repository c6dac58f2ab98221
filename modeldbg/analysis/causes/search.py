"""Replaying a region under one theory after another, within a time budget."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from modeldbg.analysis.causes.agenda import Agenda
from modeldbg.analysis.causes.cases import record_cases
from modeldbg.analysis.causes.proof import IN_BAND, Outcome, weigh
from modeldbg.analysis.causes.theory import Theory
from modeldbg.analysis.judging import gaps
from modeldbg.analysis.metrics import same_values
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Progress, silent
from modeldbg.graph import Node, Value, overlay
from modeldbg.interpreter import NodeError

SECONDS = 30.0
_USUAL = 2  # once a cause has been proven this often, a further match for it ends the search


@dataclass
class Inquiry:
    """What the searches of one comparison share."""

    suspect: str = "the suspect"
    seconds: float = SECONDS
    progress: Progress = silent
    screening: bool = False  # only say which nodes differ: no causes, third opinions or narrowing down
    unverified: Mapping[str, Value] = field(default_factory=dict)  # inputs that the suspect's app prepared for itself
    earlier_states: Callable[[], Iterable[Mapping[Any, Value]]] = tuple  # the variables that earlier runs would leave
    proven: Counter[str] = field(default_factory=Counter)  # by description

    @cached_property
    def deadline(self) -> float:
        return time.monotonic() + self.seconds


class _OutOfTime(Exception):
    pass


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
        self.matches: list[Outcome] = []
        self.complete = True
        self._deadline = math.inf

    def run(self) -> None:
        try:
            self._try_all()
        except _OutOfTime:
            self.complete = False

    def keep_time(self) -> None:
        """For work that grows with the region: in a deep graph, drawing up theories can outlast the budget."""
        if not self.direct and time.monotonic() > self._deadline:
            raise _OutOfTime

    def _try_all(self) -> None:
        inquiry, started = self.inquiry, time.monotonic()
        # After a fault that used all the time up, each of the rest still gets a moment, but not hundreds of them.
        self._deadline = max(inquiry.deadline, min(started + 0.05, inquiry.deadline + 1 + inquiry.seconds / 5))
        for count, theory in enumerate(Agenda(self)):
            inquiry.progress(f"Trying causes for {self.suspects[-1]}", count, 0)
            # However little time is left, a cause that is proven elsewhere gets its turn.
            if time.monotonic() > self._deadline and (
                self.matches or not self.direct or not inquiry.proven[theory.description]
            ):
                raise _OutOfTime
            if any(theory.extends(match.theory) for match in self.matches):
                continue
            if (outcome := self._try(theory)) and outcome.matched:
                if inquiry.proven[theory.description] >= _USUAL:
                    return
                if not self.direct:
                    # Look further in case another cause fits as well, which is likelier under noise.
                    share = 2.0 if outcome.fit == IN_BAND else 0.25
                    self._deadline = min(self._deadline, time.monotonic() + share * (2 + time.monotonic() - started))

    def _try(self, theory: Theory) -> Outcome | None:
        region, nodes, given = self.region, self.region.nodes, theory.given
        if not (theory.given or theory.state or theory.legal or self.stateful or self.direct):
            nodes, given = self._downstream(theory), self.baseline
        try:
            values = overlay(
                region.evaluate(theory.vary(), given=given, state=theory.state, nodes=nodes), self.baseline
            )
        except NodeError:
            return None
        if all(same_values(values[key], self.baseline[key]) for key in self.differing):
            return None
        outcome = weigh(region, theory, self.before, values, self._chance_bits(theory))
        self.outcomes.append(outcome)
        if outcome.matched:
            self.matches.append(outcome)
        return outcome

    def _chance_bits(self, theory: Theory) -> float:
        """The more theories come before one, the likelier it is to fit by luck, unless the output says this much."""
        if not self.direct or theory.parts:
            return (math.log2(1 + len(self.outcomes)) + 8) * max(len(theory.parts), 1)
        return 6.0 * theory.arbitrary

    def _downstream(self, theory: Theory) -> list[Node]:
        changed, spoilt, nodes = set(theory.nodes), set[str](), []
        for node in self.region.nodes:
            if node in changed or not spoilt.isdisjoint(node.reads):
                nodes.append(node)
                spoilt.update(key for key in node.writes if key not in self.region.observed)
        return nodes
