"""Which axis of each tensor is the channel, traced from the ops that fix it."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from modeldbg.graph import Dim, Graph, Model, Node
from modeldbg.graph.structure import Shape, data_dependent, integers, keeps_rank, permutation, plain_name

_FIXING = {
    *("batchnormalization", "instancenormalization", "groupnormalization", "lrn", "localresponsenormalization"),
    *("depthtospace", "spacetodepth", "gridsample", "convolution2dtransposebias"),
}
_KEEPING = {
    *("pad", "padv2", "mirrorpad", "slice", "stridedslice", "split", "splitv", "tile", "identity", "copy", "dropout"),
    *("reversev2", "spacetobatchnd", "batchtospacend"),
}
_JOINING = {"concat", "concatenation"}
_RESHAPING = {"reshape", "squeeze", "unsqueeze", "expanddims", "flatten"}


class Channel(NamedTuple):
    axis: int
    rank: int


@dataclass(frozen=True)
class Layout:
    """For each tensor, every axis that some op takes for its channel, with the node that does. Nearest first."""

    claims: Mapping[str, Mapping[Channel, Node]]

    @property
    def axes(self) -> dict[str, int]:
        return {key: next(iter(claims)).axis for key, claims in self.claims.items() if len(claims) == 1}

    @property
    def ambiguous(self) -> list[str]:
        return [key for key, claims in self.claims.items() if len(claims) > 1]


_AXES = WeakKeyDictionary[Graph, Mapping[str, int]]()  # every finding asks


def channel_axes(model: Model, graph: Graph) -> Mapping[str, int]:
    """The channel axis, counted from the front, of each tensor for which it is known."""
    if graph not in _AXES:
        _AXES[graph] = trace_layout(model, graph).axes
    return _AXES[graph]


def trace_layout(model: Model, graph: Graph, shapes: Mapping[str, Shape] | None = None) -> Layout:
    """Spread each op's channel axis forwards and backwards. `shapes` adds to those that the file declares."""
    return _Tracer(model, graph, shapes or {}).run()


class _Tracer:
    def __init__(self, model: Model, graph: Graph, shapes: Mapping[str, Shape]) -> None:
        self.model, self.graph = model, graph
        self.shapes = {key: shapes.get(key, tensor.shape) for key, tensor in graph.tensors.items()}
        self.data = data_dependent(graph)
        for node in graph.order:  # what is reshaped to another tensor's Shape has that shape
            source = graph.producer.get(node.reads[-1]) if node.op == "Reshape" and node.reads else None
            if source and source.op == "Shape" and source.reads and not source.attributes.keys() & {"start", "end"}:
                self.shapes.update(dict.fromkeys(node.writes, self.shapes[source.reads[0]]))

    def run(self) -> Layout:
        claims: dict[str, dict[Channel, Node]] = {}
        queue = deque((key, channel, node) for node in self.graph.order for key, channel in self._fixed(node))
        while queue:
            key, channel, source = queue.popleft()
            known = claims.setdefault(key, {})
            if channel in known:
                continue
            known[channel] = source
            # A second opinion stops where it meets the first, so that one clash marks one place.
            if len(known) == 1:
                queue.extend((other, moved, source) for other, moved in self._neighbours(key, channel) if moved)
        return Layout(claims)

    def _fixed(self, node: Node) -> Iterator[tuple[str, Channel]]:
        name, format = plain_name(node), self.model.format
        # ONNX's resize and NNEF's pools work on any axes.
        families = {"tflite": ("conv", "pool", "resize"), "onnx": ("conv", "pool"), "nnef": ("conv", "resize")}[format]
        if node.family not in families and name not in _FIXING and name != "qlinearconv":
            return
        keys = [*[key for key in node.reads if key in self.data][:1], *node.writes[:1]]
        rank = next((len(shape) for key in (*keys, *node.reads[1:2]) if (shape := self.shapes[key])), 0)
        if "kernel_shape" in node.attributes:
            rank = len(node.attributes["kernel_shape"]) + 2
        if rank > 2:
            last = format == "tflite" or node.attributes.get("channels_last")
            yield from ((key, Channel(rank - 1 if last else 1, rank)) for key in keys)

    def _neighbours(self, key: str, channel: Channel) -> Iterator[tuple[str, Channel | None]]:
        for node in self.graph.consumers[key]:
            if key in self._carried(node):
                yield from ((other, self._across(node, key, other, channel, True)) for other in node.writes)
        if maker := self.graph.producer.get(key):
            yield from ((other, self._across(maker, key, other, channel, False)) for other in self._carried(maker))

    def _carried(self, node: Node) -> list[str]:
        """The inputs whose axes reach the node's outputs."""
        name = plain_name(node)
        if node.family == "elementwise" or name in _JOINING or name in ("qlinearadd", "qlinearmul", "qlinearconcat"):
            return [key for key in node.reads if key in self.data]
        dense = node.family == "matmul" and self.data.isdisjoint(node.inputs[1:])
        families = ("activation", "quantise", "norm", "resize", "reduce", *(("matmul",) if dense else ()))
        if node.family in families or name in _KEEPING or name in _RESHAPING or name == "transpose":
            # TFLite's SPLIT takes its axis first.
            first = node.inputs[1:2] if node.op == "SPLIT" else node.inputs[:1]
            return [key for key in first if key is not None and key in self.data]
        return []

    def _across(self, node: Node, key: str, other: str, channel: Channel, forwards: bool) -> Channel | None:
        """Where the channel of `key` is in `other`, on the far side of `node`."""
        name, shape = plain_name(node), self.shapes[other]
        axis, rank = channel
        if name == "transpose":
            order = permutation(self.graph, node)
            if order is None or len(order) > rank:
                return None
            order += range(len(order), rank)
            return Channel(order.index(axis) if forwards else order[axis], rank)
        if name in _RESHAPING:
            return _reshaped(self.shapes[key], shape, axis)
        if node.family == "matmul":  # a dense layer maps the last axis, which need not be the channel
            return Channel(len(shape) - 1, len(shape)) if shape and axis == rank - 1 and len(shape) == rank else None
        if node.family == "reduce" and not keeps_rank(self.model, node):
            reduced = {place % rank for place in integers(self.graph, node, "axes") or ()}
            if not forwards or not reduced or axis in reduced:
                return None
            return Channel(axis - sum(place < axis for place in reduced), rank - len(reduced))
        if shape is None or len(shape) == rank:
            return None if forwards and other != node.writes[0] and node.family != "movement" else channel
        if node.family != "elementwise":
            return None
        # NNEF broadcasts from the front, and the others from the back.
        moved = axis if self.model.format == "nnef" else axis + len(shape) - rank
        return Channel(moved, len(shape)) if 0 <= moved < len(shape) else None


def _reshaped(before: Shape | None, after: Shape | None, axis: int) -> Channel | None:
    """An axis survives a reshape if one axis of the result has its size, and as many elements behind it."""
    if before is None or after is None or axis >= len(before):
        return None

    def extent(shape: Shape, place: int) -> tuple[Dim, int] | None:
        sizes = [size for size in shape[place:] if isinstance(size, int)]
        return (sizes[0], math.prod(sizes)) if len(sizes) == len(shape) - place else None

    wanted = extent(before, axis)
    places = [place for place in range(len(after)) if extent(after, place) == wanted]
    return Channel(places[0], len(after)) if wanted and wanted[0] != 1 and len(places) == 1 else None
