"""Swapping a model's weights for random ones of the same size, so that it can be shared."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Graph, Model, Node, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import is_float, plain_name, rewritten, stored

_SMALL = 8  # the most numbers that a setting, such as a resize's scales, can have
# Ops whose float inputs from this place on are settings, not weights.
_SETTINGS_FROM = {
    **dict.fromkeys(("resize", "upsample", "clip", "clamp", "pad", "padv2", "pow", "dropout", "onehot"), 1),
    **dict.fromkeys(("nonmaxsuppression", "nonmaxsuppressionv4", "nonmaxsuppressionv5"), 2),
    "range": 0,
}


class Randomiser:
    """What survives of a weight tensor is its overall size, and whether it is all positive, as a variance must be."""

    def __init__(self, model: Model, seed: int = 0) -> None:
        self.original, self.seed = model, seed
        self.random = np.random.default_rng([seed, 0, 1])  # the plain seed may be the one that made the weights
        self.kept: list[str] = []  # large constants that are not weights as far as we can tell, and are left
        self._settings, self._weights = _sources(model, _setting_inputs), _sources(model, _weight_inputs)

    def model(self) -> Model:
        return rewritten(self.original, self._graph)

    def inputs(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Activations give weights away too: those after an embedding are its rows."""
        graph = self.original.graph
        return {
            k: self._values(graph, graph.tensors[k], v) if isinstance(v, np.ndarray) else v for k, v in values.items()
        }

    def _graph(self, graph: Graph) -> Graph:
        tensors = {key: t if key in graph.captures else self._tensor(graph, t) for key, t in graph.tensors.items()}
        return replace(graph, tensors=tensors, nodes=tuple(self._node(graph, node) for node in graph.nodes))

    def _tensor(self, graph: Graph, tensor: Tensor) -> Tensor:
        quantisation = tensor.quantisation
        if quantisation and not quantisation.per_tensor:  # each channel's scale gives its largest weight away
            points = np.full_like(quantisation.zero_point, np.median(quantisation.zero_point))
            quantisation = replace(quantisation, scale=self._positive(np.abs(quantisation.scale)), zero_point=points)
        load = self._constant(graph, tensor, tensor.data).view if tensor.constant else None
        return replace(tensor, load=load, quantisation=quantisation)

    def _node(self, graph: Graph, node: Node) -> Node:
        value = stored(graph, node.writes[0]) if node.op == "Constant" and node.writes else None
        if value is not None:
            value = value.astype(np.float32) if "value" not in node.attributes and value.dtype.kind == "f" else value
            return replace(node, attributes={"value": self._constant(graph, graph.tensors[node.writes[0]], value)})
        for name, attribute in node.attributes.items():
            if node.domain != "flex" and _may_hold_weights(attribute):
                raise InputError(
                    f"{node.op} may keep weights in its attribute {name!r}, where they cannot be replaced. "
                    "Leave that node out."
                )
        return node

    def _constant(self, graph: Graph, tensor: Tensor, value: Array) -> Array:
        other = self._values(graph, tensor, value)
        if other is value and value.size > 8 * _SMALL and (value != value.flat[0]).any():
            self.kept.append(tensor.key)
        return other

    def _values(self, graph: Graph, tensor: Tensor, value: Array) -> Array:
        place = graph.index, tensor.key
        if not value.size or (place in self._settings and value.size <= _SMALL):
            return value
        # Even weights of only -1 and 1, or of plain wide integers, were learnt.
        plain = value.dtype.kind in "bO" or (value.size > 1 and (value == value.flat[0]).all())
        learnt = place in self._weights and not plain
        if value.dtype.kind == "c":
            return (self._floats(value.real, learnt) + 1j * self._floats(value.imag, learnt)).astype(value.dtype)
        if is_float(value.dtype):
            return self._floats(value, learnt)
        # Plain wide integers are shapes, axes and indices.
        if value.dtype.kind in "iuV" and (learnt or tensor.quantisation or (value.itemsize <= 2 and value.size > 1)):
            return self._integers(tensor, value)
        return value

    def _floats(self, value: Array, learnt: bool) -> Array:
        real = value.astype(np.float64)
        # A single number or a mask is part of the formula, which a runtime may recognise and fuse.
        low, high = real.min(), real.max()
        if not learnt and (low == high or (real.size > 2 and np.isin(real, (low, high)).all())):
            return value
        if low > 0 and np.isfinite(real).all():
            return self._positive(real).astype(value.dtype)
        # Infinities and the like are masks, and a fault may depend on them.
        masks = ~np.isfinite(real) | ((real == low) & (low <= -1e4) & (np.sum(real == low) > 1))
        size = _rough_size(real[~masks])
        return np.where(masks, real, self.random.normal(0, size, real.shape)).astype(value.dtype)

    def _positive(self, value: Array) -> Array:
        """The factors depend on the shape alone, so a bias's scales stay in proportion to its weights'."""
        factors = np.random.default_rng([self.seed, value.size]).uniform(0.5, 1.5, value.shape)
        middle = np.exp(np.log(value[value > 0].astype(np.float64)).mean()) if (value > 0).any() else 1.0
        exact = value.size > 1 and value.min() != value.max()
        return np.asarray((middle if exact else _rough_size(np.asarray(middle))) * factors).astype(value.dtype)

    def _integers(self, tensor: Tensor, value: Array) -> Array:
        levels = value.astype(np.int64)
        low, high = integer_range(value.dtype)
        centre = np.median(tensor.quantisation.zero_point) if tensor.quantisation else 0 if low else (high + 1) // 2
        if (levels == centre).all() or (not tensor.quantisation and levels.min() == levels.max()):
            return value
        drawn = self.random.normal(centre, _rough_size(levels - centre), value.shape)
        # Symmetric weights never use the lowest level, and some kernels rely on that.
        return np.asarray(np.clip(np.rint(drawn), low + (low < 0), high)).astype(value.dtype)


