"""Convolutions and matrix products."""

import struct
from typing import Any

from modeldbg.errors import InputError, Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import Activation, PaddingName, integers, pads
from modeldbg.formats.tflite.ops.weighted import Product, on_the_fly
from modeldbg.graph import Array
from modeldbg.kernels.conv import conv, conv_transpose
from modeldbg.kernels.matmul import matmul

op = OpTable()
custom = OpTable()


def _window(padding: PaddingName, strides: tuple[int, ...], dilations: tuple[int, ...], **more: Any) -> dict[str, Any]:
    return dict(strides=strides, dilations=dilations, padding=pads(padding, len(strides)), channels_last=True, **more)


@op("CONV_2D")
def conv_2d(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    padding: PaddingName = "SAME",
    stride_w: int = 1,
    stride_h: int = 1,
    dilation_w_factor: int = 1,
    dilation_h_factor: int = 1,
    fused_activation_function: Activation = "NONE",
    quantized_bias_type: str = "FLOAT32",
) -> Array:
    """Weights are [out, height, width, in / groups]. Nothing but their shape says that there are groups."""
    groups = max(x.shape[-1] // weights.shape[-1], 1)
    window = _window(padding, (stride_h, stride_w), (dilation_h_factor, dilation_w_factor), groups=groups)
    product = Product(conv, window, lambda w: w.transpose(0, 3, 1, 2), fused_activation_function)
    stored = site.inputs[1]
    if x.dtype.kind == "f" and stored and stored.quantisation:
        product.hybrid = on_the_fly(groups > 1 or stored.quantisation.scale.min() < stored.quantisation.scale.max())
    return product.run(site, x, weights, bias)


@op("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    padding: PaddingName = "SAME",
    stride_w: int = 1,
    stride_h: int = 1,
    dilation_w_factor: int = 1,
    dilation_h_factor: int = 1,
    depth_multiplier: int = 1,
    fused_activation_function: Activation = "NONE",
) -> Array:
    """Weights are [1, height, width, out]. As in LiteRT, their shape overrides `depth_multiplier`."""
    window = _window(padding, (stride_h, stride_w), (dilation_h_factor, dilation_w_factor), groups=x.shape[-1])
    return Product(conv, window, lambda w: w.transpose(3, 0, 1, 2), fused_activation_function).run(
        site, x, weights, bias
    )


@op("TRANSPOSE_CONV")
def transpose_conv(
    site: Site,
    shape: Array,
    weights: Array,
    x: Array,
    bias: Array | None = None,
    *,
    padding: PaddingName = "SAME",
    stride_w: int = 1,
    stride_h: int = 1,
    fused_activation_function: Activation = "NONE",
    quantized_bias_type: str = "FLOAT32",
) -> Array:
    """Weights are [out, height, width, in]."""
    window = _transposed_window(padding, (stride_h, stride_w), (1, 1), weights.shape[1:3], integers(shape)[1:-1])
    product = Product(conv_transpose, window, lambda w: w.transpose(3, 0, 1, 2), fused_activation_function, data=2)
    return product.run(site, x, weights, bias)


def _transposed_window(
    padding: PaddingName, strides: tuple[int, ...], dilations: tuple[int, ...], taps: tuple[int, ...], sizes: list[int]
) -> dict[str, Any]:
    """The padding is that of the forward convolution, from the output's size to the input's."""
    window = _window(padding, strides, dilations, output_size=sizes)
    if padding == "SAME":
        totals = (
            max((size - 1) // stride * stride + (count - 1) * dilation + 1 - size, 0)
            for size, stride, dilation, count in zip(sizes, strides, dilations, taps, strict=True)
        )
        window["padding"] = [(total // 2, total - total // 2) for total in totals]
    return window


@custom("Convolution2DTransposeBias")
def transpose_conv_with_bias(site: Site, x: Array, weights: Array, bias: Array, *, custom_options: bytes) -> Array:
    """MediaPipe's form. Its options are a C struct: padding (1 is SAME), then the strides across and down."""
    padding, stride_w, stride_h = struct.unpack_from("<3i", custom_options)
    window = _window("SAME" if padding == 1 else "VALID", (stride_h, stride_w), (1, 1))
    return Product(conv_transpose, window, lambda w: w.transpose(3, 0, 1, 2)).run(site, x, weights, bias)


@op("CONV_3D", "CONV_3D_TRANSPOSE")
def conv_3d(
    site: Site,
    first: Array,
    weights: Array,
    *others: Array,
    padding: PaddingName = "SAME",
    stride_d: int = 1,
    stride_w: int = 1,
    stride_h: int = 1,
    dilation_d_factor: int = 1,
    dilation_w_factor: int = 1,
    dilation_h_factor: int = 1,
    fused_activation_function: Activation = "NONE",
) -> Array:
    """Weights are [depth, height, width, in, out]. The transpose exchanges the last two, and takes a shape first."""
    strides, dilations = (stride_d, stride_h, stride_w), (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    product = Product(conv, {}, lambda w: w.transpose(4, 3, 0, 1, 2), fused_activation_function)
    if site.node.op == "CONV_3D":
        product.params, (x, bias) = _window(padding, strides, dilations), (first, *others, None)[:2]
    else:
        product.kernel, product.data, (x, bias) = conv_transpose, 2, (*others, None)[:2]
        product.params = _transposed_window(padding, strides, dilations, weights.shape[:3], integers(first)[1:-1])
    assert x is not None
    return product.run(site, x, weights, bias)


@op("FULLY_CONNECTED")
def fully_connected(
    site: Site,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    fused_activation_function: Activation = "NONE",
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    weights_format: str = "DEFAULT",
    quantized_bias_type: str = "FLOAT32",
) -> Array:
    """Weights are [out, in]. The input is read as rows of that length, whatever its shape."""
    if weights_format != "DEFAULT":
        raise Unsupported(f"its weights format {weights_format} is not implemented")
    if weights.ndim != 2 or not weights.shape[1] or x.size % weights.shape[1]:
        raise InputError(f"an input of shape {list(x.shape)} does not suit weights of shape {list(weights.shape)}")
    product = Product(matmul, {"transpose_b": True}, activation=fused_activation_function)
    # LiteRT's kernel for sparse weights still rounds twice, as its convolutions do.
    product.rounding = "double" if site.inputs[1] and "sparsity" in site.inputs[1].details else "float64"
    product.hybrid, product.hybrid_axes = on_the_fly(asymmetric_quantize_inputs), (-1,)
    return product.run(site, x if keep_num_dims else x.reshape(-1, weights.shape[1]), weights, bias)


@op("BATCH_MATMUL")
def batch_matmul(
    site: Site,
    a: Array,
    b: Array,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    params = {"transpose_a": adj_x, "transpose_b": adj_y}
    if a.dtype.kind == "i" and site.outputs[0] and not site.outputs[0].quantisation:
        return site.call(matmul, a, b, zero_points=(0, 0), transpose_a=adj_x, transpose_b=adj_y).astype("int32")
    product = Product(matmul, params, hybrid=on_the_fly(asymmetric_quantize_inputs))
    product.hybrid_axes = (-2 if adj_x else -1,)
    return product.run(site, a, b, None)
