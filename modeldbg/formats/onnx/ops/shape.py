"""Constants, shapes, casts, and ops that rearrange a whole tensor."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx import reference
from modeldbg.formats.onnx.half import to_type, widen
from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Array, Tensor, Value
from modeldbg.kernels import movement
from modeldbg.kernels.memory import contiguous
from modeldbg.limits import check_size

op = OpTable()

Ints: TypeAlias = Sequence[int]


def either(given: Array | None, attribute: Ints | None) -> tuple[int, ...] | None:
    """A list that is an input in newer opsets and an attribute in older ones."""
    if given is not None:
        return tuple(given.ravel().tolist())
    return None if attribute is None else tuple(attribute)


@op("Constant")
def constant(site: Site, **attributes: Any) -> Array:
    ((name, value),) = attributes.items()
    if name == "value":
        return value.data if isinstance(value, Tensor) else value
    return np.array(value, np.float32 if "float" in name else np.int64 if "int" in name else object)


@op("ConstantOfShape")
def constant_of_shape(site: Site, shape: Array, *, value: Array | None = None) -> Array:
    fill = np.float32(0) if value is None else constant(site, value=value).reshape(())
    check_size(shape.tolist(), fill.itemsize, "its result")
    return np.full(shape.tolist(), fill)


@op("Range")
def number_range(site: Site, start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, last, step = (widen(x).reshape(()) for x in (start, limit, delta))
    span, stride = last.item() - first.item(), step.item()
    count = max(0, math.ceil(span / stride) if isinstance(span, float) else -(-span // stride))
    check_size([count], first.itemsize, "its result")
    return to_type(site, first + np.arange(count, dtype=first.dtype) * step, start.dtype)


@op("Shape")
def shape_of(site: Site, x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@op("Size")
def size(site: Site, x: Array) -> Array:
    return np.array(x.size, np.int64)


@op("Identity", "OptionalGetElement", "Optional")
def identity(site: Site, x: Value = None, *, type: Any = None) -> Value:
    """An optional is its value, or None."""
    return x


@op("OptionalHasElement")
def has_element(site: Site, x: Value = None) -> Array:
    return np.array(x is not None)


@op("Cast")
def cast(site: Site, x: Array, *, to: int, saturate: bool = True, round_mode: str = "up") -> Value:
    return _converted(site, dtype_of(to), x)


@op("CastLike")
def cast_like(site: Site, x: Array, like: Array, *, saturate: bool = True, round_mode: str = "up") -> Value:
    return _converted(site, like.dtype, x, like)


def _converted(site: Site, dtype: np.dtype[Any], x: Array, *others: Array) -> Value:
    # Text, and the types of 8 bits or fewer that NumPy lacks, have rules of their own.
    if any(t.kind == "O" or (t.itemsize == 1 and t.kind not in "iub") for t in (x.dtype, dtype)):
        return reference.evaluate(site, x, *others)
    return to_type(site, x, dtype)


@op("Reshape")
def reshape(site: Site, x: Array, shape: Array, *, allowzero: bool = False) -> Array:
    sizes = [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape.tolist())]
    return contiguous(x).reshape(sizes)


@op("Flatten")
def flatten(site: Site, x: Array, *, axis: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op("Squeeze")
def squeeze(site: Site, x: Array, given: Array | None = None, *, axes: Ints | None = None) -> Array:
    return x.squeeze(either(given, axes) or None)


@op("Unsqueeze")
def unsqueeze(site: Site, x: Array, given: Array | None = None, *, axes: Ints | None = None) -> Array:
    return np.expand_dims(x, either(given, axes) or ())


@op("Transpose")
def transpose(site: Site, x: Array, *, perm: Ints | None = None) -> Array:
    return x.transpose(perm)


@op("Expand")
def expand(site: Site, x: Array, shape: Array) -> Array:
    sizes = np.broadcast_shapes(x.shape, tuple(shape.tolist()))
    check_size(sizes, x.itemsize, "its result")
    return np.broadcast_to(x, sizes)


@op("Tile")
def tile(site: Site, x: Array, repeats: Array) -> Array:
    check_size([size * times for size, times in zip(x.shape, repeats.tolist(), strict=True)], x.itemsize, "its result")
    return np.tile(x, repeats.tolist())


@op("Concat")
def concat(site: Site, *inputs: Array, axis: int) -> Array:
    return movement.concatenate(inputs, axis)


@op("Split")
def split_parts(
    site: Site, x: Array, given: Array | None = None, *, axis: int = 0, split: Ints | None = None, num_outputs: int = 0
) -> tuple[Array, ...]:
    sizes, parts = either(given, split), num_outputs or len(site.outputs)
    if sizes and sum(sizes) != x.shape[axis]:
        raise InputError(f"parts of sizes {list(sizes)} do not add up to the {x.shape[axis]} of axis {axis}")
    # Without sizes, only the last part may be smaller.
    return tuple(np.split(x, np.cumsum(sizes or [-(-x.shape[axis] // parts)] * parts)[:-1], axis))


@op("Pad")
def pad(
    site: Site,
    x: Array,
    given: Array | None = None,
    fill: Array | None = None,
    axes: Array | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    pads: Ints | None = None,
    value: float = 0,
) -> Array:
    amounts, pairs = either(given, pads) or (), [(0, 0)] * x.ndim
    padded = range(x.ndim) if axes is None else axes.tolist()
    for axis, before, after in zip(padded, amounts[: len(padded)], amounts[len(padded) :], strict=True):
        pairs[axis] = (before, after)
    filler = fill.item() if fill is not None and fill.size else "" if x.dtype == object else value
    return site.call(movement.pad, x, pads=pairs, mode=mode, value=filler)


@op("DepthToSpace")
def depth_to_space(site: Site, x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    return site.call(movement.depth_to_space, x, block=blocksize, channels_last=False, order=mode)


@op("SpaceToDepth")
def space_to_depth(site: Site, x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    return site.call(movement.space_to_depth, x, block=blocksize, channels_last=False, order=mode)
