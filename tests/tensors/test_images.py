from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import modeldbg
from modeldbg import ImageOptions
from modeldbg.errors import InputError
from modeldbg.tensors import prepare_inputs
from tests.builders import onnx, tflite

COLOUR = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
GREY = COLOUR[..., 0].copy()
AS_COLOUR = np.dstack([GREY] * 3)


@pytest.fixture
def fed(tmp_path):
    """What a TFLite input of some form is fed for a picture, and the line that says so."""

    def prepare(picture, shape=(1, 5, 6, 3), dtype="uint8", q=None, metadata=None, **options):
        b = tflite.Builder()
        b.op("RELU", b.input("x", shape, dtype, q), shape=shape)
        model = replace(b.load(tmp_path / "m.tflite"), metadata=metadata or {})
        inputs = prepare_inputs(model, picture, image=ImageOptions(**options))
        assert inputs.values["x"].dtype == dtype
        return inputs.values["x"][0], inputs.preparation[0]

    return prepare


def rotated():
    """Stored on its side, as a phone does."""
    image = Image.fromarray(np.rot90(COLOUR))
    image.getexif()[0x0112] = 6
    return image


@pytest.mark.parametrize("as_file", [True, False])
@pytest.mark.parametrize(
    ("image", "wanted"),
    [
        pytest.param(Image.fromarray(COLOUR), COLOUR, id="RGB"),
        pytest.param(Image.fromarray(GREY), AS_COLOUR, id="grey"),
        pytest.param(Image.fromarray(np.dstack([GREY, ~GREY])), AS_COLOUR, id="grey with alpha"),
        pytest.param(Image.fromarray(np.dstack([COLOUR, GREY])), COLOUR, id="RGBA"),
        pytest.param(Image.fromarray(COLOUR).quantize(), COLOUR, id="palette"),
        pytest.param(Image.fromarray(GREY.astype(np.uint16) * 257), AS_COLOUR, id="16-bit"),
        pytest.param(Image.fromarray(GREY > 99), (AS_COLOUR > 99) * 255, id="1-bit"),
        pytest.param(rotated(), COLOUR, id="EXIF"),
    ],
)
def test_every_kind_of_picture_gives_its_pixels(fed, tmp_path, image, wanted, as_file):
    image.save(path := tmp_path / "photo.PNG", exif=image.getexif())
    with Image.open(path) as opened:
        np.testing.assert_array_equal(fed(path if as_file else opened)[0], wanted)


@pytest.mark.parametrize(("mode", "kind"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGB", "WEBP"), ("RGB", "BMP")])
def test_a_photo_is_resized_and_that_is_said(fed, tmp_path, mode, kind):
    Image.new("RGB", (40, 30), (200, 100, 50)).convert(mode).save(path := tmp_path / f"photo.{kind}", kind)
    pixels, said = fed(path)
    np.testing.assert_allclose(pixels, np.broadcast_to([200, 100, 50], (5, 6, 3)), atol=3)
    assert said == f"x: photo.{kind}, 40x30 resized to 6x5, RGB, NHWC, raw pixels"


STATED = {"normalisation": {"x": {"mean": [10.0], "std": [2.0]}}}


@pytest.mark.parametrize(
    ("form", "wanted", "words"),
    [
        ({}, COLOUR / 127.5 - 1, "-1..1 (a guess)"),
        ({"metadata": STATED}, (COLOUR - 10.0) / 2, "from the model's metadata"),
        ({"metadata": STATED, "scale": "0..1"}, COLOUR / 255, "0..1"),
        ({"mean": [1, 2, 3], "std": 2, "bgr": True}, ((COLOUR - [1.0, 2, 3]) / 2)[..., ::-1], "BGR"),
        ({"dtype": "int8", "q": (0.1, 3)}, COLOUR - 128.0, "pixel - 128"),
        ({"dtype": "int8", "q": (1 / 255, -128), "scale": "0..1"}, COLOUR - 128.0, "quantised"),
        ({"shape": (1, 3, 5, 6), "scale": "0..255"}, COLOUR.transpose(2, 0, 1), "NCHW"),
    ],
)
def test_scaling_and_layout_follow_the_model_unless_overridden(fed, form, wanted, words):
    values, said = fed(Image.fromarray(COLOUR), **{"dtype": "float32", **form})
    np.testing.assert_allclose(values, wanted, atol=1e-6)
    assert words in said


def test_a_one_channel_input_gets_grey(fed):
    np.testing.assert_array_equal(fed(Image.fromarray(AS_COLOUR), (1, 5, 6, 1))[0][..., 0], GREY)


def test_cropping_and_padding_keep_the_shape_of_things(fed):
    wide = np.zeros((4, 12, 3), np.uint8)
    wide[:, 3:9] = 200
    assert (fed(Image.fromarray(wide), (1, 4, 4, 3), fit="crop")[0] == 200).all()
    padded = fed(Image.fromarray(wide), (1, 12, 12, 3), fit="pad")[0]
    np.testing.assert_array_equal(padded, np.pad(wide, [(4, 4), (0, 0), (0, 0)]))


def test_a_dynamic_input_takes_the_pictures_size_rounded_to_the_models_stride(tmp_path):
    net = onnx.Builder()
    net.op("MaxPool", net.input("x", ["n", 3, "h", "w"]), kernel_shape=[8, 8], strides=[8, 8])
    model = modeldbg.load(net.save(tmp_path / "m.onnx"))
    assert prepare_inputs(model, Image.new("RGB", (41, 23))).values["x"].shape == (1, 3, 24, 40)
    assert prepare_inputs(model, Image.new("RGB", (41, 23)), dims={"h": 16}).values["x"].shape == (1, 3, 16, 40)


def test_what_cannot_be_done_is_refused(fed):
    with pytest.raises(InputError, match=r"\[1, 100\], which is not that of an image"):
        fed(Image.fromarray(COLOUR), (1, 100))
    with pytest.raises(InputError, match="has 3 channels"):
        fed(Image.fromarray(COLOUR), dtype="float32", mean=[1, 2])
    with pytest.raises(InputError, match="is not one of stretch, crop, pad"):
        ImageOptions(fit="fill")
