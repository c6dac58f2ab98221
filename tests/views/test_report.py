import hashlib
import shutil

import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError
from modeldbg.views.provenance import without_folders
from tests.builders.onnx import Builder
from tests.views.faults import HOSTILE, one_bad_element, upscale
from tests.views.reading import Report


def saved(result, folder, **options):
    result.save_report(folder / "report.html", **options)
    return Report(folder / "report.html")


def test_it_says_what_is_needed_to_repeat_it(tmp_path):
    contents = saved(upscale(), tmp_path).contents
    about = dict(contents["about"])
    assert (contents["tone"], contents["findings"][0]["nodes"], contents["tensor"]) == ("fault", [12], "upscaled")
    assert about["Command"] == "modeldbg compare segmenter_float.tflite segmenter_armnn.npz --input shapes.png"
    assert hashlib.sha256(upscale().model.path.read_bytes()).hexdigest() in about["Model"]
    assert modeldbg.__version__ in about["Versions"]
    assert "shapes.png" in about["Prepared"]


def test_a_faulty_tensor_is_kept_exactly_and_explained_under_both_conventions(tmp_path):
    result = upscale()
    kept = saved(result, tmp_path).kept["upscaled", "local"]
    np.testing.assert_array_equal(kept["whole"]["suspect"], result.suspect["upscaled"].ravel())
    np.testing.assert_array_equal(kept["whole"]["reference"], result.local["upscaled"].ravel())
    index, (reference, suspect) = kept["element"]
    assert index == kept["worst"]
    assert "half_pixel" in str(reference["stages"]) and "asymmetric" in str(suspect["stages"])
    assert reference["caveat"] == suspect["caveat"] == ""


@pytest.mark.parametrize("budget", [200_000, 700_000, 5_000_000])
@pytest.mark.parametrize(("shape", "at"), [((1, 5, 600, 700), (0, 3, 599, 1)), ((2_000_000,), (1_234_567,))])
def test_any_budget_is_kept_and_still_holds_the_worst_element_exactly(tmp_path, budget, shape, at):
    kept = saved(one_bad_element(tmp_path, shape, at), tmp_path, budget_bytes=budget).kept["y", "local"]
    assert (tmp_path / "report.html").stat().st_size <= budget
    assert tuple(kept["worst"]) == at
    assert any(tile["down"] * tile["across"] == 1 and -7.5 in tile["arrays"]["suspect"] for tile in kept["tiles"])
    assert -7.5 in kept["tiles"][0]["arrays"]["suspect"]


def test_a_budget_too_small_for_the_page_is_refused_and_nothing_is_lost(tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(InputError, match=r"takes [\d,]+ bytes .* budget of 1,000"):
        upscale().save_report(path, budget_bytes=1000)
    assert path.read_text() == "earlier"


def test_it_holds_no_weights_even_where_a_node_copies_them(tmp_path):
    random, net = np.random.default_rng(0), Builder()
    table, bias, inline = (random.standard_normal(shape, np.float32) for shape in ((6, 4), (4,), (4,)))
    rows = net.op("Gather", table, net.input("ids", [3], np.int64))
    net.op("Mul", net.op("Add", rows, bias, outputs="sum"), net.op("Constant", value=inline), outputs="y")
    path, ids = net.save(tmp_path / "model.onnx"), np.array([0, 2, 5])
    recorded = {key: value + np.float32(key == "sum") for key, value in modeldbg.run(path, ids).items() if key != "ids"}
    result = modeldbg.compare(path, {key: recorded[key] for key in (rows, "sum")}, ids)
    report = saved(result, tmp_path)
    assert ("sum", "local") in report.kept
    for weight in (*table.flat, *bias, *inline):
        assert weight.tobytes() not in report.raw
        assert str(abs(weight))[:8].encode() not in report.raw


def test_values_can_be_left_out(tmp_path):
    report = saved(upscale(), tmp_path, values=False)
    assert not report.kept and not report.contents["hasValues"]
    assert report.contents["findings"][0]["proven"]


def test_it_names_no_folder(tmp_path):
    (folder := tmp_path / "secret client").mkdir()
    files = [shutil.copy(modeldbg.sample(name), folder) for name in ("bert.tflite", "bert_planted_fault.onnx")]
    result = modeldbg.compare(*files)
    assert b"secret client" not in saved(result, tmp_path).raw
    assert "secret client" not in result.markdown()
    message = {"summary": f"Load from {folder}/deep/m.onnx failed at /encoder/Add", "tensor": f"{folder}/x"}
    cleaned = {"summary": "Load from m.onnx failed at /encoder/Add", "tensor": f"{folder}/x"}
    assert without_folders([message], [folder / "m.onnx"]) == [cleaned]


def test_it_is_never_written_over_the_model(tmp_path):
    result = one_bad_element(tmp_path, (4,), 1)
    with pytest.raises(InputError, match="one of the inputs"):
        result.save_report(tmp_path / "model.onnx")


def test_markdown_has_the_answer_and_keeps_names_as_text(tmp_path):
    text = upscale().markdown()
    assert text.startswith("**FAULT: segmenter_float.tflite**")
    assert "- **Node 12**: RESIZE_BILINEAR ignores half_pixel_centers" in text
    assert "    modeldbg compare segmenter_float.tflite" in text
    net = Builder()
    net.op("Relu", net.input("x", [4]), outputs=HOSTILE)
    text = modeldbg.compare(net.save(tmp_path / "m.onnx"), {HOSTILE: np.float32([9, 9, 9, 8])}).markdown()
    assert r"\<img" in text and "<img" not in text.replace(r"\<", "") and "[a]" not in text


def test_the_plot_marks_the_fault():
    fault = next(trace for trace in upscale().plot().data if trace.name == "fault")
    assert (list(fault.x), list(fault.y)) == ([12], [upscale().checks[12].local.relative])


@pytest.mark.parametrize("make", [modeldbg.inspect, modeldbg.profile])
def test_other_results_bring_their_tables(tmp_path, make):
    result = make(modeldbg.sample("classifier_int8.tflite"))
    contents = saved(result, tmp_path).contents
    assert [table["title"] for table in contents["tables"]] == [table.title for table in result.overview().tables] != []


def test_deeplab_fits_with_its_worst_slice_exact(tmp_path, shared):
    edited = shared / "cases/armnn/deeplabv3_257_half_pixel.tflite"
    photo = shared / "models/inputs/astronaut.png"
    recorded = modeldbg.run(shared / "models/tflite/deeplabv3_257_mv_gpu.tflite", photo, runtime="litert")
    report = saved(modeldbg.compare(edited, dict(recorded), photo), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    tile = report.kept["ResizeBilinear_3", "local"]["tiles"][0]
    np.testing.assert_array_equal(tile["arrays"]["suspect"], recorded["ResizeBilinear_3"][..., tile["at"][3]].ravel())
    assert len({key for key, _ in report.kept}) == 71


def test_a_report_without_values_does_not_name_the_class_that_won(tmp_path):
    models = (modeldbg.sample(f"classifier_{kind}.tflite") for kind in ("float", "int8"))
    result = modeldbg.compare(*models, modeldbg.sample("triangle.png"))
    for values in (True, False):
        assert ("top-1" in str(saved(result, tmp_path, values=values).contents)) == values
