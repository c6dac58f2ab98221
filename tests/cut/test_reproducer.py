"""Reproducers of real and planted faults, with real and random weights."""

import subprocess

import numpy as np
import pytest

import modeldbg
from modeldbg.graph.structure import stored
from tests.builders import onnx as ox
from tests.builders import tflite as tf

SEGMENTER, LOG = modeldbg.sample("segmenter_small.tflite"), modeldbg.sample("segmenter_armnn.log")


@pytest.mark.parametrize("random_weights", [False, True])
def test_a_real_bug_still_fails_and_passes_elsewhere(tmp_path, runtime, random_weights):
    (finding,) = modeldbg.compare(SEGMENTER, runtime("armnn")).findings
    cut = finding.reproducer(tmp_path, random_weights=random_weights)
    assert cut.outcome == "wrong" and [node.op for node in modeldbg.load(cut.model).graph.nodes] == ["RESIZE_BILINEAR"]
    done = subprocess.run([runtime("armnn").setup.python, cut.script], capture_output=True, text=True)
    assert done.returncode == 1 and "values are wrong" in done.stdout
    assert modeldbg.compare(cut.model, runtime("litert"), cut.folder / "inputs.npz").verdict == "agree"


def test_a_recorded_fault_is_not_called_confirmed(tmp_path):
    cut = modeldbg.compare(SEGMENTER, LOG).findings[0].reproducer(tmp_path)
    assert cut.outcome == "agrees" and not cut.fails and "not confirmed" in cut.notes[0]


def test_a_fault_that_the_runtime_lacks_is_not_reproduced(tmp_path, runtime):
    finding = modeldbg.compare(SEGMENTER, LOG).findings[0]
    cut = finding.reproducer(tmp_path, runtime=runtime("litert"))
    assert cut.nodes == finding.nodes and not cut.fails and "NOT reproduced" in cut.notes[0]


@pytest.mark.parametrize(("case", "target"), [("lite_transpose_bmm", "litert"), ("dq_reshape_int8", "onnxruntime")])
def test_faults_that_need_several_nodes(shared, tmp_path, runtime, case, target):
    folder = shared / "cases/runtime" / case
    result = modeldbg.compare(next(folder.glob("model.*")), runtime(target), folder / "inputs.npz")
    if not result.findings:
        pytest.skip(f"{result.suspect_name} no longer has this fault")
    cut = result.findings[0].reproducer(tmp_path)
    assert cut.outcome == "wrong" and cut.nodes == (0, 1)


def test_a_closed_runtime_is_started_again(tmp_path):
    def negating(path, inputs):
        return {"y": -np.maximum(inputs["x"], 0)}

    net = ox.Builder()
    net.op("Relu", net.input("x", [16]), outputs="y")
    with modeldbg.Runtime(negating) as live:
        (finding,) = modeldbg.compare(net.save(tmp_path / "m.onnx"), live).findings
    cut = finding.reproducer(tmp_path / "cut")
    assert cut.outcome == "wrong" and "it was not run" in cut.detail


def large_constants(path):
    graphs = modeldbg.load(path).graphs
    values = (stored(graph, key) for graph in graphs for key in graph.tensors)
    return [value for value in values if value is not None and len(np.unique(value)) > 6]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("classifier_int8.tflite", "litert"),
        ("bert.tflite", "litert"),
        ("classifier_qdq.onnx", "onnxruntime"),
        ("bert.onnx", "onnxruntime"),
    ],
)
def test_no_weight_survives(tmp_path, runtime, name, target):
    cut = modeldbg.cut(modeldbg.sample(name), None, tmp_path, random_weights=True, runtime=runtime(target))
    written, weights = (
        b"".join(path.read_bytes() for path in tmp_path.iterdir()),
        large_constants(modeldbg.sample(name)),
    )
    assert cut.outcome == "agrees" and len(weights) > 4
    assert not [value for value in weights if value.tobytes()[:64] in written]


def test_binary_weights_small_biases_and_activations_do_not_survive(tmp_path, runtime):
    random, net = np.random.default_rng(0), ox.Builder()
    signs, bias = random.choice(np.float32([-1, 1]), (4, 8, 1, 1)), np.int32([12345, -777, 31, 90210])
    table = random.normal(size=(1, 8, 1, 1)).astype(np.float32)
    y = net.op("Conv", net.op("Gather", table, net.input("id", [1], np.int64)), signs)
    net.op("Add", y, net.op("DequantizeLinear", bias, np.float32(0.001)))
    path, inputs = net.save(tmp_path / "m.onnx"), {"id": np.array([0])}
    modeldbg.cut(path, "1-3", tmp_path / "cut", inputs, random_weights=True, runtime=runtime("onnxruntime"))
    written = b"".join(file.read_bytes() for file in (tmp_path / "cut").iterdir())
    assert [value.tobytes() in written for value in (signs, bias, table)] == [False] * 3


def test_weights_that_cannot_be_replaced_are_refused(tmp_path, runtime):
    net = tf.Builder()
    net.op("edgetpu-custom-op", net.input("x", [2]), custom=True, shape=[2], custom_options=bytes(range(256)))
    with pytest.raises(modeldbg.ModeldbgError, match="may keep weights"):
        modeldbg.cut(
            net.save(tmp_path / "m.tflite"), 0, tmp_path / "cut", random_weights=True, runtime=runtime("litert")
        )
    assert [path.name for path in tmp_path.iterdir()] == ["m.tflite"]
