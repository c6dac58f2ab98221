"""A file's format is told by its content, and anything else gets one error that says what it is."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from tests.builders import onnx as ox
from tests.builders import tflite as tf

MODELS = {"onnx": "classifier_float.onnx", "tflite": "classifier_int8.tflite"}


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"x")
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["m.lite", "m.bin", "M.TFLITE", "M.ONNX", "m", "m.onnx", "m.tflite"])
@pytest.mark.parametrize("kind", MODELS)
def test_the_suffix_does_not_matter(tmp_path, kind, name):
    (tmp_path / name).write_bytes(modeldbg.sample(MODELS[kind]).read_bytes())
    assert modeldbg.load(tmp_path / name).format == kind


OTHERS = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n",
    "web page": b"\n\n<!DOCTYPE html>\n<html lang='en'>",
    "PyTorch checkpoint or program": zipped("archive/data.pkl"),
    "pickle": pickle.dumps({"weights": 1}, 2),
    "Keras": b"\x89HDF\r\n\x1a\n",
    "MediaPipe bundle": b"\0\0" + zipped("detector.tflite"),
    "damaged zip": zipped("a")[:20],
    "Unpack it": gzip.compress(b"model" * 999),
    "zeros": bytes(4096),
    "not a TFLite, ONNX or NNEF": b"Entry not found",
}


@pytest.mark.parametrize("what", OTHERS)
def test_other_files_are_named(tmp_path, what):
    (tmp_path / "model.onnx").write_bytes(OTHERS[what])
    with pytest.raises(modeldbg.ModeldbgError, match=rf"model\.onnx.*{what}"):
        modeldbg.load(tmp_path / "model.onnx")


def test_folders_and_missing_files(tmp_path):
    with pytest.raises(modeldbg.ModeldbgError, match="No such file"):
        modeldbg.load(tmp_path / "absent.onnx")
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01")
    with pytest.raises(modeldbg.ModeldbgError, match="SavedModel"):
        modeldbg.load(tmp_path)


@pytest.mark.parametrize("kind", MODELS)
@given(st.floats(0, 0.98))
def test_a_truncated_file_is_an_error_that_names_it(tmp_path_factory, kind, share):
    data, path = modeldbg.sample(MODELS[kind]).read_bytes(), tmp_path_factory.mktemp("cut") / "short.bin"
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(modeldbg.ModeldbgError, match=r"short\.bin"):
        modeldbg.inspect(path)


def test_a_cycle(tmp_path):
    net = ox.Builder()
    net.op("Relu", net.op("Add", net.input("x", [1]), "y"), outputs="y")
    with pytest.raises(modeldbg.ModeldbgError, match=r"m\.onnx.*cycle.*nodes 0-1"):
        modeldbg.inspect(net.save(tmp_path / "m.onnx"))


def test_an_index_out_of_range(tmp_path):
    from ai_edge_litert.tools import flatbuffer_utils

    net = tf.Builder()
    net.op("ADD", net.input("x", [1]), np.float32([1]), shape=[1])
    stored = flatbuffer_utils.read_model(str(net.save(tmp_path / "m.tflite")))
    stored.subgraphs[0].operators[0].inputs = [0, 99]
    flatbuffer_utils.write_model(stored, str(tmp_path / "bad.tflite"))
    with pytest.raises(modeldbg.ModeldbgError, match=r"bad\.tflite.*99"):
        modeldbg.inspect(tmp_path / "bad.tflite")
