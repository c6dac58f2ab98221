"""Files that are damaged, too large or out of bounds."""

import os
import shutil
import tracemalloc

import numpy as np
import onnx
import pytest
from PIL import Image

import modeldbg
from modeldbg import ModeldbgError
from modeldbg.graph import Quantisation
from tests.bad_input.originals import SAMPLES, nnef_models
from tests.builders import tflite
from tests.builders.onnx import Builder

TFLITE, ONNX = SAMPLES / "classifier_float.tflite", SAMPLES / "classifier_float.onnx"


def cyclic():
    net = Builder()
    net.op("Relu", net.op("Add", net.input("x", [2]), "y"), outputs="y")
    return onnx.helper.make_model(net.graph("y")).SerializeToString()


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("compare", TFLITE.read_bytes()[:9000], "cut-off"),
        ("run", ONNX.read_bytes()[:9000], "truncated"),
        ("inspect", b"", "is empty"),
        ("precision", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("profile", b"<!DOCTYPE html><html>", "web page"),
        ("cut", cyclic(), "has a cycle"),
        ("sweep", b"\x80\x02}q", "never opened"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_command_names_the_file_and_writes_nothing(refusal, tmp_path, command, content, message):
    (tmp_path / "~Model.BIN").write_bytes(content)
    line = refusal(command, "~Model.BIN")
    assert "~Model.BIN" in line and message in line and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("path", ["a\0b", "x" * 5000, "~nobody-at-all/x", ""], ids=["nul", "long", "home", "none"])
def test_a_path_that_the_system_refuses(path):
    calls = (
        modeldbg.load,
        modeldbg.load_trace,
        modeldbg.run(TFLITE).save,
        lambda path: modeldbg.run(TFLITE, path),
        lambda path: modeldbg.compare(TFLITE, path),
    )
    for call in calls:
        with pytest.raises(ModeldbgError):
            call(path)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModeldbgError, match="pipe or device"):
        modeldbg.run(TFLITE, tmp_path / "pipe")


def test_a_header_cannot_claim_memory(tmp_path):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\x7f{")
    model = modeldbg.load(TFLITE)
    tracemalloc.start()
    with pytest.raises(ModeldbgError, match=r"x\.npy: it is damaged"):
        modeldbg.run(model, tmp_path / "x.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 << 20


def test_postscript_is_never_handed_to_ghostscript(tmp_path):
    (tmp_path / "x.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 32 32\n%%EndComments\n")
    with pytest.raises(ModeldbgError, match="cannot identify"):
        modeldbg.run(TFLITE, tmp_path / "x.png")


def test_complex_numbers_do_not_lose_their_imaginary_part(tmp_path):
    recorded = {key: value + 1j for key, value in modeldbg.run(TFLITE).outputs.items()}
    with pytest.raises(ModeldbgError):
        modeldbg.compare(TFLITE, recorded)
    net = Builder()
    net.op("MatMul", net.input("x", [2, 2]), np.ones((2, 2), np.complex64))
    with pytest.raises(ModeldbgError, match="complex"):
        modeldbg.run(net.save(tmp_path / "m.onnx"))


def test_a_runtime_is_not_given_a_declared_size_past_the_limit(tmp_path):
    net = tflite.Builder()
    net.op("ADD", net.input("a", [50_000, 1]), net.input("b", [1, 50_000]), shape=[50_000, 50_000])
    with pytest.raises(ModeldbgError, match=r"m\.tflite.*9\.3 GiB.*MODELDBG_MAX_TENSOR_BYTES"):
        modeldbg.run(net.save(tmp_path / "m.tflite"), runtime="litert")


def test_a_runtime_cannot_take_a_size_that_shows_only_as_it_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELDBG_MAX_TENSOR_BYTES", "1000000")
    net = Builder()
    net.op("ReduceMax", net.op("Add", net.input("a", [25_000, 1]), net.input("b", [1, 25_000])))
    with pytest.raises(ModeldbgError, match=r"m\.onnx.*2 GiB at most.*MODELDBG_MAX_TENSOR_BYTES"):
        modeldbg.run(net.save(tmp_path / "m.onnx"), runtime="onnxruntime")


def test_a_runtime_is_not_given_a_constant_from_outside_the_folder(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(8))
    (folder := tmp_path / "model").mkdir()
    net = Builder()
    net.op("Add", net.input("x", [2]), net.op("Constant", value=np.zeros(2, np.float32)))
    model = net.model()
    onnx.external_data_helper.set_external_data(value := model.graph.node[0].attribute[0].t, "../secret")
    value.ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModeldbgError, match="outside the model's folder and is not read"):
        modeldbg.run(folder / "m.onnx", runtime="onnxruntime")


@pytest.fixture
def nnef(tmp_path):
    pytest.importorskip("nnef")
    return nnef_models(tmp_path)[0]


def test_an_nnef_link_cannot_leave_the_folder(nnef, tmp_path):
    (nnef / "w.dat").symlink_to((nnef / "w.dat").rename(tmp_path / "secret"))
    with pytest.raises(ModeldbgError, match=r"'w\.dat', which leads outside"):
        modeldbg.load(nnef)


def test_nnef_in_a_hugging_face_cache(nnef, tmp_path):
    blobs = shutil.copytree(nnef, tmp_path / "blobs")
    (snapshot := tmp_path / "snapshots/1").mkdir(parents=True)
    for file in blobs.iterdir():
        (snapshot / file.name).symlink_to(f"../../blobs/{file.name}")
    np.testing.assert_array_equal(modeldbg.run(snapshot)["y"], modeldbg.run(nnef)["y"])


def test_text_that_crashes_the_nnef_parser(nnef):
    graph = nnef / "graph.nnef"
    graph.write_text(graph.read_text().replace("axes = [1])", f"axes = {'[' * 100_000}"))
    with pytest.raises(ModeldbgError, match="crashes or stalls"):
        modeldbg.load(nnef)


def test_scales_that_do_not_fit_the_real_shape():
    with pytest.raises(ModeldbgError, match=r"shape \[3, 4\] has scales of shape \[2\] for its axis 0"):
        Quantisation.of([0.1, 0.2]).dequantise(np.zeros((3, 4), np.int8))


def test_a_cut_whose_output_is_also_its_input(tmp_path):
    net = Builder()
    path = net.save(tmp_path / "m.onnx", net.op("Relu", net.input("x", [2])), "x")
    assert modeldbg.cut(path, output=tmp_path / "cut").outcome == "agrees"


@pytest.mark.parametrize("model", [TFLITE, ONNX], ids=lambda path: path.suffix)
def test_a_name_in_another_encoding_reaches_the_runtime(tmp_path, model):
    copy = shutil.copy(model, tmp_path / os.fsdecode(b"caf\xe9" + model.suffix.encode()))
    result = modeldbg.compare(copy)
    result.save_report(tmp_path / "report.html")
    assert result.verdict == "agree"


def test_a_saved_model_is_known_as_the_suspect(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(ModeldbgError, match="TensorFlow SavedModel"):
        modeldbg.compare(TFLITE, tmp_path)


@pytest.mark.parametrize(("op", "attributes"), [("Transpose", {"perm": [1, 0]}), ("DequantizeLinear", {})])
def test_a_node_that_has_lost_its_inputs_is_still_inspected(tmp_path, op, attributes):
    net = Builder()
    y = net.op("MatMul", net.op(op, **attributes), np.ones((2, 2), np.float32))
    onnx.save(onnx.helper.make_model(net.graph(y)), tmp_path / "m.onnx")
    result = modeldbg.inspect(tmp_path / "m.onnx")
    assert result.summary["ops"] == {op: 1, "MatMul": 1} and result.verdict == "obstacle"


@pytest.mark.parametrize("pixel", [np.nan, -1, 3e38])
def test_a_picture_whose_pixels_would_wrap_is_refused(tmp_path, pixel):
    Image.fromarray(np.full((32, 32), pixel, np.float32)).save(tmp_path / "x.tiff")
    with pytest.raises(ModeldbgError, match=r"x\.tiff: the picture has pixels that are NaN"):
        modeldbg.run(SAMPLES / "classifier_int8.tflite", tmp_path / "x.tiff")
