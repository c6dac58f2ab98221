"""An app that prepares a picture in another sound way is not at fault, and its real mistakes are still found."""

import numpy as np
import pytest
from PIL import Image

import modeldbg
from tests.builders.onnx import Builder
from tests.compare.planting import found

SCALED = modeldbg.ImageOptions(scale="0..1")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random, net = np.random.default_rng(0), Builder()
    x = net.input("image", [1, 3, 24, 24])
    for channels in (3, 8):
        x = net.op("Relu", net.op("Conv", x, random.normal(size=(8, channels, 3, 3)).astype(np.float32)))
    return modeldbg.load(net.save(tmp_path_factory.mktemp("pictures") / "net.onnx"))


@pytest.fixture(scope="module")
def photo():
    return Image.open(modeldbg.sample("shapes.png")).convert("RGB").resize((131, 90))


def recording(model, pixels, with_input, runtime, mistake=lambda x: x):
    x = np.ascontiguousarray(mistake(np.float32(pixels).transpose(2, 0, 1)[None] / 255))
    return dict(modeldbg.run(model, x, runtime("onnxruntime")).outputs) | ({"image": x} if with_input else {})


def without_antialiasing(photo):
    return photo.transform((24, 24), Image.Transform.EXTENT, (0, 0, *photo.size), Image.Resampling.BILINEAR)


@pytest.mark.parametrize("with_input", [False, True])
@pytest.mark.parametrize(("resampling", "words"), [("NEAREST", "nearest pixel"), ("BICUBIC", "bicubic")])
def test_a_known_resizing_agrees_and_is_named(model, photo, runtime, resampling, words, with_input):
    pixels = photo.resize((24, 24), Image.Resampling[resampling])
    result = modeldbg.compare(model, recording(model, pixels, with_input, runtime), photo)
    assert result.verdict == "agree"
    assert any(note.kind == "resizing" and words in note.summary for note in result.notes)


@pytest.mark.parametrize(("with_input", "verdict"), [(False, "inconclusive"), (True, "agree")])
def test_an_unknown_resizing_is_no_fault(model, photo, runtime, with_input, verdict):
    pixels = photo.resize((24, 24), Image.Resampling.HAMMING)
    assert modeldbg.compare(model, recording(model, pixels, with_input, runtime), photo).verdict == verdict


def test_a_mistake_is_proven_on_top_of_another_resizing(model, photo, runtime):
    dump = recording(model, without_antialiasing(photo), True, runtime, lambda x: x[:, ::-1])
    assert found(modeldbg.compare(model, dump, photo)) == [((), "input.channels")]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: x[..., ::-1], "input.layout"),
        (lambda x: np.rot90(x, axes=(2, 3)), "input.layout"),
        (lambda x: np.roll(x, 3, 3), "input.unexplained"),
        (lambda x: x**1.3, "input.unexplained"),
    ],
)
def test_other_changes_do_not_pass_for_resizing(model, photo, runtime, mistake, cause):
    dump = recording(model, photo.resize((24, 24), Image.Resampling.BILINEAR), True, runtime, mistake)
    assert found(modeldbg.compare(model, dump, photo)) == [((), cause)]


@pytest.mark.parametrize("with_input", [False, True])
def test_another_range_is_a_fault_only_if_ours_is_no_guess(model, photo, runtime, with_input):
    dump = recording(model, photo.resize((24, 24), Image.Resampling.BILINEAR), with_input, runtime, lambda x: x * 2 - 1)
    result = modeldbg.compare(model, dump, photo)
    assert result.verdict == "inconclusive" and "[-1, 1]" in result.notes[0].summary
    assert found(modeldbg.compare(model, dump, photo, image=SCALED)) == [((), "input.range")]


def test_an_input_mistake_blames_no_node_that_could_mimic_it(model, photo, runtime):
    pixels = photo.resize((24, 24), Image.Resampling.BILINEAR)
    dump = recording(model, pixels, False, runtime, lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape))
    assert found(modeldbg.compare(model, dump, photo)) == [((), "input.layout")]


@pytest.mark.parametrize("with_input", [False, True])
def test_an_app_may_crop_unless_the_user_says_otherwise(model, photo, runtime, with_input):
    pixels = photo.crop((20, 0, 110, 90)).resize((24, 24), Image.Resampling.BICUBIC)
    dump = recording(model, pixels, with_input, runtime)
    result = modeldbg.compare(model, dump, photo)
    assert result.verdict == "agree"
    assert "cropped at its centre and resized with Pillow's bicubic" in " ".join(repr(result).split())
    assert modeldbg.compare(model, dump, photo, image=modeldbg.ImageOptions(fit="stretch")).verdict == (
        "fault" if with_input else "inconclusive"
    )


def test_cropping_after_resizing_as_torchvision_does_is_no_fault(tmp_path, photo, runtime):
    net = Builder()
    net.op("Conv", net.input("image", [1, 3, 56, 56]), np.ones((2, 3, 3, 3), np.float32))
    model = modeldbg.load(net.save(tmp_path / "net.onnx"))
    pixels = photo.resize((93, 64), Image.Resampling.BILINEAR).crop((18, 4, 74, 60))
    assert modeldbg.compare(model, recording(model, pixels, True, runtime), photo).verdict == "agree"


def test_a_crop_that_comes_nearer_by_luck_does_not_hide_a_mistake(tmp_path, runtime):
    net = Builder()
    net.op("ReduceMean", net.input("image", [1, 3, 24, 24]), axes=[2, 3])
    model = modeldbg.load(net.save(tmp_path / "means.onnx"))
    # The picture's middle has about the colours that the whole has in BGR.
    pixels = np.full((24, 72, 3), [250, 100, 3], np.uint8)
    pixels[:, 24:48] = 60, 100, 190
    photo = Image.fromarray(pixels)
    dump = recording(model, photo.resize((24, 24), Image.Resampling.BILINEAR), False, runtime, lambda x: x[:, ::-1])
    assert [finding.cause for finding in modeldbg.compare(model, dump, photo).findings] == ["input.channels"]
