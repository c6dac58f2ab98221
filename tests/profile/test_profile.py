import json

import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError, RuntimeFailure
from tests.builders import onnx, tflite
from tests.runtimes.helpers import SAMPLES, modeldbg_command, needs


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("runtime", "suffix", "method"),
    [
        ("onnxruntime", "onnx", "profiler"),
        ("litert", "tflite", "alone"),
        ("armnn", "tflite", "alone"),
        ("modeldbg", "tflite", "interpreter"),
    ],
)
def test_each_way_of_timing_nodes_is_labelled(runtime, suffix, method):
    name = runtime if runtime == "modeldbg" else needs(runtime)
    result = modeldbg.profile(SAMPLES / f"classifier_float.{suffix}", runtime=name, repeats=3)
    assert result.method == method and len(result.timing.steady) == 3
    assert result.timing.load > 0 and result.timing.first > 0
    assert result.spread[0] <= result.median <= result.spread[1]
    assert all(cost.seconds > 0 for cost in result.nodes if "conv" in cost.op.lower())
    # Three 3x3 convolutions and a 24x3 matrix, whatever the format.
    assert result.macs == 9 * (16 * 16 * 3 * 8 + 8 * 8 * 8 * 16 + 4 * 4 * 16 * 24) + 24 * 3


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino:f32", "tract"])
def test_a_profilers_kernels_find_their_nodes_even_without_names(tmp_path, runtime):
    net = onnx.Builder()
    net.op("Softmax", net.op("MatMul", net.input("x", [128, 256]), np.random.default_rng(0).random((256, 256), "f")))
    result = modeldbg.profile(net.save(tmp_path / "m.onnx"), runtime=needs(runtime), repeats=3)
    assert result.method == "profiler" and all(cost.seconds > 0 for cost in result.nodes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "macs"),
    [
        ("Conv", [ones(2, 4, 5, 5), ones(6, 2, 3, 3)], {"group": 2}, 2 * 3 * 3 * 6 * 2 * 9),
        ("ConvTranspose", [ones(1, 4, 5, 5), ones(4, 3, 2, 2)], {"strides": [2, 2]}, 25 * 4 * 3 * 4),
        ("Gemm", [ones(7, 2), ones(3, 7)], {"transA": 1, "transB": 1}, 2 * 7 * 3),
        ("MatMul", [ones(5, 1, 2, 7), ones(4, 7, 3)], {}, 5 * 4 * 2 * 7 * 3),
        ("Einsum", [ones(2, 3, 4), ones(2, 4, 5)], {"equation": "bij,bjk->bik"}, 2 * 3 * 4 * 5),
        ("LSTM", [ones(6, 2, 3), ones(1, 20, 3), ones(1, 20, 5)], {"hidden_size": 5}, 6 * 2 * 20 * (3 + 5)),
        ("Add", [ones(9), ones(9)], {}, 0),
    ],
)
def test_macs_of_onnx_ops(tmp_path, op, inputs, attributes, macs):
    path, feeds = onnx.one_op(tmp_path / "m.onnx", op, *inputs, **attributes)
    assert modeldbg.profile(path, feeds, "modeldbg", repeats=1).macs == macs


def test_macs_of_tflite_ops(tmp_path):
    b = tflite.Builder()
    x = b.input("x", [1, 4, 4, 2])
    x = b.op("DEPTHWISE_CONV_2D", x, ones(1, 3, 3, 2), ones(2), padding="SAME", shape=[1, 4, 4, 2])
    x = b.op("TRANSPOSE_CONV", [1, 8, 8, 5], ones(5, 2, 2, 2), x, padding="VALID", stride_h=2, stride_w=2)
    b.op("FULLY_CONNECTED", x, ones(3, 320), None, shape=[1, 3])
    result = modeldbg.profile(b.save(tmp_path / "m.tflite"), runtime="modeldbg", repeats=1)
    assert [cost.macs for cost in result.nodes] == [16 * 9 * 2, 16 * 2 * 4 * 5, 3 * 320]


