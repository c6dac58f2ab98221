"""Models from ONNX Runtime's quantiser, and hand-made TFLite and NNEF ones: healthy, and with each kind of fault."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import modeldbg
from tests.builders.tflite import Builder
from tests.precision import models
from tests.precision.models import FORMATS, blamed, causes, error, input_for, normal, quantised, run


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_healthy_model_agrees_and_its_error_is_what_the_runtime_has(tmp_path, format, per_channel):
    path = models.cnn(tmp_path / "cnn.onnx")
    narrow, x = quantised(path, format, per_channel=per_channel), input_for(path)
    result = modeldbg.precision(narrow, x, original=path, seconds=0)
    assert result.verdict == "agree"
    assert result.error == pytest.approx(error(run(path, x), run(narrow, x)), rel=0.05)
    assert all(figures.measured for figures in result.weights.values())
    # The ReLUs are gone from the file. Had the float run lost them too, it would be far off.
    assert 0.3 * result.error < modeldbg.precision(narrow, x, seconds=0).error < result.error


def test_weights_that_are_rounded_as_the_model_runs_need_no_original(tmp_path):
    path = models.cnn(tmp_path / "cnn.onnx")
    narrow, x = quantised(path, extra_options={"AddQDQPairToWeight": True}), input_for(path)
    result = modeldbg.precision(narrow, x, budget=0.02)
    assert result.error == pytest.approx(error(run(path, x), run(narrow, x)), rel=0.05)
    better = quantised(path, nodes_to_exclude=result.keep.names)
    assert result.keep.error == pytest.approx(error(run(path, x), run(better, x)), rel=0.1)


def test_dynamic_quantisation_is_measured(tmp_path):
    path = models.cnn(tmp_path / "cnn.onnx")
    quantize_dynamic(path, narrow := tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    result = modeldbg.precision(narrow, x := input_for(path), original=path)
    assert result.verdict == "agree" and result.to_json()["unchecked"] == 0
    assert result.error == pytest.approx(error(run(path, x), run(narrow, x)), rel=0.05)
    assert {row.name for row in result.ranking} == {f"conv{layer}" for layer in range(5)}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("factor", "cause"), [(0.1, "clipping"), (100, "collapsed")])
@pytest.mark.parametrize("given", [True, False])
def test_a_wrong_range_is_blamed_on_the_node_that_has_it(tmp_path, format, factor, cause, given):
    path = models.cnn(tmp_path / "cnn.onnx")
    narrow = models.rescaled(quantised(path, format), "relu2" if format == "QDQ" else "conv2", factor)
    result = modeldbg.precision(narrow, input_for(path) if given else None)
    assert causes(result) == [f"quantisation.{cause}"] and blamed(result) == {"conv2"}
    assert result.ranking[0].name == "conv2" and result.ranking[0].gain > 0.7


@pytest.mark.parametrize("factor", [0, np.inf])
def test_a_scale_that_is_no_number(tmp_path, factor):
    narrow = models.rescaled(quantised(models.cnn(tmp_path / "cnn.onnx")), "relu2", factor)
    assert causes(modeldbg.precision(narrow, seconds=0)) == ["quantisation.scale"]


def test_an_input_unlike_the_calibration_data_is_one_finding(tmp_path):
    path = models.cnn(tmp_path / "cnn.onnx")
    result = modeldbg.precision(quantised(path), {"x": 6 * input_for(path)["x"]}, seconds=0)
    assert causes(result) == ["quantisation.clipping"] and "'x' holds" in result.findings[0].summary


def test_channels_that_an_outlier_crushes_are_found_though_the_cosine_is_high(tmp_path):
    path = models.cnn(tmp_path / "cnn.onnx", models.lopsided(300))
    result = modeldbg.precision(quantised(path, per_channel=True), input_for(path), seconds=0)
    assert result.verdict == "fault" and blamed(result) == {"conv1"}
    assert result.figures_of("relu1").carried.cosine > 0.999
    large, *small = result.channels("relu1")
    assert large.sqnr > 35 and large.levels > 50 and all(c.sqnr < 10 and c.levels < 4 for c in small)


@pytest.mark.parametrize("format", FORMATS)
def test_a_scale_shared_by_boxes_and_scores(tmp_path, format):
    path = models.detector(tmp_path / "detector.onnx")
    result = modeldbg.precision(quantised(path, format), input_for(path))
    assert causes(result) == ["quantisation.shared_scale"] and blamed(result) == {"joined"}
    boxes, scores = result.figures_of("joined").parts
    assert boxes.sqnr > 30 and (scores.sqnr, scores.levels) == (0, 1)
    assert result.outputs["'joined'"] < 0.05 and result.error == 1 and result.keep.error < 0.05


def test_parts_of_like_size_may_share_a_scale(tmp_path):
    path = models.detector(tmp_path / "detector.onnx", box_size=0.5)
    assert modeldbg.precision(quantised(path), input_for(path), seconds=0).verdict == "agree"


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("constant", [-1e3, -1e4, -1e9, -3e38, -10])
def test_a_huge_mask(tmp_path, format, constant):
    path = models.attention(tmp_path / "attention.onnx", constant)
    result = modeldbg.precision(quantised(path, format), input_for(path), seconds=0)
    expected = ([], set()) if constant == -10 else (["quantisation.mask"], {"masked"})
    assert (causes(result), blamed(result)) == expected


def test_a_huge_mask_on_a_symmetric_range(tmp_path):
    path = models.attention(tmp_path / "attention.onnx", -1e4)
    narrow = quantised(
        path, activation_type=QuantType.QInt8, weight_type=QuantType.QInt8, extra_options={"ActivationSymmetric": True}
    )
    assert causes(modeldbg.precision(narrow, input_for(path), seconds=0)) == ["quantisation.mask"]


def dense(tmp_path, bias, bias_scale=0.02 * 0.01, dtype="int8", step=0.1):
    b = Builder()
    x = b.input("x", [32, 16], dtype, (0.02 if dtype == "int8" else 0.02 / 256, 0))
    weights = b.constant(np.random.default_rng(0).integers(-127, 128, (8, 16)).astype(np.int8), q=(0.01, 0))
    b.op("FULLY_CONNECTED", x, weights, b.constant(bias, q=(bias_scale, 0)), name="y", q=(step, 0))
    return b.save(tmp_path / "dense.tflite")


@pytest.mark.parametrize(("dtype", "step", "bias"), [("int8", 0.2, np.int32), ("int16", 0.2 / 256, np.int64)])
def test_rounding_adds_a_twelfth_of_a_step_squared(tmp_path, dtype, step, bias):
    result = modeldbg.precision(dense(tmp_path, np.zeros(8, bias), dtype=dtype, step=step))
    figures = result.tensors["y"]
    assert result.verdict == "agree" and figures.type == dtype and figures.clipped == 0
    assert figures.local.rmse == pytest.approx(step / np.sqrt(12), rel=0.1)
    assert figures.levels == len(np.unique(modeldbg.run(result.model)["y"]))


def test_a_bias_that_overflowed(tmp_path):
    result = modeldbg.precision(dense(tmp_path, np.array([2**31 - 1, *[0] * 7], np.int32)))
    assert "quantisation.bias_overflow" in causes(result) and {f.nodes for f in result.findings} == {(0,)}


def test_a_bias_on_the_wrong_scale(tmp_path):
    result = modeldbg.precision(dense(tmp_path, np.full(8, 20_000, np.int32), bias_scale=2e-6))
    assert causes(result) == ["quantisation.arithmetic"] and result.keep.names == ["y"]


def test_a_hybrid_op_rounds_its_own_input(tmp_path):
    b = Builder()
    levels = np.random.default_rng(0).integers(-127, 128, (8, 64)).astype(np.int8)
    b.op("FULLY_CONNECTED", b.input("x", [4, 64]), b.constant(levels, q=(0.01, 0)), None, name="y")
    path, x = b.save(tmp_path / "hybrid.tflite"), normal(0, 4, 64)
    result = modeldbg.precision(path, x)
    expected = error(x @ levels.T * 0.01, modeldbg.run(path, x, "litert:builtin")["y"])
    assert result.error == pytest.approx(expected, rel=0.01) and result.ranking[0].gain == 1


@pytest.mark.parametrize(
    "rule",
    [
        "zero_point_linear_quantize(zero_point = 0, scale = {step}, bits = 8, signed = true, symmetric = false)",
        "linear_quantize(min = -{end}, max = {end}, bits = 8)",
    ],
)
@pytest.mark.parametrize(("end", "expected"), [(8.0, []), (0.5, ["quantisation.clipping"])])
def test_nnef(tmp_path, rule, end, expected):
    pytest.importorskip("nnef")
    body = "x = external<scalar>(shape = [8, 32]); y = mul(x, 2.0); z = add(y, 1.0);"
    (tmp_path / "graph.nnef").write_text(f"version 1.0; graph g(x) -> (z) {{ {body} }}")
    (tmp_path / "graph.quant").write_text(f'"y": {rule.format(step=end / 128, end=end)};')
    x = normal(0, 8, 32)
    result = modeldbg.precision(tmp_path, x)
    assert causes(result) == expected
    assert result.error == pytest.approx(error(2 * x + 1, modeldbg.run(tmp_path, x)["z"]), rel=1e-3)


def test_a_model_that_is_nan_in_float_is_not_called_healthy(tmp_path):
    net = models.Net()
    net.named("y", "Sqrt", net.input("x", [8]))
    result = modeldbg.precision(net.save(tmp_path / "root.onnx"), -np.ones(8, np.float32))
    assert result.verdict == "inconclusive" and "NaN in float32 too" in result.headline
