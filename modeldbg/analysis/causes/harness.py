"""Is it the app? Ways in which a program hands a model something other than the input that it meant to."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from modeldbg.analysis.causes.slips import mixups
from modeldbg.analysis.causes.theory import Theory
from modeldbg.graph import Array, Graph, Tensor, Value
from modeldbg.text import shorten

# How pixels of 0 to 255 are commonly prepared: (pixel - mean) / deviation.
RANGES: dict[str, tuple[float | list[float], float | list[float]]] = {
    "[0, 255]": (0.0, 1.0),
    "[0, 1]": (0.0, 255.0),
    "[-1, 1]": (127.5, 127.5),
    "[-1, 1) by (pixel - 128) / 128": (128.0, 128.0),
    "[-128, 127]": (128.0, 1.0),
    "ImageNet's mean and deviation": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "ImageNet's mean alone": ([123.68, 116.779, 103.939], 1.0),
}
_COPIED = {"a quarter": 4, "half": 2, "a third": 3, "an eighth": 8}
_COPY_ADVICE = "Copy the number of bytes, not the number of elements."


class Mishap(NamedTuple):
    cause: str
    description: str  # follows the input's name
    advice: str
    change: Callable[[Array], Array]
    rare: bool = True


def theories(graph: Graph, inputs: Mapping[str, Value], keys: list[str], rare: bool) -> Iterator[Theory]:
    """The common or the rare ones, for the inputs `keys`, whose values on the suspect's side are not known."""
    arrays = {key: value for key, value in inputs.items() if isinstance(value, np.ndarray) and value.size}
    for first, second in () if rare else combinations(arrays, 2):
        a, b = arrays[first], arrays[second]
        if {first, second} & set(keys) and a.size == b.size and a.dtype == b.dtype:
            description = f"Inputs {shorten(first)!r} and {shorten(second)!r} are swapped"
            advice = "Bind inputs by name: their order in the file need not be that of the source model."
            yield Theory(
                "input.order", description, advice, given={first: b.reshape(a.shape), second: a.reshape(b.shape)}
            )
    for key in keys:
        if key in arrays and arrays[key].dtype.kind in "iuf":
            for mishap in (mishap for mishap in _mishaps(graph.tensors[key], arrays[key]) if mishap.rare == rare):
                with np.errstate(all="ignore"), suppress(ValueError):
                    given = {key: mishap.change(arrays[key])}
                    yield Theory(
                        mishap.cause, f"Input {shorten(key)!r} {mishap.description}", mishap.advice, given=given
                    )


def colour_axis(shape: tuple[int, ...]) -> int | None:
    return next((axis for axis in (-1, -3) if len(shape) >= 3 and shape[axis] == 3), None)