def test_a_tensor_is_live_until_its_last_reader(tmp_path):
    net = onnx.Builder()
    x = net.input("x", [100])
    wide = net.op("Concat", x, x, axis=0)
    net.op("Add", x, net.op("Neg", net.op("ReduceSum", wide)))
    result = modeldbg.profile(net.save(tmp_path / "m.onnx"), runtime="modeldbg", repeats=1)
    assert [cost.live_bytes for cost in result.nodes] == [1200, 1204, 408, 804]
    assert "1.2 kB of tensors is live, at node 1" in result.totals


@pytest.mark.parametrize("runtime", ["litert", "modeldbg"])
def test_a_flex_op_is_left_out_and_said_to_be(runtime):
    result = modeldbg.profile(SAMPLES / "gpt_flex.tflite", runtime=runtime, repeats=2)
    assert result.left_out == [2] and result.median > 0
    assert (result.nodes[2].seconds, result.nodes[2].macs) == (None, None)
    assert result.nodes[1].seconds > 0 and result.nodes[1].macs > 0  # the loop, with its body
    assert "without 1 of its 4 nodes" in result.headline
    assert any("FlexRoll" in note.summary for note in result.notes)
    assert "leave out node 2" in result.plot().layout.title.subtitle.text


@pytest.mark.parametrize("runtime", ["onnxruntime", "modeldbg"])
def test_a_failed_run_yields_no_timing(tmp_path, runtime):
    path, feeds = onnx.one_op(tmp_path / "m.onnx", "Gather", ones(3), np.array([7]))
    with pytest.raises(modeldbg.ModeldbgError, match="Gather"):
        modeldbg.profile(path, feeds, runtime)


def test_a_run_that_fails_late_yields_no_timing():
    calls = []

    def tiring(path, inputs):
        calls.append(1 / (3 - len(calls)))
        return np.zeros((1, 3), "f")

    with pytest.raises(RuntimeFailure, match="division by zero"):
        modeldbg.profile(SAMPLES / "classifier_float.onnx", runtime=tiring, repeats=5)


def test_repeats_must_be_positive():
    with pytest.raises(InputError, match="give 1 or more"):
        modeldbg.profile(SAMPLES / "bert.onnx", runtime="modeldbg", repeats=0)


def test_the_chart_and_the_overview_show_each_nodes_figures():
    result = modeldbg.profile(SAMPLES / "segmenter_float.tflite", runtime="modeldbg", repeats=1)
    times = {cost.node: cost.seconds * 1e3 for cost in result.nodes}
    overview, traces = result.overview(), result.plot().data
    assert [figure.title for figure in overview.figures] == ["Time", "MACs", "Live memory"]
    assert overview.figures[0].values == times
    assert overview.tables[0].nodes[0] == max(times, key=times.get)
    assert {x: y for bars in traces if bars.yaxis == "y" for x, y in zip(bars.x, bars.y, strict=True)} == times
    assert list(traces[-1].y) == [cost.live_bytes / 1e6 for cost in result.nodes]


def test_names_stay_text_in_the_chart_and_terminal(tmp_path):
    b = tflite.Builder()
    b.op("RELU", b.op("<b>\x1b[31m", b.input("x", [2]), custom=True, shape=[2]), shape=[2])
    result = modeldbg.profile(b.save(tmp_path / "m.tflite"), runtime="modeldbg", repeats=1)
    assert "\x1b" not in repr(result)
    assert "&lt;b&gt;" in result.plot().data[-1].hovertext[0]


def test_the_command_prints_the_answer_and_writes_json(tmp_path):
    arguments = ["--dim", "height=28", "--dim", "width=42", "--repeats", "4", "--json", tmp_path / "p.json"]
    done = modeldbg_command("profile", SAMPLES / "vit_dynamic.onnx", *arguments)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("vit_dynamic.onnx on ONNX Runtime") and "median of 4" in done.stdout
    saved = json.loads((tmp_path / "p.json").read_text())
    assert saved["format_version"] == 1 and len(saved["timing"]["steady_seconds"]) == 4
    assert saved["macs"] == sum(node["macs"] for node in saved["nodes"]) > 0
    assert "[1, 28, 42, 3]" in saved["inputs"][0]
