"""The newest ONNX IR version and opset that a runtime takes, found by trying a one-node model."""

from dataclasses import replace

import numpy as np

from modeldbg.analysis.issues import Issue
from modeldbg.errors import RuntimeFailure
from modeldbg.graph import Graph, Model, Node, Tensor
from modeldbg.graph.structure import rewritten
from modeldbg.runtimes import Runtime

_OLD_IR, _OLD_OPSET = 4, 9  # every runtime takes these
_FAR = 64  # a damaged file may claim any number


def within_ceilings(model: Model, runtime: Runtime) -> tuple[Model, list[Issue]]:
    """The model lowered to versions that the runtime takes, so that its nodes can still be tried, and what was over."""
    if model.format != "onnx":
        return model, []
    ir, opset = model.metadata["ir_version"], model.metadata["opsets"].get("", _OLD_OPSET)
    top_ir = next((v for v in range(min(ir, _FAR), _OLD_IR - 1, -1) if _takes(runtime, model, v, _OLD_OPSET)), ir)
    top = next((v for v in range(min(opset, _FAR), _OLD_OPSET - 1, -1) if _takes(runtime, model, top_ir, v)), opset)
    issues = []
    if top_ir < ir:
        summary = f"The model's IR version is {ir}, and {runtime.label} takes {top_ir} at most."
        issues.append(Issue("target.ir_version", summary, f"`modeldbg cut --ir-version {top_ir}` writes a lower copy."))
    if top < opset:
        summary = f"The model's opset is {opset}, and {runtime.label} takes {top} at most."
        issues.append(Issue("target.opset", summary, f"Export at opset {top} or lower, or upgrade the runtime."))
    return (_at(model, top_ir, top) if issues else model), issues


def _at(model: Model, ir: int, opset: int) -> Model:
    def lower(graph: Graph) -> Graph:
        return replace(graph, nodes=tuple(n if n.domain else replace(n, version=opset) for n in graph.nodes))

    opsets = {**model.metadata["opsets"], "": opset}
    return replace(rewritten(model, lower), metadata={**model.metadata, "ir_version": ir, "opsets": opsets})


def _takes(runtime: Runtime, model: Model, ir: int, opset: int) -> bool:
    x = np.ones(1, np.float32)
    tensors = {key: Tensor(key, key, place, x.dtype, x.shape) for place, key in enumerate("xy")}
    graph = Graph(0, "probe", (Node(0, "Relu", ("x",), ("y",)),), tensors, ("x",), ("y",))
    probe = _at(replace(model, graphs=(graph,), entry=0), ir, opset)
    try:
        runtime.run_nodes(probe, probe.graph, probe.graph.nodes, {"x": x})
    except RuntimeFailure:
        return False
    return True
