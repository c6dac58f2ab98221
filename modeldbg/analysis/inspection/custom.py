"""Ops outside a format's standard: what they are, what provides them, and what runs without them."""

from collections.abc import Collection, Iterator
from typing import Any

from modeldbg.analysis.inspection.issues import Issue, entrances, quoted
from modeldbg.formats.providers import UNKNOWN, provider
from modeldbg.graph import Graph, Model, Node
from modeldbg.text import count, listing, node_list, shorten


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
    return listing(
        [f"{name}={shorten(str(value).strip() or repr(value), 40)}" for name, value in options(node).items()], 12
    )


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
    for graph in model.graphs:
        for node in graph.nodes:
            if is_custom(node):
                blocking = node in refused or not (node in runs or provider(node).stock)
                stuck += [(graph, node)] if blocking else []
                yield _custom(model, graph, node, blocking)
            elif model.format == "onnx" and node not in runs and not node.subgraphs:
                yield from _too_new(graph, node)
    if stuck:
        yield _remainder(model, stuck)


def _custom(model: Model, graph: Graph, node: Node, blocking: bool) -> Issue:
    source, name = provider(node), full_name(model, node)
    if source is UNKNOWN and model.format == "onnx" and not node.domain:
        summary = f"{name} is not an ONNX op: the converter left it untranslated."
        advice = "Convert again with a newer converter or opset, or replace that op in the source model."
        return Issue("op.untranslated", summary, advice, graph, [node], kind=name, blocking=blocking)
    flex = node.domain == "flex"
    what = f"{name} is a Flex op (TensorFlow's {name.removeprefix('Flex')})" if flex else f"{name} is a custom op"
    summary = f"{what}, provided by {source.name}."
    detail = f"Options: {options_text(node)}." if node.attributes and blocking else ""
    advice = source.remedy if blocking else ""
    cause = "op.flex" if flex else "op.custom"
    return Issue(cause, summary, advice, graph, [node], kind=name, blocking=blocking, detail=detail)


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
    summary = "No node runs from the inputs without the missing ops."
    if free:
        summary = (
            f"Without the missing ops, these {len(free):,} of {count(len(graph.nodes), 'node')} still run from the "
            f"inputs, giving {f'the outputs {listing(outputs)}' if outputs else 'none of the outputs'}."
        )
    later = sorted(node.index for node in lost if node.index not in places)
    advice = f"Given the missing ops' outputs, so would {node_list(later)}." if later else ""
    return Issue("op.remainder", summary, advice, graph, free, blocking=False)