def _sources(model: Model, pick: Callable[[Graph, Node], Iterable[str]]) -> set[tuple[int, str]]:
    """By graph and key, the inputs that `pick` gives for any node, and the data from which they are assembled."""
    found = {(graph.index, key) for graph in model.graphs for node in graph.nodes for key in pick(graph, node)}
    for graph in reversed(model.graphs):  # a branch may read what the graph around it stores
        for node in reversed(graph.order):
            inner = [key for key in node.captures if any((index, key) in found for index in node.subgraphs.values())]
            if node.family in ("quantise", "movement") and any((graph.index, key) in found for key in node.writes):
                inner += node.reads if "concat" in plain_name(node) else node.reads[:1]
            found.update((graph.index, key) for key in inner)
    return found


def _weight_inputs(_: Graph, node: Node) -> Iterable[str]:
    if node.family in ("conv", "matmul") and plain_name(node) not in ("transposeconv", "conv3dtranspose"):
        return node.reads
    # The others take their output's shape first.
    return node.reads[1:] if node.family == "conv" else node.reads[:1] if node.op == "DequantizeLinear" else ()


def _setting_inputs(graph: Graph, node: Node) -> Iterator[str]:
    name = plain_name(node)
    yield from filter(None, node.inputs[_SETTINGS_FROM.get(name, len(node.inputs)) :])
    if "quantize" in name or name.startswith(("qlinear", "qgemm")):  # scales and zero points for a whole tensor
        yield from (k for k in node.reads if graph.tensors[k].shape in ((), (1,)) and k not in node.inputs[:1])


def _rough_size(values: Array) -> float:
    """The root mean square, to the nearest power of two."""
    size = float(np.sqrt(np.mean(np.square(values, dtype=np.float64)))) if values.size else 0
    return 2.0 ** round(math.log2(size)) if 0 < size < math.inf else 1.0


def _may_hold_weights(attribute: Any) -> bool:
    if isinstance(attribute, bytes):
        return len(attribute) > 8 * _SMALL
    if isinstance(attribute, np.ndarray):
        return attribute.size > _SMALL
    floats = isinstance(attribute, list | tuple) and any(isinstance(item, float | np.ndarray) for item in attribute)
    return isinstance(attribute, Tensor) or (floats and len(attribute) > _SMALL)
