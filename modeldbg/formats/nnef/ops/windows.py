"""Pooling and resampling. A pool's window has an entry for every axis, batch and channels included."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.nnef.ops.layers import deconv, placement, with_border
from modeldbg.formats.nnef.ops.shapes import Border, Pads, pad
from modeldbg.graph import Array
from modeldbg.kernels import pool
from modeldbg.kernels.resize import resize
from modeldbg.kernels.sampling import Coordinates
from modeldbg.kernels.window import Slide, slides, transposed_slides
from modeldbg.limits import check_size

ops = OpTable()

_COORDINATES: dict[str, Coordinates] = {
    "symmetric": "half_pixel",
    "asymmetric": "asymmetric",
    "aligned": "align_corners",
}


def _pool(
    site: Site,
    kernel: Callable[..., Any],
    x: Array,
    size: Sequence[int],
    place: dict[str, Any],
    edge: Border,
    **params: Any,
) -> Array:
    """Hand the kernel its own layout where the window allows, so that hypotheses about it apply."""
    pads = [(0, 0)] * x.ndim if isinstance(place["padding"], str) else place["padding"]
    idle = [parts == (1, 1, (0, 0)) for parts in zip(size, place["strides"], pads, strict=True)]
    first, last = x.ndim > 2 and idle[0] and idle[1], x.ndim > 2 and idle[0] and idle[-1]
    spatial = slice(2, None) if first else slice(1, -1) if last else slice(None)
    place = {name: value[spatial] if isinstance(value, tuple) else value for name, value in place.items()}
    place["channels_last"] = last and not first
    source = with_border(site, x if first or last else x[None, None], size[spatial], place, edge)
    result = site.call(kernel, source, window=tuple(size[spatial]), **place, **params)
    result = result[0] if isinstance(result, tuple) else result
    return result if first or last else result[0, 0]


@ops("max_pool")
def max_pool(
    site: Site,
    x: Array,
    *,
    size: Sequence[int],
    border: Border = "constant",
    padding: Pads = (),
    stride: Sequence[int] = (),
    dilation: Sequence[int] = (),
) -> Array:
    place = placement(x.ndim, padding, stride, dilation)
    return _pool(site, pool.max_pool, x, size, place, border, border="zero" if border == "constant" else "ignore")


@ops("avg_pool")
def avg_pool(
    site: Site,
    x: Array,
    *,
    size: Sequence[int],
    border: Border = "constant",
    padding: Pads = (),
    stride: Sequence[int] = (),
    dilation: Sequence[int] = (),
) -> Array:
    divisor = "real_cells" if border == "ignore" else "whole_kernel"
    return _pool(
        site, pool.average_pool, x, size, placement(x.ndim, padding, stride, dilation), border, divisor=divisor
    )


@ops("rms_pool")
def rms_pool(site: Site, x: Array, **window: Any) -> Array:
    return np.sqrt(avg_pool(site, np.square(x), **window))


@ops("box")
def box(
    site: Site, x: Array, *, size: Sequence[int], border: Border = "constant", normalize: bool = False, **window: Any
) -> Array:
    if normalize:
        return avg_pool(site, x, size=size, border=border, **window)
    return _pool(site, pool.window_sums, x, size, placement(x.ndim, **window), border)


@ops("debox")
def debox(
    site: Site,
    x: Array,
    *,
    size: Sequence[int],
    output_shape: Sequence[int] = (),
    normalize: bool = False,
    **window: Any,
) -> Array:
    check_size(size, 4, "A window")
    weights = np.full((1, 1, *size), 1 / math.prod(size) if normalize else 1, np.float32)
    return deconv(site, x[None, None], weights, output_shape=output_shape and (1, 1, *output_shape), **window)[0, 0]


def _bordered(
    site: Site, x: Array, size: Sequence[int], border: Border, ignored: float, **window: Any
) -> tuple[Array, Sequence[Slide]]:
    travel = slides((1, 1, *x.shape), size, **placement(x.ndim, **window))
    pads = [(slide.before, slide.after) for slide in travel]
    return pad(site, x, padding=pads, border=border, value=ignored if border == "ignore" else 0), travel


def _cells(index: Array, travel: Sequence[Slide]) -> tuple[Array, ...]:
    """The cell of the padded tensor that each index, a place in its flattened window, points to."""
    taps = np.unravel_index(index, [slide.taps for slide in travel])
    stops = np.indices([slide.stops for slide in travel], sparse=True)
    return tuple(stop * s.stride + tap * s.dilation for stop, tap, s in zip(stops, taps, travel, strict=True))


@ops("argmax_pool")
def argmax_pool(site: Site, x: Array, *, size: Sequence[int], border: Border = "constant", **window: Any) -> Array:
    source, travel = _bordered(site, x, size, border, -math.inf, **window)
    candidates = [source[_cells(np.array(tap), travel)] for tap in range(math.prod(size))]
    return np.argmax(candidates, 0).astype(np.int32)


@ops("sample")
def sample(
    site: Site, x: Array, index: Array, *, size: Sequence[int], border: Border = "constant", **window: Any
) -> Array:
    source, travel = _bordered(site, x, size, border, 0, **window)
    return source[_cells(index, travel)]


@ops("max_pool_with_index")
def max_pool_with_index(site: Site, x: Array, **window: Any) -> tuple[Array, Array]:
    return max_pool(site, x, **window), argmax_pool(site, x, **window)


@ops("desample")
def desample(
    site: Site,
    x: Array,
    index: Array,
    *,
    size: Sequence[int],
    border: Literal["constant"] = "constant",
    output_shape: Sequence[int] = (),
    **window: Any,
) -> Array:
    if border not in ("constant", "ignore"):
        raise InputError(f"desample takes only the border 'constant', not {border!r}")
    place = placement(x.ndim, **window)
    travel = transposed_slides((1, 1, *x.shape), size, output_size=output_shape or None, output_padding=None, **place)
    shape = [max(slide.extent, slide.before + slide.cells) for slide in travel]
    check_size(shape, x.itemsize, "A desampled tensor")
    out = np.zeros(shape, x.dtype)
    np.add.at(out, _cells(index, travel), x)
    return out[tuple(slice(slide.before, slide.before + slide.cells) for slide in travel)]


@ops("nearest_downsample")
def nearest_downsample(site: Site, x: Array, *, factor: Sequence[int]) -> Array:
    return x[(slice(None), slice(None), *(slice(None, None, step) for step in factor))]


@ops("area_downsample")
def area_downsample(site: Site, x: Array, *, factor: Sequence[int]) -> Array:
    return avg_pool(site, x, size=(1, 1, *factor), stride=(1, 1, *factor), padding=[(0, 0)] * x.ndim)


def _upsample(site: Site, x: Array, factor: Sequence[int], **rules: Any) -> Array:
    sizes = tuple(size * times for size, times in zip(x.shape[2:], factor, strict=True))
    return site.call(resize, x, axes=tuple(range(2, x.ndim)), sizes=sizes, **rules)


@ops("nearest_upsample")
def nearest_upsample(site: Site, x: Array, *, factor: Sequence[int]) -> Array:
    return _upsample(site, x, factor, method="nearest", coordinates="asymmetric", nearest="floor")


@ops("multilinear_upsample")
def multilinear_upsample(
    site: Site,
    x: Array,
    *,
    factor: Sequence[int],
    method: Literal["symmetric", "asymmetric", "aligned"] = "symmetric",
    border: Border = "replicate",
) -> Array:
    if method not in _COORDINATES:
        raise InputError(f"the method {method!r} is not one of NNEF's")
    if method == "aligned" or border in ("replicate", "ignore"):
        return _upsample(site, x, factor, method="linear", coordinates=_COORDINATES[method])
    bordered = pad(site, x, padding=[(0, 0), (0, 0), *[(1, 1)] * len(factor)], border=border)
    large = _upsample(site, bordered, factor, method="linear", coordinates=_COORDINATES[method])
    return large[(slice(None), slice(None), *(slice(times, -times) for times in factor))]
