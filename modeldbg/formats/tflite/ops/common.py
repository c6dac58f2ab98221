"""What TFLite's ops share: fused activations, padding, and the quantisation at a site."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from modeldbg.errors import InputError, Unsupported
from modeldbg.formats.binding import Op, Site
from modeldbg.graph import Array, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.accumulate import NO_CLAMP, Clamp
from modeldbg.kernels.arithmetic import narrow
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.quantised.fixed_point import Rounding, round_away
from modeldbg.kernels.quantised.requantise import requantise
from modeldbg.kernels.quantised.tables import Grid, map_levels
from modeldbg.kernels.window import Padding
from modeldbg.text import shorten

Activation: TypeAlias = Literal["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]
PaddingName: TypeAlias = Literal["SAME", "VALID"]

RANGES: dict[str, Clamp] = {
    "NONE": NO_CLAMP,
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}


def real_range(activation: str) -> Clamp:
    if activation not in RANGES:
        raise Unsupported(f"its fused activation {activation} is not implemented")
    return RANGES[activation]


@lru_cache(4096)
def stored_range(activation: str, target: Grid) -> tuple[int, int]:
    """The stored values that an activation lets through."""
    steps = round_away(np.array(real_range(activation), np.float32) / target.scale)
    low, high = np.clip(steps.astype(np.float64) + target.zero, *integer_range(target.dtype))
    return int(low), int(high)


def pads(padding: PaddingName, rank: int = 2) -> Padding:
    return "same_upper" if padding == "SAME" else ((0, 0),) * rank


def output(site: Site, place: int = 0) -> Tensor:
    tensor = site.outputs[place]
    assert tensor is not None
    return tensor


def output_type(site: Site, place: int = 0) -> np.dtype[Any]:
    return np.dtype(output(site, place).dtype)


def quantised(site: Site, place: int = 0) -> bool:
    """Whether an input is."""
    tensor = site.inputs[place]
    return tensor is not None and tensor.quantisation is not None


_grids: WeakKeyDictionary[Tensor, Grid] = WeakKeyDictionary()


def grid(tensor: Tensor | None) -> Grid:
    """The one scale and zero point of an activation."""
    assert tensor is not None
    return _grids.get(tensor) or _grids.setdefault(tensor, _grid(tensor))


def _grid(tensor: Tensor) -> Grid:
    quantisation = tensor.quantisation
    if quantisation is None:
        raise InputError(f"tensor {shorten(tensor.key)!r} has no scale, or a scale of zero. Quantise the model again")
    if quantisation.scale.size > 1:
        raise Unsupported(f"tensor {shorten(tensor.key)!r} has a scale for each channel, which is not implemented")
    return Grid(quantisation.scale.flat[0], int(quantisation.zero_point.flat[0]), np.dtype(tensor.dtype))


def stored_zero(site: Site) -> int:
    """What stands for zero in the output."""
    return grid(output(site)).zero if output(site).quantisation else 0


def to_output(
    site: Site,
    accumulator: Array,
    multiplier: Array | float | np.floating[Any],
    activation: str = "NONE",
    bias: Array | None = None,
    rounding: Rounding = "double",
    multiplier_bits: int = 31,
    divisor: int = 1,
) -> Array:
    """Requantise to the node's output."""
    target = grid(site.outputs[0])
    return site.call(
        requantise,
        accumulator,
        bias,
        multiplier=multiplier if isinstance(multiplier, np.ndarray) else _constant(float(multiplier)),
        zero_point=target.zero,
        dtype=target.dtype,
        clamp=stored_range(activation, target),
        rounding=rounding,
        multiplier_bits=multiplier_bits,
        divisor=divisor,
    )


@lru_cache(4096)
def _constant(multiplier: float) -> Array:
    """The same array on every run, so that `requantise` keeps what it works out from it."""
    return freeze(np.array(multiplier))


def tabled(site: Site, x: Array, function: Callable[..., Array], *arguments: Any) -> Array:
    """Apply one of the functions from stored values to stored values."""
    source, target = grid(site.inputs[0]), grid(site.outputs[0])
    if x.dtype.kind not in "iu" or x.itemsize > 2:
        raise Unsupported(f"it is not implemented for quantised {x.dtype}")
    return site.call(map_levels, x, function=function, source=source, target=target, arguments=arguments)


def only_unquantised(site: Site) -> None:
    if any(tensor and tensor.quantisation for tensor in site.inputs):
        raise Unsupported("it is not implemented for quantised tensors")


def is_narrow(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.itemsize == 2 and dtype.kind not in "iu"


def widened(op: Op, site: Site, *inputs: Value) -> Any:
    """Run an op whose output is float16 or bfloat16 in float32, and round its result."""
    dtype = output(site).dtype
    if dtype is None or not is_narrow(dtype):
        return op(site, *inputs)
    wide = [x.astype(np.float32) if x is not None and is_narrow(x.dtype) else x for x in inputs]
    return site.call(narrow, np.asarray(op(site, *wide)), dtype=dtype)


def integers(x: Array) -> list[int]:
    return [int(value) for value in x.reshape(-1).tolist()]
