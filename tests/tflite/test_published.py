"""Published and converted models against LiteRT, on every tensor."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from modeldbg.formats import load, tflite
from modeldbg.interpreter import Plan, replay
from tests.conftest import ROOT
from tests.tflite.oracle import LiteRT, assert_same, ours, random_values

SHARED = Path(os.environ.get("MODELDBG_SHARED", ROOT.parent / "shared"))  # the fixture comes too late for a list
FILES = sorted([*SHARED.glob("models/tflite/*.tflite"), *SHARED.glob("cases/converted/*.tflite")]) or [SHARED]
# The reference kernels have no such op, or refuse such weights.
ONLY_XNNPACK = ("selfie_segmentation_fp16", "qwen_fc_int4_blockwise")


def inputs_for(model, seed):
    """A dynamic batch is 1, and any other dynamic size is 24."""
    rng, inputs = np.random.default_rng(seed), {}
    for key in model.graph.inputs:
        tensor = model.graph.tensors[key]
        shape = [(24 if axis else 1) if size is None else size for axis, size in enumerate(tensor.shape)]
        inputs[key] = random_values(rng, shape, tensor.dtype)
    return inputs


def is_hybrid(model):
    nodes = ((graph, node) for graph in model.graphs for node in graph.nodes if node.family in ("conv", "matmul"))
    return any(g.tensors[n.inputs[1]].quantisation and not g.tensors[n.writes[0]].quantisation for g, n in nodes)


def check(model, kernels):
    """Each node runs on LiteRT's inputs to it, and the whole model runs alone. With state, that is done twice."""
    graph, plan, state = model.graph, Plan(model), {}
    made = [key for node in graph.nodes for key in node.writes if graph.tensors[key].kind == "tensor"]
    litert = LiteRT(
        model, [key for key in made if key not in graph.outputs and not plan.is_constant(graph, key)], kernels
    )
    tolerance = 2e-2 if is_hybrid(model) else 2e-5
    for run in range(2 if any(node.family in ("state", "recurrent") for node in graph.nodes) else 1):
        inputs, before = inputs_for(model, run), dict(state)
        expected, actual = litert(inputs), ours(model, inputs, state)
        given = {**actual, **inputs, **expected}
        for node in graph.nodes:
            for key, value in replay(plan, [node], given, state=before).items():
                if key in expected:
                    assert_same(value, expected[key], (run, str(node)), tolerance)
        for key in graph.outputs:
            assert_same(actual[key], expected[key], (run, key), max(tolerance, 1e-3))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_model_agrees_with_litert(shared, path, tmp_path):
    model = load(path)
    plan = Plan(model)
    missing = [node for graph in model.graphs for node in graph.nodes if plan.step(graph, node).op is None]
    assert all(node.domain for node in missing)
    if missing:  # LiteRT has no kernel for these either
        with pytest.raises(RuntimeError, match=r"custom op|Flex"):
            LiteRT(model).interpreter.allocate_tensors()
        return
    if any("quantized_dimension" in tensor.details for tensor in model.graph.tensors.values()):
        # LiteRT refuses such a file, but takes it once it is written as we read it.
        (tmp_path / path.name).write_bytes(tflite.write(model))
        repaired = load(tmp_path / path.name)
        inputs = inputs_for(model, 0)
        for key, expected in LiteRT(repaired)(inputs).items():
            assert_same(ours(model, inputs)[key], expected)
        model = repaired
    for entry in sorted({0, *(signature.graph for signature in model.signatures)}):
        check(replace(model, entry=entry), "xnnpack" if path.stem in ONLY_XNNPACK else "reference")
