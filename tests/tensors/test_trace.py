import json
import zipfile
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.errors import InputError
from modeldbg.tensors import Trace
from tests.runtimes.helpers import SAMPLES

MODEL = modeldbg.load(SAMPLES / "classifier_int8.tflite")


def test_a_saved_trace_is_a_plain_npz_that_knows_its_outputs_and_scales(tmp_path):
    trace = modeldbg.run(MODEL, SAMPLES / "triangle.png")
    trace.save(tmp_path / "t.npz")
    back, plain = modeldbg.load_trace(tmp_path / "t.npz"), np.load(tmp_path / "t.npz")
    assert list(back) == list(plain) == list(trace)
    assert (back.runtime, back.preparation, back.outputs.keys()) == (
        "modeldbg",
        trace.preparation,
        trace.outputs.keys(),
    )
    for key in trace:
        np.testing.assert_array_equal(plain[key], trace[key], strict=True)
        np.testing.assert_array_equal(back.real(key), trace.real(key), strict=True)
    assert modeldbg.compare(MODEL, tmp_path / "t.npz", tmp_path / "t.npz").verdict == "agree"


@given(
    st.sets(
        st.text("a/é:\n\\ .", min_size=1) | st.sampled_from(["file", "../up", "a.npy", "a\0b", r"a\x00b", "/"]),
        max_size=5,
    )
)
def test_any_name_survives(tmp_path, names):
    Trace(MODEL, {name: np.array(place) for place, name in enumerate(names)}, "test").save(tmp_path / "t.npz")
    assert dict(modeldbg.load_trace(tmp_path / "t.npz")) == {name: place for place, name in enumerate(names)}


def test_values_that_npz_has_no_form_for_survive(tmp_path):
    values = {
        "brain": np.array([1.5], ml_dtypes.bfloat16),
        "nibbles": np.array([-8, 7], ml_dtypes.int4),
        "words": np.array(["a", "é"], object),
        "sequence": [np.arange(2), np.arange(3)],
        "none": None,
        "no items": [],
    }
    Trace(MODEL, values, "test").save(tmp_path / "t.npz")
    assert repr(dict(modeldbg.load_trace(tmp_path / "t.npz"))) == repr(values)


def test_a_trace_from_a_newer_format_is_refused_wherever_it_is_used(tmp_path):
    modeldbg.run(MODEL).save(path := tmp_path / "t.npz")
    with zipfile.ZipFile(path, "a") as archive:
        assert json.loads(archive.comment)["format_version"] == 1
        archive.comment = b'{"format_version": 2}'
    for use in (modeldbg.load_trace, lambda file: modeldbg.compare(MODEL, file), lambda f: modeldbg.run(MODEL, f)):
        with pytest.raises(InputError, match="format 2, from a newer modeldbg"):
            use(path)


def test_a_trace_is_never_saved_over_its_model(tmp_path):
    (path := tmp_path / "model").write_bytes(b"model")
    with pytest.raises(InputError, match="one of the inputs"):
        Trace(replace(MODEL, path=path), {}, "test").save(path)
    assert path.read_bytes() == b"model"


def test_a_wrong_name_suggests_the_closest():
    with pytest.raises(KeyError, match="closest names are 'image'"):
        modeldbg.run(MODEL)["imag"]
