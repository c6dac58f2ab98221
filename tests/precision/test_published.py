import pytest

import modeldbg
from tests.precision.models import causes

HEALTHY = [
    ("tflite/mobilenet_v1_025_224_uint8.tflite", "astronaut.png"),
    ("tflite/mobilenet_v2_224_int8.tflite", "chelsea.png"),
    ("tflite/ssd_mobilenet_v1_uint8_postprocess.tflite", "astronaut.png"),
    ("onnx/yunet_int8_qoperator.onnx", "astronaut.png"),
    ("onnx/squeezenet_fp16.onnx", "chelsea.png"),
    *((f"tflite/{name}.tflite", None) for name in ("kws_int8", "ds_cnn_int16x8", "mnist_lstm_int8", "vww_96_int8")),
    *((f"tflite/{name}.tflite", None) for name in ("captcha_ocr_while_hybrid", "qwen_fc_int4_blockwise")),
]


@pytest.mark.parametrize(("name", "picture"), HEALTHY)
def test_healthy_models_agree(shared, name, picture):
    result = modeldbg.precision(shared / "models" / name, picture and shared / "models/inputs" / picture, seconds=0)
    assert result.verdict == "agree" and 0 < result.error < 0.3


def test_a_concat_of_boxes_and_scores(shared):
    folder = shared / "cases/runtime/concat_shared_scale"
    (finding,) = modeldbg.precision(folder / "model.onnx", folder / "inputs.npz").findings
    assert (finding.nodes, finding.cause) == ((11, 12), "quantisation.shared_scale")


def test_a_mask_of_ten_thousand(shared):
    folder = shared / "cases/converted"
    names = ("tinybert_float.tflite", "tinybert_int8_mask10000.tflite", "tinybert_input.npz")
    result = modeldbg.compare(*(folder / name for name in names))
    softmaxes = [node for node in result.model.graph.nodes if node.op == "SOFTMAX"]
    assert causes(result) == ["quantisation.mask"] * 2
    assert all(node.reads[0] in finding.tensors for node, finding in zip(softmaxes, result.findings, strict=True))
