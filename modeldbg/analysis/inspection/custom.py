"""Ops outside a format's standard: what they are, what provides them, and what runs without them."""

from collections.abc import Collection, Iterator
from typing import Any

from modeldbg.analysis.issues import Issue, entrances
from modeldbg.formats.providers import UNKNOWN, provider
from modeldbg.graph import Graph, Model, Node
from modeldbg.text import count, listing, node_list, quoted, shorten


def is_custom(node: Node) -> bool:
    return node.family == "custom" or (bool(node.domain) and not node.subgraphs)


def full_name(model: Model, node: Node) -> str:
    return f"{node.domain}.{node.op}" if node.domain and model.format == "onnx" else node.op


def options(node: Node) -> dict[str, Any]:
    """A node's attributes, fit for JSON. Bytes that could not be decoded are given by their number."""
    found = {name: _plain(value) for name, value in node.attributes.items()}
    if len(found) > 1:
        found.pop("custom_options", None)  # the stored form of the others
    return found


def options_text(node: Node) -> str:
    texts = {name: f"{value:.6g}" if isinstance(value, float) else str(value) for name, value in options(node).items()}
    return listing([f"{name}={shorten(text.strip() or repr(text), 40)}" for name, text in texts.items()], 12)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return f"<{count(len(value), 'byte')}>"
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value] if len(value) <= 32 else f"<{count(len(value), 'value')}>"
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"


def custom_issues(model: Model, runs: Collection[Node] = (), refused: Collection[Node] = ()) -> Iterator[Issue]:
    """`runs` and `refused` are what a target was seen to do, which overrules what is usual."""
    stuck: list[tuple[Graph, Node]] = []
    served: dict[str, list[tuple[Graph, Node]]] = {}
    for graph in model.graphs:
        for node in graph.nodes:
            if is_custom(node) and (node in refused or not (node in runs or provider(node).stock)):
                stuck.append((graph, node))
                yield _custom(model, graph, node)
            elif is_custom(node):
                served.setdefault(provider(node).name, []).append((graph, node))
            elif model.format == "onnx" and node not in runs and not node.subgraphs:
                yield from _too_new(graph, node)
    for source, places in served.items():
        names = listing(list(dict.fromkeys(full_name(model, node) for _, node in places)))
        summary = f"Custom ops, provided by {source}: {names}."
        yield from (Issue("op.custom", summary, "", g, [node], kind=source, blocking=False) for g, node in places)
    if stuck:
        yield _remainder(model, stuck)


def _custom(model: Model, graph: Graph, node: Node) -> Issue:
    source, name = provider(node), full_name(model, node)
    if source is UNKNOWN and model.format == "onnx" and not node.domain:
        summary = f"{name} is not an ONNX op: the converter left it untranslated."
        advice = "Convert again with a newer converter or opset, or replace that op in the source model."
        return Issue("op.untranslated", summary, advice, graph, [node], kind=name)
    flex = node.domain == "flex"
    what = f"{name} is a Flex op (TensorFlow's {name.removeprefix('Flex')})" if flex else f"{name} is a custom op"
    summary = f"{what}, provided by {source.name}."
    detail = f"Options: {options_text(node)}." if node.attributes else ""
    cause = "op.flex" if flex else "op.custom"
    return Issue(cause, summary, source.remedy, graph, [node], kind=name, detail=detail)


def _too_new(graph: Graph, node: Node) -> Iterator[Issue]:
    from modeldbg.formats.onnx.inference import first_opset, type_rule

    if type_rule(node.op, node.version, "") is None and not provider(node).stock:
        first = first_opset(node.op, "")
        if first is not None and first > node.version:
            summary = f"{node.op} does not exist at the model's opset, {node.version}: it came with opset {first}."
            yield Issue("op.opset", summary, f"Export at opset {first} or later.", graph, [node], kind=node.op)


def _remainder(model: Model, stuck: list[tuple[Graph, Node]]) -> Issue:
    graph, ways = model.graph, entrances(model)
    places = {node.index if owner is graph else ways[owner.index].node for owner, node in stuck if owner.index in ways}
    lost = set(graph.descendants(graph.nodes[place] for place in places if place is not None))
    free = [node for node in graph.nodes if node not in lost]
    outputs = [quoted(key) for key in graph.outputs if graph.producer.get(key) not in lost]
    summary = "Every node depends on the missing ops."
    if free:
        summary = (
            f"Without the missing ops, these {len(free):,} of {count(len(graph.nodes), 'node')} still run from the "
            f"inputs, giving {f'the outputs {listing(outputs)}' if outputs else 'none of the outputs'}."
        )
    later = sorted(node.index for node in lost if node.index not in places)
    advice = f"If you supply their outputs, {node_list(later)} can run after them." if later else ""
    return Issue("op.remainder", summary, advice, graph, free, blocking=False)
