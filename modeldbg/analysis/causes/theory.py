"""What a hypothesis is, and what it is made from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from modeldbg.formats.binding import Call, Hook
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter import Plan, Variant, Vary
from modeldbg.interpreter.plan import Transform


@dataclass(frozen=True, eq=False)
class Case:
    """A node as it ran on the suspect's inputs, for hypotheses to be made from."""

    plan: Plan
    graph: Graph
    node: Node
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    calls: Sequence[Call]  # the kernel calls that it made
    path: tuple[str, ...] = ()  # the way to it, if it is in a subgraph
    caller: Node | None = None  # the node of the main graph that leads there

    @property
    def given(self) -> dict[str, Value]:
        """Its inputs by key."""
        return {key: value for key, value in zip(self.node.inputs, self.inputs, strict=True) if key}


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One thing that a node may be doing wrong.

    `description` follows the op's name, as in "CONV_2D ignores its dilation". `variant` makes our interpreter do
    the same wrong thing.
    """

    cause: str
    description: str
    variant: Variant
    advice: str = ""
    rare: bool = False  # tried after all the others
    grain: float = 0.0  # if it rounds results to a coarse type, that type's precision: a few may tip the other way
    form: int = 0  # tells apart variants that share a description


Source: TypeAlias = Callable[[Case], Iterable[Hypothesis]]


@dataclass(frozen=True, eq=False)
class Theory:
    """A way to replay a whole region: a hypothesis at some of its nodes, other inputs, or other starting state."""

    cause: str
    description: str
    advice: str = ""
    variants: Mapping[Case, Variant] = field(default_factory=dict)
    given: Mapping[str, Value] = field(default_factory=dict)
    state: Mapping[Any, Value] | None = None
    grain: float = 0.0
    rare: bool = False
    legal: Vary | None = None  # a correct way of rounding, other than ours, that goes with it
    parts: Sequence["Theory"] = ()  # the faults that it puts together

    @classmethod
    def of(cls, placed: Mapping[Case, Hypothesis]) -> "Theory":
        first = next(iter(placed.values()))
        variants = {case: hypothesis.variant for case, hypothesis in placed.items()}
        return cls(first.cause, first.description, first.advice, variants, grain=first.grain, rare=first.rare)

    @property
    def nodes(self) -> list[Node]:
        """The nodes of the main graph that it changes."""
        return [case.caller or case.node for case in self.variants]

    @property
    def ignores_attribute(self) -> bool:
        return self.cause.startswith("attribute.") and self.description.startswith("ignores")

    @property
    def arbitrary(self) -> bool:
        """Whether it is one of the many mechanical changes, and not something that runtimes are known to do."""
        kinds = ("attribute.", "operands.", "input.", "layout.", "weights.", "node.")
        return self.cause.startswith(kinds) and not self.ignores_attribute

    def vary(self) -> Vary:
        by_node, legal = {case.node: variant for case, variant in self.variants.items()}, self.legal
        return lambda graph, node: both(by_node.get(node), legal(graph, node) if legal else None)

    def under(self, legal: Vary) -> "Theory":
        return replace(self, legal=legal)

    def extends(self, other: "Theory") -> bool:
        """Whether it says what `other` does and more. Once `other` matches, the more can only be idle."""
        return other.description != self.description and other.description in self.description.split(", and ")

    def combines_with(self, other: "Theory") -> bool:
        causes = {part.cause for part in self.parts or [self]}
        return (
            other.cause not in causes and not (other.grain or other.rare) and self.given.keys().isdisjoint(other.given)
        )

    def plus(self, other: "Theory") -> "Theory":
        """Both at once."""
        cases = {**self.variants, **other.variants}
        variants = {case: both(self.variants.get(case), other.variants.get(case)) or Variant() for case in cases}
        return replace(
            self,
            cause=f"{self.cause}+{other.cause}",
            description=f"{self.description}, and {other.description}",
            advice=" ".join(dict.fromkeys(filter(None, (self.advice, other.advice)))),
            variants=variants,
            given={**self.given, **other.given},
            state=self.state or other.state,
            parts=(*(self.parts or [self]), other),
        )


@dataclass(frozen=True, eq=False)
class _Hooked(Call):
    """A call that goes through a further hook when it is run."""

    hook: Hook

    def run(self) -> Any:
        return self.hook(Call(self.kernel, self.args, self.params))


def both(first: Variant | None, second: Variant | None) -> Variant | None:
    if first is None or second is None:
        return first or second
    outer, inner = first.hook, second.hook
    return Variant(
        {**first.attributes, **second.attributes},
        second.version if first.version is None else first.version,
        (lambda call: outer(_Hooked(call.kernel, call.args, call.params, inner)))
        if outer and inner
        else outer or inner,
        _in_turn(first.before, second.before),
        _in_turn(first.after, second.after),
        first.op or second.op,
    )


def _in_turn(first: Transform | None, second: Transform | None) -> Transform | None:
    return (lambda values: second(list(first(values)))) if first and second else first or second


def on_call(name: str, change: Callable[[Call], Any]) -> Variant:
    """The variant in which `change` stands in for each call of the kernel `name`."""
    return Variant(hook=lambda call: change(call) if call.name == name else call.run())


def with_params(name: str, /, **params: Any) -> Variant:
    return on_call(name, lambda call: call.with_params(**params).run())


def with_arg(name: str, position: int, change: Callable[[Any], Any]) -> Variant:
    return on_call(name, lambda call: call.with_arg(position, change(call.args[position])).run())


def with_input(position: int, change: Callable[[Value], Value]) -> Variant:
    return Variant(before=lambda inputs: [*inputs[:position], change(inputs[position]), *inputs[position + 1 :]])


def with_output(change: Callable[[Value], Value]) -> Variant:
    return Variant(after=lambda outputs: [change(outputs[0]), *outputs[1:]])
