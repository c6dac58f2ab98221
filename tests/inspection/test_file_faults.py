"""Faults that show without running anything."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from tests.builders import onnx as ox
from tests.builders import tflite as tf

ONES = np.ones((4, 1, 1, 3), np.float32)


def obstacles(path):
    return [(obstacle.cause, obstacle.nodes) for obstacle in modeldbg.inspect(path).obstacles]


def int8_conv(path, weights_q=(0.1, 0), output_q=(0.5, 0), bias=0):
    net = tf.Builder()
    x = net.input("x", [1, 4, 4, 3], "int8", (0.5, 0))
    weights, biases = net.constant(ONES.astype(np.int8), "w", weights_q), np.full(4, bias, np.int32)
    net.op("CONV_2D", x, weights, net.constant(biases, "b", (0.05, 0)), shape=[1, 4, 4, 4], q=output_q)
    return net.save(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({}, None),
        ({"output_q": (0.0, 0)}, "scale"),
        ({"output_q": (np.nan, 0)}, "scale"),
        ({"weights_q": ([0.1, 0, 0.1, 0.1], [0] * 4, 0)}, "scale"),
        ({"output_q": (0.5, 200)}, "zero_point"),
        ({"weights_q": ([0.1] * 4, [0] * 4, 5)}, "dimension"),
        ({"bias": 2**31 - 1}, "bias_overflow"),
    ],
)
def test_quantisation(tmp_path, edit, cause):
    assert obstacles(int8_conv(tmp_path / "m.tflite", **edit)) == ([(f"quantisation.{cause}", (0,))] if cause else [])


@pytest.mark.parametrize(
    ("scales", "axis", "cause"), [([1, 0], 0, "scale"), ([1, 2], 1, "scale_count"), ([1, 2], 4, "dimension")]
)
def test_quantisation_in_onnx(tmp_path, scales, axis, cause):
    net = ox.Builder()
    net.op("DequantizeLinear", net.input("x", [2, 3], np.int8), np.float32(scales), axis=axis)
    assert obstacles(net.save(tmp_path / "m.onnx")) == [(f"quantisation.{cause}", (0,))]


def test_an_empty_buffer(tmp_path):
    net = tf.Builder()
    net.op("ADD", net.input("x", [4]), net.tensor("lost", [4]), shape=[4])
    (found,) = modeldbg.inspect(net.save(tmp_path / "m.tflite")).obstacles
    assert (found.cause, found.tensors) == ("weights.empty", ("lost",))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("op", "value", "cause"),
    [("MatMul", np.nan, "weights.nan"), ("MatMul", np.inf, "weights.infinite"), ("Add", -np.inf, None)],
)
def test_weights_that_are_not_finite_unless_a_mask(tmp_path, dtype, op, value, cause):
    net = ox.Builder()
    net.op(op, net.input("x", [2, 2], dtype), np.array([[1, value], [0, 1]], dtype))
    assert obstacles(net.save(tmp_path / "m.onnx")) == ([(cause, (0,))] if cause else [])


def test_missing_external_data_is_one_line_with_no_folder(tmp_path):
    net = ox.Builder()
    x = net.input("x", [1, 32])
    for _ in range(5):
        x = net.op("MatMul", x, np.eye(32, dtype=np.float32))
    path = net.save(tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert not obstacles(path)
    (tmp_path / "m.data").unlink()
    (found,) = modeldbg.inspect(path).obstacles
    assert (found.cause, found.nodes) == ("weights.missing", (0, 1, 2, 3, 4))
    assert "m.data" in found.summary and str(tmp_path) not in found.summary


def test_shapes_that_contradict(tmp_path):
    net = ox.Builder()
    net.op("MatMul", net.op("Relu", net.input("x", [1, 5])), np.ones((4, 2), np.float32))
    assert obstacles(net.save(tmp_path / "m.onnx")) == [("shape.contradiction", (1,))]
    lite = tf.Builder()
    lite.op("CONV_2D", lite.input("x", [1, 8, 8, 3]), ONES, np.ones(4, np.float32), shape=[1, 4, 4, 4])
    assert obstacles(lite.save(tmp_path / "m.tflite")) == [("shape.contradiction", (0,))]


def test_a_wrong_declared_shape(tmp_path):
    net = ox.Builder()
    net.op("Relu", net.input("x", [1, 5]))
    model = net.model()
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 6
    onnx.save(model, tmp_path / "m.onnx")
    assert obstacles(tmp_path / "m.onnx") == [("shape.declared", (0,))]


def test_an_unused_input_is_a_note(tmp_path):
    net = ox.Builder()
    net.input("spare", [1])
    net.op("Relu", net.input("x", [1]))
    result = modeldbg.inspect(net.save(tmp_path / "m.onnx"))
    assert not result.obstacles and [note.kind for note in result.notes] == ["input.unused"]


@pytest.mark.parametrize("culprit", ["constant 'odd'", "node 0 Cast"])
def test_a_type_clash_names_its_source_once(tmp_path, culprit):
    net = ox.Builder()
    x = net.input("x", [2], np.float16)
    if "Cast" in culprit:
        odd = net.op("Relu", net.op("Cast", x, to=onnx.TensorProto.FLOAT))
    else:
        odd = net.op("Neg", net.op("Neg", net.constant(np.float32([1, 2]), "odd")))
    net.op("Mul", net.op("Add", x, odd), x)
    (found,) = modeldbg.inspect(net.save(tmp_path / "m.onnx")).obstacles
    assert (found.cause, found.nodes) == ("type.clash", (2,))
    assert f"The float32 comes from {culprit}" in found.summary


def test_untranslated_and_too_new_ops(tmp_path):
    net = ox.Builder(opset=13)
    net.op("TFL_GELU", net.op("Gelu", net.input("x", [2])))
    assert obstacles(net.save(tmp_path / "m.onnx")) == [("op.opset", (0,)), ("op.untranslated", (1,))]


@pytest.mark.parametrize(
    ("op", "source"),
    [
        ("FlexRoll", "Select TF ops"),
        ("TFText>FastWordpieceTokenizeWithOffsets", "TensorFlow Text"),
        ("MaxUnpooling2D", "MediaPipe"),
        ("edgetpu-custom-op", "Edge TPU"),
        ("Mine", "an unknown library"),
    ],
)
def test_a_custom_op_names_its_provider_and_what_runs_without_it(tmp_path, op, source):
    net = tf.Builder()
    y = net.op("RELU", net.input("x", [2]), shape=[2], name="early")
    z = net.op("NEG", net.op(op, y, custom=True, shape=[2]), shape=[2])
    result = modeldbg.inspect(net.save(tmp_path / "m.tflite", y, z))
    (found,), (note,) = result.obstacles, result.notes
    assert found.nodes == (1,) and op in found.summary and source in found.summary
    assert note.nodes == (0,) and "'early'" in note.summary and "node 2" in note.summary


def test_a_fault_in_a_branch_gives_the_calling_node_and_a_path(tmp_path):
    net = ox.Builder()
    x, good, bad = net.op("Relu", net.input("x", [2])), net.child(), net.child()
    branches = {"then_branch": good.graph(good.op("Neg", x)), "else_branch": bad.graph(bad.op("Strange", x))}
    net.op("If", net.input("flag", [], bool), **branches)
    (found,) = modeldbg.inspect(net.save(tmp_path / "m.onnx")).obstacles
    assert found.nodes == (1,) and found.path == ("node 1 If else_branch", "node 0 Strange")


@given(st.lists(st.sampled_from(["Relu", "Odd", "Odder", "Neg"]), min_size=1, max_size=40))
def test_repeats_become_one_line_that_has_all_their_nodes(tmp_path, ops):
    net = ox.Builder()
    x = net.input("x", [2])
    for op in ops:
        x = net.op(op, x)
    places = [tuple(i for i, op in enumerate(ops) if op == name) for name in ("Odd", "Odder")]
    assert [nodes for _, nodes in obstacles(net.save(tmp_path / "m.onnx"))] == sorted(filter(None, places))
