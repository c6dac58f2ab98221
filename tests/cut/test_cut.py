"""Cutting nodes out, and copying a model with fixed shapes."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modeldbg
from modeldbg.analysis.cutting.excerpt import chosen_nodes
from tests.builders import onnx as ox
from tests.builders import tflite as tf

SEGMENTER, VIT = modeldbg.sample("segmenter_small.tflite"), modeldbg.sample("vit_dynamic.onnx")


def dense(path, **options):
    net = ox.Builder()
    y = net.op("MatMul", net.input("x", ["batch", 32]), np.arange(1024, dtype=np.float32).reshape(32, 32))
    net.op("Relu", y, outputs="y")
    return net.save(path, **options)


@pytest.mark.parametrize(
    ("name", "target"), [("classifier_int8.tflite", "litert"), ("classifier_qdq.onnx", "onnxruntime")]
)
@settings(max_examples=3)
@given(st.data())
def test_any_range_gives_what_it_gives_in_the_whole_model(tmp_path_factory, runtime, name, target, data):
    model = modeldbg.load(modeldbg.sample(name))
    last = data.draw(st.integers(len(model.graph.nodes) // 2, len(model.graph.nodes) - 1))
    first = data.draw(st.integers(0, last))
    cut = modeldbg.cut(model, f"{first}-{last}", tmp_path_factory.mktemp("cut"), runtime=runtime(target))
    trace, expected = modeldbg.run(model), np.load(cut.folder / "expected.npz")
    assert cut.outcome == "agrees" and len(expected)
    for key in expected:
        np.testing.assert_array_equal(expected[key], trace[key])
    if target == "onnxruntime":
        onnx.checker.check_model(cut.model, full_check=True)


def test_the_command_writes_a_script_that_needs_no_modeldbg(tmp_path):
    words = ["-m", "modeldbg", "cut", SEGMENTER, "--nodes", "2-4", "--output", tmp_path / "new/cut"]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("Wrote nodes 2-4")
    assert {path.name for path in tmp_path.rglob("*")} == {
        *("new", "cut", "model.tflite", "inputs.npz", "expected.npz", "run.py")
    }
    barred = "import sys, runpy; sys.modules['modeldbg'] = None; runpy.run_path(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", barred, tmp_path / "new/cut/run.py"], capture_output=True, text=True)
    assert done.returncode == 0 and ": 0 of " in done.stdout


@pytest.mark.parametrize("nodes", ["", "a", "3-", "5-2", "0-999", "-1", [], [-1], 999, "1-2-3", "9" * 5000])
def test_bad_positions(nodes):
    with pytest.raises(modeldbg.ModeldbgError, match="nodes"):
        chosen_nodes(modeldbg.load(SEGMENTER).graph, nodes)


@pytest.mark.parametrize("nodes", ["1-3", " 3, 1 - 2", range(1, 4), np.array([3, 2, 1])])
def test_ways_to_give_positions(nodes):
    assert [node.index for node in chosen_nodes(modeldbg.load(SEGMENTER).graph, nodes)] == [1, 2, 3]


def test_a_flex_op_is_cut_and_seen_to_be_refused(tmp_path, runtime):
    cut = modeldbg.cut(modeldbg.sample("gpt_flex.tflite"), 2, tmp_path, runtime=runtime("litert"))
    assert cut.outcome == "refused" and cut.fails and "FlexRoll" in cut.detail
    after = modeldbg.cut(modeldbg.sample("gpt_flex.tflite"), 3, tmp_path, runtime=runtime("litert"))
    assert after.outcome == "agrees" and "made up" in after.notes[0]


def test_a_random_op_is_unchecked(tmp_path, runtime):
    net = ox.Builder()
    net.op("RandomNormalLike", net.input("x", [4]))
    cut = modeldbg.cut(net.save(tmp_path / "m.onnx"), 0, tmp_path / "cut", runtime=runtime("onnxruntime"))
    assert cut.outcome == "unchecked" and not cut.fails


def test_a_copy_with_fixed_shapes(tmp_path, runtime):
    cut = modeldbg.cut(VIT, None, tmp_path, dims={"height": 24, "width": 16}, runtime=runtime("onnxruntime"))
    onnx.checker.check_model(cut.model, full_check=True)
    about = modeldbg.inspect(cut.model).summary
    assert cut.outcome == "agrees" and not about["dynamic_sizes"] and "batch=1" in cut.notes[0]
    assert [end["shape"] for end in about["outputs"]] == [[1, 6, 32], [1, 32, 3, 2]]


def test_a_tflite_copy_with_fixed_shapes(tmp_path, runtime):
    net = tf.Builder()
    net.op("RELU", net.input("x", [1, None, None, 3]), shape=[1, None, None, 3], name="y")
    path = net.save(tmp_path / "m.tflite", signatures={"go": net})
    cut = modeldbg.cut(path, None, tmp_path / "cut", dims={"height": 5, "width": 6}, runtime=runtime("litert"))
    copy = modeldbg.load(cut.model)
    assert cut.outcome == "agrees" and copy.graph.tensors["y"].shape == (1, 5, 6, 3) and copy.signature.name == "go"


def test_a_shape_that_depends_on_the_data_stays_dynamic(tmp_path, runtime):
    net = ox.Builder()
    net.op("NonZero", net.input("x", ["n"]), outputs="y")
    cut = modeldbg.cut(net.save(tmp_path / "m.onnx"), None, tmp_path / "cut", dims={"n": 5})
    assert modeldbg.load(cut.model).graph.tensors["y"].shape[1] != 5 and "stay dynamic" in cut.notes[0]


def test_a_size_that_does_not_work_writes_nothing(tmp_path, runtime):
    with pytest.raises(modeldbg.ModeldbgError, match="smallest height that works is 8"):
        modeldbg.cut(VIT, None, tmp_path / "cut", dims={"height": 3, "width": 8}, runtime=runtime("onnxruntime"))
    assert not list(tmp_path.iterdir())


def test_a_lower_ir_version_only_if_valid(tmp_path, runtime):
    path, live = dense(tmp_path / "m.onnx"), runtime("onnxruntime")
    cut = modeldbg.cut(path, None, tmp_path / "cut", ir_version=8, runtime=live)
    onnx.checker.check_model(cut.model)
    assert onnx.load(cut.model).ir_version == 8 and cut.outcome == "agrees"
    assert modeldbg.load(cut.model).graph.tensors["x"].shape == ("batch", 32)
    with pytest.raises(modeldbg.ModeldbgError, match="opset 17 needs 8"):
        modeldbg.cut(path, None, tmp_path / "cut", ir_version=7, runtime=live)


@pytest.mark.parametrize("nodes", [None, "0-1"])
def test_external_weights_come_along(tmp_path, runtime, nodes):
    path = dense(tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    cut = modeldbg.cut(path, nodes, tmp_path / "cut", dims={"batch": 2}, runtime=runtime("onnxruntime"))
    (tmp_path / "m.data").unlink()
    assert cut.outcome == "agrees" and modeldbg.run(cut.model)["y"].shape == (2, 32)


@pytest.mark.parametrize("location", ["numpy.py", "run.py", "inputs.npz"])
def test_a_weights_file_cannot_become_a_module(tmp_path, runtime, location):
    path = dense(tmp_path / "m.onnx", save_as_external_data=True, location=location)
    with pytest.raises(modeldbg.ModeldbgError, match="cannot go beside a script"):
        modeldbg.cut(path, None, tmp_path / "cut", runtime=runtime("onnxruntime"))


@pytest.mark.parametrize("kind", ["onnxruntime", "litert"])
def test_names_stay_text_in_the_script(tmp_path, runtime, kind):
    name = "'''\"\"\"}]\\\nopen('made', 'w') # {0} é\x1b\t"
    if kind == "litert":
        net = tf.Builder()
        net.op("RELU", net.input(f"../{name}", [2]), name=name, shape=[2])
    else:
        net = ox.Builder()
        net.op("Relu", net.input(f"../{name}", [2]), outputs=name)
    cut = modeldbg.cut(net.save(tmp_path / "m.bin"), 0, tmp_path / "cut", runtime=runtime(kind))
    assert cut.outcome == "agrees" and not list(tmp_path.rglob("made")) and "\x1b" not in repr(cut)


def test_only_an_earlier_cut_is_replaced(tmp_path, runtime):
    live = runtime("onnxruntime")
    (tmp_path / "run.py").write_text("mine")
    with pytest.raises(modeldbg.ModeldbgError, match="not from an earlier cut"):
        modeldbg.cut(dense(tmp_path / "m.onnx"), 0, tmp_path, runtime=live)
    assert (tmp_path / "run.py").read_text() == "mine"
    modeldbg.cut(tmp_path / "m.onnx", 0, tmp_path / "cut", runtime=live)
    again = modeldbg.cut(tmp_path / "m.onnx", 1, tmp_path / "cut", runtime=live)
    with pytest.raises(modeldbg.ModeldbgError, match="one of the inputs"):
        modeldbg.cut(again.model, 0, again.folder, runtime=live)
    assert [node.op for node in modeldbg.load(again.model).graph.nodes] == ["Relu"]


def test_sizes_stay_open_for_a_branch_that_they_would_not_suit(tmp_path, runtime):
    net = ox.Builder()
    x, other, usual = net.input("x", ["n"]), net.child(), net.child()
    branches = {
        "then_branch": other.graph(other.op("Add", x, np.ones(3, np.float32))),
        "else_branch": usual.graph(usual.op("Neg", x)),
    }
    net.op("If", net.input("flag", [], bool), **branches)
    inputs = {"x": np.ones(5, np.float32), "flag": np.array(False)}
    cut = modeldbg.cut(net.save(tmp_path / "m.onnx"), 0, tmp_path / "cut", inputs, runtime=runtime("onnxruntime"))
    assert cut.outcome == "agrees"
