"""Trying a model on real runtimes."""

import ml_dtypes
import numpy as np
import pytest

import modeldbg
from tests.bad_input.originals import nnef_models
from tests.builders import onnx as ox
from tests.builders import tflite as tf


def test_a_model_that_runs(runtime):
    result = modeldbg.inspect(modeldbg.sample("classifier_int8.tflite"), runtime("litert"))
    assert result.target.runs and not result.obstacles and " runs on LiteRT" in result.headline


def test_every_missing_kernel_is_found_once(tmp_path, runtime):
    net = ox.Builder()
    x, half = net.input("x", [1, 4], np.float64), net.input("half", [4], ml_dtypes.bfloat16)
    for _ in range(30):
        x = net.op("Tan", net.op("Neg", net.op("Atanh", x)))
    result = modeldbg.inspect(net.save(tmp_path / "m.onnx", x, net.op("Add", half, half)), runtime("onnxruntime"))
    assert [found.nodes for found in result.obstacles] == [tuple(range(0, 90, 3)), tuple(range(2, 90, 3)), (90,)]
    assert "bfloat16" in result.obstacles[2].summary and result.target.kinds_tried == 4


def test_ceilings_do_not_hide_the_nodes(tmp_path, runtime):
    net = ox.Builder(opset=60, ir_version=40)
    net.op("Strange", net.op("Relu", net.input("x", [2])), domain="mine")
    result = modeldbg.inspect(net.save(tmp_path / "m.onnx"), runtime("onnxruntime"))
    assert [(found.cause, found.nodes) for found in result.obstacles] == [
        ("target.ir_version", ()),
        ("target.opset", ()),
        ("op.custom", (1,)),
    ]


def test_an_option_is_blamed_and_not_its_op(tmp_path, runtime):
    net = tf.Builder()
    x = net.input("x", [1, 4])
    for activation in ("RELU", "RELU_N1_TO_1", "NONE", "RELU_N1_TO_1"):
        x = net.op("ADD", x, x, shape=[1, 4], fused_activation_function=activation)
    net.op("CAST", x, dtype="int32", shape=[1, 4])
    option, op = modeldbg.inspect(net.save(tmp_path / "m.tflite"), runtime("armnn")).obstacles
    assert option.nodes == (1, 3) and "RELU_N1_TO_1" in option.summary and "other ADD nodes" in option.advice
    assert op.nodes == (4,)


def test_a_flex_op_is_the_only_obstacle(runtime):
    (found,) = modeldbg.inspect(modeldbg.sample("gpt_flex.tflite"), runtime("litert")).obstacles
    assert (found.cause, found.nodes) == ("op.flex", (2,)) and "Tshift=int32" in found.summary


def test_the_wrong_format_is_an_error(runtime):
    with pytest.raises(modeldbg.ModeldbgError, match="does not read tflite"):
        modeldbg.inspect(modeldbg.sample("bert.tflite"), runtime("onnxruntime"))


def test_the_quantised_deeplab_on_armnn(shared, runtime):
    path = shared / "models/tflite/deeplabv3_mnv2_dm05_pascal_quant.tflite"
    (found,) = modeldbg.inspect(path, runtime("armnn")).obstacles
    assert found.nodes == (71,) and "ARG_MAX" in found.summary


def test_an_invalid_nnef_on_tract(shared, runtime):
    pytest.importorskip("nnef")
    path = shared / "cases/converted/tinybert_float.nnef.tgz"
    assert [(found.cause, found.nodes) for found in modeldbg.inspect(path).obstacles] == [("shape.contradiction", (7,))]
    assert [found.nodes for found in modeldbg.inspect(path, runtime("tract")).obstacles] == [(0, 10), (1,), (7,), (8,)]


def test_our_own_interpreter_as_the_target():
    assert modeldbg.inspect(modeldbg.sample("bert.onnx"), "modeldbg").target.runs
    assert [found.nodes for found in modeldbg.inspect(modeldbg.sample("gpt_flex.tflite"), "modeldbg").obstacles] == [
        (2,)
    ]


def test_a_refusal_is_not_hidden_by_an_unrelated_fault(tmp_path, runtime):
    net = tf.Builder()
    net.op("ADD", net.input("x", [1]), np.float32([np.nan]), shape=[1])
    spare = net.subgraph("spare")
    spare.outputs = [spare.op("RELU", spare.input("x", [1]), shape=[1])]
    result = modeldbg.inspect(net.save(tmp_path / "m.tflite"), runtime("armnn"))
    assert [found.cause for found in result.obstacles] == ["target.model", "weights.nan"]


def test_made_up_inputs_are_not_an_obstacle(tmp_path, runtime):
    net = ox.Builder()
    y = net.op("Reshape", net.input("x", [7, 11]), net.input("shape", [2], np.int64))
    path = net.save(tmp_path / "m.onnx", net.op("Add", y, np.ones((11, 7), np.float32)))
    assert modeldbg.inspect(path, runtime("onnxruntime")).verdict == "inconclusive"
    assert modeldbg.inspect(path, runtime("onnxruntime"), inputs={"shape": np.array([11, 7])}).verdict == "ok"


@pytest.mark.parametrize("op", ["OneHot", "Pad"])
def test_a_made_up_depth_or_pad_is_not_a_missing_op(tmp_path, runtime, op):
    net = ox.Builder()
    if op == "Pad":
        net.op(op, net.input("x", [2, 3]), net.input("n", [4], np.int64), mode="reflect")
    else:
        net.op(op, net.input("x", [4], np.int64), net.input("n", [1]), np.float32([0, 1]))
    path, good = net.save(tmp_path / "m.onnx"), np.ones(4, np.int64) if op == "Pad" else np.float32([5])
    result = modeldbg.inspect(path, runtime("onnxruntime"))
    assert (result.verdict, list(result.obstacles)) == ("inconclusive", [])
    assert modeldbg.inspect(path, runtime("onnxruntime"), inputs={"n": good}).verdict == "ok"


def test_a_model_that_cannot_be_fed_is_unchecked(tmp_path, runtime):
    pytest.importorskip("nnef")
    result = modeldbg.inspect(nnef_models(tmp_path)[-1], runtime("tract"))
    assert (result.verdict, list(result.obstacles)) == ("inconclusive", [])
    assert "is unchecked on tract" in result.headline and "quantised input" in result.headline
