"""Seeded random inputs that suit the model."""

import math

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.limits import check_size
from modeldbg.tensors.dtypes import is_integer, is_text
from modeldbg.tensors.sizes import Sizes, dynamic_axes
from modeldbg.tensors.usage import compared_with, table_rows, words
from modeldbg.text import shorten

_PHRASES = ("the quick brown fox", "jumps over", "a lazy dog", "hello world")
_FACTORS = {"scale", "scales", "speed", "temperature", "factor"}  # these make no sense below zero
_SMALL = 10  # integers of unknown use stay below this, which suits counts and most tables


def random_input(model: Model, key: str, sizes: Sizes, seed: int) -> tuple[Value, str]:
    """A value for one input, and words that describe it."""
    tensor, shape = model.graph.tensors[key], sizes.shapes[key]
    if tensor.kind == "optional":
        return None, "left empty"
    if tensor.kind != "tensor" or tensor.dtype is None:
        raise InputError(f"Cannot make up a value for input {shorten(key)!r}. Give --input {shorten(key)}=FILE.")
    check_size(shape, max(tensor.dtype.itemsize, 4), f"Input {shorten(key)!r}")
    random = np.random.default_rng([abs(seed), model.graph.inputs.index(key)])
    if is_text(tensor.dtype):
        phrases = [phrase.encode() if model.format == "tflite" else phrase for phrase in _PHRASES]
        return np.array(random.choice(phrases, shape), object), "a few words"
    if "mask" in words(model, key) or tensor.dtype.kind == "b":
        value, what = _mask(model, tensor, shape, random)
    elif is_integer(tensor.dtype):
        value, what = _integers(model, tensor, sizes, random)
    elif math.prod(shape) <= 4 and words(model, key) & _FACTORS:
        value, what = random.random(shape, np.float32) + 0.5, "random factors from 0.5 to 1.5"
    else:
        value, what = random.random(shape, np.float32) * 2 - 1, "random values from -1 to 1"
    return np.asarray(value).astype(tensor.dtype, copy=False), what


def _mask(model: Model, tensor: Tensor, shape: tuple[int, ...], random: np.random.Generator) -> tuple[Array, str]:
    assert tensor.dtype is not None
    if "mask" not in words(model, tensor.key):
        # A lone flag picks a branch, such as "use the cache", and off is the one that needs nothing else.
        return (
            (random.random(shape) < 0.5, "random flags")
            if any(size > 1 for size in shape)
            else (np.zeros(shape), "off")
        )
    if not shape:
        return np.ones(()), "on"
    # Decoders count a mask's ones to find where the new tokens go, so theirs has no padding.
    decoder = any(axis.role in ("past", "total") for axis in dynamic_axes(model))
    kept = shape[-1] if decoder else shape[-1] - shape[-1] // 4
    mask: Array = np.broadcast_to(np.arange(shape[-1]) < kept, shape).astype(np.float32)
    if tensor.quantisation:
        mask = tensor.quantisation.quantise(mask, tensor.dtype)
    return mask, f"a mask that keeps {kept} of {shape[-1]}"


def _integers(model: Model, tensor: Tensor, sizes: Sizes, random: np.random.Generator) -> tuple[Array, str]:
    assert tensor.dtype is not None
    shape, named = sizes.shapes[tensor.key], words(model, tensor.key)
    low, high = integer_range(tensor.dtype)
    rows = None if tensor.quantisation else table_rows(model, tensor.key)
    if named & {"position", "positions", "pos"} and not tensor.quantisation:
        start = sizes.past
        positions = np.arange(start, start + (shape[-1] if shape else 1)) % (rows or high)
        return np.broadcast_to(positions.reshape(shape[-1:]), shape).copy(), f"positions from {start}"
    if rows:
        rows = min(rows, high + 1)
        return random.integers(0, rows, shape), f"random ids below {rows:,}"
    if tensor.quantisation or tensor.dtype.itemsize <= 2:
        return random.integers(low, high + 1, shape), f"random values from {low} to {high}"
    if all(size == 1 for size in shape):
        return _one_number(model, tensor.key, sizes)
    if named & {"segment", "type"}:
        return random.integers(0, 2, shape), "random segment ids"
    return random.integers(0, _SMALL, shape), f"random values from 0 to {_SMALL - 1}"


def _one_number(model: Model, key: str, sizes: Sizes) -> tuple[Array, str]:
    expected, named = compared_with(model, key), words(model, key)
    lengths = [sizes.shapes[axis.key][axis.position] for axis in dynamic_axes(model) if axis.role == "length"]
    if expected is not None and expected > 0:
        number, why = int(expected), ", which the model tests it for"
    elif lengths and named & {"len", "lens", "length", "lengths"}:
        number, why = lengths[0] + (4 if "max" in named else 0), ", to suit the sequence"
    elif named & {"id", "sid", "index", "speaker"}:
        number, why = 0, ""
    else:
        number, why = 3, ""
    return np.full(sizes.shapes[key], number), f"the number {number}{why}"
