"""Sliding windows and matrix products."""

from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx import reference
from modeldbg.formats.onnx.ops.shape import Ints
from modeldbg.graph import Array, Value
from modeldbg.kernels import conv as convolutions
from modeldbg.kernels import matmul as products
from modeldbg.kernels import pool as pools
from modeldbg.kernels.warp import deformed_conv

op = OpTable()

AutoPad: TypeAlias = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


def geometry(
    x: Array, auto_pad: str, pads: Ints | None, strides: Ints | None, dilations: Ints | None
) -> dict[str, Any]:
    """The kernel parameters that say how a window moves over `x`."""
    rank = x.ndim - 2
    padding: Any
    if auto_pad.startswith("SAME"):
        padding = auto_pad.lower()
    elif pads and auto_pad != "VALID":
        padding = tuple(zip(pads[:rank], pads[rank:], strict=True))
    else:
        padding = ((0, 0),) * rank
    ones = (1,) * rank
    return {"strides": strides or ones, "dilations": dilations or ones, "padding": padding, "channels_last": False}


@op("Conv")
def conv(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    zero_points: tuple[Any, Any] = (0, 0),
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    """The quantised convolutions come here too, with `zero_points`, for their accumulator."""
    window = geometry(x, auto_pad, pads, strides, dilations)
    return site.call(convolutions.conv, x, weights, bias, groups=group, zero_points=zero_points, **window)


@op("DeformConv")
def deform_conv(
    site: Site,
    x: Array,
    weights: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    window = geometry(x, "NOTSET", pads, strides, dilations)
    del window["channels_last"]
    return site.call(deformed_conv, x, weights, bias, offsets, mask, groups=group, offset_groups=offset_group, **window)


@op("STFT")
def stft(site: Site, signal: Array, *others: Array | None, onesided: bool = True) -> Value:
    """PyTorch leaves the last axis off a real signal, which ONNX Runtime allows and onnx.reference does not."""
    return reference.evaluate(site, signal[..., None] if signal.ndim == 2 else signal, *others)


@op("ConvTranspose")
def conv_transpose(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    window = geometry(x, auto_pad, pads, strides, dilations)
    sizes, steps = np.array(x.shape[2:]), np.array(window["strides"])
    if output_shape or auto_pad.startswith("SAME"):
        # The wanted size decides how much of the full result is cropped.
        wanted = np.array(output_shape[-len(sizes) :]) if output_shape else sizes * steps
        reach = (np.array(weights.shape[2:]) - 1) * window["dilations"] + 1
        cropped = np.maximum((sizes - 1) * steps + (output_padding or 0) + reach - wanted, 0).tolist()
        halves = [(total // 2, total - total // 2) for total in cropped]
        window["padding"] = tuple(pair if auto_pad == "SAME_UPPER" else pair[::-1] for pair in halves)
        window["output_size"] = tuple(wanted.tolist())
    return site.call(
        convolutions.conv_transpose, x, weights, bias, groups=group, output_padding=output_padding, **window
    )


@op("MaxPool")
def max_pool(
    site: Site,
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: bool = False,
    strides: Ints | None = None,
) -> Value:
    params = _pooling(x, kernel_shape, ceil_mode, auto_pad, pads, strides, dilations)
    params["border"] = "ignore"
    pooled = site.call(pools.max_pool, x, **params)
    if len(site.node.writes) == 1:
        return pooled
    # Pooling each element's rank finds where the winners are. Of equal elements, the first ranks highest.
    order = x.size - 1 - np.argsort(x.ravel()[::-1], kind="stable")
    ranks = np.empty(x.size, np.float64)
    ranks[order] = np.arange(x.size)
    indices = order[pools.max_pool(ranks.reshape(x.shape), **params).astype(np.int64)]
    if storage_order:  # the spatial axes count column by column
        flipped = np.arange(x.size).reshape(*x.shape[:2], *x.shape[:1:-1])
        indices = flipped.transpose(0, 1, *range(x.ndim - 1, 1, -1)).ravel()[indices]
    return pooled, indices


@op("AveragePool")
def average_pool(
    site: Site,
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    params = _pooling(x, kernel_shape, ceil_mode, auto_pad, pads, strides, dilations)
    return site.call(pools.average_pool, x, divisor="padded_cells" if count_include_pad else "real_cells", **params)


@op("LpPool")
def lp_pool(
    site: Site,
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    params = _pooling(x, kernel_shape, ceil_mode, auto_pad, pads, strides, dilations)
    sums, _ = site.call(pools.window_sums, np.abs(x) ** p, divisor="whole_kernel", **params)
    return sums ** (1 / p)


def _pooling(x: Array, window: Ints, ceil_mode: bool, auto_pad: str, *steps: Ints | None) -> dict[str, Any]:
    return {"window": window, "ceil_mode": bool(ceil_mode), **geometry(x, auto_pad, *steps)}


@op("GlobalLpPool")
def global_lp_pool(site: Site, x: Array, *, p: int = 2) -> Array:
    return (np.abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)


@op("MatMul")
def matmul(site: Site, a: Array, b: Array) -> Array:
    return site.call(products.matmul, a, b)


@op("Gemm")
def gemm(
    site: Site,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Array:
    bias = c if c is None or beta == 1 else (c * beta).astype(a.dtype) if beta else None
    product = site.call(
        products.matmul, a, b, bias if alpha == 1 else None, transpose_a=bool(transA), transpose_b=bool(transB)
    )
    return product if alpha == 1 else (product * alpha + (0 if bias is None else bias)).astype(a.dtype, copy=False)


@op("Einsum")
def einsum(site: Site, *inputs: Array, equation: str) -> Array:
    return np.einsum(equation.replace(" ", ""), *inputs, optimize=True).astype(inputs[0].dtype, copy=False)
