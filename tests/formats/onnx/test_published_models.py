"""Every published ONNX model that ONNX Runtime runs gives the same tensors here."""

import numpy as np
import onnx as onnx_package

from modeldbg.formats import load, onnx
from modeldbg.interpreter import Execution, Plan, replay
from modeldbg.tensors import prepare_inputs
from tests.formats.onnx.running import exposed, run_on_runtime

# Sizes and values that a file does not state, but that its model needs.
NEEDS = {
    "silero_vad": {"input": (1, 576), "state": (2, 1, 128), "sr": np.array(16000)},
    "ppocr_v2_cls": {"x": (1, 3, 48, 192)},
    "ppocr_v4_det": {"x": (1, 3, 96, 128)},
    "ppocr_v4_rec": {"x": (1, 3, 48, 160)},
}
NEEDS["silero_vad_op18"] = NEEDS["silero_vad"]
REFUSED_BY_THE_RUNTIME = {"tinygpt_while.tf2onnx"}


def models(shared):
    paths = sorted([*shared.glob("models/**/*.onnx"), *shared.glob("cases/**/*.onnx")])
    assert len(paths) > 40
    return [load(path) for path in paths if path.stem not in REFUSED_BY_THE_RUNTIME]


def inputs_for(model):
    random = np.random.default_rng(0)
    needs = NEEDS.get(model.path.stem, {})
    given = {key: random.random(need, np.float32) if isinstance(need, tuple) else need for key, need in needs.items()}
    return prepare_inputs(model, given or None).values


def excess(ours, theirs, tolerance):
    """The error as a multiple of what is allowed: one step for small integers, or a share of the largest value."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return np.inf
    a, b, finite = ours.astype(np.float64), theirs.astype(np.float64), np.isfinite(theirs)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return np.inf
    error = np.abs(a[finite] - b[finite]).max(initial=0)
    if ours.dtype.kind != "f":
        return error if ours.dtype.name in ("int8", "uint8") else 2 * error
    allowed = 4e-3 if ours.dtype == np.float16 else tolerance
    return error / (allowed * max(np.abs(b[finite]).max(initial=0), 0.1))


def disagreements(model):
    feeds, plan = inputs_for(model), Plan(model)
    theirs = run_on_runtime(exposed(model), feeds, model.path.parent)
    # Each node on the runtime's own inputs, so that rounding does not add up.
    for node in model.graph.nodes:
        if node.family != "custom":
            made = replay(plan, [node], theirs | feeds)
            # The runtime's own running sum over a large image is off by this much from the float64 answer.
            tolerance = 3e-4 if node.op == "InstanceNormalization" else 2e-5
            yield from (f"{node} alone" for key in node.writes if not excess(made[key], theirs[key], tolerance) <= 1)
    if plan.borrowed:
        yield f"borrowed {plan.borrowed}"
    ours = Execution(plan, feeds).run()
    # A free run keeps close only where no value is rounded to a few bits on the way.
    if not any(value.dtype.name in ("int8", "uint8", "float16") for value in theirs.values()):
        yield from (f"{key} in a free run" for key in ours if not excess(ours[key], theirs[key], 5e-3) <= 1)


def test_every_tensor_agrees_with_onnx_runtime(shared):
    found = {str(model.path): list(disagreements(model))[:5] for model in models(shared)}
    assert not {path: problems for path, problems in found.items() if problems}


def test_a_cut_of_every_node_is_valid_and_gives_the_same_outputs(shared):
    for model in models(shared):
        graph, feeds = model.graph, inputs_for(model)
        theirs = run_on_runtime(model.path, feeds)
        written = onnx.cut(model, graph, graph.order, graph.outputs, theirs | feeds)
        if not any(node.family == "custom" and not node.domain for node in graph.nodes):
            onnx_package.checker.check_model(written)
        used = {key: value for key, value in feeds.items() if graph.consumers[key]}
        for key, value in run_on_runtime(written, used).items():
            assert excess(value, theirs[key], 1e-5) <= 1, (model.path, key)
