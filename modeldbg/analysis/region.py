"""Nodes together with what the suspect fed them and what it got: the unit that is judged and explained."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from modeldbg.analysis.judging import Judgement, judge
from modeldbg.analysis.noise import Noise
from modeldbg.analysis.tolerance import Allowance
from modeldbg.graph import Graph, Node, Value, overlay
from modeldbg.graph.structure import read_from_outside
from modeldbg.interpreter import Execution, Frame, Plan, Vary


@dataclass(eq=False)
class Region:
    """`nodes` of the main graph, in execution order. A node that reads an observed tensor gets the suspect's value."""

    plan: Plan
    nodes: Sequence[Node]
    given: Mapping[str, Value] = field(repr=False)
    observed: Mapping[str, Value] = field(repr=False)
    state: Mapping[Any, Value] | None = None
    printed: Mapping[str, Allowance] = field(default_factory=dict)  # what text cost the tensors that came as text
    slack: Mapping[str, float] = field(default_factory=dict)  # further error, in real units, that a tensor may have
    authority: Callable[["Region"], Mapping[str, Value]] | None = None  # says what is right, in our interpreter's place

    @property
    def graph(self) -> Graph:
        return self.plan.model.graph

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self)

    @cached_property
    def noise(self) -> Noise:
        return Noise(self)

    @cached_property
    def expected(self) -> Mapping[str, Value]:
        """What the observed tensors should have been."""
        return self.authority(self) if self.authority else self.evaluate()

    @cached_property
    def reads(self) -> list[str]:
        """The tensors that come from outside, other than constants."""
        keys = read_from_outside(self.nodes)
        return [key for key in keys if not self.plan.is_constant(self.graph, key) and key in self.given]

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The tensors made here that were not observed, other than constants."""
        keys = (key for node in self.nodes for key in node.writes if key not in self.observed)
        return frozenset(key for key in keys if not self.plan.is_constant(self.graph, key))

    def is_direct(self, key: str) -> bool:
        """Whether one plain node is all that lies between `key` and the suspect's own values."""
        node = self.graph.producer.get(key)
        return node is None or (not node.subgraphs and self.hidden.isdisjoint(node.reads))

    def behind(self, keys: Iterable[str]) -> list[Node]:
        """The nodes that could have spoilt `keys`."""
        return self.graph.ancestors(keys, lambda key: key not in self.hidden)

    def read(self, key: str) -> Value:
        """A tensor that the region is given, or a constant."""
        run = Execution(self.plan, self.given, nodes=())
        return run.read(run.root, key)

    def evaluate(
        self,
        vary: Vary | None = None,
        *,
        given: Mapping[str, Value] | None = None,
        state: Mapping[Any, Value] | None = None,
        nodes: Sequence[Node] | None = None,
        keep: bool = False,
    ) -> dict[str, Value]:
        """Our values for the observed tensors, or with `keep` for all. `given` overrides what the nodes are fed."""
        nodes = self.nodes if nodes is None else nodes
        fed = overlay(given, self.given) if given else self.given
        state = dict(state or self.state or {})
        run = Execution(self.plan, fed, nodes=nodes, state=state, vary=vary, borrows=not (vary or given))
        run.root.overrides = self.observed
        readers = Counter(key for node in nodes for key in node.reads)
        ours: dict[str, Value] = {}

        def take(frame: Frame, node: Node) -> None:
            if frame is not run.root:
                return
            ours.update((key, frame.values[key]) for key in node.writes if keep or key in self.observed)
            for key in node.reads:
                readers[key] -= 1
                if not readers[key]:
                    frame.values.pop(key, None)

        run.run(take)
        return ours
