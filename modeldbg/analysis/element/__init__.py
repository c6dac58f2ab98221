"""How one output value of a node was computed.

The node is run with a hook that records its kernel calls. Each call is then retraced for the one element, through the
geometry and rounding functions that the kernel itself uses.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from modeldbg.analysis.element import general, norms, products, windows
from modeldbg.analysis.element.stage import Index, Stage, place
from modeldbg.errors import InputError
from modeldbg.formats.binding import Call
from modeldbg.graph import Array, Graph, Node, Value
from modeldbg.interpreter import Execution, Plan, Variant, Vary, replay
from modeldbg.text import shorten

__all__ = ["Stage", "explain_element"]

_RETRACED: dict[str, Callable[[Call, Index], list[Stage]]] = {
    "conv": products.convolution,
    "conv_transpose": products.convolution,
    "matmul": products.matrix_product,
    "requantise": products.requantisation,
    "max_pool": windows.pooling,
    "average_pool": windows.pooling,
    "window_sums": windows.pooling,
    "resize": windows.resizing,
    "resize_levels": windows.resizing_levels,
    "reduce": windows.reduction,
    "softmax": norms.softmax,
    "log_softmax": norms.softmax,
    "layer_norm": norms.layer_norm,
}
# Ops of these families leave a kernel's result in its order, so an index into one is an index into the other.
_IN_ORDER = ("conv", "matmul", "pool", "resize", "norm", "activation", "elementwise", "quantise", "reduce")

Log = list[tuple[Call, Any]]


@dataclass(frozen=True, eq=False)
class _Recorded(Call):
    """Notes itself as it finally runs, after whatever a hypothesis's own hook has changed in it."""

    log: Log = field(default_factory=list)

    def run(self) -> Any:
        result = super().run()
        self.log.append((self, result[0] if isinstance(result, tuple) else result))
        return result


def explain_element(
    plan: Plan, node: Node, given: Mapping[str, Value], output_key: str, index: Index, vary: Vary | None = None
) -> list[Stage]:
    """The steps from the node's inputs, in `given`, to one element of an output. The last is the value that it gave."""
    graph = next(graph for graph in plan.model.graphs if graph.producer.get(output_key) is node)
    output, log = _record(plan, graph, node, given, output_key, vary)
    if not isinstance(output, np.ndarray):
        raise InputError(f"{shorten(output_key)!r} is not a tensor, so it has no elements to explain.")
    if len(index) != output.ndim or not all(0 <= part < size for part, size in zip(index, output.shape, strict=True)):
        raise InputError(f"{shorten(output_key)!r} has shape {place(output.shape)}, so no element {place(index)}.")
    reader = Execution(plan, given, graph=graph)
    values = {key: reader.read(reader.root, key) for key in node.reads}
    inputs = [(graph.tensors[key], value) for key, value in values.items()]
    stages = [general.operands(node, inputs, output.shape, index)]

    def run_with(key: str, value: Array) -> Array:
        return replay(plan, [node], values | {key: value}, graph=graph, vary=vary)[output_key]

    with np.errstate(all="ignore"):
        if node.family == "movement" and node not in plan.borrowed:
            stages += islice(general.origins(inputs, output, index, run_with), 1)
        elif node.family in _IN_ORDER and output_key == node.outputs[0]:
            stages += _retrace(log, output, index)
    result = general.stored_value(graph.tensors[output_key], output, index)
    return [*stages, Stage("Result", [(f"Output at {place(index)}", result)])]


def _record(
    plan: Plan, graph: Graph, node: Node, given: Mapping[str, Value], key: str, vary: Vary | None
) -> tuple[Value, Log]:
    log: Log = []

    def recording(graph: Graph, running: Node) -> Variant | None:
        variant = vary(graph, running) if vary else None
        if running is not node:
            return variant
        inner = (variant and variant.hook) or _Recorded.run
        return replace(
            variant or Variant(), hook=lambda call: inner(_Recorded(call.kernel, call.args, call.params, log))
        )

    return replay(plan, [node], given, graph=graph, vary=recording)[key], log


def _retrace(log: Log, output: Array, index: Index) -> list[Stage]:
    """The last call that mixes elements, and those after it. Before it, an index means something else."""
    start = max((i for i, (call, _) in enumerate(log) if call.name not in general.POINTWISE), default=0)
    flat, stages = np.ravel_multi_index(index, output.shape) if index else 0, []
    for call, result in log[start:]:
        if np.size(result) == output.size:
            inner = tuple(map(int, np.unravel_index(flat, np.shape(result))))
            retrace = _RETRACED.get(call.name)
            stages += retrace(call, inner) if retrace else general.any_call(call, inner, np.asarray(result))
    return stages
