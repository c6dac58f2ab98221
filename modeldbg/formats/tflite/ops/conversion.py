"""Ops that change a tensor's type."""

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import grid, is_narrow, output, output_type, quantised, tabled, to_output
from modeldbg.graph import Array
from modeldbg.kernels.arithmetic import narrow
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.quantised.activation import regrid
from modeldbg.kernels.quantised.fixed_point import round_away
from modeldbg.kernels.quantised.requantise import dequantise, quantise

op = OpTable()


@op("QUANTIZE")
def quantize(site: Site, x: Array) -> Array:
    target = output(site).quantisation
    if target is None:  # in a float copy of a quantised model
        return dequantize(site, x)
    if not quantised(site):
        scale, zero_point = (target.spread(part, x.shape) for part in (target.scale, target.zero_point))
        return site.call(quantise, x, scale=scale, zero_point=zero_point, dtype=output_type(site), rounding="away")
    if x.itemsize == 1:
        return tabled(site, x, regrid)
    source = grid(site.inputs[0])
    return to_output(site, source.steps(x), grid(site.outputs[0]).ratio(source.scale))


@op("DEQUANTIZE")
def dequantize(site: Site, x: Array) -> Array:
    source = site.inputs[0].quantisation if site.inputs[0] else None
    if source is None:
        real = x.astype(np.float32, copy=False)
    else:
        scale, zero_point = (source.spread(part, x.shape) for part in (source.scale, source.zero_point))
        real = site.call(dequantise, x, scale=scale, zero_point=zero_point)
    # Unpacked weights are constants too, so kernels can keep their packed form.
    return real if x.flags.writeable or real is x else freeze(real)


@op("DENSIFY")
def densify(site: Site, x: Array) -> Array:
    """The reader has already made a sparse constant dense."""
    return x


@op("CAST")
def cast(site: Site, x: Array, *, in_data_type: str = "FLOAT32", out_data_type: str = "FLOAT32") -> Array:
    """As in LiteRT, the tensors' types count and the options do not."""
    dtype = output_type(site)
    x = x.real if x.dtype.kind == "c" and dtype.kind != "c" else x
    if is_narrow(dtype):
        return site.call(narrow, x.astype(np.float32), dtype=dtype)
    return x.astype(dtype, copy=False)


@op("BITCAST")
def bitcast(site: Site, x: Array) -> Array:
    """A narrower type adds a last axis, and a wider one takes it away."""
    dtype = output_type(site)
    flat = np.ascontiguousarray(x).reshape(-1).view(dtype)
    if dtype.itemsize < x.itemsize:
        return flat.reshape(*x.shape, x.itemsize // dtype.itemsize)
    return flat.reshape(x.shape if dtype.itemsize == x.itemsize else x.shape[:-1])


@op("FAKE_QUANT")
def fake_quant(
    site: Site, x: Array, *, min: float = 0.0, max: float = 0.0, num_bits: int = 8, narrow_range: bool = False
) -> Array:
    """Round to a grid over the range, which is first nudged so that zero is on it."""
    first, last = int(narrow_range), (1 << num_bits) - 1
    scale = (np.float32(max) - np.float32(min)) / (last - first)
    zero = np.clip(round_away(first - np.float32(min) / scale), first, last)
    low, high = (first - zero) * scale, (last - zero) * scale
    return round_away((np.clip(x, low, high) - low) * (1 / scale)) * scale + low
