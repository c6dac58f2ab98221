"""What real converters and quantisers wrote."""

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization

import modeldbg
from tests.builders import onnx
from tests.pairs.editing import scrambled

FAULTY = [
    ("cases/converted/tinybert_float.tflite", "cases/converted/tinybert_float.tf2onnx.onnx", "bias.dropped", (6,)),
    ("cases/converted/tinybert_int8.tflite", "cases/converted/tinybert_int8.tf2onnx.onnx", "bias.dropped", (6,)),
    ("models/tflite/resnet8_float.tflite", "cases/converted/resnet8_float.nnef.tgz", "activation.dropped", (3, 7, 11)),
]
HEALTHY = [
    ("cases/converted/tinybert_int8_control.tflite", "cases/converted/tinybert_int8_control.tf2onnx.onnx"),
    ("cases/converted/tinycnn.onnx", "cases/converted/tinycnn.onnx2tf_fp16.tflite"),
    ("models/onnx/dtln1.onnx", "models/tflite/dtln1_hybrid.tflite"),
    ("models/onnx/mnist_opset7.onnx", "models/nnef/mnist"),
    ("models/onnx/ultraface_slim_320.onnx", "models/tflite/ultraface_slim_320.tflite"),
    ("models/tflite/kws_float32.tflite", "models/tflite/kws_int8.tflite"),
]


@pytest.mark.parametrize(("first", "second", "cause", "nodes"), FAULTY)
def test_real_faults_are_found_with_names_scrambled_and_in_the_other_order(
    shared, tmp_path, first, second, cause, nodes
):
    if "nnef" in second:
        pytest.importorskip("nnef")
    result = modeldbg.compare(shared / first, shared / second)
    renamed = scrambled(result.other, tmp_path / second.split("/")[-1], result.runs.second.values)
    for findings in (result.findings, modeldbg.compare(shared / first, renamed).findings):
        assert [(finding.cause, finding.nodes, finding.proven) for finding in findings] == [(cause, nodes, True)]
    (finding,) = modeldbg.compare(shared / second, shared / first).findings
    assert finding.proven and set(nodes) <= set(finding.other_nodes)
    assert cause.split(".")[0] in finding.summary


@pytest.mark.parametrize(("first", "second"), HEALTHY)
def test_healthy_pairs_agree_in_either_order(shared, first, second):
    if "nnef" in second:
        pytest.importorskip("nnef")
    assert modeldbg.compare(shared / first, shared / second).verdict == "agree"
    assert modeldbg.compare(shared / second, shared / first).verdict == "agree"


def test_all_deeplab_tensors_are_matched(shared):
    source = shared / "models/tflite/deeplabv3_257_mv_gpu.tflite"
    result = modeldbg.compare(source, shared / "cases/converted/deeplabv3_257_mv_gpu.tf2onnx.onnx")
    assert result.verdict == "agree"
    assert len({pair.key for pair in result.pairs} & result.model.graph.producer.keys()) == 70


def test_a_retrained_model_is_one_finding(shared):
    paths = [shared / f"models/tflite/mobilenet_v1_025_224_{form}.tflite" for form in ("float", "uint8")]
    result = modeldbg.compare(*paths, shared / "models/inputs/astronaut.png")
    assert [finding.cause for finding in result.findings] == ["weights.different"]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.inputs = iter(np.random.default_rng(1).uniform(-1, 1, (16, 1, 8, 8, 8)).astype(np.float32))

    def get_next(self):
        return next(({"x": x} for x in self.inputs), None)


QUANTISERS = {
    "qdq": lambda *paths: quantization.quantize_static(*paths, Calibration()),
    "dynamic": lambda *paths: quantization.quantize_dynamic(*paths, weight_type=quantization.QuantType.QUInt8),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("quantiser", QUANTISERS)
def test_tensors_that_noise_makes_alike_give_no_finding(tmp_path, quantiser, seed):
    """Each BatchNorm, scale and shift is so near to doing nothing that the tensors around it could be confused."""
    net, random = onnx.Builder(), np.random.default_rng(seed)
    x = net.input("x", [1, 8, 8, 8])
    for _ in range(4):
        x = net.op("Conv", x, random.normal(0, 0.17, (8, 8, 3, 3)).astype(np.float32), pads=[1] * 4)
        near = random.normal([[1], [0], [0], [1]], 0.05, (4, 8)).astype(np.float32)
        x = net.op("Add", net.op("Mul", net.op("BatchNormalization", x, *near), np.float32(1.02)), np.float32(0.03))
        x = net.op("Mul", x, net.op("Sigmoid", x))
    source, options = net.save(tmp_path / "source.onnx"), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(source, options)
    QUANTISERS[quantiser](tmp_path / "folded.onnx", tmp_path / "int8.onnx")
    assert modeldbg.compare(source, tmp_path / "int8.onnx").verdict == "agree"
    assert modeldbg.compare(tmp_path / "int8.onnx", source).verdict == "agree"
