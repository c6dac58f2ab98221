"""The com.microsoft ops that ONNX Runtime's quantiser writes. Most are a float op on dequantised values."""

from typing import Any

import numpy as np

from modeldbg.formats.binding import Op, OpTable, Site
from modeldbg.formats.onnx.ops import activation, layers, quantised, shape
from modeldbg.formats.onnx.ops.forwarding import same_attributes
from modeldbg.formats.onnx.ops.quantised import dequantise, quantise, zero_point
from modeldbg.formats.onnx.ops.reduce import global_average_pool
from modeldbg.graph import Array
from modeldbg.kernels import arithmetic
from modeldbg.kernels import matmul as products

op = OpTable()

op("QuantizeLinear")(quantise)
op("DequantizeLinear")(dequantise)


def _stored(site: Site, real: Array, like: Array, scale: Array, zero: Array | None = None) -> Array:
    """The output has the input's type, even when it has no zero point to say so."""
    return quantise(site, real, scale, np.zeros((), like.dtype) if zero is None else zero)


@op("QLinearAdd", "QLinearMul")
def combine(site: Site, *inputs: Any) -> Array:
    a, b = dequantise(site, *inputs[:3]), dequantise(site, *inputs[3:6])
    real = site.call(arithmetic.binary, a, b, operation=np.add if site.node.op == "QLinearAdd" else np.multiply)
    return _stored(site, real, inputs[0], *inputs[6:])


def _on_real_values(name: str, float_op: Op) -> None:
    @op(name)
    @same_attributes(float_op)
    def run(site: Site, *inputs: Any, channels_last: int = 0, **attributes: Any) -> Array:
        x = dequantise(site, *inputs[:3])
        real = float_op(site, np.moveaxis(x, -1, 1) if channels_last else x, **attributes)
        return _stored(site, np.moveaxis(real, 1, -1) if channels_last else real, inputs[0], *inputs[3:])


_on_real_values("QLinearSigmoid", activation.sigmoid)
_on_real_values("QLinearLeakyRelu", activation.leaky_relu)
_on_real_values("QLinearAveragePool", layers.average_pool)
_on_real_values("QLinearGlobalAveragePool", global_average_pool)


@op("QLinearConcat")
def concat(site: Site, scale: Array, zero: Array, *inputs: Any, axis: int) -> Array:
    parts = (dequantise(site, *inputs[place : place + 3]) for place in range(0, len(inputs), 3))
    return quantise(site, shape.concat(site, *parts, axis=axis), scale, zero)


@op("QGemm")
def gemm(
    site: Site,
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    bias: Array | None = None,
    y_scale: Array | None = None,
    y_zero: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Array:
    """Without an output scale, the result is float."""
    zeros = (zero_point(a_zero), zero_point(b_zero))
    accumulator = site.call(
        products.matmul, a, b, transpose_a=bool(transA), transpose_b=bool(transB), zero_points=zeros
    )
    scale = alpha * a_scale * b_scale
    if y_scale is None or y_zero is None:
        return (accumulator if bias is None else accumulator + bias).astype(np.float32) * scale
    if bias is not None and bias.shape != accumulator.shape[-1:]:
        accumulator, bias = accumulator + bias, None
    return quantised.requantised(site, accumulator, bias, scale, y_scale, y_zero, axis=-1)
