"""How far apart two correct models may land when one holds weights or tensors in fewer bits.

Each coarse value is moved by one step, up or down at random, and the span is run again. Rounding moves it by at most
half a step, evenly spread, so the real noise is that response divided by the square root of 12.
"""

import math
from functools import cached_property, partial

import numpy as np

from modeldbg.analysis.metrics import Metrics, measure
from modeldbg.analysis.pairs.side import Side, activation_bounds
from modeldbg.analysis.pairs.span import Part, Span
from modeldbg.graph import Array, Graph, Node, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import WEIGHTED
from modeldbg.interpreter import NodeError, Variant, replay

WIDTH = 3 / math.sqrt(12)  # a healthy model may land three times as far out as the noise is expected to
_SMALL = 1000  # elements; a smaller tensor says little about the noise in one run
_FEWEST_IN_MASK = 16
_UNIT = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


class Band:
    """The noise that a span's declared types explain. It is measured only as far as a question needs."""

    def __init__(self, span: Span, clipping: bool = False) -> None:
        self.span, self.clipping = span, clipping  # whether inner tensors may have been clipped too
        steps = [_step(part, span.metrics.peak) for part in (span.first, span.second)]
        self.step = max(steps) if span.link.same_type or steps[0] == steps[1] else sum(steps)
        self.noise = Metrics()
        self._runs_left = 8 if math.prod(span.link.layout.shape) < _SMALL else 2

    @property
    def slack(self) -> float:
        """The largest error that one element may have."""
        return 1.01 * self.step + WIDTH * self.noise.max_abs

    def excess(self, metrics: Metrics) -> float:
        """An error as a multiple of what is allowed."""
        while (found := self._ratio(metrics)) > 1 and self._runs_left:
            self._runs_left -= 1
            self._widen()
        return found

    def _ratio(self, metrics: Metrics) -> float:
        if not metrics.measurable:
            return math.inf
        # A handful of elements can all round the other way.
        share = 0.5 + 1.5 / math.sqrt(max(math.prod(self.span.link.layout.shape), 1))
        spread = min(share, 1.01) * self.step + WIDTH * self.noise.rmse
        return max(metrics.max_abs / (self.slack or 1e-300), metrics.rmse / (spread or 1e-300))

    def _widen(self) -> None:
        found = [shaker.response(self._runs_left) for shaker in self._shakers if shaker.active]
        largest, typical = math.hypot(*(m.max_abs for m in found)), math.hypot(*(m.rmse for m in found))
        self.noise = Metrics(max(self.noise.max_abs, largest), max(self.noise.rmse, typical))

    @cached_property
    def _shakers(self) -> list["_Shaker"]:
        span = self.span
        mine, theirs = _Shaker(span.first, self.clipping), _Shaker(span.second, self.clipping)
        # Weights that were copied as they are, and not rounded again, add no noise.
        prints = [{key: _fingerprint(s.part.side.constant(key)) for key in s.constants} for s in (mine, theirs)]
        mine.constants = [key for key, found in prints[0].items() if found not in prints[1].values()]
        theirs.constants = [key for key, found in prints[1].items() if found not in prints[0].values()]
        for source in span.sources:
            mirrored = source in span.mirrored and source.key not in span.first.side.coarse
            if source.other_key in span.second.side.coarse and not (source.same_type or mirrored):
                theirs.inputs.append(source.other_key)
        return [mine, theirs]


