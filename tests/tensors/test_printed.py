"""Number lists as people print, paste and save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.errors import InputError
from modeldbg.tensors import prepare_inputs
from modeldbg.tensors.records import read_dump
from tests.builders import onnx

VALUES = [0.5, -1.25, 3, 1000, 0.002, -7]


@pytest.fixture
def read(tmp_path):
    def as_input(text, shape=(3, 2), dtype="float32", encoding="utf-8"):
        net = onnx.Builder()
        net.op("Identity", net.input("x", shape, dtype))
        (tmp_path / "values.txt").write_bytes(text.encode(encoding))
        model = modeldbg.load(net.save(tmp_path / "m.onnx"))
        return prepare_inputs(model, tmp_path / "values.txt").values["x"].ravel().tolist()

    return as_input


@pytest.mark.parametrize(
    "text",
    [
        "0.5 -1.25 3 1000 0.002 -7",
        "0.5,-1.25\r\n3,1000\r\n\r\n0.002,-7\r\n",
        "0.5\r-1.25\r3\r1e3\r2E-03\r-7\r",
        "0,5;-1,25\n3;1000\n0,002;-7",
        "0,5\n-1,25\n3\n1000\n0,002\n-7",
        '"0,5","-1,25"\n"3","1000"\n"0,002","-7"',
        "left\tright\n0.5\t\N{MINUS SIGN}1.25\n3\t1000\n0.002\t\N{MINUS SIGN}7",
        ",0,1\n0,0.5,-1.25\n1,3,1000\n2,0.002,-7",
        "index,value\n1,0.5\n2,-1.25\n3,3\n4,1000\n5,0.002\n6,-7",
        "array([[ 5.0e-01, -1.25e+00],\n       [ 3., 1000.],\n       [ .002, -7.]], dtype=float32)",
        "tensor([[0.5, -1.25], [3, 1000], [0.002, -7]], device='cuda:0')",
        "tf.Tensor(\n[[0.5 -1.25]\n [3. 1000.]\n [0.002 -7.]], shape=(3, 2), dtype=float32)",
        "const float x[6] = {\n  0.5f, -1.25f, 3.f,  // first half\n  1000.f, 0.002f, -7.f};\nint length = 6;",
        "".join(f"x[{place}] = {value}\n" for place, value in enumerate(VALUES)),
        "".join(f"{place}: {value}\n" for place, value in enumerate(VALUES)),
        "".join(f"I/tflite  ( 412): {value}\n" for value in VALUES),
        "".join(f"12:00:01.250 -> {value}\n" for value in VALUES),
        "Model 2 loaded in 30 ms\nx: 0.5, -1.25, 3,\n1000, 0.002, -7\nDone",
        '{"x": [[0.5, -1.25], [3, 1000], [0.002, -7]]}',
        '```json\n{"x": [0.5, -1.25, 3, 1000, 0.002, -7]}\n```\n',
    ],
)
def test_the_same_numbers_however_they_are_written(read, text):
    assert read(text) == np.float32(VALUES).tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_text_saved_on_windows(read, encoding):
    assert read("Résultat\r\n" + "\r\n".join(map(str, VALUES)), encoding=encoding) == np.float32(VALUES).tolist()


def test_the_tensors_size_settles_what_a_comma_means(read):
    assert read("1,5\n2,5", [4]) == [1, 5, 2, 5]
    assert read("1,5\n2,5", [2]) == [1.5, 2.5]
    with pytest.raises(InputError, match="can be read as 4 or 2 values"):
        read("1,5\n2,5", ["n"])


def test_special_values(read):
    np.testing.assert_array_equal(read("nan -nan inf -Infinity 1 0", [6]), [np.nan, np.nan, np.inf, -np.inf, 1, 0])
    assert read("[True, false]", [2], bool) == [True, False]
    assert read("9007199254740993 1", [2], "int64") == [2**53 + 1, 1]
    assert read("unsigned char x[] = {0x80, 0xff};\nunsigned int x_len = 2;", [2], "int8") == [-128, -1]


def test_what_is_missing_is_named(read):
    with pytest.raises(InputError, match=r"printed with '\.\.\.'"):
        read("[0.5 -1.25 ... 0.002 -7]")
    with pytest.raises(InputError, match="has 5 values, which does not fit"):
        read("1 2 3 4 5")
    with pytest.raises(InputError, match=r"has \(1\.25\), which may be negative"):
        read("0.5,(1.25)\n3,1000\n0.002,(7)")


@pytest.mark.parametrize(
    ("text", "precision"),
    [
        ("0.125 12.500 0.001", (5, 3)),
        ("0.12 12.345 0.001 0.5", (5, 3)),
        ("0.00123456 123.456 1.5 7.65432", (6, None)),
        ("1.25e-03 4.00e+02", (3, None)),
        ("1 2 300", (None, None)),
    ],
)
def test_precision_is_read_from_the_digits(tmp_path, text, precision):
    (tmp_path / "y.txt").write_text(text)
    (record,) = read_dump(tmp_path / "y.txt").records
    assert (record.digits, record.decimals) == precision


@given(st.lists(st.floats(), min_size=1), st.sampled_from([" ", ",", ", ", ";", "\t", "\n", "\r\n", ",\n", " | "]))
def test_any_list_reads_back(tmp_path, values, between):
    (tmp_path / "y.txt").write_text(f"y = [{between.join(map(repr, values))}]", newline="")
    np.testing.assert_array_equal(read_dump(tmp_path / "y.txt").records[0].data, values)
