"""Quantising, dequantising, and the ops on integers with scales (QDQ and QOperator)."""

from typing import Any

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx import reference
from modeldbg.formats.onnx.half import to_type
from modeldbg.formats.onnx.ops import layers
from modeldbg.formats.onnx.ops.forwarding import same_attributes
from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Array, Quantisation, Value
from modeldbg.kernels import matmul as products
from modeldbg.kernels.quantised import requantise as kernels

op = OpTable()


def _spread(values: Array | None, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point, arranged to broadcast against `x`."""
    if values is None:
        return np.zeros((), np.int32)
    usable: Array = values.astype(np.int32) if "int" in values.dtype.name else values.astype(np.float32, copy=False)
    return Quantisation(usable, usable, axis, block_size).spread(usable, x.shape)


@op("QuantizeLinear")
def quantise(
    site: Site,
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> Value:
    dtype = zero.dtype if zero is not None else dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8)
    if "int" not in dtype.name:
        return reference.evaluate(site, *(x, scale, zero)[: len(site.inputs)])
    scale, zero = _spread(scale, x, axis, block_size), _spread(zero, x, axis, block_size)
    return site.call(
        kernels.quantise, x.astype(np.float32, copy=False), scale=scale, zero_point=zero, dtype=dtype, rounding="even"
    )


@op("DequantizeLinear")
def dequantise(
    site: Site,
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    scale, zero = _spread(scale, x, axis, block_size), _spread(zero, x, axis, block_size)
    return to_type(site, site.call(kernels.dequantise, x, scale=scale, zero_point=zero), dtype)


@op("DynamicQuantizeLinear")
def quantise_dynamically(site: Site, x: Array) -> tuple[Array, Array, Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / 255 if high > low else 1, np.float32)
    zero = np.asarray(np.clip(np.rint(-low / scale), 0, 255), np.uint8)
    return quantise(site, x, scale, zero), scale, zero


def zero_point(zero: Array | None) -> Any:
    """A number, or one for each channel."""
    return 0 if zero is None else int(zero.item()) if zero.size == 1 else zero.astype(np.int32)


def requantised(
    site: Site, accumulator: Array, bias: Array | None, scale: Array, y_scale: Array, y_zero: Array, axis: int
) -> Array:
    """An accumulator whose steps are worth `scale`, on the output's grid."""
    # The runtimes work out the multiplier in float32.
    multiplier = (scale / y_scale.reshape(())).astype(np.float64)
    return site.call(
        kernels.requantise,
        accumulator,
        bias,
        multiplier=multiplier.reshape(()) if multiplier.size == 1 else multiplier,
        axis=axis,
        zero_point=zero_point(y_zero),
        dtype=y_zero.dtype,
        rounding="float32",
    )


@op("ConvInteger")
@same_attributes(layers.conv)
def conv_integer(
    site: Site, x: Array, weights: Array, x_zero: Array | None = None, w_zero: Array | None = None, **attributes: Any
) -> Array:
    return layers.conv(site, x, weights, None, (zero_point(x_zero), zero_point(w_zero)), **attributes).astype(np.int32)


@op("QLinearConv")
@same_attributes(layers.conv)
def conv(
    site: Site,
    x: Array,
    x_scale: Array,
    x_zero: Array,
    weights: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array | None = None,
    **attributes: Any,
) -> Array:
    accumulator = layers.conv(site, x, weights, None, (zero_point(x_zero), zero_point(w_zero)), **attributes)
    return requantised(site, accumulator, bias, x_scale * w_scale, y_scale, y_zero, axis=1)


def _accumulate(site: Site, a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Array:
    return site.call(products.matmul, a, b, zero_points=(zero_point(a_zero), zero_point(b_zero)))


@op("MatMulInteger")
def matmul_integer(site: Site, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return _accumulate(site, a, b, a_zero, b_zero).astype(np.int32)


@op("QLinearMatMul")
def matmul(
    site: Site,
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
) -> Array:
    if (
        a_scale.size > 1
        or y_scale.size > 1
        or b_scale.size != max(b_scale.shape[-1:], default=1)
        or "int" not in a.dtype.name
    ):
        raise Unsupported(
            "float8 operands, and scales other than one for each column of the second, are not implemented"
        )
    accumulator = _accumulate(site, a, b, a_zero, b_zero)
    return requantised(site, accumulator, None, (a_scale * b_scale).ravel(), y_scale, y_zero, axis=-1)
