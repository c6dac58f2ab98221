"""Binding arrays and files to inputs, choosing dynamic sizes, and making up the rest."""

import io
import zipfile

import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError
from modeldbg.graph import Signature
from modeldbg.tensors import prepare_inputs
from tests.builders import onnx, tflite
from tests.runtimes.helpers import SAMPLES, modeldbg_command

A, B = np.float32([[1, 2, 3]]), np.int32([[4, 5, 6]])


@pytest.fixture
def pair(tmp_path):
    """Two inputs, whose signature has other names and another order."""
    b = tflite.Builder()
    ids, audio = b.input("serving_default_ids:0", [1, 3], "int32"), b.input("serving_default_audio:0", [1, 3])
    y = b.op("ADD", audio, b.op("CAST", ids, dtype="float32", shape=[1, 3]), shape=[1, 3])
    signature = Signature("serving_default", 0, {"audio": audio, "ids": ids}, {"total": y})
    return b.load(tmp_path / "pair.tflite", signatures=[signature])


def taking(tmp_path, **inputs):
    net = onnx.Builder()
    outputs = [net.op("Identity", net.input(name, *form)) for name, form in inputs.items()]
    return modeldbg.load(net.save(tmp_path / "m.onnx", *outputs))


def test_inputs_are_bound_by_any_of_their_names(pair, tmp_path):
    np.savez(tmp_path / "named.npz", audio=A, ids=B)
    np.savez(tmp_path / "positional.npz", B, A)
    for name, value in {"a": A, "b": B, "audio": A, "ids": B}.items():
        np.save(tmp_path / f"{name}.npy", value)
    for given in (
        {"audio": A, "ids": B},
        {"serving_default_audio:0": A.tolist(), "serving_default_ids": B.astype(np.int64)},
        [B, A],
        tmp_path / "named.npz",
        tmp_path / "positional.npz",
        np.load(tmp_path / "named.npz"),
        [f"audio={tmp_path}/a.npy", f"ids={tmp_path}/b.npy"],
        [tmp_path / "audio.npy", tmp_path / "ids.npy"],
        modeldbg.run(pair, [B, A]),
    ):
        inputs = prepare_inputs(pair, given)
        assert not inputs.random
        for got, wanted in zip(inputs.values.values(), (B, A), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sound": A}, "no input named 'sound'"),
        ({"audio": np.ones((1, 4), "f")}, r"has shape \[1, 4\], which does not fit"),
        ({"audio": A.T}, r"has shape \[3, 1\], which does not fit"),
        ({"audio": B}, "is int32.*Convert it to float32"),
        ({"audio": A.astype(float) * 1e300}, "is float64, with values that do not suit"),
        ({"ids": A}, "is float32.*Convert it to int32"),
        ({"ids": np.int64([[2**40, 0, 0]])}, "values that do not suit"),
        ({"ids": [[1, 2], [3]]}, "not a regular array"),
        ({"audio": A, "serving_default_audio:0": A}, "given twice"),
        ([B, A, A], "Too many inputs"),
    ],
)
def test_a_wrong_name_shape_or_type_shows_what_the_model_expects(pair, given, message):
    with pytest.raises(InputError, match=message) as error:
        prepare_inputs(pair, given)
    assert "pair.tflite expects 'serving_default_ids:0' (or 'ids') int32 [1, 3], " in str(error.value)


def test_a_misspelt_name_in_a_file_is_not_made_up_for(pair, tmp_path):
    np.savez(tmp_path / "in.npz", audio=A, idz=B)
    done = modeldbg_command("run", pair.path, "--input", tmp_path / "in.npz", "--save", tmp_path / "out.npz")
    assert done.returncode == 2 and "holds 'idz', but no input has such a name" in done.stderr
    assert "Traceback" not in done.stderr and not (tmp_path / "out.npz").exists()


def test_channels_on_the_wrong_axis_are_pointed_out():
    with pytest.raises(InputError, match="channels are on the wrong axis"):
        prepare_inputs(modeldbg.load(SAMPLES / "classifier_float.onnx"), np.zeros((1, 32, 32, 3), "f"))


def test_a_quantised_input_takes_stored_or_real_values(tmp_path):
    b = tflite.Builder()
    b.op("RELU", b.input("x", [3], "int8", q=(0.5, -10)), shape=[3])
    model = b.load(tmp_path / "m.tflite")
    assert prepare_inputs(model, np.int8([1, 2, 3])).values["x"].tolist() == [1, 2, 3]
    real = prepare_inputs(model, np.float32([0, 0.5, -2]))
    assert real.values["x"].tolist() == [-10, -9, -14] and "quantised from float32" in real.preparation[0]
    with pytest.raises(InputError, match="Convert it to int8"):
        prepare_inputs(model, np.uint8([1, 2, 3]))


def test_made_up_inputs_are_seeded_and_suit_the_model():
    model = modeldbg.load(SAMPLES / "bert.onnx")
    first, again, other = (prepare_inputs(model, seed=seed).values for seed in (0, 0, 1))
    assert all(np.array_equal(first[key], again[key]) for key in first)
    assert not np.array_equal(first["input_ids"], other["input_ids"])
    assert 10 < first["input_ids"].max() < 100 and set(first["segment_ids"].flat) == {0, 1}
    assert first["input_mask"].tolist() == [[1] * 12 + [0] * 4]


