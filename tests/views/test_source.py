import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modeldbg
from modeldbg.views import planes
from modeldbg.views.planes import Axes, choose_axes
from modeldbg.views.source import Ref, Source
from modeldbg.views.subject import subject_of, subject_of_arrays
from modeldbg.views.wire import pack
from tests.views.faults import upscale
from tests.views.reading import unpack

ARRAYS = Ref(0, "")


def source_of(reference, suspect=None, channel=None):
    arrays = {"reference": reference} | ({} if suspect is None else {"suspect": suspect})
    return Source(subject_of_arrays(arrays, "", ("", ""), channel))


@settings(max_examples=150)
@given(st.lists(st.integers(1, 14), min_size=1, max_size=4), st.sampled_from([0.5, np.nan, np.inf]), st.data())
def test_one_bad_element_is_found_and_survives_shrinking(shape, damage, data):
    at = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    reference = np.random.default_rng(0).standard_normal(shape, np.float32) * 100
    suspect = reference + np.float32(0.01)
    suspect[at] += damage
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planes, "TILE", data.draw(st.sampled_from([4, 32, 1 << 16])))
        opened = source_of(reference, suspect, data.draw(st.integers(0, len(shape) - 1))).open(ARRAYS)
        cells = data.draw(st.integers(1, 6))
        tile = planes.cut(opened.sides, planes.whole_plane(shape, opened.axes, at, cells, cells))
    assert tuple(opened.summary["worst"]) == at
    assert opened.axes.channel is None or opened.summary["ranking"][0] == at[opened.axes.channel]
    assert max(tile["rows"], tile["columns"]) <= cells
    assert np.isclose(tile["arrays"]["suspect"], suspect[at], 0, 0, equal_nan=True).any()


def test_of_channels_that_tie_the_one_with_more_errors_comes_first():
    reference = np.zeros((8, 8, 3), np.int8)
    suspect = reference.copy()
    suspect[0, 0, 0] = suspect[4:, :, 2] = 1
    summary = source_of(reference, suspect).open(ARRAYS).summary
    assert (summary["ranking"], summary["worst"]) == ([2, 0, 1], [4, 0, 2])


@pytest.mark.parametrize(
    ("shape", "told", "axes"),
    [
        ((1, 224, 224, 3), None, Axes(1, 2, 3)),
        ((1, 3, 240, 320), None, Axes(2, 3, 1)),
        ((1, 7, 7, 1280), None, Axes(1, 2, 3)),
        ((1, 16, 16, 16), 1, Axes(2, 3, 1)),
        ((1, 128, 384), None, Axes(1, 2, None)),
        ((1, 1001), None, Axes(None, 1, None)),
    ],
)
def test_the_layout_is_inferred(shape, told, axes):
    assert choose_axes(shape, told) == axes


@pytest.mark.parametrize(
    "dtype", [bool, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, ml_dtypes.int4, ">f4", np.complex64]
)
@pytest.mark.parametrize("shape", [(), (5,), (2, 1, 3, 2, 2)])
def test_any_type_and_rank_reaches_the_page(dtype, shape):
    source = source_of(np.ones(shape, dtype), np.zeros(shape, dtype))
    assert unpack(pack(source.tensor(ARRAYS, 64)))["whole"]["reference"][0] == 1
    assert unpack(pack(source.statistics(ARRAYS)))["metrics"]["max_abs"] == 1


def test_what_has_no_picture_says_so():
    assert "empty" in source_of(np.zeros((0, 3))).tensor(ARRAYS, 64)["missing"]
    assert source_of(np.array([b"a", b"\xff"], object)).tensor(ARRAYS, 64)["strings"] == {"reference": ["a", r"\xff"]}


@pytest.mark.parametrize(
    "values", [[np.nan], [np.inf, -np.inf, 1], [1e308, -1e308], [1e-320, 0], [3, 3], [1, 1 + 1e-15]]
)
def test_histograms_count_every_finite_value(values):
    array = np.float64(values)
    found = unpack(pack(source_of(array, array).statistics(ARRAYS)))
    counted = sum(found["values"]["counts"]["reference"]) if found["values"] else 0
    assert counted == np.isfinite(array).sum()
    assert found["sides"]["reference"]["nan"] == np.isnan(array).sum()


def test_a_quantised_tensor_has_its_grid_and_real_figures():
    trace = modeldbg.run(modeldbg.sample("classifier_int8.tflite"), modeldbg.sample("triangle.png"))
    key = trace.model.graph.nodes[1].outputs[0]
    found = Source(subject_of(trace)).statistics(Ref(0, key))
    assert found["grid"]["step"] == trace.model.graph.tensors[key].quantisation.scale[0]
    assert found["grid"]["high"] - found["grid"]["low"] == pytest.approx(255 * found["grid"]["step"])
    assert found["sides"]["reference"]["high"] == pytest.approx(trace.real(key).max())


def test_both_sides_of_a_quantise_pair_have_its_grid():
    trace = modeldbg.run(modeldbg.sample("classifier_qdq.onnx"), modeldbg.sample("triangle.png"))
    graph, source = trace.model.graph, Source(subject_of(trace))
    conv = next(node for node in graph.nodes if node.op == "Conv")
    [quantise] = graph.children(conv)
    step = graph.tensors[quantise.inputs[1]].data
    for node in (conv, quantise, *graph.children(quantise)):
        assert source.statistics(Ref(0, node.outputs[0]))["grid"]["step"] == step


def test_a_class_map_holds_each_sides_winner():
    sides = Source(subject_of(upscale())).open(Ref(0, "upscaled", classes=True)).sides
    np.testing.assert_array_equal(sides.arrays["suspect"][..., 0], upscale().suspect["upscaled"].argmax(-1))


def test_an_element_is_explained_from_a_final_output_alone():
    result = modeldbg.compare(
        upscale().model, {"probabilities": upscale().suspect["probabilities"]}, modeldbg.sample("shapes.png")
    )
    source = Source(subject_of(result))
    ref = Ref(0, source.subject.first_tensor)
    reference, suspect = source.element(ref, source.open(ref).summary["worst"])
    assert reference["caveat"] == suspect["caveat"] == ""
    assert reference["stages"][-1] != suspect["stages"][-1]


def test_an_element_follows_an_edited_attribute():
    debugger = modeldbg.debug(modeldbg.sample("segmenter_small.tflite"))
    debugger.resume()
    debugger.set_attribute(12, half_pixel_centers=False)
    [account] = Source(subject_of(debugger)).element(Ref(0, "upscaled"), [0, 5, 5, 0])
    assert "asymmetric" in str(account["stages"]) and account["caveat"] == ""


def test_an_element_that_was_overwritten_is_not_passed_off_as_computed():
    debugger = modeldbg.debug(modeldbg.sample("segmenter_small.tflite"))
    debugger.step()
    key, source = debugger.last.outputs[0], Source(subject_of(debugger))
    assert source.element(Ref(0, key), [0, 1, 1, 0])[0]["caveat"] == ""
    debugger.set_tensor(key, debugger[key] + 1)
    assert "does not give the value shown" in source.element(Ref(0, key), [0, 1, 1, 0])[0]["caveat"]
