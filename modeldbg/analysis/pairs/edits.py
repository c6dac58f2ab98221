"""Differences between the two halves of a span, each as an edit that would remove it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from modeldbg.analysis.causes.cases import record_cases
from modeldbg.analysis.causes.theory import with_params
from modeldbg.analysis.pairs.layouts import layouts
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.side import store
from modeldbg.analysis.pairs.span import Part, Span
from modeldbg.formats.binding import Call, Site, keywords
from modeldbg.graph import Graph, Node, Tensor, Value
from modeldbg.graph.structure import plain_name
from modeldbg.interpreter import Variant, Vary
from modeldbg.text import shorten

# These follow the layout or the number format, so they differ between correct models.
_BY_FORMAT = ("channels_last", "axis", "axes", "rounding", "zero_points", "zero_point", "dtype", "multiplier", "scale")
_MOST_STEPS_BACK = 8


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to `part` which, if the difference is the cause, makes it give the other part's result."""

    cause: str
    description: str  # completes "In the second model, ..."
    advice: str
    part: Part
    nodes: Sequence[Node]  # of the first model
    variants: Mapping[Node, Variant] = field(default_factory=dict)
    given: Mapping[str, Value] = field(default_factory=dict)

    @property
    def vary(self) -> Vary:
        def vary(graph: Graph, node: Node) -> Variant | None:
            return self.variants.get(node)

        return vary


def attributes(first: Part, second: Part) -> Iterator[Edit]:
    """Parameters that differ between calls of one kernel, which is the same whatever the formats call them."""
    mine, calls = _calls(first), _calls(second)
    surplus = Counter(_signature(call) for _, call in calls) - Counter(_signature(call) for _, call in mine)
    theirs = [call for _, call in calls if _signature(call) in surplus]
    for node, call in mine:
        for other in (other for other in theirs if other.kernel is call.kernel):
            changed = {
                name: other.get(name) for name, value in _settings(other).items() if value != _plain(call.get(name))
            }
            # One may follow from another, as padding does from a stride. A clamp may be an op of its own here.
            for names in dict.fromkeys((*zip(changed), tuple(n for n in changed if n != "clamp"), tuple(changed))):
                if not (params := {name: changed[name] for name in names}):
                    continue
                cause, description = _attribute_wording(node, call, params)
                advice = "Set it as the first model has it, and report the slip to the converter's makers."
                yield Edit(cause, description, advice, first, [node], {node: with_params(call.name, **params)})


def _calls(part: Part) -> list[tuple[Node, Call]]:
    cases = record_cases(part.region(part.value))[1]
    return [(case.node, call) for case in cases if not case.caller for call in case.calls]


def _settings(call: Call) -> dict[str, Any]:
    return {name: _plain(call.get(name)) for name in keywords(call.kernel) if name not in _BY_FORMAT}


def _signature(call: Call) -> str:
    return f"{call.name}{_settings(call)}"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ufunc):
        return value.__name__
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _attribute_wording(node: Node, call: Call, params: Mapping[str, Any]) -> tuple[str, str]:
    op = shorten(node.op)
    if list(params) == ["clamp"] and not np.isfinite(params["clamp"] or np.inf).any():
        return "activation.dropped", f"{op} has lost its fused activation (the ReLU clamp)"
    if list(params) == ["clamp"] and not np.isfinite(call.get("clamp") or np.inf).any():
        return "activation.extra", f"{op} has gained a fused activation (a ReLU clamp to {_plain(params['clamp'])})"
    if list(params) == ["clamp"]:
        return (
            "activation.changed",
            f"{op}'s fused activation clamps to {_plain(params['clamp'])}, not {_plain(call.get('clamp'))}",
        )
    changes = (f"{name} {_plain(value)} in place of {_plain(call.get(name))}" for name, value in params.items())
    return f"{call.name}.{next(iter(params))}", f"{op} has {' and '.join(changes)}"


def _is_idle(span: Span, node: Node) -> bool:
    """Whether the second model has this op too, but its result matched what the first model feeds it."""
    first, second = (side.graph.producer for side in span.sides)
    makers = ((first.get(link.key), second.get(link.other_key)) for link in span.sources)
    kinds = [[maker and plain_name(maker) == plain_name(node) for maker in pair] for pair in makers]
    return any(theirs and not mine for mine, theirs in kinds)


