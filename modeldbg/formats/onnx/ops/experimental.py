"""The experimental ops that opset 10 removed. Old models still have them, and ONNX Runtime still runs them."""

from collections.abc import Sequence

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.ops.shape import Ints
from modeldbg.graph import Array
from modeldbg.kernels import activation

op = OpTable()


@op("Affine")
def affine(site: Site, x: Array, *, alpha: float = 1.0, beta: float = 0.0) -> Array:
    return x * alpha + beta


@op("Scale")
def scaled(site: Site, x: Array, *, scale: float = 1.0) -> Array:
    return x * scale


@op("ImageScaler")
def image_scaler(site: Site, x: Array, *, bias: Sequence[float] = (0.0,), scale: float = 1.0) -> Array:
    return x * scale + np.array(bias, x.dtype)[:, None, None]


@op("Crop")
def crop(site: Site, x: Array, *, border: Ints, scale: Ints | None = None) -> Array:
    """`scale`, despite its name, is the height and width to keep."""
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return x[:, :, top : top + height, left : left + width]


@op("ScaledTanh")
def scaled_tanh(site: Site, x: Array, *, alpha: float = 1.0, beta: float = 1.0) -> Array:
    return alpha * np.tanh(x * beta)


@op("ParametricSoftplus")
def parametric_softplus(site: Site, x: Array, *, alpha: float = 1.0, beta: float = 1.0) -> Array:
    return alpha * site.call(activation.softplus, x * beta)