class _Shaker:
    def __init__(self, part: Part, clipping: bool) -> None:
        self.part, self.clipping, side = part, clipping, part.side
        fixed = [key for node in part.nodes for key in node.reads if side.is_constant(key)]
        self.nodes = [*side.graph.ancestors(fixed, lambda key: not side.is_constant(key)), *part.nodes]
        stored = dict.fromkeys(key for node in self.nodes for key in node.reads if _is_stored(side, key))
        self.constants = [key for key in stored if _has_steps(side, key)]
        self.inputs: list[str] = []
        final = side.grid(part.key)
        made = (key for node in part.nodes if node.family != "movement" for key in node.writes)
        self.inner = {key for key in made if key != final and _has_steps(side, key) and not _is_mask(side, key)}
        self.hybrid = {node for node in part.nodes if _rounds_inside(side, node)}
        self.random = np.random.default_rng(0)

    @property
    def active(self) -> bool:
        return bool(self.constants or self.inputs or self.inner or self.hybrid)

    def response(self, seed: int) -> Metrics:
        part, side = self.part, self.part.side
        self.random = np.random.default_rng(seed)
        given = dict(part.fed)
        given.update({key: self._move(side.constant(key)) for key in self.constants})
        given.update({key: self._move(given[key]) for key in self.inputs})
        nodes = [node for node in self.nodes if given.keys().isdisjoint(node.writes)]
        try:
            made = replay(side.plan, nodes, Part(side, nodes, part.key, given).given, vary=self._vary)
        except NodeError:
            return Metrics()
        return measure(part.tensor.real(part.value), part.tensor.real(made[part.key]))

    def _vary(self, graph: Graph, node: Node) -> Variant | None:
        if node not in self.hybrid and self.inner.isdisjoint(node.writes):
            return None
        before = partial(self._operands, node) if node in self.hybrid else None
        return Variant(before=before, after=partial(self._results, graph, node))

    def _operands(self, node: Node, inputs: list[Value]) -> list[Value]:
        moved, place = list(inputs), node.inputs.index(_operand(self.part.side, node))
        x = inputs[place]
        step = np.abs(x).max(initial=0) / np.float32(127)
        moved[place] = x + self._signs(x.shape) * step if x.dtype == np.float32 else self._move(x)
        return moved

    def _results(self, graph: Graph, node: Node, outputs: list[Value]) -> list[Value]:
        return [
            self._move(_unpinned(graph.tensors[key], y) if self.clipping else y) if key in self.inner else y
            for key, y in zip(node.outputs, outputs, strict=False)
        ]

    def _move(self, value: Array) -> Array:
        signs = self._signs(value.shape)
        if value.dtype.name in _UNIT:
            moved = value.astype(np.float32) * (1 + signs * np.float32(_UNIT[value.dtype.name]))
            # Below the smallest normal float16, steps no longer shrink with the value.
            return np.asarray(moved + signs * np.float32(6e-8)).astype(value.dtype)
        wide = value.astype(np.int16 if value.itemsize == 1 else np.int64) + signs
        return np.asarray(np.clip(wide, *integer_range(value.dtype))).astype(value.dtype)

    def _signs(self, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape)
        bits = np.unpackbits(np.frombuffer(self.random.bytes(size // 8 + 1), np.uint8), count=size)
        return (bits.view(np.int8) * 2 - 1).reshape(shape)


def _is_stored(side: Side, key: str) -> bool:
    node = side.graph.producer.get(key)
    return side.graph.tensors[key].constant if node is None else node.family == "constant" and not node.reads


def _has_steps(side: Side, key: str) -> bool:
    """ONNX can compute scales as it runs, so any table of bytes is taken to be rounded too."""
    value = side.constant(key) if side.is_constant(key) else side.values.get(key)
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype.kind == "f" and value.itemsize > 2:
        return False
    return key in side.coarse or (value.dtype.name in ("int8", "uint8") and value.ndim > 1)


def _is_mask(side: Side, key: str) -> bool:
    """Whether a tensor holds only zero and the ends of its range, which are exact."""
    quantisation, value = side.graph.tensors[key].quantisation, side.values[key]
    if not quantisation or not quantisation.per_tensor or value.dtype.kind not in "iu" or value.size < _FEWEST_IN_MASK:
        return False
    return bool(np.isin(value, (*integer_range(value.dtype), quantisation.zero_point.item())).all())


def _rounds_inside(side: Side, node: Node) -> bool:
    """Whether a node quantises its input, or its hidden state, where the graph does not show it."""
    if node.family not in WEIGHTED or not any(side.graph.tensors[key].quantisation for key in node.reads[1:]):
        return False
    return node.family == "recurrent" or not side.graph.tensors[_operand(side, node)].quantisation


def _operand(side: Side, node: Node) -> str:
    return next(filter(side.is_real, node.reads), node.reads[0])


def _unpinned(tensor: Tensor, value: Array) -> Array:
    """A value at the end of its range may have been clipped from far beyond, so it is moved much further."""
    if not tensor.quantisation or not tensor.quantisation.per_tensor or value.dtype.kind not in "iu":
        return value
    (low, high), bounds = integer_range(value.dtype), activation_bounds(tensor, value.dtype)
    for end, inward, bound in zip((low, high), (1, -1), bounds, strict=True):
        if math.isinf(bound):
            value = np.where(value == end, value.dtype.type(end + inward * (high - low) // 4), value)
    return value


def _fingerprint(value: Array) -> tuple[int, float]:
    """The same for the same values in any order, signed or unsigned."""
    return value.size, float(f"{value.astype(np.float64).var():.10g}")


def _step(part: Part, peak: float) -> float:
    """The distance between neighbouring values of a part's result."""
    grid = part.side.grid(part.key)
    if grid is None:
        return 0.0
    if quantisation := part.side.graph.tensors[grid].quantisation:
        return float(quantisation.scale.max())
    return peak * _UNIT[part.side.dtypes[grid].name]
