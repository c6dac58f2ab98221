"""The samples do what their README says, on the real runtimes."""

import re
from pathlib import Path

import numpy as np
import pytest

import modeldbg
from modeldbg import ModeldbgError, sample
from modeldbg.api.samples import samples
from modeldbg.formats import usual_runtime
from sample_models import build, shapes

FOLDER = Path(build.__file__).parent


def labels(name, pictures):
    """The top class at each place, by the format's usual runtime."""
    model, found = modeldbg.load(sample(name)), []
    with modeldbg.Runtime(usual_runtime(model)) as runtime:
        for picture in pictures:
            first = model.format == "onnx"
            trace = modeldbg.run(model, (picture.transpose(2, 0, 1) if first else picture)[None], runtime)
            found.append(trace["probabilities"][0].argmax(0 if first else -1))
    return np.array(found)


def test_the_readme_lists_each_file_and_they_are_small_and_free_of_paths():
    rows = re.findall(r"^\| (`.*?) \|", (FOLDER / "README.md").read_text(), re.MULTILINE)
    assert sorted(re.findall("`(.*?)`", "".join(rows))) == sorted(samples())
    assert sum(path.stat().st_size for path in samples().values()) < 3_000_000
    assert [name for name, path in samples().items() if re.search(rb"/(home|tmp|work)/", path.read_bytes())] == []


def test_an_unknown_sample_lists_the_known_ones():
    with pytest.raises(ModeldbgError, match=r"shapes\.png"):
        sample("shapes.jpg")


@pytest.mark.parametrize("name", ["segmenter_float.tflite", "segmenter_int8.tflite", "segmenter.onnx"])
def test_the_segmenter_finds_shapes_that_it_has_not_seen(name):
    pictures, truth = shapes.scenes(np.random.default_rng(99), 6)
    assert (labels(name, pictures) == truth).mean() > 0.97


@pytest.mark.parametrize("form", ["float.tflite", "int8.tflite", "float.onnx", "qdq.onnx"])
def test_the_classifier_tells_shapes_apart(form):
    pictures, truth, _ = shapes.singles(np.random.default_rng(99), 30)
    assert (labels(f"classifier_{form}", pictures) == truth).mean() > 0.9


def test_the_recording_is_of_this_model_and_picture_and_its_bug_does_damage():
    ours = modeldbg.run(sample("segmenter_float.tflite"), sample("shapes.png"), "litert")
    theirs, truth = np.load(sample("segmenter_armnn.npz")), shapes.showcase()[1]
    assert np.allclose(theirs["logits"], ours["logits"], atol=1e-3)
    right, wrong = ((run["probabilities"][0].argmax(-1) != truth).mean() for run in (ours, theirs))
    assert wrong > 3 * right


def test_the_recording_is_what_arm_nn_computes():
    try:
        live = modeldbg.run(sample("segmenter_float.tflite"), sample("shapes.png"), "armnn")
    except ModeldbgError as error:
        pytest.skip(str(error))
    for name, recorded in np.load(sample("segmenter_armnn.npz")).items():
        assert np.allclose(live[name], recorded, atol=1e-4), name


def test_only_the_planted_bert_differs():
    inputs = {"input_ids": np.arange(16)[None], "input_mask": [[1] * 9 + [0] * 7], "segment_ids": [[0, 1] * 8]}
    source, twin, planted = (
        modeldbg.run(sample(name), inputs, usual_runtime(sample(name)))["span_logits"]
        for name in ("bert.tflite", "bert.onnx", "bert_planted_fault.onnx")
    )
    assert np.allclose(source, twin, atol=1e-5) and not np.allclose(source, planted, atol=0.01)


def test_the_vits_formulas_give_its_shapes():
    outputs = modeldbg.run(sample("vit_dynamic.onnx"), np.zeros((2, 30, 43, 3), np.float16), "onnxruntime").outputs
    assert [value.shape for value in outputs.values()] == [(2, 15, 32), (2, 32, 3, 5)]


@pytest.mark.parametrize(("name", "message"), [("gpt_flex.tflite", "Flex"), ("mixed_types.onnx", "different types")])
def test_the_runtime_refuses(name, message):
    with pytest.raises(ModeldbgError, match=message):
        modeldbg.run(sample(name), runtime=usual_runtime(sample(name)))


def test_the_script_rebuilds_the_untrained_models(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "FOLDER", tmp_path)
    build.build_sequence_models()
    rebuilt = sorted(tmp_path.iterdir())
    assert len(rebuilt) == 7
    for path in rebuilt:
        # Not by bytes, which depend on the libraries' versions.
        new, old = (modeldbg.debug(file) for file in (path, sample(path.name)))
        assert new.resume() == old.resume()
        assert np.allclose(new[new.last.writes[0]], old[old.last.writes[0]], atol=1e-5)
