"""The values that a narrow tensor can hold: the levels of a quantised one, or those of a 16-bit float."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from modeldbg.analysis.causes.numbers import rounded_to
from modeldbg.analysis.tolerance import NARROW_FLOATS
from modeldbg.formats.nnef import quantisation as nnef
from modeldbg.graph import Array, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import is_float
from modeldbg.kernels.memory import blocks, empty

_LINEAR_RULES = ("linear_quantize", "min_max_linear_quantize")
# Converters drop a ReLU, ReLU6 or clip whose work the output's range does. These are the ranges that they leave.
_ACTIVATION_RANGES = ((0.0, 6.0), (0.0, 1.0), (-1.0, 1.0))


@dataclass(frozen=True, eq=False)
class Grid:
    """real = (level - zero) * scale, for levels from `first` to `last`. The arrays broadcast against the tensor."""

    name: str
    scale: Array
    zero: Array
    first: int
    last: int
    clips: bool = True  # False if the range is measured anew on each run

    @cached_property
    def step(self) -> float:
        return float(np.abs(self.scale).max())

    @cached_property
    def low(self) -> float:
        return float(((self.first - self.zero.astype(np.float64)) * self.scale).min())

    @cached_property
    def high(self) -> float:
        return float(((self.last - self.zero.astype(np.float64)) * self.scale).max())

    @cached_property
    def _offset(self) -> Array:
        """Only the zero point's fraction is added: the whole of it would cost small values their digits."""
        return self.zero - np.floor(self.zero)

    def levels(self, x: Array) -> Array:
        """The nearest levels, counted from the one at or below zero and not yet limited to the range."""
        y = np.asarray(x / self.scale)
        if self._offset.any():
            y += self._offset
        return np.rint(y, out=y)

    def ends(self) -> tuple[Array, Array]:
        """The first and last of `levels` that can be stored."""
        whole = np.floor(self.zero)
        return self.first - whole, self.last - whole

    def round(self, x: Array) -> Array:
        y = self.levels(x)
        if self.clips:
            y.clip(*self.ends(), out=y)
        if self._offset.any():
            y -= self._offset
        y *= self.scale
        return y

    def activation(self) -> tuple[float, float]:
        """The limits of the activation that this range may stand in for."""
        for low, high in _ACTIVATION_RANGES:
            if abs(self.low - low) <= 0.01 * abs(low) and abs(self.high - high) <= 0.01 * high:
                return low, high
        return 0.0 if self.low == 0 else -np.inf, np.inf


@dataclass(frozen=True)
class Half:
    """float16 or bfloat16."""

    name: str

    @property
    def high(self) -> float:
        return 65504.0 if self.name == "float16" else 3.3895313892515355e38

    @property
    def low(self) -> float:
        return -self.high

    def round(self, x: Value) -> Value:
        if self.name != "float16" or not isinstance(x, np.ndarray) or x.dtype != np.float32 or x.size < 256:
            return rounded_to(self.name, x)
        # NumPy's own conversion is 50 times slower on values that overflow or underflow, which are our subject.
        # Adding 1.5 * 2^13 times a value's power of two pushes out all but its top 11 bits.
        rounded = empty(x.shape, np.float32)
        for part, y in blocks(x, rounded):
            shift = (part.view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
            shift.clip(np.float32(2.0**-14), np.float32(2.0**16), out=shift)
            shift *= np.float32(1.5 * 2**13)
            np.add(part, shift, out=y)
            y -= shift
            y *= np.float32(2.0**112)  # what is too large for float16 is now too large for float32
            y *= np.float32(2.0**-112)
        return rounded


Rounding: TypeAlias = Grid | Half


def is_quantised(tensor: Tensor) -> bool:
    return tensor.quantisation is not None and (tensor.dtype is None or not is_float(tensor.dtype))


def has_linear_rule(tensor: Tensor) -> bool:
    """Whether NNEF's graph.quant rounds it to even levels while it stays float32."""
    return tensor.details.get(nnef.RULE, ("",))[0] in _LINEAR_RULES


def is_half(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.itemsize == 2 and dtype.name in NARROW_FLOATS


def is_narrow_tensor(tensor: Tensor) -> bool:
    return is_quantised(tensor) or is_half(tensor.dtype) or has_linear_rule(tensor)


def rounding_of(tensor: Tensor, stored: Value) -> Rounding | None:
    """How a tensor is rounded, given its value as stored. None for one that is held at full precision."""
    if not isinstance(stored, np.ndarray) or not stored.size:
        return None
    if (quantisation := tensor.quantisation) and not is_float(stored.dtype):
        scale, zero = (
            quantisation.spread(part, stored.shape) for part in (quantisation.scale, quantisation.zero_point)
        )
        if not np.isfinite(scale).all() or not scale.any():
            return None  # there is no grid, which is a fault of its own
        first, last = tensor.details.get(nnef.LEVELS) or integer_range(stored.dtype)
        return Grid(stored.dtype.name, scale, zero.astype(np.float32), first, last, "dynamic" not in tensor.details)
    if has_linear_rule(tensor):
        rule = tensor.details[nnef.RULE][1]
        low, high = (nnef.lined_up(np.asarray(rule[end], np.float32), stored.ndim) for end in ("min", "max"))
        first, last = nnef.levels(rule["bits"], rule.get("signed", False), rule.get("symmetric", False))
        scale = (high - low) / np.float32(last - first)
        return Grid(f"{rule['bits']} bits", np.asarray(scale), np.asarray(-low / scale), 0, last - first)
    return Half(stored.dtype.name) if is_half(stored.dtype) else None


def real(tensor: Tensor, stored: Value) -> Value:
    """A stored value as float32, if it stands for real numbers in a narrower type."""
    if isinstance(stored, list):
        return [real(tensor, item) for item in stored]
    if not isinstance(stored, np.ndarray):
        return stored
    return stored.astype(np.float32) if is_half(stored.dtype) else tensor.real(stored)


def clipped_share(tensor: Tensor, stored: Value) -> float | None:
    """The share of a tensor's stored values that sit at a limit of its range. None if it has no such limit.

    It needs no float run. A limit that does an activation's work, such as the zero of a ReLU, is not counted.
    """
    rounding = rounding_of(tensor, stored)
    if rounding is None:
        return None
    if isinstance(rounding, Half):
        return float(np.count_nonzero(np.isinf(stored)) / stored.size)
    levels, ends = (
        (rounding.levels(stored), rounding.ends())
        if is_float(stored.dtype)
        else (stored, (rounding.first, rounding.last))
    )
    counted = [end for end, limit in zip(ends, rounding.activation(), strict=True) if np.isinf(limit)]
    return float(sum(np.count_nonzero(levels == end) for end in counted) / stored.size)