def _mishaps(tensor: Tensor, x: Array) -> Iterator[Mishap]:
    colour = colour_axis(x.shape)
    bgr = Mishap(
        "input.channels", "is in BGR order, not RGB", "Reverse the colour channels.", partial(np.flip, axis=colour)
    )
    ranges = list(_ranges(tensor, x, colour))
    if colour is not None:
        yield bgr._replace(rare=False)
    yield from ranges
    for share, divisor in _COPIED.items():
        for count in dict.fromkeys(
            (x.nbytes // divisor, x.size // divisor * x.itemsize, -(-x.size // divisor) * x.itemsize)
        ):
            description = (
                f"is only partly copied: the first {share.split()[-1]} of its bytes is there, and the rest is zero"
            )
            yield Mishap("input.partial_copy", description, _COPY_ADVICE, partial(_prefix, count), rare=divisor != 4)
    for how, change in mixups(x.shape):
        advice = "Transpose the data into the model's layout."
        yield Mishap("input.layout", f"has {how}", advice, change, rare="NCHW" not in how)
    yield from _types(tensor, x)
    yield Mishap("input.unset", "is never written, and is all zeros", "Set it before each run.", np.zeros_like)
    if colour is not None:
        rows = -3 if colour == -1 else -2
        yield Mishap("input.layout", "is upside down", "Flip its rows.", partial(np.flip, axis=rows))
        yield Mishap("input.layout", "is mirrored", "Flip its columns.", partial(np.flip, axis=rows + 1))
        for turns, how in ((1, "anticlockwise"), (3, "clockwise")) if x.shape[rows] == x.shape[rows + 1] else ():
            turn = partial(np.rot90, k=turns, axes=(rows, rows + 1))
            yield Mishap("input.layout", f"is turned a quarter {how}", "Apply the camera's rotation.", turn)
        for mishap in (mishap for mishap in ranges if not mishap.rare):
            description, advice = f"{bgr.description}, and {mishap.description}", f"{bgr.advice} {mishap.advice}"
            yield Mishap("input.channels+input.range", description, advice, lambda v, m=mishap: bgr.change(m.change(v)))  # type: ignore[misc]


def _prefix(count: int, x: Array) -> Array:
    copy = np.zeros(x.nbytes, np.uint8)
    copy[:count] = np.ascontiguousarray(x).reshape(-1).view(np.uint8)[:count]
    return copy.view(x.dtype).reshape(x.shape)


def _ranges(tensor: Tensor, x: Array, colour: int | None) -> Iterator[Mishap]:
    if x.dtype.kind != "f" and not tensor.quantisation:
        return
    real = tensor.real(x).astype(np.float32)
    usable = {name: pair for name, pair in RANGES.items() if colour is not None or np.ndim(pair[0]) == 0}
    along = (-1, 1, 1) if colour == -3 else (-1,)
    laid = {name: [np.reshape(part, along).astype(np.float32) for part in pair] for name, pair in usable.items()}
    pixels = {name: real * deviation + mean for name, (mean, deviation) in laid.items()}
    fitting = [name for name, values in pixels.items() if values.min() > -1.5 and values.max() < 256.5]
    # The range that the values fill best is the likeliest to be the one that was meant.
    fitting.sort(key=lambda name: -min(float(np.ptp(pixels[name])), 250) * 0.99 ** list(RANGES).index(name))
    for meant, used in permutations(dict.fromkeys([*fitting, *laid]), 2):
        if meant in (fitting[:3] or list(laid)[:3]):
            change = partial(_stored, tensor, pixels[meant], *laid[used])
            description = f"is normalised to {used} in place of {meant}"
            advice = f"Scale it to {meant}. If {used} is what the model needs, the app is right: compare with that."
            yield Mishap("input.range", description, advice, change, rare=[meant] != fitting[:1])
    if tensor.quantisation and fitting:
        description = "holds raw pixel bytes that were never quantised"
        raw = np.rint(pixels[fitting[0]]).clip(0, 255).astype(np.uint8)
        yield Mishap(
            "input.dtype",
            description,
            "Quantise it with the tensor's scale and zero point.",
            lambda v: raw.astype(v.dtype),
        )
    elif fitting and x.dtype.kind == "f":
        raw = np.rint(pixels[fitting[0]]).clip(0, 255).astype(np.uint8)
        yield Mishap(
            "input.dtype",
            "holds uint8 bytes that are read as floats",
            "Convert the pixels to float.",
            partial(_bytes_of, raw),
        )


def _stored(tensor: Tensor, pixels: Array, mean: Array, deviation: Array, like: Array) -> Array:
    real = ((pixels - mean) / deviation).reshape(like.shape)
    return tensor.quantisation.quantise(real, like.dtype) if tensor.quantisation else real.astype(like.dtype)


def _bytes_of(source: Array, like: Array) -> Array:
    """The bytes of `source` in a zeroed buffer of the type and shape of `like`."""
    data = source.tobytes()[: like.nbytes].ljust(like.nbytes, b"\0")
    return np.frombuffer(data, like.dtype).reshape(like.shape)


def _types(tensor: Tensor, x: Array) -> Iterator[Mishap]:
    advice = f"Convert it to {x.dtype.name} before copying it."
    if x.itemsize == 1:
        description = "is off by 128: uint8 and int8 are mixed up"
        yield Mishap("input.dtype", description, advice, lambda v: (v.view(np.uint8) ^ 0x80).view(v.dtype))
    else:
        yield Mishap(
            "input.dtype", "has its bytes in the wrong order", "Write it little-endian.", lambda v: v.byteswap()
        )
    if x.dtype.kind == "f":
        yield Mishap("input.dtype", "was cut to whole numbers by a cast to an integer type", advice, np.trunc)
    elif tensor.quantisation:
        description = "holds real values that were cast, not quantised"
        advice = "Quantise it with the tensor's scale and zero point."
        yield Mishap("input.dtype", description, advice, lambda v: tensor.real(v).astype(np.int64).astype(v.dtype))
    for name in ("float16", "float32", "float64", "int32", "int64"):
        if name != x.dtype.name:
            description = f"holds {name} bytes that are read as {x.dtype.name}"
            yield Mishap("input.dtype", description, advice, partial(_bytes_of, tensor.real(x).astype(name)))
