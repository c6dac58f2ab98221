from dataclasses import replace

import numpy as np
import onnx as onnx_package
import pytest

from modeldbg.errors import InputError
from modeldbg.formats import load, onnx
from tests.builders.onnx import Builder
from tests.formats.onnx.running import run_on_runtime

X = np.float32([[1, -2, 3]])
WEIGHTS = np.float32([[1, 0], [0, 1], [1, 1]])


@pytest.fixture
def model(tmp_path):
    net = Builder(opset=13)
    x = net.op("LeakyRelu", net.input("x", ["batch", 3]), alpha=0.5, outputs="leaky")
    net.op("Softmax", net.op("MatMul", x, net.constant(WEIGHTS, "w"), outputs="product"), outputs="y")
    return load(net.save(tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0))


def test_expose_appends_outputs_once_and_leaves_weights_outside(model):
    written = b"".join(onnx.expose(model, ["product", "y", "leaky", "product"]))
    outputs = run_on_runtime(written, {"x": X}, model.path.parent)
    assert list(outputs) == ["y", "product", "leaky"]
    assert outputs["product"].tolist() == [[4, 2]]
    assert WEIGHTS.tobytes() not in written


def test_a_cut_is_self_contained_and_valid(model):
    written = onnx.cut(model, model.graph, model.graph.nodes[1:2], ["product"], {"leaky": X})
    onnx_package.checker.check_model(written, full_check=True)
    assert onnx_package.load_from_string(written).ir_version == 10
    assert run_on_runtime(written, {"leaky": X})["product"].tolist() == [[4, 1]]


def test_a_cut_honours_edited_records_and_fixes_shapes(model):
    graph = model.graph
    tensors = {**graph.tensors, "w": replace(graph.tensors["w"], load=lambda: WEIGHTS * 10)}
    nodes = [replace(graph.nodes[0], attributes={"alpha": 2}), graph.nodes[1]]
    written = onnx.cut(model, replace(graph, tensors=tensors), nodes, ["product"], {"x": X})
    assert run_on_runtime(written, {"x": X})["product"].tolist() == [[40, -10]]
    assert onnx_package.load_from_string(written).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1


def test_one_node_under_an_older_opset_gets_that_meaning(tmp_path):
    net = Builder(opset=13)
    net.op("Softmax", net.op("Squeeze", net.input("x", [1, 1, 2, 2]), np.int64([0])), axis=1, outputs="y")
    model = load(net.save(tmp_path / "m.onnx"))
    squeeze, softmax = model.graph.nodes
    feeds = {"x": np.zeros((1, 1, 2, 2), np.float32)}
    older = replace(softmax, version=onnx.other_versions(softmax)[0])
    alone = onnx.cut(model, model.graph, [older], ["y"], {softmax.inputs[0]: feeds["x"][0]})
    assert run_on_runtime(alone, {softmax.inputs[0]: feeds["x"][0]})["y"].max() == 0.25
    with pytest.raises(InputError, match="one opset"):
        onnx.cut(model, model.graph, [squeeze, older], ["y"], feeds)
