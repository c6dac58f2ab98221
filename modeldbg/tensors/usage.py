"""What a model does with an input, as far as its graph shows without running it."""

import math
import re
from collections.abc import Iterator
from typing import Any

from modeldbg.graph import Array, Graph, Model, Node
from modeldbg.graph.structure import integers, plain_name, stored

# Ops that look rows up: (slot of the indices, slot of the table).
_LOOKUPS = {
    "gather": [(1, 0)],
    "gathernd": [(1, 0)],
    "gatherelements": [(1, 0)],
    "gatherblockquantized": [(1, 0)],
    "embeddinglookup": [(0, 1)],
    "embedlayernormalization": [(0, 2), (1, 4), (8, 3)],
    "rotaryembedding": [(1, 2), (3, 1)],
}
_DEPTH = 12  # how many nodes an input is followed through


def words(model: Model, key: str) -> set[str]:
    """The words in an input's tensor name and signature name."""
    arguments = [name for name, other in model.signature.inputs.items() if other == key] if model.signature else []
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", " ".join([key, *arguments]))}


def uses(model: Model, key: str) -> Iterator[tuple[Graph, Node, int]]:
    """Each node and slot that an input's values reach through copies and simple arithmetic, subgraphs included."""
    level, seen = [(model.graph, key)], {(model.entry, key)}
    for _ in range(_DEPTH):
        following = []
        for graph, name in level:
            for node in graph.consumers.get(name, ()):
                for slot in (slot for slot, other in enumerate(node.inputs) if other == name):
                    yield graph, node, slot
                for inner, onward in _onward(model, graph, node, name):
                    if (inner.index, onward) not in seen:
                        seen.add((inner.index, onward))
                        following.append((inner, onward))
        level = following


def _onward(model: Model, graph: Graph, node: Node, key: str) -> Iterator[tuple[Graph, str]]:
    for inner in (model.graphs[index] for index in node.subgraphs.values()):
        # Loops and branches hand their last inputs to the subgraph's last.
        passed = [new for old, new in zip(node.inputs[::-1], inner.inputs[::-1], strict=False) if old == key]
        yield from ((inner, name) for name in (*passed, *([key] if key in inner.captures else [])))
    op = plain_name(node)
    looked_up = any(node.inputs[slot : slot + 1] == (key,) for slot, _ in _LOOKUPS.get(op, ()))
    if node.family in ("movement", "quantise", "elementwise") and op not in ("shape", "size") and not looked_up:
        yield from ((graph, name) for name in node.writes)


def table_rows(model: Model, key: str) -> int | None:
    """The number of rows in the smallest table that an input indexes."""
    found: list[Any] = []
    for graph, node, slot in uses(model, key):
        for indices, table in _LOOKUPS.get(plain_name(node), ()):
            name = node.inputs[table] if slot == indices and table < len(node.inputs) else None
            shape, axis = _shape(graph, name), node.attributes.get("axis", 0)
            if len(shape) > max(axis, -axis - 1):
                found.append(shape[axis])
    return min((rows for rows in found if isinstance(rows, int) and rows > 0), default=None)


def compared_with(model: Model, key: str) -> Array | None:
    """The one number that an input is tested for being equal to, as a sample rate is."""
    for graph, node, slot in uses(model, key):
        if plain_name(node) in ("equal", "eq") and len(node.inputs) == 2:
            value = stored(graph, node.inputs[1 - slot])
            if value is not None and value.size == 1:
                return value.reshape(())
    return None


def _shape(graph: Graph, key: str | None) -> tuple[Any, ...]:
    """A table's shape, looking back through its dequantisation."""
    for _ in range(_DEPTH):
        if key is None:
            break
        shape, node = graph.tensors[key].shape, graph.producer.get(key)
        if shape:
            return shape
        if node is None or node.family != "quantise" or not node.inputs:
            return getattr(stored(graph, key), "shape", ())
        key = node.inputs[0]
    return ()


def total_strides(model: Model, key: str, channels_last: bool) -> tuple[tuple[int, int], tuple[bool, bool]]:
    """How many times an image's height and width shrink, and whether each must come down to 1 to be squeezed out."""
    graph, first = model.graph, 1 if channels_last else 2
    shrunk = {key: (1, 1)}
    total, squeezed = [1, 1], [False, False]
    for node in graph.order:
        before = [shrunk[name] for name in node.reads if name in shrunk]
        if not before:
            continue
        # Where paths join, one has been scaled back up to the other's size.
        now, op = (min(b[0] for b in before), min(b[1] for b in before)), plain_name(node)
        if op == "squeeze":
            for axis in (axis % 4 - first for axis in integers(graph, node, "axes", "squeeze_dims") or ()):
                if axis in (0, 1) and now[axis] > 1:
                    total[axis], squeezed[axis] = now[axis], True
        elif node.family not in ("movement", "reduce", "matmul") or op.startswith(("concat", "pad", "identity")):
            strides = (1, 1) if "transpose" in op or op == "deconv" else _strides(node)
            now = (now[0] * strides[0], now[1] * strides[1])
            if not op.startswith("global") and op != "shape":
                shrunk.update(dict.fromkeys(node.writes, now))
            total = [total[axis] if squeezed[axis] else math.lcm(total[axis], now[axis]) for axis in (0, 1)]
    return (min(total[0], 256), min(total[1], 256)), (squeezed[0], squeezed[1])


def _strides(node: Node) -> tuple[int, int]:
    found = node.attributes
    strides = found.get("strides") or found.get("stride") or (found.get("stride_h", 1), found.get("stride_w", 1))
    if node.family not in ("conv", "pool") or len(strides) < 2:
        return 1, 1
    return max(1, int(strides[-2])), max(1, int(strides[-1]))
