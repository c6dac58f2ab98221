"""A model's float twin: the same nodes and tensor names, with every narrow tensor held as float32."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import GeneratorType
from typing import Any

import numpy as np

from modeldbg.analysis.legal import skip_narrowing
from modeldbg.analysis.precision import onnx_forms
from modeldbg.analysis.precision.grids import Grid, is_half, is_narrow_tensor, is_quantised, real, rounding_of
from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Op, Site
from modeldbg.formats.nnef.quantisation import RULE
from modeldbg.formats.tflite.ops.weighted import real_weights
from modeldbg.graph import Graph, Node, Tensor, Value
from modeldbg.graph.structure import WEIGHTED, plain_name, rewritten
from modeldbg.interpreter import Plan, replay
from modeldbg.interpreter.plan import Step

Limits = tuple[float, float]
_OPEN: Limits = (-np.inf, np.inf)


class Twin(Plan):
    """Runs the twin. `filed` has the file's own tensors, with the scales that the run `values` found for itself.

    `seen` has the least and greatest value of some tensors in the float original, if that is at hand.
    """

    def __init__(self, plan: Plan, values: Mapping[str, Value], seen: Mapping[str, Limits]) -> None:
        main = plan.model.graph
        found = {tensor.key: tensor for tensor in onnx_forms.dynamic_tensors(main, values)}
        self.original, self.seen = plan, seen
        self.filed = rewritten(plan.model, lambda g: replace(g, tensors={**g.tensors, **found}) if g is main else g)
        self.stuck: set[Node] = set()  # nodes that have no float form, and so keep their rounding
        super().__init__(rewritten(self.filed, partial(_widened, self.filed.format)))

    def bind(self, graph: Graph, node: Node) -> Step:
        step, filed = super().bind(graph, node), self.filed.graphs[graph.index]
        inputs, outputs = ([filed.tensors[k] if k else None for k in keys] for keys in (node.inputs, node.outputs))
        op = step.op
        if any(tensor and is_quantised(tensor) for tensor in (*inputs, *outputs)) and not node.subgraphs:
            op = partial(self._or_as_filed, self._on_real_numbers(filed, node, op, inputs, outputs))
            limits = self.activation(filed, node)
            op = op if limits == _OPEN else partial(_clamped, op, limits)
        elif op is not None and node.family in ("constant", "quantise", "other", "random"):
            op = partial(_kept_wide, op)  # only these can make a 16-bit float out of other types
        return replace(step, op=op)

    def activation(self, filed: Graph, node: Node) -> Limits:
        """The activation that a converter folded into the range of the node's output, which float must keep."""
        tensor = filed.tensors[node.writes[0]] if node.writes else None
        if not tensor or not is_quantised(tensor) or not tensor.quantisation or not tensor.quantisation.per_tensor:
            return _OPEN
        makers = filed.parents(node)
        # Nothing was folded into a conversion of an input or of stored values, nor where an activation is spelt out.
        converts = node.family == "quantise" and plain_name(node) != "qlinearconcat"
        if converts and all(maker.family == "quantise" and not self._computed(filed, maker) for maker in makers):
            return _OPEN
        if node.attributes.get("fused_activation_function", "NONE") != "NONE" or node.family == "movement":
            return _OPEN
        grid = rounding_of(tensor, np.zeros(1, tensor.dtype))
        if not isinstance(grid, Grid) or not grid.clips:
            return _OPEN
        (low, high), (least, most) = grid.activation(), self.seen.get(tensor.key, (0, 0))
        return low if least >= low - grid.step else -np.inf, high if most <= high + grid.step else np.inf

    def _computed(self, filed: Graph, node: Node) -> bool:
        return any(maker.family != "quantise" or self._computed(filed, maker) for maker in filed.parents(node))

    def _on_real_numbers(
        self, filed: Graph, node: Node, op: Op | None, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None]
    ) -> Op | None:
        reads_levels = plain_name(node) in ("cast", "bitcast")
        if self.model.format == "onnx":
            if form := onnx_forms.float_form(self, filed, node):
                return form
            # ONNX's other ops know nothing of scales. Unless one just passes values on, it means the integers.
            passes_on = all(tensor and is_quantised(tensor) for tensor in (inputs[0] if inputs else None, outputs[0]))
            reads_levels = not (passes_on and node.family in ("movement", "pool", "resize"))
            op = onnx_forms.unrounded_form(self, node) or (None if "Quantize" in node.op else op)
            op = None if node.op.startswith(("QLinear", "QGemm")) else op
        return partial(_on_levels, op, inputs, outputs) if op and reads_levels else op

    def _or_as_filed(self, op: Op | None, site: Site, *inputs: Value) -> Any:
        try:
            if op is not None:
                return op(site, *inputs)
        except Unsupported:
            pass
        self.stuck.add(site.node)
        return self.as_filed(site, *inputs)

    def as_filed(self, site: Site, *inputs: Value) -> tuple[Value, ...]:
        """An op that takes and gives real numbers, but computes as the file says."""
        node, filed = site.node, self.filed.graphs[site.graph.index]
        graph = self.original.model.graphs[site.graph.index]
        given = {
            key: _stored(filed.tensors[key], x)
            for key, x in zip(node.inputs, inputs, strict=True)
            if key is not None and not self.original.is_constant(graph, key)
        }
        made = replay(self.original, [node], given, graph=graph, state=site.state)
        return tuple(key and real(filed.tensors[key], made[key]) for key in node.outputs)


