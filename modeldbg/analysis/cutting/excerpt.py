"""Some nodes of a model as a model of their own."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modeldbg.analysis.isolation import isolate, untyped
from modeldbg.analysis.results import Comparison, Finding
from modeldbg.analysis.survey import Survey, Visit
from modeldbg.errors import InputError
from modeldbg.graph import Graph, Node, Value
from modeldbg.graph.structure import data_dependent
from modeldbg.interpreter import Plan
from modeldbg.text import count, node_list, shorten


@dataclass(frozen=True)
class Excerpt:
    """A model file's bytes, and what to feed it. `nodes` are positions in the original, and empty for all of it."""

    data: bytes = field(repr=False)
    inputs: Mapping[str, Value] = field(repr=False)
    nodes: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    external: Mapping[str, Path] = field(default_factory=dict)  # weights files, by the name that the model uses


def chosen_nodes(graph: Graph, nodes: str | int | Iterable[int]) -> list[Node]:
    """From positions, or from text such as '3,60-69'."""
    text = ",".join(map(str, nodes)) if isinstance(nodes, Iterable) and not isinstance(nodes, str) else str(nodes)
    spans = [[end.strip() for end in part.split("-")] for part in text.split(",")]
    if not all(len(ends) <= 2 and all(end.isdecimal() and len(end) < 10 for end in ends) for ends in spans):
        raise InputError(f"--nodes {shorten(text)}: write it like --nodes 60-69 or --nodes 3,7,10-12.")
    bounds = [(int(ends[0]), int(ends[-1])) for ends in spans]
    if not all(first <= last < len(graph.nodes) for first, last in bounds):
        have = count(len(graph.nodes), "node")
        raise InputError(f"Cannot cut nodes {shorten(text)}: the model has {have}, counted from 0. Give rising ranges.")
    places = {place for first, last in bounds for place in range(first, last + 1)}
    return [node for node in graph.order if node.index in places]


def values_around(
    plan: Plan, nodes: Collection[Node], inputs: Mapping[str, Value]
) -> tuple[dict[str, Value], list[str]]:
    """What `nodes` read and make on our interpreter, and those keys that stand in for what it could not compute."""
    found: dict[str, Value] = dict(inputs)
    waiting, invented = set(nodes), list[str]()

    def watch(visit: Visit) -> bool:
        if visit.node in waiting:
            waiting.remove(visit.node)
            found.update(visit.given)
            found.update(visit.made if visit.error is None else {})
            invented.extend(key for key in (*visit.given, *visit.made) if survey.is_stand_in(visit.graph, key))
        return not waiting

    survey = Survey(plan, watch)
    survey.run(inputs)
    return found, invented


def excerpt(plan: Plan, chosen: Sequence[Node], values: Mapping[str, Value], expose: Sequence[str] = ()) -> Excerpt:
    """`chosen`, with the nodes that unpack their weights and set up their variables."""
    model, graph = plan.model, plan.model.graph
    needs = [key for node in chosen for key in node.reads]
    setup = graph.ancestors(k for k in needs if plan.is_constant(graph, k) or graph.tensors[k].kind == "resource")
    if any(node.family == "state" for node in (*chosen, *setup)):
        setup += [node for node in graph.nodes if node.op == "CALL_ONCE"]
    nodes = graph.in_order({*chosen, *setup})
    lifted, feeds = isolate(graph, nodes, values, data_dependent(graph))
    data = plan.format.cut(model, lifted, nodes, _outputs(graph, chosen, nodes, expose), untyped(feeds))
    return Excerpt(data, feeds, tuple(sorted(node.index for node in chosen)))


def _outputs(graph: Graph, chosen: Sequence[Node], nodes: Sequence[Node], expose: Sequence[str]) -> list[str]:
    """What the rest of the model takes from `chosen`. Inner tensors stay hidden, as exposing one can hide a fault."""
    inside = set(nodes)
    made = dict.fromkeys(key for node in chosen for key in node.writes if graph.tensors[key].kind != "resource")
    if strays := [key for key in expose if key not in made]:
        raise InputError(f"Cannot expose {shorten(strays[0])!r}: none of the nodes that are cut makes it.")
    varying = data_dependent(graph)
    used = [key for key in made if key in graph.outputs or not inside.issuperset(graph.consumers[key])]
    # Weights and shapes that other nodes also use are no result of these.
    used = [key for key in used if key in varying] or used or [key for key in made if not graph.consumers[key]]
    if not used and not expose:
        places = node_list(node.index for node in chosen)
        raise InputError(f"There is no tensor to output from {places}. Add a node that makes one.")
    return list(dict.fromkeys([*used, *expose]))


def around_finding(comparison: Comparison, finding: Finding) -> Iterator[Excerpt]:
    """Ever larger cuts that may show a fault: one of its places, all of them, and then with their neighbours."""
    plan, graph = comparison.plan, comparison.model.graph
    own = {graph.nodes[index] for index in finding.nodes}
    # Another fault must not be what makes the cut fail.
    others = {index for other in comparison.findings for index in other.nodes} - set(finding.nodes)
    inner = {key for node in own for key in node.writes}
    last = next((key for key in finding.tensors if key in inner), None)
    choices = [set(graph.ancestors([last], lambda key: key not in inner)) if last else own, own]
    for _ in range(2):
        near = {other for node in choices[-1] for other in (*graph.parents(node), *graph.children(node))}
        choices.append(choices[-1] | {node for node in near if node.index not in others})
    for nodes in dict.fromkeys(map(frozenset, choices)):
        keys = {key for node in nodes for key in (*node.reads, *node.writes) if not plan.is_constant(graph, key)}
        values = {key: side[key] for side in (comparison.reference, comparison.suspect) for key in keys if key in side}
        # A suspect's own outputs may have the wrong shape.
        made = {key for node in nodes for key in node.writes}
        values |= {key: comparison.reference[key] for key in keys & made if key in comparison.reference}
        if all(key in values or graph.tensors[key].variable for key in keys - made):
            yield excerpt(plan, graph.in_order(nodes), values)
