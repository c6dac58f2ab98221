"""The three ways to time nodes: a runtime's own profiler, each node alone on a runtime, and our interpreter."""

import re
import statistics
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from modeldbg import formats
from modeldbg.analysis.survey import Visit
from modeldbg.errors import ModeldbgError
from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.interpreter import Execution, Frame, Plan
from modeldbg.runtimes import Runtime, Timing
from modeldbg.runtimes.adapters.serve import time_runs

Kernel = tuple[str, str, float]
_SECONDS_FOR_A_NODE = 0.05
_KERNEL_FAMILIES = {"conv": "conv(?!ert)", "matmul": "matmul|gemm|fullyconnected"}
_MOST_FUSED = 6


def on_interpreter(
    model: Model, nodes: Sequence[Node], given: Mapping[str, Value], repeats: int, seconds: float | None
) -> tuple[Timing, dict[int, float]]:
    """The whole run's times, and each node's median, which includes its subgraphs."""
    start = time.perf_counter()
    formats.load(model.path)
    load, plan = time.perf_counter() - start, Plan(model)
    laps: dict[int, list[float]] = {node.index: [] for node in nodes}

    def run() -> None:
        execution, last = Execution(plan, given, nodes=nodes), time.perf_counter()

        def lap(frame: Frame, node: Node) -> None:
            nonlocal last
            if frame is execution.root:
                now = time.perf_counter()
                laps[node.index].append(now - last)
                last = now

        execution.run(lap)

    first, *steady = time_runs(run, repeats, seconds)
    return Timing(load, first, steady), {index: statistics.median(times[1:]) for index, times in laps.items()}


def from_profiler(
    runtime: Runtime, model: Model, inputs: Mapping[str, Value], repeats: int
) -> tuple[dict[int, float], list[Kernel]]:
    """Each node's time, and the kernels that stand for no node. Empty if the runtime cannot tell."""
    graph, nodes = model.graph, model.graph.order
    try:
        if runtime.has_profiler and model.format == "onnx" and len({node.name for node in nodes} - {""}) < len(nodes):
            # Profilers go by name, so a copy gets one for each node.
            nodes = tuple(replace(node, name=f"node{node.index}") for node in nodes)
            model, inputs = runtime.cut(model, graph, nodes, inputs, graph.outputs)
        kernels = runtime.kernel_times(model, inputs, repeats)
    except ModeldbgError:
        return {}, []
    known = {key: node.index for node in nodes for key in node.writes} | {node.name: node.index for node in nodes}
    inner = {node.name for other in model.graphs if other is not model.graph for node in other.nodes}
    times: dict[int, float] = {}
    others = []
    for name, op, seconds in kernels:
        index = _node_named(name, known)
        if index is not None:
            index = _main_node(graph, graph.nodes[index], op).index
            times[index] = times.get(index, 0) + seconds
        elif name not in inner:  # a subgraph's time is already in its caller's
            others.append((name, op, seconds))
    return (times, others) if sum(times.values()) > sum(kernel[2] for kernel in others) else ({}, [])


def _node_named(kernel: str, known: Mapping[str, int]) -> int | None:
    """A fused or rewritten kernel is named after one of its nodes or tensors, with something added."""
    name = kernel.removeprefix("fused ")
    ends = [len(name), *(found.start() for found in reversed(list(re.finditer(r"[_/.]", name))))]
    return next((known[name[:end]] for end in ends if end and name[:end] in known), None)


def _main_node(graph: Graph, named: Node, op: str) -> Node:
    """A convolution or product that is fused with what follows it may bear the name of the last of those nodes."""
    family = next((family for family, pattern in _KERNEL_FAMILIES.items() if re.search(pattern, op, re.I)), None)
    level = [named]
    for _ in range(_MOST_FUSED if family else 0):
        if found := [node for node in level if node.family == family]:
            return max(found, key=lambda node: graph.rank[node.index])
        # A tensor that has other readers must exist, so its maker is not fused in.
        keys = (key for node in level for key in node.reads if len(graph.consumers[key]) == 1)
        level = [graph.producer[key] for key in keys if key in graph.producer]
    return named


class Alone:
    """Times nodes as one-node models. Nodes that are alike in all but their weights are timed once."""

    def __init__(self, runtime: Runtime, model: Model, repeats: int) -> None:
        self.runtime, self.model, self.repeats = runtime, model, repeats
        self._times: dict[Hashable, float | None] = {}

    def seconds(self, visit: Visit) -> float | None:
        """None if the runtime does not run it alone."""
        node, values = visit.node, (*visit.given.values(), *visit.made.values())
        forms = tuple((getattr(value, "shape", None), getattr(value, "dtype", None)) for value in values)
        kind = node.op, repr(node.attributes), tuple(node.subgraphs.values()), forms
        if kind not in self._times:
            try:
                cut, inputs = self.runtime.cut(self.model, visit.graph, [node], visit.given)
                timing = self.runtime.profile(cut, inputs, self.repeats, _SECONDS_FOR_A_NODE)
                self._times[kind] = statistics.median(timing.steady)
            except ModeldbgError:
                self._times[kind] = None
        return self._times[kind]
