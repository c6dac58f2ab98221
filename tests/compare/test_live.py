"""Comparing with runtimes that we can run."""

import re

import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError
from tests.builders import onnx as onnx_builder
from tests.builders import tflite as tflite_builder
from tests.compare.planting import found

TFLITE = ["segmenter_float", "segmenter_int8", "classifier_int8", "bert"]
ONNX = ["segmenter", "classifier_qdq", "bert", "float16_overflow"]
HEALTHY = [
    *((f"{name}.tflite", runtime) for name in TFLITE for runtime in ("litert", "litert:builtin", "litert:reference")),
    *((f"{name}.onnx", runtime) for name in ONNX for runtime in ("onnxruntime", "onnxruntime:unoptimized")),
    ("segmenter.onnx", "tract"),
    ("segmenter.onnx", "openvino:f32"),
    ("classifier_float.tflite", "armnn"),
]


@pytest.mark.parametrize(("name", "target"), HEALTHY)
def test_healthy_models_agree_at_every_node(name, target, runtime):
    for seed in range(2):
        result = modeldbg.compare(modeldbg.sample(name), runtime(target), seed=seed)
        assert (result.verdict, result.findings) == ("agree", [])
        assert result.to_json()["unchecked"] == 0


def test_a_step_in_a_fused_quantised_op_is_rounding_after_dequantising_too(runtime):
    model = modeldbg.load(modeldbg.sample("classifier_qdq.onnx"))
    assert {modeldbg.compare(model, runtime("onnxruntime"), seed=seed).verdict for seed in range(12)} == {"agree"}


def test_armnn_ignores_half_pixel_centers(segmenter, picture, runtime):
    result = modeldbg.compare(segmenter, runtime("armnn"), picture)
    (finding,) = result.findings
    assert (finding.nodes, finding.cause, finding.proven) == ((12,), "resize.coordinates", True)
    assert "half_pixel_centers off" in finding.summary and "shifted" in finding.pattern
    assert result.nodes_with("agree") == [*range(12), 13]
    # The softmax after it carries the error, and makes none.
    assert result.checks[13].accumulated.max_abs > 0.1 > 1e-5 > result.checks[13].local.max_abs
    key = finding.tensors[0]
    np.testing.assert_allclose(finding.replays[key], result.suspect[key], atol=1e-4)


def test_a_runtime_can_be_the_reference(segmenter, picture, runtime):
    result = modeldbg.compare(segmenter, runtime("litert"), picture, reference=runtime("armnn"))
    assert [finding.nodes for finding in result.findings] == [(12,)]
    assert result.reference_name.startswith("Arm NN")
    assert "On the reference, RESIZE_BILINEAR ignores half_pixel_centers" in result.findings[0].summary


def test_a_fault_that_hides_when_watched_names_its_passes(tmp_path, runtime):
    """Without keepdims, the mean is subtracted along the other axis, which a layer norm does not do."""
    net = onnx_builder.Builder(opset=13)
    x = net.op("Tanh", net.input("x", [6, 6]))
    centred = net.op("Sub", x, net.op("ReduceMean", x, axes=[-1], keepdims=0))
    variance = net.op("ReduceMean", net.op("Pow", centred, np.float32(2)), axes=[-1], keepdims=0)
    scaled = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, np.float32(1e-5))))
    net.op("Sin", net.op("Add", net.op("Mul", scaled, np.ones(6, np.float32) * 2), np.ones(6, np.float32)))
    result = modeldbg.compare(net.save(tmp_path / "norm.onnx"), runtime("onnxruntime"))
    (finding,) = result.findings
    assert finding.proven and "vanishes" in finding.summary
    passes = re.findall(r"'(\w+)'", finding.advice)
    assert len(passes) == 2 and all("LayerNormFusion" in name for name in passes)  # with one off, the other steps in
    with modeldbg.Runtime("onnxruntime", options={"disabled_optimizers": passes}) as mended:
        assert modeldbg.compare(tmp_path / "norm.onnx", mended).verdict == "agree"
    assert set(finding.nodes) <= set(range(1, 10)) and len(finding.nodes) > 1


