"""Turning an image file into a model's input."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.resize import resize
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
_GUESS = "(a guess)"
# How apps resize, other than by Pillow's bilinear: a filter of Pillow's, or arguments of our resize kernel.
_RESIZINGS: dict[str, str | dict[str, Any]] = {
    "as OpenCV and Android do (bilinear, without antialiasing)": {"coordinates": "half_pixel", "rounded": True},
    "as TensorFlow 2 does (bilinear, without antialiasing or rounding)": {"coordinates": "half_pixel"},
    "as TensorFlow 1 does (bilinear, with asymmetric coordinates)": {"coordinates": "asymmetric"},
    "to the nearest pixel, as OpenCV does": {"coordinates": "asymmetric", "method": "nearest"},
    "to the nearest pixel, as Pillow does": "NEAREST",
    "with Pillow's bicubic filter": "BICUBIC",
    "with Pillow's Lanczos filter": "LANCZOS",
    "by averaging areas": "BOX",
}


@dataclass(frozen=True)
class ImageOptions:
    """How an image becomes an input. What is left as None is chosen from the model.

    `mean` and `std` give (pixel - mean) / std, for pixels from 0 to 255, and take the place of `scale`.
    """

    scale: Literal["0..255", "0..1", "-1..1", "imagenet"] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr: bool = False
    fit: Literal["stretch", "crop", "pad"] | None = None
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
        image = Image.fromarray(np.asarray(image, np.float32) / 257)
    if image.mode == "F" and not 0 <= np.asarray(image).min() <= np.asarray(image).max() <= 255:
        raise InputError("the picture has pixels that are NaN, or outside the range of an image. Give it as .npy.")
    return image if image.mode == "F" else image.convert("RGBA" if image.has_transparency_data else "RGB")


@dataclass(frozen=True, eq=False)
class Picture:
    """An image, and how it becomes one input."""

    tensor: Tensor
    image: "Image"
    shape: tuple[int, ...]
    layout: str
    options: ImageOptions
    stated: Any  # the normalisation in the model's metadata
    resizing: str | dict[str, Any] = "BILINEAR"
    cropped: bool = False  # by us, in search of the app's choice

    @classmethod
    def of(cls, model: Model, key: str, image: "Image", shape: tuple[int, ...], options: ImageOptions) -> "Picture":
        tensor = model.graph.tensors[key]
        layout = (options.layout if len(shape) == 4 else None) or image_layout(model, key) or ""
        stated = (model.metadata.get("normalisation") or {}).get(key)
        picture = cls(tensor, image, shape, layout, options, stated)
        if not layout or picture.channels not in (1, 3, 4) or min(picture.size) < 2 or tensor.dtype is None:
            raise InputError(
                f"Input {shorten(key)!r} has shape {shape_text(tensor.shape)}, which is not that of an image."
            )
        if is_text(tensor.dtype) or tensor.dtype.kind == "b":
            raise InputError(f"Input {shorten(key)!r} is {tensor.dtype}, so it cannot take an image.")
        check_size(shape, 4, f"Input {shorten(key)!r}")
        return picture

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[self.layout.index("W")], self.shape[self.layout.index("H")]

    @property
    def channels(self) -> int:
        return self.shape[self.layout.index("C")] if "C" in self.layout else 1

    @property
    def fit(self) -> str:
        return self.options.fit or "stretch"

    @property
    def resized(self) -> bool:
        return self.image.size != self.size

    @property
    def guessed(self) -> bool:
        """Whether neither the user nor the file says how to scale its pixels."""
        return _GUESS in _scaled(self, np.zeros((1, 1, self.channels), np.float32))[1]

    def prepare(self) -> tuple[Array, str]:
        """The array, and words that say what was done."""
        values, scaling = _scaled(self, self._pixels())
        order = {1: "grey", 3: "RGB", 4: "RGBA"}[self.channels]
        if self.options.bgr and self.channels > 1:
            values, order = values[..., [2, 1, 0, 3][: self.channels]], order.replace("RGB", "BGR")
        arranged = values[None].transpose(0, 3, 1, 2) if self.layout.endswith("CHW") else values[None]
        arranged = arranged.reshape([1 if axis == "N" else n for axis, n in zip(self.layout, self.shape, strict=False)])
        size = f"{self.image.width}x{self.image.height}"
        if self.resized:
            verb = {"stretch": "resized", "crop": "resized and cropped", "pad": "resized and padded"}[self.fit]
            size += f" {verb} to {self.size[0]}x{self.size[1]}"
        return np.broadcast_to(arranged, self.shape).copy(), f"{size}, {order}, {self.layout}, {scaling}"

    def framings(self) -> Iterator[tuple[str, "Picture"]]:
        """The other usual parts of the image to take, unless the user has chosen."""
        if self.options.fit:
            return
        (width, height), aspect = self.image.size, self.size[0] / self.size[1]
        for how, share in (("cropped at its centre", 1.0), ("cropped to the central 87.5%, as for ImageNet", 0.875)):
            kept = round(share * min(width, height * aspect)), round(share * min(height, width / aspect))
            left, top = (width - kept[0]) // 2, (height - kept[1]) // 2
            if kept != self.image.size and min(kept):
                part = self.image.crop((left, top, left + kept[0], top + kept[1]))
                yield how, replace(self, image=part, cropped=True)
        yield "padded with black", replace(self, options=replace(self.options, fit="pad"))

    def resizings(self) -> Iterator[tuple[str, "Picture"]]:
        """As other libraries would resize it."""
        for how, resizing in _RESIZINGS.items():
            if isinstance(resizing, str) or self.fit == "stretch":
                yield f"resized {how}", replace(self, resizing=resizing)
        # An app that crops after resizing rounds the edges to pixels of the input.
        if self.cropped and (edge := 2 * max(self.image.width // self.size[0], 1)) < min(self.image.size):
            yield "with its edges moved slightly", replace(self, image=self.image.crop((edge, edge, *self.image.size)))

    def _pixels(self) -> Array:
        """Height x width x channels, from 0 to 255."""
        from PIL import Image, ImageOps

        image = self.image
        if image.mode != "F":
            image = image.convert({1: "L", 3: "RGB", 4: "RGBA"}[self.channels])
        if isinstance(self.resizing, str):
            fit = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}[self.fit]
            pixels = np.asarray(fit(image, self.size, Image.Resampling[self.resizing]), np.float32)  # type: ignore[operator]
        else:
            arguments: dict[str, Any] = {"method": "linear", **self.resizing}
            rounded = arguments.pop("rounded", False)
            pixels = resize(np.asarray(image, np.float32), axes=(1, 0), sizes=self.size, **arguments)
            pixels = np.floor(pixels + 0.5) if rounded else pixels
        pixels = np.atleast_3d(pixels)
        if pixels.shape[-1] < self.channels:
            pixels = np.dstack([pixels, pixels, pixels, np.full_like(pixels, 255)][: self.channels])
        return pixels


def _scaled(picture: Picture, pixels: Array) -> tuple[Array, str]:
    tensor, options, stated = picture.tensor, picture.options, picture.stated
    assert tensor.dtype is not None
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
        guess = "0..1" if picture.layout.endswith("CHW") else "-1..1"
        (mean, std), what = map(np.array, SCALES[guess]), f"scaled to {guess} {_GUESS}"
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
