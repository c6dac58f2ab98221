import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import modeldbg
from modeldbg.analysis import causes
from tests.builders.onnx import Builder


def chain(path, top=1e6, bottom=-1e6):
    """Two clips, whose limits matter only to inputs that reach them."""
    net = Builder()
    x = net.op("Mul", net.input("x", [1, 64]), np.float32(2), outputs="doubled")
    x = net.op("Min", x, np.float32(top), outputs="capped")
    x = net.op("Max", net.op("Add", x, np.float32(1), outputs="raised"), np.float32(bottom), outputs="floored")
    net.op("Mul", x, np.float32(3), outputs="y")
    return net.save(path)


def running(wrong):
    """A device that runs `wrong` whatever it is given."""

    def device(path, inputs):
        model = onnx.load(wrong)
        del model.graph.output[:]
        model.graph.output.extend(onnx.load(path).graph.output)
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

    return device


@pytest.fixture
def data():
    values = np.random.default_rng(0).uniform(-1, 1, (20, 64)).astype(np.float32)
    values[7, :9], values[11, :20], values[15, :9] = 4, 5, -5
    return values


def test_a_fault_that_few_inputs_show_is_found_and_counted(tmp_path, data):
    right, wrong = chain(tmp_path / "right.onnx"), chain(tmp_path / "wrong.onnx", top=6)
    assert modeldbg.compare(right, wrong, data[0]).verdict == "agree"
    result = modeldbg.sweep(right, wrong, data, workers=1)
    assert result.verdict == "fault" and [finding.nodes for finding in result.findings] == [(1,)]
    assert "2 of 20 inputs" in result.findings[0].summary
    assert [row.index for row in result.inputs if row.verdict == "fault"] == [7, 11]
    assert [node.fault for node in result.nodes] == [0, 2, 0, 0, 0]
    assert result.nodes[4].local.max < 1e-6 < 0.1 < result.nodes[4].accumulated.max
    assert [finding.nodes for finding in result.open().findings] == [(1,)]
    assert result.open(3).verdict == result.open("input 3").verdict == "agree"


def test_each_fault_is_explained_once_on_its_own_input(tmp_path, data, monkeypatch):
    right, wrong = chain(tmp_path / "right.onnx"), chain(tmp_path / "wrong.onnx", top=6, bottom=-6)
    monkeypatch.setattr(causes.catalogue, "_USERS", {})
    asked = []
    modeldbg.hypothesis(lambda case: asked.append(case.node.index) or ())

    device = running(wrong)
    once = modeldbg.sweep(right, device, data[[11, 15]])
    searches, asked[:] = len(asked), []
    result = modeldbg.sweep(right, device, np.concatenate([data, data]))
    assert [finding.nodes for finding in result.findings] == [f.nodes for f in once.findings] == [(1,), (3,)]
    assert result.overview().comparison.nodes_with("fault") == [1, 3]
    assert len(asked) == searches > 0
    assert result.counts == {"agree": 34, "fault": 6, "inconclusive": 0, "failed": 0}


def test_figures_against_a_runtime_are_those_of_compare(pair, images):
    with modeldbg.Runtime("litert") as runtime:
        result = modeldbg.sweep(pair[1], runtime, images[:5], workers=1)
        singles = [modeldbg.compare(pair[1], runtime, image) for image in images[:5]]
    assert result.verdict == "agree" and result.checked == len(result.nodes)
    for node in result.nodes:
        for basis in ("local", "accumulated"):
            errors = [getattr(single.checks[node.index], basis).relative for single in singles]
            spread = getattr(node, basis)
            assert (spread.count, spread.min, spread.max) == pytest.approx((5, min(errors), max(errors)))
    assert result.open().suspect_name == result.suspect_name


@pytest.mark.parametrize(
    ("first", "second", "options", "verdict"),
    [
        ("classifier_float.onnx", "classifier_qdq.onnx", {}, "agree"),
        ("classifier_float.tflite", "classifier_int8.tflite", {"runtime": "litert", "reference": "litert"}, "agree"),
        ("segmenter.onnx", "segmenter_float.tflite", {}, "agree"),
        ("bert.onnx", "bert_planted_fault.onnx", {}, "fault"),
        ("shared_scale_float.tflite", "shared_scale_int8.tflite", {}, "fault"),
        ("classifier_float.tflite", "bert.tflite", {}, "inconclusive"),
    ],
)
def test_two_models_get_the_verdict_of_compare(first, second, options, verdict):
    models = modeldbg.sample(first), modeldbg.sample(second)
    result = modeldbg.sweep(*models, 4, workers=1, **options)
    single = result.open()
    assert result.verdict == single.verdict == verdict
    assert [(f.nodes, f.cause) for f in result.findings] == [(f.nodes, f.cause) for f in single.findings]


