"""Turning an image file into a model's input."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.limits import check_size
from modeldbg.tensors.dtypes import is_integer, is_text
from modeldbg.tensors.records.base import reading, refuse_failed_download
from modeldbg.tensors.sizes import image_layout
from modeldbg.text import shape_text, shorten

if TYPE_CHECKING:
    from PIL.Image import Image

Scaling = tuple[Sequence[float], Sequence[float]]
SCALES: dict[str, Scaling] = {
    "0..255": ([0], [1]),
    "0..1": ([0], [255]),
    "-1..1": ([127.5], [127.5]),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
}
_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "AVIF")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".bmp", ".webp", ".avif", ".ppm", ".pgm")


@dataclass(frozen=True)
class ImageOptions:
    """How an image becomes an input. What is left as None is chosen from the model.

    `mean` and `std` give (pixel - mean) / std, for pixels from 0 to 255, and take the place of `scale`.
    """

    scale: Literal["0..255", "0..1", "-1..1", "imagenet"] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr: bool = False
    fit: Literal["stretch", "crop", "pad"] = "stretch"
    layout: Literal["NHWC", "NCHW"] | None = None

    def __post_init__(self) -> None:
        for name, allowed in (("scale", SCALES), ("fit", ("stretch", "crop", "pad")), ("layout", ("NHWC", "NCHW"))):
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"The image {name} {getattr(self, name)!r} is not one of {', '.join(allowed)}.")
        if not all(np.isfinite(part).all() for part in (self.mean, self.std) if part is not None):
            raise InputError("The image mean and std must be finite numbers.")
        if self.std is not None and not np.all(self.std):
            raise InputError("The image std has a 0, which pixels cannot be divided by.")


def is_image(path: Path) -> bool:
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        refuse_failed_download(head := file.read(256))
        return path.suffix.lower() in _SUFFIXES or head.startswith(_MAGIC)


def open_image(path: Path) -> "Image":
    from PIL import Image

    # Pillow hands PostScript to Ghostscript, whatever the file is called. Its warnings are about tags.
    with reading(path), warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as stored:
        check_size((stored.height, stored.width), 4, "its picture")
        return upright(stored)


def upright(stored: "Image") -> "Image":
    """The picture as a viewer turns it, in 8-bit colour, or as floats from 0 to 255 if it is deep grey."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):
        return Image.fromarray(np.asarray(image, np.float32) / 257)
    return image if image.mode == "F" else image.convert("RGBA" if image.has_transparency_data else "RGB")


def image_input(
    model: Model, key: str, image: "Image", shape: tuple[int, ...], options: ImageOptions
) -> tuple[Array, str]:
    """The array for one input, and words that say what was done."""
    tensor = model.graph.tensors[key]
    layout = (options.layout if len(shape) == 4 else None) or image_layout(model, key) or ""
    sizes = dict(zip(layout, shape, strict=False))
    channels = sizes.get("C", 1)
    if not layout or channels not in (1, 3, 4) or min(sizes["H"], sizes["W"]) < 2 or tensor.dtype is None:
        raise InputError(f"Input {shorten(key)!r} has shape {shape_text(tensor.shape)}, which is not that of an image.")
    if is_text(tensor.dtype) or tensor.dtype.kind == "b":
        raise InputError(f"Input {shorten(key)!r} is {tensor.dtype}, so it cannot take an image.")
    check_size(shape, 4, f"Input {shorten(key)!r}")
    pixels = _pixels(image, (sizes["W"], sizes["H"]), channels, options.fit)
    values, scaling = _scaled(model, tensor, pixels, layout, options)
    order = {1: "grey", 3: "RGB", 4: "RGBA"}[channels]
    if options.bgr and channels > 1:
        values, order = values[..., [2, 1, 0, 3][:channels]], order.replace("RGB", "BGR")
    arranged = values[None].transpose(0, 3, 1, 2) if layout.endswith("CHW") else values[None]
    arranged = arranged.reshape([1 if axis == "N" else size for axis, size in sizes.items()])
    size = f"{image.width}x{image.height}"
    if image.size != (sizes["W"], sizes["H"]):
        verb = {"stretch": "resized", "crop": "resized and cropped", "pad": "resized and padded"}[options.fit]
        size += f" {verb} to {sizes['W']}x{sizes['H']}"
    return np.broadcast_to(arranged, shape).copy(), f"{size}, {order}, {layout}, {scaling}"


def _pixels(image: "Image", size: tuple[int, int], channels: int, fit: str) -> Array:
    """Height x width x channels, from 0 to 255."""
    from PIL import Image, ImageOps

    if image.mode != "F":
        image = image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}[fit]
    pixels = np.atleast_3d(np.asarray(resize(image, size, Image.Resampling.BILINEAR), np.float32))  # type: ignore[operator]
    if pixels.shape[-1] < channels:
        pixels = np.dstack([pixels, pixels, pixels, np.full_like(pixels, 255)][:channels])
    return pixels


def _scaled(model: Model, tensor: Tensor, pixels: Array, layout: str, options: ImageOptions) -> tuple[Array, str]:
    assert tensor.dtype is not None
    stated = (model.metadata.get("normalisation") or {}).get(tensor.key)
    if options.mean is not None or options.std is not None:
        mean = np.atleast_1d(0 if options.mean is None else options.mean)
        std = np.atleast_1d(1 if options.std is None else options.std)
        what = _formula(mean, std)
    elif options.scale:
        (mean, std), what = map(np.array, SCALES[options.scale]), f"scaled to {options.scale}"
    elif stated and tensor.dtype != np.uint8 and (tensor.quantisation or not is_integer(tensor.dtype)):
        mean, std = np.atleast_1d(stated["mean"]), np.atleast_1d(stated["std"])
        what = f"{_formula(mean, std)} from the model's metadata"
    elif tensor.dtype == np.int8:
        return (np.rint(pixels) - 128).astype(np.int8), "pixel - 128"
    elif is_integer(tensor.dtype) and (tensor.dtype == np.uint8 or not tensor.quantisation):
        return np.rint(pixels).astype(tensor.dtype), "raw pixels"
    else:
        # The habits of TensorFlow and of PyTorch.
        guess = "0..1" if layout.endswith("CHW") else "-1..1"
        (mean, std), what = map(np.array, SCALES[guess]), f"scaled to {guess} (a guess)"
    if not {mean.size, std.size} <= {1, pixels.shape[-1]}:
        raise InputError(f"Input {shorten(tensor.key)!r} has {pixels.shape[-1]} channels; give a mean and std to suit.")
    real = (pixels - mean.astype(np.float32)) / std.astype(np.float32)
    if tensor.quantisation:
        return tensor.quantisation.quantise(real, tensor.dtype), f"{what}, quantised"
    if is_integer(tensor.dtype):
        real = np.clip(np.rint(real), *integer_range(tensor.dtype))
    return real.astype(tensor.dtype, copy=False), what


def _formula(mean: Array, std: Array) -> str:
    first, second = (
        f"{values[0]:g}" if len(set(values)) == 1 else f"[{', '.join(f'{value:g}' for value in values)}]"
        for values in (mean, std)
    )
    return f"(pixel - {first}) / {second}"