def is_hybrid(format: str, graph: Graph, node: Node) -> bool:
    """Whether a node has quantised weights and float activations, which it quantises for itself as it runs."""
    if format != "tflite" or node.family not in WEIGHTED or is_quantised(graph.tensors[node.writes[0]]):
        return False
    return any(is_quantised(graph.tensors[key]) for key in node.reads)


def _widened(format: str, graph: Graph) -> Graph:
    def wide(tensor: Tensor) -> Tensor:
        if not is_narrow_tensor(tensor):
            return tensor
        hybrid = tensor.constant and any(is_hybrid(format, graph, node) for node in graph.consumers[tensor.key])
        load = (lambda: (real_weights if hybrid else real)(tensor, tensor.data)) if tensor.constant else None
        details = {name: value for name, value in tensor.details.items() if name != RULE or tensor.constant}
        return replace(tensor, dtype=np.dtype(np.float32), quantisation=None, load=load, details=details)

    return replace(graph, tensors={key: wide(tensor) for key, tensor in graph.tensors.items()})


def _stored(tensor: Tensor, x: Value) -> Value:
    if not isinstance(x, np.ndarray) or x.dtype != np.float32:
        return x
    if tensor.quantisation and is_quantised(tensor):
        return tensor.quantisation.quantise(x, tensor.dtype)
    return x.astype(tensor.dtype) if is_half(tensor.dtype) else x


def _on_levels(
    op: Op, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None], site: Site, *values: Value
) -> tuple[Value, ...]:
    def levels(tensor: Tensor | None, x: Value) -> Value:
        if not tensor or not (q := tensor.quantisation) or not is_quantised(tensor):
            return x
        return x / q.spread(q.scale, x.shape) + q.spread(q.zero_point, x.shape).astype(np.float32)

    result = op(site, *map(levels, inputs, values))
    made = zip(outputs, result if isinstance(result, tuple) else (result,), strict=False)
    return tuple(t.quantisation.dequantise(np.asarray(y)) if t and t.quantisation else y for t, y in made)


def _clamped(op: Op, limits: Limits, site: Site, *inputs: Value) -> tuple[Value, ...]:
    result = op(site, *inputs)
    first, *rest = result if isinstance(result, tuple) else (result,)
    return first.clip(*map(np.float32, limits)), *rest


def _kept_wide(op: Op, site: Site, *inputs: Value) -> Any:
    result = op(replace(site, hook=site.hook or skip_narrowing), *inputs)
    if isinstance(result, GeneratorType):
        return result
    made = result if isinstance(result, tuple) else (result,)
    return tuple(y.astype(np.float32) if is_half(getattr(y, "dtype", None)) else y for y in made)
