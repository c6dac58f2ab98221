"""float16 and bfloat16: emulated, and as a file declares them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import modeldbg
from tests.builders.onnx import one_op
from tests.builders.tflite import Builder
from tests.precision import models
from tests.precision.models import blamed, causes, error, normal

ONES = np.ones(64, np.float32)


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_emulation_is_the_arithmetic_of_the_type(tmp_path, name, dtype):
    net, x, w, b = models.Net(), normal(0, 512), normal(1, 512), normal(2, 512)
    net.named("y", "Add", net.named("product", "Mul", net.input("x", [512]), w), b)
    result = modeldbg.precision(net.save(tmp_path / "model.onnx"), x, name)
    expected = x.astype(dtype) * w.astype(dtype) + b.astype(dtype)
    assert result.verdict == "agree" and result.error == pytest.approx(error(x * w + b, expected), rel=1e-4)


def rms_norm(path, layers=1):
    net = models.Net()
    x = net.input("x", [4, 64])
    for n in range(layers):
        x = net.named(f"gain{n}", "Mul", x, np.float32(400))
        mean = net.named(f"mean{n}", "ReduceMean", net.named(f"squares{n}", "Mul", x, x), axes=[1])
        x = net.named(f"norm{n}", "Div", x, net.named(f"root{n}", "Sqrt", mean))
    return net.save(path)


def test_each_overflow_is_found_at_its_first_node(tmp_path):
    path = rms_norm(tmp_path / "norm.onnx", 2)
    result = modeldbg.precision(path, normal(0, 4, 64), "float16")
    assert causes(result) == ["precision.overflow"] * 2 and blamed(result) == {"squares0", "squares1"}
    assert result.keep.names == [f"{op}{n}" for n in (0, 1) for op in ("squares", "mean", "root")]
    assert modeldbg.precision(path, normal(0, 4, 64), "bfloat16").verdict == "agree"


def test_a_float16_file_converted_with_the_list_is_cured(tmp_path):
    path, x = rms_norm(tmp_path / "norm.onnx"), normal(0, 4, 64)
    keep = modeldbg.precision(path, x, "float16").keep
    for names, expected in (([], ["precision.overflow"]), (keep.names, [])):
        converted = convert_float_to_float16(onnx.load(path), keep_io_types=True, node_block_list=names)
        # The converter goes to float16 and back between two listed nodes, until it is told to tidy up.
        OnnxModel(converted).remove_cascaded_cast_nodes()
        onnx.save(converted, half := tmp_path / "half.onnx")
        result = modeldbg.precision(half, x)
        assert causes(result) == expected
    assert result.error < 2 * keep.error < 0.01


@pytest.mark.parametrize(
    ("op", "size", "others", "cause", "stage"),
    [
        ("LayerNormalization", 300, [ONES], "overflow", "squares"),
        ("LpNormalization", 60, [], "overflow", "sum of squares"),
        ("LpNormalization", 300, [], "overflow", "squares"),
        ("LpNormalization", 3e-5, [], "underflow", "squares"),
        ("ReduceL2", 300, [], "overflow", "sum"),
        ("Softplus", 20, [], "overflow", "exponential"),
    ],
)
def test_an_op_can_fail_inside_while_its_tensors_fit(tmp_path, op, size, others, cause, stage):
    path, inputs = one_op(tmp_path / "op.onnx", op, normal(0, 4, 64, scale=size), *others)
    result = modeldbg.precision(path, inputs, "float16")
    assert causes(result) == [f"precision.{cause}"] and f"inside the op, in its {stage}" in result.findings[0].summary
    assert result.keep.nodes == [0] and result.keep.error < 0.01
    assert modeldbg.precision(path, {**inputs, "x0": normal(0, 4, 64)}, "float16").verdict == "agree"


def test_a_sum_that_only_some_devices_would_overflow_is_a_note(tmp_path):
    b = Builder()
    b.op("MEAN", b.input("x", [1, 128, 128, 2]), [1, 2], name="mean")
    result = modeldbg.precision(b.save(tmp_path / "mean.tflite"), np.full((1, 128, 128, 2), 5, np.float32), "float16")
    assert result.verdict == "agree" and "a sum inside node 0 MEAN reaches 8.19e+04" in result.notes[0].summary


def test_probabilities_underflow_before_a_log(tmp_path):
    net = models.Net()
    net.named("log", "Log", net.named("softmax", "Softmax", net.input("x", [4, 64])))
    result = modeldbg.precision(net.save(tmp_path / "log.onnx"), normal(0, 4, 64, scale=6), "float16")
    assert set(causes(result)) == {"precision.underflow"} and blamed(result) == {"softmax"}
    assert result.keep.names == ["softmax", "log"] and result.keep.error < 0.01


def test_a_constant_out_of_range_is_a_fault_only_if_it_does_harm(tmp_path):
    added = modeldbg.precision(models.attention(tmp_path / "added.onnx", -1e9), as_type="float16")
    assert added.verdict == "agree" and any(note.kind == "overflow" for note in added.notes)
    net = models.Net()
    hidden = net.named("mask", "Mul", net.input("hide", [8]), np.float32(-1e9))  # 0 times infinity
    net.named("y", "Softmax", net.named("masked", "Add", net.input("x", [8]), hidden))
    result = modeldbg.precision(net.save(tmp_path / "product.onnx"), {"hide": np.float32([0] * 6 + [1] * 2)}, "float16")
    assert causes(result) == ["precision.overflow"] and blamed(result) == {"mask"} and result.keep.error < 0.01


def test_bfloat16_has_too_few_digits_for_positions(tmp_path):
    net = models.Net()
    net.named("y", "Sin", net.named("angles", "Cast", net.input("positions", [64], np.int64), to=1))
    path, positions = net.save(tmp_path / "rope.onnx"), np.arange(1000, 1064)
    result = modeldbg.precision(path, positions, "bfloat16")
    assert causes(result) == ["precision.rounding"] and blamed(result) == {"angles"}
    assert modeldbg.precision(path, positions, "float16").verdict == "agree"


def test_a_value_that_rounding_tips_over_a_threshold_is_no_fault(tmp_path):
    net = models.Net()
    x = net.named("scores", "Sin", net.input("x", [4000]))
    net.op("Exp", net.op("Compress", x, net.op("Greater", x, np.float32(0.3))))
    result = modeldbg.precision(net.save(tmp_path / "filter.onnx"), as_type="bfloat16")
    assert result.verdict == "agree" and all("'scores' (behind" in label for label in result.outputs)


def test_an_overflow_in_a_branch_is_put_down_to_its_caller(tmp_path):
    net = models.Net()
    x, branches = net.input("x", [8]), {}
    for role in ("then_branch", "else_branch"):
        inner = net.child()
        branches[role] = inner.graph(inner.op("Sqrt", inner.op("Mul", x, x)))
    net.named("if", "If", np.array(True), **branches)
    result = modeldbg.precision(net.save(tmp_path / "if.onnx"), np.full(8, 300, np.float32), "float16")
    assert causes(result) == ["precision.overflow"] and blamed(result) == {"if"}