def test_a_second_models_figures_are_those_of_its_runtime(tmp_path, data):
    right, wrong = chain(tmp_path / "right.onnx"), chain(tmp_path / "wrong.onnx", top=6)
    result = modeldbg.sweep(right, right, data, runtime=running(wrong), seconds=0)
    assert [node.fault for node in result.nodes] == [0, 2, 0, 0, 0] and result.findings[0].nodes == (1,)
    assert (result.nodes[1].local.max, result.nodes[1].local.worst) == (pytest.approx(0.4), 11)


def test_clipping_is_the_share_at_a_limit(tmp_path, data):
    def scaled(path, quantised):
        net = Builder()
        x = net.op("Mul", net.input("x", [1, 64]), np.float32(2))
        if quantised:
            grid = np.float32(0.02), np.int8(0)
            x = net.op("DequantizeLinear", net.op("QuantizeLinear", x, *grid), *grid)
        net.op("Tanh", x, outputs="y")
        return net.save(path)

    result = modeldbg.sweep(scaled(tmp_path / "a.onnx", False), scaled(tmp_path / "b.onnx", True), data, workers=1)
    clipped = result.nodes[0].clipped
    assert (clipped.median, clipped.max, clipped.worst) == (0, 20 / 64, 11)
    assert result.nodes[0].local.max < 0.01 and result.nodes[0].accumulated.max > 0.7


def test_inputs_of_several_sizes_and_a_blank_first_one():
    model = modeldbg.sample("vit_dynamic.onnx")
    (key,) = modeldbg.load(model).graph.inputs
    random = np.random.default_rng(0)
    inputs = [np.zeros((1, 32, 32, 3), np.float16), *(random.normal(size=(1, n, 32, 3)) for n in (32, 48, 32))]
    result = modeldbg.sweep(model, model, [{key: x} for x in inputs], workers=1)
    assert (result.verdict, result.counts["agree"]) == ("agree", 4)


def test_recordings_are_paired_by_name(tmp_path, data):
    right, wrong = chain(tmp_path / "right.onnx"), chain(tmp_path / "wrong.onnx", top=6)
    for folder in ("inputs", "device"):
        (tmp_path / folder).mkdir()
    for index in (1, 7, 9):
        np.save(tmp_path / "inputs" / f"{index}.npy", data[index])
        if index != 9:
            modeldbg.run(wrong, data[index]).save(tmp_path / "device" / f"{index}.npz")
    result = modeldbg.sweep(right, tmp_path / "device", tmp_path / "inputs", workers=1)
    assert [(row.name, row.verdict) for row in result.inputs] == [("1.npy", "agree"), ("7.npy", "fault")]
    assert [failure.name for failure in result.failures] == ["9.npy"]
    assert result.findings[0].nodes == result.open().findings[0].nodes == (1,)
    alone = modeldbg.sweep(right, tmp_path / "device", workers=1)
    assert [row.verdict for row in alone.inputs] == ["agree", "fault"]


def test_an_app_may_resize_its_photographs_another_way(pair, tmp_path):
    photo = Image.open(modeldbg.sample("shapes.png")).convert("RGB")
    small = np.float32(photo.resize((32, 32), Image.Resampling.NEAREST)) / 127.5 - 1
    recordings, photos = [dict(modeldbg.run(pair[0], small))] * 2, [modeldbg.sample("shapes.png")] * 2
    options = {"image": modeldbg.ImageOptions(scale="-1..1"), "checkpoint": tmp_path / "saved", "workers": 2}
    first, again = (modeldbg.sweep(pair[0], recordings, photos, **options) for _ in range(2))
    assert first.verdict == modeldbg.compare(pair[0], recordings[0], photos[0], image=options["image"]).verdict
    assert first.counts[first.verdict] == again.resumed == 2 and pickle.dumps(first.kept[0])


def test_what_could_not_be_checked_never_agrees(tmp_path, data, pair):
    model = chain(tmp_path / "model.onnx")

    def broken(path, inputs):
        raise OSError("no device")

    result = modeldbg.sweep(model, broken, data[:3])
    assert (result.verdict, result.checked, result.counts["failed"]) == ("inconclusive", 0, 3)
    assert "no device" in result.failures[2].reason and "nothing could be checked" in repr(result)
    assert modeldbg.sweep(*pair, data[:3], workers=1).verdict == "inconclusive"
    net = Builder()
    net.op("RandomUniformLike", net.input("x", [1, 64]))
    result = modeldbg.sweep(net.save(tmp_path / "random.onnx"), "onnxruntime", data[:2], workers=1)
    assert (result.verdict, result.checked) == ("inconclusive", 0)