def test_what_float32_cures_is_put_down_to_precision(runtime):
    """No replay matches a quantised depthwise convolution that OpenVINO computes in bfloat16."""
    model = modeldbg.sample("segmenter_int8.tflite")
    result = modeldbg.compare(model, runtime("openvino"), modeldbg.sample("shapes.png"), seconds=0.5)
    if result.verdict == "agree":
        pytest.skip("OpenVINO computes in float32 on this processor")
    assert all(finding.proven and finding.cause.startswith("precision.") for finding in result.findings)


def test_long_sums_may_drift(tmp_path, runtime):
    x = np.full((1, 2, 600, 600), 100.1, np.float32)
    x[..., ::3] += 7
    net = onnx_builder.Builder()
    net.op("InstanceNormalization", net.input("x", x.shape), np.ones(2, np.float32), np.zeros(2, np.float32))
    assert modeldbg.compare(net.save(tmp_path / "norm.onnx"), runtime("onnxruntime"), x).verdict == "agree"


def test_random_ops_are_unchecked_and_what_follows_them_is_checked(tmp_path, runtime):
    net = onnx_builder.Builder()
    x = net.input("x", [4, 4])
    net.op("Relu", net.op("Add", x, net.op("RandomNormalLike", x)))
    result = modeldbg.compare(net.save(tmp_path / "random.onnx"), runtime("onnxruntime"))
    assert (result.verdict, result.nodes_with("unchecked"), result.nodes_with("agree")) == ("agree", [0], [1, 2])


def test_an_output_that_only_the_runtime_can_make_is_inconclusive(tmp_path, runtime):
    net = onnx_builder.Builder()
    net.op("Inverse", net.input("x", [3, 3]), domain="com.microsoft")
    result = modeldbg.compare(net.save(tmp_path / "contrib.onnx"), runtime("onnxruntime"))
    assert (result.verdict, result.nodes_with("borrowed")) == ("inconclusive", [0])


def test_a_third_opinion_that_sides_with_the_suspect_leaves_it_open(tmp_path, runtime):
    """Here our interpreter is the wrong one, by way of a plan whose op has been tampered with."""
    runtime("openvino:f32")
    path, feeds = onnx_builder.one_op(tmp_path / "sin.onnx", "Sin", np.linspace(-2, 2, 50, dtype=np.float32))
    model = modeldbg.load(path)
    node = model.graph.nodes[0]
    step = model.plan.step(model.graph, node)
    model.plan._steps[node] = type(step)(lambda site, x: np.cos(x), "", step.inputs, step.outputs)
    result = modeldbg.compare(model, runtime("onnxruntime"), feeds)
    assert result.verdict == "inconclusive"
    assert "our interpreter may be" in result.notes[0].summary


def test_batches_under_a_small_memory_budget_give_the_same_answer(segmenter, picture, runtime, monkeypatch):
    monkeypatch.setenv("MODELDBG_MEMORY_BYTES", "200000")
    result = modeldbg.compare(segmenter, runtime("armnn"), picture)
    assert found(result) == [((12,), "resize.coordinates")] and len(result.nodes_with("agree")) == 13


def test_an_input_that_the_model_refuses_is_an_error_and_not_a_verdict(tmp_path, runtime):
    net = tflite_builder.Builder()
    net.op("GATHER", np.ones((4, 2), np.float32), net.input("ids", [3], "int32"), shape=[3, 2])
    with pytest.raises(modeldbg.ModeldbgError, match=r"(?i)gather"):
        modeldbg.compare(net.save(tmp_path / "gather.tflite"), runtime("litert"), np.array([0, 9, 1], np.int32))


def test_rounding_rules_can_be_chosen(runtime):
    path = modeldbg.sample("classifier_int8.tflite")
    first = modeldbg.load(path).graph.nodes[0].writes[0]
    single, double = (modeldbg.run(path, rounding=rule)[first] for rule in ("single", "double"))
    assert np.array_equal(double, modeldbg.run(path, runtime=runtime("litert:reference"))[first])
    assert np.abs(single.astype(int) - double).max() == 1
    with pytest.raises(InputError, match="The rules are"):
        modeldbg.run(path, rounding="up")
