"""Mistakes of the program around the model are not blamed on its nodes."""

import numpy as np
import pytest

import modeldbg
from tests.builders import onnx as onnx_builder
from tests.builders import tflite as tflite_builder
from tests.compare.planting import found

MEAN, DEVIATION = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
MISTAKES = [
    ("input.channels", lambda x: x[..., ::-1]),
    ("input.range", lambda x: (x + 1) / 2),
    ("input.range", lambda x: (x + 1) * 127.5),
    ("input.range", lambda x: ((x + 1) * 127.5 - MEAN) / DEVIATION),
    ("input.layout", lambda x: x.transpose(0, 3, 1, 2).reshape(x.shape)),
    ("input.partial_copy", lambda x: np.where(np.arange(x.size).reshape(x.shape) < x.size // 4, x, 0)),
    ("input.dtype", lambda x: np.trunc(x)),
    ("input.channels+input.range", lambda x: (x[..., ::-1] + 1) / 2),
]


@pytest.mark.parametrize("recorded", ["everything", "outputs"])
@pytest.mark.parametrize(("cause", "mistake"), MISTAKES)
def test_input_mistakes(segmenter, picture, runtime, cause, mistake, recorded):
    trace = modeldbg.run(segmenter, np.ascontiguousarray(mistake(picture["image"]), np.float32), runtime("litert"))
    result = modeldbg.compare(
        segmenter, dict(trace if recorded == "everything" else trace.outputs), picture, seconds=300
    )
    assert found(result) == [((), cause)] and result.findings[0].proven


def test_an_unusual_normalisation_is_read_off_the_recorded_input(segmenter, picture):
    trace = modeldbg.run(segmenter, picture["image"] * np.float32([0.3, 0.5, 0.7]) + np.float32(0.1))
    (finding,) = modeldbg.compare(segmenter, dict(trace), picture).findings
    assert finding.cause == "input.range" and "[0.3, 0.5, 0.7] plus [0.1, 0.1, 0.1]" in finding.summary


def test_swapped_inputs(runtime):
    model = modeldbg.load(modeldbg.sample("bert.tflite"))
    inputs = dict(modeldbg.run(model).inputs)
    segments, mask, _ = model.graph.inputs
    trace = modeldbg.run(model, inputs | {segments: inputs[mask], mask: inputs[segments]}, runtime("litert"))
    assert found(modeldbg.compare(model, dict(trace.outputs), inputs)) == [((), "input.order")]


def test_swapped_outputs(tmp_path):
    net = onnx_builder.Builder()
    x = net.input("x", [4, 5])
    path = net.save(tmp_path / "two.onnx", net.op("Sin", x, outputs="a"), net.op("Exp", x, outputs="b"))
    trace = modeldbg.run(path)
    assert found(modeldbg.compare(path, {"a": trace["b"], "b": trace["a"]}, trace.inputs)) == [((), "output.order")]


def test_an_output_read_in_the_wrong_layout(segmenter, picture):
    y = modeldbg.run(segmenter, picture)["probabilities"]
    misread = {"probabilities": y.transpose(0, 3, 1, 2).reshape(y.shape)}
    assert found(modeldbg.compare(segmenter, misread, picture)) == [((), "output.layout")]


def test_state_left_over_from_an_earlier_run(tmp_path):
    random, net = np.random.default_rng(0), tflite_builder.Builder()
    weights = [random.normal(size=shape).astype(np.float32) for shape in ((16, 4), (16, 16), (16,))]
    hidden = net.tensor("hidden", [1, 16], variable=True)
    net.op("RNN", net.input("x", [1, 4]), *weights, hidden, name="y", shape=[1, 16], fused_activation_function="TANH")
    path, state = net.save(tmp_path / "rnn.tflite"), {}
    first, second = (modeldbg.run(path, state=state) for _ in range(2))
    assert modeldbg.compare(path, dict(first.outputs), first.inputs).verdict == "agree"
    assert found(modeldbg.compare(path, dict(second.outputs), first.inputs)) == [((), "state.stale")]


def test_a_recording_without_its_input_is_inconclusive(segmenter, picture):
    result = modeldbg.compare(segmenter, dict(modeldbg.run(segmenter, picture).outputs))
    assert result.verdict == "inconclusive" and "--input" in repr(result)


def test_a_tensor_read_after_its_memory_was_reused(segmenter, picture):
    dump, nodes = dict(modeldbg.run(segmenter, picture)), segmenter.graph.nodes
    dump[nodes[5].writes[0]] = dump[nodes[8].writes[0]]
    assert found(modeldbg.compare(segmenter, dump, picture)) == [((5,), "recording.overwritten")]


def test_a_wrong_tensor_that_its_readers_bypass_gets_its_cause(tmp_path):
    b = tflite_builder.Builder()
    padded = b.op("PAD", b.input("x", [1, 6, 6, 2], "int8", (0.1, -60)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    b.op("AVERAGE_POOL_2D", padded, padding="VALID", filter_height=3, filter_width=3)
    model = b.save(tmp_path / "pad.tflite")
    dump = dict(modeldbg.run(model))
    dump[padded] = np.pad(dump["x"], [[0, 0], [1, 1], [1, 1], [0, 0]])
    result = modeldbg.compare(model, dump)
    assert found(result) == [((0,), "pad.value")] and "do not read it" in result.findings[0].summary


def test_causes_that_fit_at_many_places_are_not_said_to_miss(tmp_path):
    net, x = onnx_builder.Builder(), np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32)
    y = net.input("x", [6, 6])
    for op in ("Sin", "Tanh", "Neg", "Erf", "Exp"):
        y = net.op(op, y)
    model = net.save(tmp_path / "chain.onnx", net.op("MatMul", y, x))
    (finding,) = modeldbg.compare(model, dict(modeldbg.run(model, x.T).outputs), x).findings
    assert not finding.proven and "different places reproduce it" in finding.summary


@pytest.mark.parametrize(
    ("name", "mistake", "cause"),
    [
        ("segmenter_small.tflite", lambda y, q: y.byteswap(), "output.dtype"),
        (
            "segmenter_small.tflite",
            lambda y, q: y * (np.arange(y.size) < y.size // 4).reshape(y.shape),
            "output.partial_copy",
        ),
        ("segmenter_int8.tflite", lambda y, q: np.float32(y * q.scale), "output.dtype"),
    ],
)
def test_output_mistakes(runtime, name, mistake, cause):
    model = modeldbg.load(modeldbg.sample(name))
    trace = modeldbg.run(model, modeldbg.sample("shapes.png"), runtime("litert"))
    ((key, y),) = trace.outputs.items()
    dump = {key: mistake(y, model.graph.tensors[key].quantisation)}
    assert found(modeldbg.compare(model, dump, trace.inputs, seconds=1)) == [((), cause)]


def test_a_recording_saved_as_float16_shows_only_real_faults(segmenter, picture, runtime):
    healthy = modeldbg.run(segmenter, picture, runtime("litert"))
    for dump, expected in ((healthy, []), (np.load(modeldbg.sample("segmenter_armnn.npz")), [(12,)])):
        result = modeldbg.compare(segmenter, {key: dump[key].astype(np.float16) for key in dump})
        assert [finding.nodes for finding in result.findings] == expected and result.verdict != "inconclusive"
        assert all(finding.proven for finding in result.findings) and "stored as float16" in repr(result)
