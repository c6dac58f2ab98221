"""Dynamic sizes, and the formulas that describe them."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.analysis.inspection import dynamic
from modeldbg.analysis.inspection.formulas import evaluate
from tests.builders import onnx as ox
from tests.builders import tflite as tf

VIT = modeldbg.sample("vit_dynamic.onnx")


def patches(path, formula=None):
    net = ox.Builder()
    x = net.op("Relu", net.input("image", [1, 3, "height", "width"]))
    y = net.op("Conv", x, np.ones((2, 3, 14, 14), np.float32), strides=[14, 14])
    net.op("Reshape", y, np.array([1, 2, -1]), outputs="tokens")
    model = net.model()
    if formula:
        model.graph.output[0].type.tensor_type.shape.dim[2].dim_param = formula
    onnx.save(model, path)
    return path


def test_sizes_are_listed_and_flagged_without_a_run():
    result = modeldbg.inspect(VIT)
    assert [axis["name"] for axis in result.summary["dynamic_sizes"]] == ["batch", "height", "width"]
    assert {"hazard.float16", "hazard.dynamic"} <= {note.kind for note in result.notes}
    assert not result.sizes and not result.obstacles


def test_every_shape_is_real_once_sizes_are_given():
    result = modeldbg.inspect(VIT, dims={"height": 48, "width": 33})
    trace = modeldbg.run(VIT, dims={"height": 48, "width": 33}, runtime="onnxruntime")
    assert not result.obstacles and result.shapes["tokens"] == (1, 24, 32)
    assert {key: result.shapes[key] for key in trace} == {key: trace[key].shape for key in trace}


def test_a_height_that_is_left_out_is_stated_and_is_not_one():
    result = modeldbg.inspect(VIT, dims={"width": 16})
    (note,) = (note for note in result.notes if note.kind == "size.guessed")
    assert result.sizes["height"] >= 32 and f"height={result.sizes['height']}" in note.summary


def test_a_collapse_gives_the_node_and_the_smallest_size(tmp_path):
    (found,) = modeldbg.inspect(patches(tmp_path / "m.onnx"), dims={"height": 9, "width": 28}).obstacles
    assert (found.cause, found.nodes) == ("size.collapse", (1,))
    assert found.advice == "The smallest height that works is 14."


def test_a_collapse_in_tflite(tmp_path):
    net = tf.Builder()
    x, window = net.input("x", [1, None, None, 3]), np.ones((2, 5, 5, 3), np.float32)
    for _ in range(2):
        x = net.op("CONV_2D", x, window, np.ones(2, np.float32), padding="VALID", shape=[1, None, None, 2])
        window = window[..., :2]
    (found,) = modeldbg.inspect(net.save(tmp_path / "m.tflite"), dims={"height": 7, "width": 20}).obstacles
    assert found.nodes == (1,) and "height that works is 9" in found.advice


def test_a_size_that_a_matrix_fixes(tmp_path):
    net = ox.Builder()
    net.op("MatMul", net.input("x", [1, "length"]), np.ones((24, 2), np.float32))
    (found,) = modeldbg.inspect(net.save(tmp_path / "m.onnx"), dims={"length": 10}).obstacles
    assert found.cause == "size.collapse" and "is 24" in found.advice


def test_a_size_that_must_be_a_multiple(tmp_path):
    net = ox.Builder()
    x = net.input("x", [1, 1, "height", 4])
    small = net.op("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4])
    net.op("Add", x, net.op("Resize", small, None, np.float32([1, 1, 4, 4])))
    (found,) = modeldbg.inspect(net.save(tmp_path / "m.onnx"), dims={"height": 30}).obstacles
    assert found.nodes == (2,) and found.advice == "The smallest height that works is 4, and the next one up is 32."


@pytest.mark.parametrize(
    ("formula", "right"), [("floor(height/14)*floor(width/14)", True), ("height*width + 5", False)]
)
def test_formulas_are_checked(tmp_path, formula, right):
    result = modeldbg.inspect(patches(tmp_path / "m.onnx", formula), dims={"height": 30, "width": 45})
    assert [obstacle.cause for obstacle in result.obstacles] == ([] if right else ["size.wrong_formula"])


def test_a_formula_is_never_executed(tmp_path):
    formula = f"open({str(tmp_path / 'made')!r}, 'w') + 1"
    result = modeldbg.inspect(patches(tmp_path / "m.onnx", formula), dims={"height": 14, "width": 14})
    assert "size.formula" in [note.kind for note in result.notes] and not (tmp_path / "made").exists()


@pytest.mark.parametrize("formula", ["9**9**9", "((((h**8)**8)**8)**8)**8", "h.real", "1/0", "(" * 300, "[h]", "\0"])
def test_what_is_not_modest_arithmetic_has_no_value(formula):
    assert evaluate(formula, {"h": 7}) is None


@given(st.integers(1, 10**6), st.integers(1, 10**6))
def test_formulas_are_exact(h, w):
    assert (
        evaluate("floor(h/14)*ceiling(w/3) + Max(h, w) % 5", {"h": h, "w": w}) == h // 14 * -(-w // 3) + max(h, w) % 5
    )


def test_a_failure_that_no_size_changes_is_not_tried_at_every_size(tmp_path, monkeypatch):
    net, attempt, runs = ox.Builder(), dynamic._attempt, []
    net.op("Add", net.input("x", ["width"]), net.op("Reshape", np.float32([1, 2]), np.int64([5])))
    monkeypatch.setattr(dynamic, "_attempt", lambda *given: runs.append(given) or attempt(*given))
    result = modeldbg.inspect(net.save(tmp_path / "m.onnx"), dims={"width": 7})
    assert [found.nodes for found in result.obstacles] == [(0,)] and 1 < len(runs) < 100