def ops(span: Span) -> Iterator[Edit]:
    """An op that one part has and the other lacks, or that was applied once too often."""
    first, second = span.first, span.second
    # An op that both have may be without effect in one, but it is then neither missing nor extra.
    mine, theirs = (Counter(map(plain_name, part.arithmetic)) for part in (first, second))
    for node in first.arithmetic:
        op, kind = shorten(node.op), "activation" if node.family == "activation" else "node"
        for place in _same_shape_inputs(first, node) if plain_name(node) in mine - theirs else ():
            skipped = {node: Variant(op=partial(_pass_on, place))}
            cause, description, advice = (
                f"{kind}.dropped",
                f"the {op} {kind} is missing",
                "Put it back after converting.",
            )
            if _is_idle(span, node):
                description, advice = f"the {op} {kind} has no effect", "Check its constant operand, if it has one."
                if plain_name(node) == "add" and any(map(first.side.is_constant, node.reads)):
                    cause, description = "bias.dropped", f"the {op} node adds nothing: its bias is lost"
            yield Edit(cause, description, advice, first, [node], skipped)
        if 0 in _same_shape_inputs(first, node) and (bound := first.side.plan.step(first.side.graph, node).op):
            advice = "A converter does this when it folds an op into weights that are shared, or folds it and keeps it."
            twice = {node: Variant(op=partial(_twice, bound))}
            yield Edit("node.twice", f"{op} is applied (or folded) twice", advice, first, [node], twice)
    for node in second.arithmetic:
        for place in _same_shape_inputs(second, node) if plain_name(node) in theirs - mine else ():
            description = f"there is an extra {shorten(node.op)} (its node {node.index})"
            advice = "Remove it. If it was folded into the weights before it, it is now applied twice."
            skipped = {node: Variant(op=partial(_pass_on, place))}
            yield Edit("node.extra", description, advice, second, blamed(span)[-1:], skipped)


def ranges(span: Span) -> Iterator[Edit]:
    """An activation that one model has only as the range of a quantised tensor, and the other not at all."""
    for part in (span.first, span.second):
        if bounds := span.lacking_activation(part):
            name, node = "ReLU6" if bounds[1] == 6 else "ReLU", blamed(span)[-1]
            if part is span.second:
                cause = "activation.dropped"
                description = f"{shorten(node.op)} has lost the {name} activation that its quantised range stands for"
            else:
                cause = "activation.extra"
                description = (
                    f"the quantised range of {shorten(node.op)} acts as a {name} activation that should not be"
                )
            clamp = Variant(after=partial(_clamped, part.tensor, bounds))
            advice = "Quantisers fold a ReLU into the range of the tensor before it: both must stay, or both go."
            yield Edit(cause, description, advice, part, [node], {part.side.graph.producer[part.key]: clamp})


def _clamped(tensor: Tensor, bounds: tuple[float, float], outputs: list[Value]) -> list[Value]:
    return [store(tensor.real(outputs[0]).clip(*bounds), tensor, outputs[0].dtype), *outputs[1:]]


def _same_shape_inputs(part: Part, node: Node) -> list[int]:
    shapes = part.side.shapes
    if len(node.writes) != 1 or node.subgraphs:
        return []
    fitting = (place for place, key in enumerate(node.inputs[:2]) if key and not part.side.is_constant(key))
    return [place for place in fitting if shapes.get(node.inputs[place] or "") == shapes.get(node.writes[0])]


def _pass_on(place: int, site: Site, *inputs: Value) -> Value:
    source, result = site.inputs[place], site.outputs[0]
    assert source and result
    return store(source.real(inputs[place]), result, inputs[place].dtype)


def _twice(op: Any, site: Site, *inputs: Value) -> Value:
    once = op(site, *inputs)
    return op(site, once[0] if isinstance(once, tuple) else once, *inputs[1:])


def transposes(span: Span) -> Iterator[Edit]:
    """An input that holds the right values, in an order that the nodes which read it do not expect."""
    first, second = span.sides
    for source in span.sources:
        origin = first.root(source.key)
        copies = [key for node in span.nodes for key in node.writes if first.root(key) == origin]
        readers = [n for n in span.first.arithmetic if any(first.root(key) == origin for key in n.reads)]
        for key in (*reversed(copies), source.key):
            for layout in layouts(first.shapes[key], source.layout.other_shape, source.layout.batch):
                if key != source.key or layout is not source.layout:
                    value = Link.between(first, key, second, source.other_key, layout, "value").to_second(
                        first.values[key]
                    )
                    nodes = [*_transpose_behind(span, copies[-1] if copies else key), *readers[:1]] or blamed(span)
                    description = (
                        f"{shorten(source.other_key)!r} holds the right values with its axes in the wrong order: "
                        "a transpose is wrong, missing or extra"
                    )
                    advice = (
                        "Check the transposes that lead to it. Converters guess wrongly when axes have equal sizes."
                    )
                    yield Edit(
                        "layout.transpose", description, advice, span.second, nodes, given={source.other_key: value}
                    )


def _transpose_behind(span: Span, key: str) -> list[Node]:
    """The first model's last transpose on the way to `key`, past ops that work in any layout."""
    first = span.sides[0]
    for _ in range(_MOST_STEPS_BACK):
        node = first.graph.producer.get(key)
        if node is None or not (key in first.carried or node.family in ("activation", "elementwise")):
            break
        if plain_name(node) == "transpose":
            return [node]
        key = next(read for read in node.reads if not first.is_constant(read))
    return []


def blamed(span: Span) -> list[Node]:
    """The first model's nodes that answer for a span when no cause narrows it."""
    first, key = span.sides[0], span.link.key
    maker = first.graph.producer.get(first.root(key)) or first.graph.producer.get(key)
    return span.first.arithmetic or span.nodes or ([maker] if maker else first.graph.consumers[key][:1])
