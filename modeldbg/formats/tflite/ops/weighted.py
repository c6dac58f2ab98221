"""The three ways in which activations meet weights: in float, in integers, or hybrid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeldbg.errors import InputError, Unsupported
from modeldbg.formats.binding import Site
from modeldbg.formats.tflite.ops.common import grid, quantised, real_range, to_output
from modeldbg.graph import Array, Quantisation, Tensor
from modeldbg.kernels.cache import freeze, prepared
from modeldbg.kernels.quantised.fixed_point import Rounding
from modeldbg.kernels.quantised.hybrid import OnTheFly, quantise_on_the_fly


def real_weights(tensor: Tensor | None, weights: Array) -> Array:
    """Weights as floats, worked out once for a constant."""
    quantisation = tensor.quantisation if tensor else None
    if quantisation is None:
        return weights

    def dequantised() -> Array:
        if weights.dtype == np.uint8 and not quantisation.zero_point.any():
            return quantisation.dequantise(weights.view(np.int8))  # old converters labelled hybrid int8 as uint8
        return quantisation.dequantise(weights)

    return dequantised() if weights.flags.writeable else prepared(weights, quantisation, lambda: freeze(dequantised()))


def on_the_fly(asymmetric: bool) -> OnTheFly:
    return "asymmetric" if asymmetric else "symmetric"


@dataclass(slots=True)
class Product:
    """A convolution or matrix product, and where its operands are among the node's inputs."""

    kernel: Callable[..., Array]
    params: dict[str, Any]
    arrange: Callable[[Array], Array] = lambda weights: weights  # from the stored order to the kernel's
    activation: str = "NONE"
    data: int = 0
    hybrid: OnTheFly = "asymmetric"
    hybrid_axes: Sequence[int] | None = None  # that share a range; all but the batch by default
    rounding: Rounding = "double"

    def run(self, site: Site, x: Array, weights: Array, bias: Array | None) -> Array:
        if x.dtype.kind in "iu":
            return self._in_integers(site, x, weights, bias)
        if any(value is not None and value.dtype.kind == "c" for value in (x, weights, bias)):
            raise InputError("it is fed complex numbers, which it does not take. Export the model again")
        if weights.dtype.kind in "iu" and not quantised(site, 1):
            raise InputError("its weights are integers with no scale, or a scale of zero. Quantise the model again")
        if quantised(site, 1):
            axes = self.hybrid_axes or tuple(range(1, x.ndim))
            x = site.call(quantise_on_the_fly, x, axes=axes, rounding=self.hybrid)
            weights = real_weights(site.inputs[1], weights)
        return site.call(self.kernel, x, self.arrange(weights), bias, clamp=real_range(self.activation), **self.params)

    def _in_integers(self, site: Site, x: Array, weights: Array, bias: Array | None) -> Array:
        source, target, stored = grid(site.inputs[self.data]), grid(site.outputs[0]), site.inputs[1]
        if stored is None or stored.quantisation is None or stored.quantisation.block_size:
            raise Unsupported("quantised activations need weights with one scale for each output channel at most")
        zero_points = (source.zero, _zero_point(stored.quantisation))
        accumulator = site.call(self.kernel, x, self.arrange(weights), zero_points=zero_points, **self.params)
        scale = stored.quantisation.scale

        def multiplier() -> Array:
            return freeze(float(source.scale) * scale.astype(np.float64) / float(target.scale))

        factor = prepared(scale, (source.scale, target.scale), multiplier)
        # 16-bit activations are summed in 64 bits, unless their bias says otherwise.
        if x.itemsize == 2 and self.rounding == "double" and not _sums_in_32_bits(site, bias):
            return to_output(site, accumulator, factor, self.activation, bias, "single", 15)
        return to_output(site, accumulator, factor, self.activation, bias, self.rounding)


def _zero_point(quantisation: Quantisation) -> Array | int:
    zero_point = quantisation.zero_point
    return zero_point if np.count_nonzero(zero_point) else 0


def _sums_in_32_bits(site: Site, bias: Array | None) -> bool:
    declared = site.node.attributes.get("quantized_bias_type")
    return declared == "INT32" or (bias is not None and bias.dtype == np.int32)
