"""Shapes in the file that contradict each other."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from modeldbg.analysis.inspection.facts import Facts
from modeldbg.analysis.issues import Issue, around
from modeldbg.graph import Graph, Node
from modeldbg.graph.structure import Shape, permutation
from modeldbg.text import quoted, shape_text

Fixed = tuple[int, ...]
_EXPORT_AGAIN = "Export the model again; if it was edited, undo the edit."


def shape_issues(facts: Facts) -> Iterator[Issue]:
    graph = facts.graph
    for node, complaint in facts.complaints:
        yield misfit(graph, node, [facts.shapes.get(key) for key in node.reads], complaint)
    for key in graph.producer:
        if key in facts.shapes and (issue := misdeclared(graph, key, facts.shapes[key])):
            yield issue
    # TFLite stores every shape and has no inference of its own to check them.
    for node in graph.nodes if facts.model.format == "tflite" else ():
        rule = _RULES.get(node.op) or _RULES.get(node.family)
        shapes = [_stored_shape(graph, key) for key in (*node.reads, *node.writes[:1])]
        if rule and node.reads and node.writes and None not in shapes:
            *inputs, output = (shape for shape in shapes if shape is not None)
            if problem := rule(graph, node, inputs, output):
                yield misfit(graph, node, inputs, problem)


def misfit(graph: Graph, node: Node, inputs: Sequence[Shape | None], complaint: str) -> Issue:
    given = " and ".join(map(shape_text, inputs[:4]))
    summary = f"Shapes contradict each other at {node.op}, which is fed {given}: {complaint.rstrip('.')}."
    return Issue("shape.contradiction", summary, _EXPORT_AGAIN, graph, [node], kind=node.op)


def misdeclared(graph: Graph, key: str, real: Shape) -> Issue | None:
    """A tensor whose declared shape is not its real one. Runtimes let that pass if only axes of size 1 differ."""
    declared = graph.tensors[key].shape
    if declared is None or declared == real or _compatible(declared, real):
        return None
    vague = not all(isinstance(size, int) for size in (*declared, *real))
    harmless = [size for size in declared if size != 1] == [size for size in real if size != 1]
    summary = f"The declared shape {shape_text(declared)} of {quoted(key)} contradicts its real {shape_text(real)}."
    advice = "Correct or remove the declared shape: strict runtimes and converters refuse it."
    blocking = not harmless and not (vague and len(declared) != len(real))
    return Issue("shape.declared", summary, advice, graph, around(graph, key), key, blocking=blocking)


def _compatible(first: Shape, second: Shape) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def _stored_shape(graph: Graph, key: str) -> Fixed | None:
    """A shape that is wholly fixed. An empty one may only mean that the converter did not know it."""
    shape = graph.tensors[key].shape
    fixed = tuple(size for size in shape or () if isinstance(size, int))
    return fixed if fixed == shape and (fixed or graph.tensors[key].constant) else None


def _expect(expected: Sequence[int], output: Fixed) -> str | None:
    if [size for size in expected if size != 1] == [size for size in output if size != 1]:
        return None
    return f"that gives {shape_text(expected)}, but its output is declared {shape_text(output)}"


def _broadcast(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    operands = inputs[1:] if node.op == "SELECT" else inputs  # its condition may pick whole rows
    sizes = [set(column) - {1} or {1} for column in zip_longest(*(shape[::-1] for shape in operands), fillvalue=1)]
    if any(len(column) > 1 for column in sizes):
        return "they do not broadcast"
    return _expect([column.pop() for column in reversed(sizes)], output)


def _same(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    return _expect(inputs[0], output)


def _reshape(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    same = math.prod(inputs[0]) == math.prod(output)
    return None if same else f"its output {shape_text(output)} has another number of elements"


def _transpose(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    order = permutation(graph, node)
    if order is not None and len(order) != len(inputs[0]):
        return f"its permutation has {len(order)} axes"
    return None if order is None else _expect([inputs[0][axis] for axis in order], output)


def _concatenation(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    shapes = [_stored_shape(graph, key) or () for key in node.inputs if key]  # `inputs` has no repeats
    axis = node.attributes.get("axis", 0) % max(len(output), 1)
    if any(len(shape) <= axis for shape in shapes) or len({s[:axis] + s[axis + 1 :] for s in shapes}) > 1:
        return f"they differ along an axis other than {axis}"
    return _expect([*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]], output)


def _fully_connected(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    if len(inputs) < 2 or len(inputs[1]) != 2 or not inputs[1][1]:
        return None
    units, depth = inputs[1]
    rows, left = divmod(math.prod(inputs[0]), depth)
    if left:
        return f"the input is not made of rows of {depth}"
    return None if math.prod(output) == rows * units else _expect([rows, units], output)


def _window(graph: Graph, node: Node, inputs: list[Fixed], output: Fixed) -> str | None:
    """A 2-D convolution or pool."""
    x, options = inputs[0], node.attributes
    if len(x) != 4 or (node.family == "conv" and (len(inputs) < 2 or len(inputs[1]) != 4)):
        return "it needs four axes"
    window, channels = (options.get("filter_height", 1), options.get("filter_width", 1)), x[3]
    if node.family == "conv":
        weights, depthwise = inputs[1], node.op == "DEPTHWISE_CONV_2D"
        window, channels = (weights[1], weights[2]), weights[3 if depthwise else 0]
        whole, part = (weights[3], x[3]) if depthwise else (x[3], weights[3])
        if not part or whole % part:
            return f"the weights do not suit {x[3]} input channels"
        if len(inputs) > 2 and math.prod(inputs[2]) not in (0, channels):
            return f"the bias does not suit {channels} output channels"
    sizes = []
    for size, cells, axis in zip(x[1:3], window, "hw", strict=True):
        reach = (cells - 1) * options.get(f"dilation_{axis}_factor", 1) if options.get("padding") == "VALID" else 0
        sizes.append(-((reach - size) // max(options.get(f"stride_{axis}", 1), 1)))
    return _expect([x[0], *sizes, channels], output)


# By op, or else by family.
_RULES: dict[str, Callable[[Graph, Node, list[Fixed], Fixed], str | None]] = {
    "elementwise": _broadcast,
    "pool": _window,
    **dict.fromkeys(("activation", "norm", "QUANTIZE", "DEQUANTIZE", "CAST"), _same),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), _reshape),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), _window),
    "TRANSPOSE": _transpose,
    "CONCATENATION": _concatenation,
    "FULLY_CONNECTED": _fully_connected,
}
