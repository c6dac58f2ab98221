"""Ops with weights: convolutions, which take channels first, and matrix products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.nnef.ops.elementwise import aligned
from modeldbg.formats.nnef.ops.shapes import Border, Pads, pad
from modeldbg.graph import Array
from modeldbg.kernels import conv as convolution
from modeldbg.kernels import matmul as product
from modeldbg.kernels.window import slides, transposed_slides

ops = OpTable()

ZERO_BORDERS = ("constant", "ignore")


def placement(rank: int, padding: Pads, stride: Sequence[int], dilation: Sequence[int]) -> dict[str, Any]:
    """A window's attributes as kernel parameters. An empty list asks for the default."""
    return {
        "strides": (*stride, *[1] * (rank - len(stride))),
        "dilations": (*dilation, *[1] * (rank - len(dilation))),
        "padding": tuple(map(tuple, padding)) or "same_upper",
        "channels_last": False,
    }


def with_border(site: Site, x: Array, window: Sequence[int], place: dict[str, Any], border: Border) -> Array:
    """`x` with its border written out, unless the kernels can supply it. `place` is updated to suit."""
    if border in ZERO_BORDERS:
        return x
    pads = [(slide.before, slide.after) for slide in slides(x.shape, window, **place)]
    place["padding"] = ((0, 0),) * len(window)
    around = [(0, 0), *pads, (0, 0)] if place["channels_last"] else [(0, 0), (0, 0), *pads]
    return pad(site, x, padding=around, border=border)


def _vector(bias: Array | None, channels: int) -> Array | None:
    if bias is None:
        return None
    return np.broadcast_to(bias.reshape(-1), channels) if bias.size != channels else bias.reshape(-1)


@ops("conv")
def conv(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    border: Border = "constant",
    padding: Pads = (),
    stride: Sequence[int] = (),
    dilation: Sequence[int] = (),
    groups: int = 1,
) -> Array:
    place = placement(x.ndim - 2, padding, stride, dilation)
    x = with_border(site, x, weights.shape[2:], place, border)
    return site.call(convolution.conv, x, weights, _vector(bias, len(weights)), groups=groups or x.shape[1], **place)


@ops("deconv")
def deconv(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    border: Border = "constant",
    padding: Pads = (),
    stride: Sequence[int] = (),
    dilation: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    groups: int = 1,
) -> Array:
    place = placement(x.ndim - 2, padding, stride, dilation)
    place["output_size"] = tuple(output_shape[2:]) or None
    groups = groups or (output_shape[1] if output_shape else x.shape[1])
    if border not in ZERO_BORDERS:
        # The border extends the input, by as many cells as can reach the output.
        travel = transposed_slides(x.shape, weights.shape[2:], output_padding=None, **place)
        extra = [-(-(slide.taps - 1) * slide.dilation // slide.stride) for slide in travel]
        x = pad(site, x, padding=[(0, 0), (0, 0), *zip(extra, extra, strict=True)], border=border)
        place["padding"] = [
            (s.before + e * s.stride, s.after + e * s.stride) for s, e in zip(travel, extra, strict=True)
        ]
        place["output_size"] = [slide.cells for slide in travel]
    bias = _vector(bias, weights.shape[1] * groups)
    return site.call(convolution.conv_transpose, x, weights, bias, groups=groups, **place)


@ops("separable_conv")
def separable_conv(
    site: Site, x: Array, plane: Array, point: Array, bias: Array | None = None, *, groups: int = 1, **window: Any
) -> Array:
    return conv(site, conv(site, x, plane, groups=0, **window), point, bias, groups=groups)


@ops("separable_deconv")
def separable_deconv(
    site: Site, x: Array, plane: Array, point: Array, bias: Array | None = None, *, groups: int = 1, **window: Any
) -> Array:
    return deconv(site, deconv(site, x, point, groups=groups), plane, bias, groups=0, **window)


@ops("matmul")
def matmul(site: Site, a: Array, b: Array, *, transposeA: bool = False, transposeB: bool = False) -> Array:
    a, b = aligned(a, b)
    return site.call(product.matmul, a, b, transpose_a=transposeA, transpose_b=transposeB)


@ops("linear")
def linear(site: Site, x: Array, weights: Array, bias: Array | None = None) -> Array:
    return site.call(product.matmul, x, weights, _vector(bias, len(weights)), transpose_b=True)