def test_dynamic_sizes_come_from_the_input_or_are_given_or_are_declared_guesses(tmp_path):
    model = taking(tmp_path, ids=(["batch", "tokens"], np.int64), weights=(["batch", "tokens"],))
    assert prepare_inputs(model, {"ids": np.zeros((2, 5), int)}).values["weights"].shape == (2, 5)
    assert prepare_inputs(model, dims={"tokens": 7}).values["weights"].shape == (1, 7)
    assert "--dim batch=1 --dim tokens=16" in prepare_inputs(model).preparation[-1]
    with pytest.raises(InputError, match=r"no dynamic size 'seq'\. It has batch, tokens"):
        prepare_inputs(model, dims={"seq": 7})
    with pytest.raises(InputError, match="tokens is set to 7"):
        prepare_inputs(model, {"ids": np.zeros((2, 5), int)}, dims={"tokens": 7})


def test_an_images_unnamed_sizes_are_never_taken_as_1(tmp_path):
    model = taking(tmp_path, x=([None, 3, None, None],))
    assert prepare_inputs(model).values["x"].shape == (1, 3, 224, 224)
    assert prepare_inputs(model, dims={"height": 8, "x:3": 6}).values["x"].shape == (1, 3, 8, 6)
    with pytest.raises(InputError, match="MODELDBG_MAX_TENSOR_BYTES"):
        prepare_inputs(model, dims={"height": 10**6, "width": 10**6})


def npy_header(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", b"", "it is empty"),
        ("x.npy", npy_header((3,)) + bytes(8), "ends before its 3 values"),
        ("x.npy", npy_header((10**6, 10**6)), "MODELDBG_MAX_TENSOR_BYTES"),
        ("x.npz", b"PK\x03\x04" + bytes(40), "damaged or cut short"),
        ("x.npz", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("x.png", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("x.npy", b"<!DOCTYPE html><html>", "web page"),
        ("x.png", (SAMPLES / "shapes.png").read_bytes()[:500], "damaged or cut short"),
        ("x.txt", b"\xef\xbb\xbf<!-- saved from url -->\n<html>\n1 2 3\n</html>", "web page"),
        ("x.raw", b"/annex/objects/SHA256E-s12--00.raw\n", "git-annex pointer"),
        pytest.param("x.xml", b"<!-- a -->\n" * 200 + b"<net>", "holds no tensors", id="many comments"),
        ("x.raw", bytes(11), "11 bytes"),
        ("x.txt", b"no numbers here", "holds no tensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        prepare_inputs(taking(tmp_path, x=([3],)), tmp_path / name)


def test_a_missing_file_is_named(pair):
    with pytest.raises(InputError, match=r"absent\.npy: No such file"):
        prepare_inputs(pair, "absent.npy")


def test_pickles_are_never_loaded(pair, tmp_path):
    np.savez(tmp_path / "in.npz", audio=np.array([{}], object))
    with pytest.raises(InputError, match="'audio' holds pickled objects"):
        prepare_inputs(pair, tmp_path / "in.npz")


def test_an_archive_past_the_limit_is_refused(pair, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("audio.npy", bytes(2000))
    monkeypatch.setenv("MODELDBG_MAX_ARCHIVE_BYTES", "1000")
    with pytest.raises(InputError, match="MODELDBG_MAX_ARCHIVE_BYTES"):
        prepare_inputs(pair, tmp_path / "in.npz")


def test_byte_order_and_memory_order_do_not_matter(tmp_path):
    x = np.arange(6, dtype="f").reshape(2, 3)
    np.save(tmp_path / "x.npy", np.asfortranarray(x.astype(">f4")))
    got = prepare_inputs(taking(tmp_path, x=([2, 3],)), tmp_path / "x.npy").values["x"]
    np.testing.assert_array_equal(got, x, strict=True)


@pytest.mark.parametrize(
    ("written", "stored"),
    [(np.arange(12, dtype=np.int8), np.arange(12).reshape(4, 3).tolist()), (np.float32([0.5, 0, -1.5]), [[1, 0, -3]])],
)
def test_raw_bytes_for_a_dynamic_batch_are_four_stored_rows_or_one_of_floats(tmp_path, written, stored):
    net = onnx.Builder()
    x = net.input("x", ["batch", 3], np.int8)
    net.op("DequantizeLinear", x, net.constant(np.float32(0.5)), net.constant(np.int8(0)))
    written.tofile(tmp_path / "x.raw")
    model = modeldbg.load(net.save(tmp_path / "m.onnx"))
    assert prepare_inputs(model, tmp_path / "x.raw").values["x"].tolist() == stored
    np.float32([[1, 2, 3], [4, 5, 6]]).tofile(tmp_path / "x.raw")
    with pytest.raises(InputError, match="could hold float32 values, or more int8 ones"):
        prepare_inputs(model, tmp_path / "x.raw")
