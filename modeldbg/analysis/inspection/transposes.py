"""Transposes that cancel or could go, and places where the layout is in doubt."""

from collections.abc import Iterator, Mapping

from modeldbg.analysis.issues import Issue, around
from modeldbg.analysis.layout import Layout
from modeldbg.graph import Graph, Model, Node
from modeldbg.graph.structure import Shape, data_dependent, integers, keeps_rank, permutation
from modeldbg.text import listing, quoted, shape_text

_LONGEST_CHAIN = 16


def layout_issues(model: Model, graph: Graph, layout: Layout, shapes: Mapping[str, Shape]) -> Iterator[Issue]:
    data = data_dependent(graph)
    paired: set[Node] = set()
    for node in graph.order:
        order = permutation(graph, node)
        if order is not None and node not in paired and node.reads[0] in data:
            issue = _pair(model, graph, node, order, data) or _alone(graph, node, order, shapes.get(node.reads[0]))
            if issue:
                paired.update(issue.nodes)
                yield issue
    for key in layout.ambiguous:
        views = listing([f"axis {channel.axis} for {node}" for channel, node in layout.claims[key].items()])
        summary = f"The channel of {quoted(key)} is ambiguous: {views}."
        advice = "Unless that is by design, a Transpose is missing or wrong."
        yield Issue("layout.ambiguous", summary, advice, graph, around(graph, key), key, blocking=False)
    for key in graph.inputs if graph is model.graph else ():
        yield from _input_layout(graph, key, layout, shapes.get(key))


def _input_layout(graph: Graph, key: str, layout: Layout, shape: Shape | None) -> Iterator[Issue]:
    if shape is None or len(shape) != 4 or not isinstance(shape[1], int) or shape[1] != shape[3] or shape[1] == 1:
        return
    axis = layout.axes.get(key)
    if axis is None and shape[1] not in (3, 4):  # neither a feature map nor an image
        return
    known = "no op fixes its channel" if axis is None else f"its channel is axis {axis}"
    summary = f"The shape {shape_text(shape)} of input {quoted(key)} is ambiguous between NCHW and NHWC; {known}."
    yield Issue("layout.input", summary, "Data in the wrong one raises no error.", graph, (), key, blocking=False)


def _alone(graph: Graph, node: Node, order: list[int], shape: Shape | None) -> Issue | None:
    if order == sorted(order):
        return _note("layout.identity", f"{node.op} leaves every axis in place.", "Remove it.", graph, [node])
    if shape is not None and len(shape) == len(order):
        moved = [axis for axis in order if shape[axis] != 1]
        if moved == sorted(moved):
            summary = f"{node.op} moves only axes of size 1, so it reorders no data."
            return _note("layout.reshape", summary, "A reshape would do.", graph, [node])
    return None


def _pair(model: Model, graph: Graph, first: Node, order: list[int], data: set[str]) -> Issue | None:
    """Follow a Transpose through ops that would work in either layout, to see whether another undoes it."""
    between: list[Node] = []
    node = first
    while len(between) <= _LONGEST_CHAIN:
        children = graph.children(node)
        if len(children) != 1 or len(node.writes) != 1 or node.writes[0] in graph.outputs:
            break
        node = children[0]
        if (second := permutation(graph, node)) is not None and len(second) == len(order):
            return _describe(graph, first, between, node, [order[axis] for axis in second])
        remaining = _order_after(model, graph, node, order, data)
        if remaining is None:
            break
        between.append(node)
        if len(remaining) < len(order) and remaining == sorted(remaining):
            summary = f"{first.op} could go: {node.op} then removes the axes that it moved."
            return _note("layout.removable", summary, "Reduce over the original axes.", graph, [first], node.op)
        order = remaining
    return None


def _order_after(model: Model, graph: Graph, node: Node, order: list[int], data: set[str]) -> list[int] | None:
    """The permutation that is still in force after `node`, or None if the node depends on the layout."""
    if sum(key in data for key in node.reads) != 1:
        return None
    if node.family in ("activation", "quantise", "elementwise"):
        return order
    axes = integers(graph, node, "axes") if node.family == "reduce" else None
    if not axes:
        return None
    if keeps_rank(model, node):
        return order
    reduced = {axis % len(order) for axis in axes}
    kept = [axis for place, axis in enumerate(order) if place not in reduced]
    return [sorted(kept).index(axis) for axis in kept]


def _describe(graph: Graph, first: Node, between: list[Node], last: Node, combined: list[int]) -> Issue | None:
    ops = listing(list(dict.fromkeys(node.op for node in between)))
    if combined != sorted(combined):
        summary = f"Two {first.op}s in a row could be one."
        return None if between else _note("layout.mergeable", summary, "Merge them.", graph, [first, last])
    if not between:
        return _note("layout.cancel", f"Two {first.op}s in a row cancel.", "Remove both.", graph, [first, last])
    advice = "Remove both, and permute any axes and constants of the ops between."
    return _note("layout.cancel", f"A pair of {first.op}s around {ops} cancels.", advice, graph, [first, last], ops)


def _note(cause: str, summary: str, advice: str, graph: Graph, nodes: list[Node], kind: str = "") -> Issue:
    return Issue(cause, summary, advice, graph, nodes, kind=kind, blocking=False)
