"""`compare` on a float model and its narrow form."""

import numpy as np
import pytest

import modeldbg
from tests.precision import models
from tests.precision.models import FORMATS, blamed, causes, input_for, quantised


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("build", "cause", "name"),
    [(models.detector, "shared_scale", "joined"), (lambda path: models.attention(path, -1e4), "mask", "masked")],
)
def test_a_fault_is_given_by_the_float_models_nodes(tmp_path, format, build, cause, name):
    path = build(tmp_path / "model.onnx")
    result = modeldbg.compare(path, quantised(path, format), input_for(path))
    assert causes(result) == [f"quantisation.{cause}"] and blamed(result) == {name}
    assert result.nodes_with("fault") == list(result.findings[0].nodes)


def test_weights_that_share_too_coarse_a_scale(tmp_path):
    def edit(layer, weights):
        weights[0] *= 500 if layer == 1 else 1
        weights[:, 0] /= 500 if layer == 2 else 1
        return weights

    path = models.cnn(tmp_path / "cnn.onnx", edit)
    result = modeldbg.compare(path, quantised(path), input_for(path))
    assert "quantisation.weights" in causes(result) and blamed(result) <= {"conv1", "relu1", "conv2"}


def test_a_range_from_zero_is_clipping_if_the_float_model_has_no_relu(tmp_path):
    net = models.Net(13, 8)
    net.dense("y", net.dense("hidden", net.input("x", [64, 16]), 16, 16, 0), 16, 16, 1)
    path = net.save(tmp_path / "model.onnx")
    overrides = {"hidden": [{"rmin": np.float32(0)}]}
    narrow = quantised(path, extra_options={"TensorQuantOverrides": overrides})
    result = modeldbg.precision(narrow, input_for(path), original=path)
    assert causes(result) == ["quantisation.clipping"] and blamed(result) == {"hidden"}


@pytest.mark.parametrize("first", ["classifier_float.tflite", "classifier_float.onnx"])
@pytest.mark.parametrize("second", ["classifier_int8.tflite", "classifier_qdq.onnx"])
def test_a_healthy_pair_has_figures_whatever_the_formats(first, second):
    result = modeldbg.compare(modeldbg.sample(first), modeldbg.sample(second), modeldbg.sample("triangle.png"))
    figures = result.to_json()["precision"]
    assert result.verdict == "agree" and figures["tensors"]
    assert all(weights["measured"] and weights["sqnr"] > 35 for weights in figures["weights"])
    assert all(row["counterpart"] is not None for row in figures["ranking"])


def test_a_bias_of_zeros_is_not_mistaken_for_the_scale_beside_it(tmp_path):
    net = models.Net(17, 8)
    x = net.named("norm", "LayerNormalization", net.input("x", [8, 16]), np.ones(16, "f"), np.zeros(16, "f"))
    net.dense("y", x, 16, 16, 0)
    path = net.save(tmp_path / "model.onnx")
    narrow, x = quantised(path), input_for(path)
    result = modeldbg.precision(narrow, x, original=path)
    assert result.verdict == "agree"
    assert result.error == pytest.approx(models.error(models.run(path, x), models.run(narrow, x)), rel=0.05)


def test_an_original_with_other_weights_is_not_called_rounding(tmp_path):
    path = models.cnn(tmp_path / "cnn.onnx")
    other = models.cnn(tmp_path / "other.onnx", lambda layer, weights: weights * (1.3 if layer == 4 else 1))
    result = modeldbg.precision(quantised(path), input_for(path), original=other, seconds=0)
    assert result.verdict == "inconclusive" and "still differs from other.onnx" in result.headline


def test_two_float_models_get_nothing():
    result = modeldbg.compare(modeldbg.sample("classifier_float.tflite"), modeldbg.sample("classifier_float.onnx"))
    assert "precision" not in result.details
