"""Activations, softmax and normalisations."""

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import (
    RANGES,
    grid,
    only_unquantised,
    quantised,
    stored_range,
    tabled,
    to_output,
)
from modeldbg.graph import Array
from modeldbg.kernels import activation, norm
from modeldbg.kernels.arithmetic import unary
from modeldbg.kernels.quantised import activation as on_levels
from modeldbg.kernels.quantised.norm import l2_normalise_levels, log_softmax_levels, softmax_levels
from modeldbg.kernels.quantised.tables import sampled

op = OpTable()


@op("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(site: Site, x: Array) -> Array:
    if quantised(site):
        return tabled(site, x, on_levels.regrid, stored_range(site.node.op, grid(site.outputs[0])))
    low, high = RANGES[site.node.op]
    return site.call(activation.clip, x, low=low, high=None if high == np.inf else high)


@op("LEAKY_RELU")
def leaky_relu(site: Site, x: Array, *, alpha: float = 0.0) -> Array:
    return tabled(site, x, on_levels.leaky_relu, alpha) if quantised(site) else site.call(activation.prelu, x, alpha)


@op("PRELU")
def prelu(site: Site, x: Array, slope: Array) -> Array:
    if not quantised(site):
        return site.call(activation.prelu, x, slope)
    source, slopes, target = grid(site.inputs[0]), grid(site.inputs[1]), grid(site.outputs[0])
    steps = source.steps(x)
    below = to_output(site, steps * slopes.steps(slope), target.ratio(source.scale, slopes.scale))
    return np.where(steps < 0, below, tabled(site, x, on_levels.regrid))


@op("LOGISTIC")
def logistic(site: Site, x: Array) -> Array:
    if not quantised(site):
        return site.call(activation.sigmoid, x)
    return (
        tabled(site, x, sampled, activation.sigmoid)
        if x.itemsize == 1
        else tabled(site, x, on_levels.s_curve, "sigmoid")
    )


@op("TANH")
def tanh(site: Site, x: Array) -> Array:
    if not quantised(site):
        return site.call(unary, x, operation=np.tanh)
    return tabled(site, x, sampled, np.tanh) if x.itemsize == 1 else tabled(site, x, on_levels.s_curve, "tanh")


@op("HARD_SWISH")
def hard_swish(site: Site, x: Array) -> Array:
    if not quantised(site):
        return site.call(activation.hard_swish, x)
    if x.itemsize > 1:
        raise Unsupported("it is not implemented for 16-bit values")
    return tabled(site, x, on_levels.hard_swish)


@op("ELU")
def elu(site: Site, x: Array) -> Array:
    return tabled(site, x, sampled, activation.elu) if quantised(site) else site.call(activation.elu, x, alpha=1.0)


@op("GELU")
def gelu(site: Site, x: Array, *, approximate: bool = False) -> Array:
    if quantised(site):
        return tabled(site, x, sampled, on_levels.gelu_by_tanh if approximate else on_levels.gelu_by_erf)
    return site.call(activation.gelu, x, form="tanh" if approximate else "erf")


@op("SOFTMAX")
def softmax(site: Site, x: Array, *, beta: float = 1.0) -> Array:
    if quantised(site):
        return site.call(softmax_levels, x, source=grid(site.inputs[0]), target=grid(site.outputs[0]), beta=beta)
    return site.call(norm.softmax, x, axes=(x.ndim - 1,), beta=beta)


@op("LOG_SOFTMAX")
def log_softmax(site: Site, x: Array) -> Array:
    if not quantised(site):
        return site.call(norm.log_softmax, x, axes=(x.ndim - 1,))
    if x.itemsize > 1:
        raise Unsupported("it is not implemented for 16-bit values")
    return site.call(log_softmax_levels, x, source=grid(site.inputs[0]), target=grid(site.outputs[0]))


@op("L2_NORMALIZATION")
def l2_normalization(site: Site, x: Array, *, fused_activation_function: str = "NONE") -> Array:
    if fused_activation_function != "NONE":
        raise Unsupported("LiteRT defines no fused activation for it")
    if quantised(site):
        return site.call(l2_normalise_levels, x, source=grid(site.inputs[0]), target=grid(site.outputs[0]))
    return site.call(norm.l2_normalise, x, axes=(x.ndim - 1,), epsilon=1e-6)


@op("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(
    site: Site, x: Array, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Array:
    only_unquantised(site)
    return site.call(norm.local_response_norm, x, axis=-1, size=2 * radius + 1, alpha=alpha, beta=beta, bias=bias)
