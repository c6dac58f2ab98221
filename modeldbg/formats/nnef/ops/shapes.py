"""Ops that make, reshape or rearrange tensors."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.graph import Array
from modeldbg.kernels import movement
from modeldbg.limits import check_size

ops = OpTable()

Border: TypeAlias = Literal["constant", "ignore", "replicate", "reflect", "reflect-even"]
Pads: TypeAlias = Sequence[tuple[int, int]]
_MODES: dict[str, Literal["constant", "edge", "reflect", "symmetric"]] = {
    "constant": "constant",
    "ignore": "constant",
    "replicate": "edge",
    "reflect": "reflect",
    "reflect-even": "symmetric",
}


@ops("constant")
def constant(site: Site, *, shape: Sequence[int], value: Sequence[float]) -> Array:
    (result,) = site.outputs
    assert result is not None
    check_size(shape, 4, "A constant")
    values = np.array(value, np.float32 if result.quantisation else result.dtype)
    return np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)


@ops("copy", "copy_n")
def copy(site: Site, x: Array, *, times: int = 1) -> tuple[Array, ...]:
    return (x,) * len(site.outputs)


@ops("reshape")
def reshape(site: Site, x: Array, *, shape: Sequence[int], axis_start: int = 0, axis_count: int = -1) -> Array:
    end = x.ndim if axis_count == -1 else axis_start + axis_count
    sizes = [size or x.shape[axis_start + place] for place, size in enumerate(shape)]
    return x.reshape((*x.shape[:axis_start], *sizes, *x.shape[end:]))


@ops("squeeze")
def squeeze(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    return x.squeeze(tuple(axes))


@ops("unsqueeze")
def unsqueeze(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    return np.expand_dims(x, tuple(axes))


@ops("transpose")
def transpose(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    return x.transpose((*axes, *range(len(axes), x.ndim)))


@ops("concat")
def concat(site: Site, *parts: Array, axis: int) -> Array:
    return movement.concatenate(parts, axis)


@ops("stack")
def stack(site: Site, *parts: Array, axis: int) -> Array:
    return np.stack(parts, axis)


@ops("split")
def split(site: Site, x: Array, *, axis: int, ratios: Sequence[int]) -> tuple[Array, ...]:
    unit, rest = divmod(x.shape[axis], sum(ratios))
    if rest:
        raise InputError(f"an axis of {x.shape[axis]} entries cannot be split in the ratios {list(ratios)}")
    return tuple(np.split(x, [unit * end for end in accumulate(ratios[:-1])], axis))


@ops("unstack")
def unstack(site: Site, x: Array, *, axis: int) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))


@ops("slice")
def slice_(
    site: Site, x: Array, *, axes: Sequence[int], begin: Sequence[int], end: Sequence[int], stride: Sequence[int] = ()
) -> Array:
    steps = stride or [1] * len(axes)
    zero_is_the_end = all(step == 1 for step in steps)
    index = [slice(None)] * x.ndim
    for axis, first, last, step in zip(axes, begin, end, steps, strict=True):
        index[axis] = slice(first, None if zero_is_the_end and last == 0 else last, step)
    return x[tuple(index)]


@ops("tile")
def tile(site: Site, x: Array, *, repeats: Sequence[int]) -> Array:
    check_size([size * times for size, times in zip(x.shape, repeats, strict=True)], x.itemsize, "A tiled tensor")
    return np.tile(x, repeats)


@ops("pad")
def pad(site: Site, x: Array, *, padding: Pads, border: Border = "constant", value: float = 0.0) -> Array:
    if border not in _MODES:
        raise InputError(f"the border {border!r} is not one of NNEF's")
    return site.call(movement.pad, x, pads=padding, mode=_MODES[border], value=value)


@ops("gather")
def gather(site: Site, x: Array, indices: Array, *, axis: int = 0) -> Array:
    return site.call(movement.gather, x, indices, axis=axis)
