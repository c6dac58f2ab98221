"""Arithmetic, comparisons and logic, element by element."""

import functools
import math

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import (
    Activation,
    grid,
    only_unquantised,
    quantised,
    real_range,
    stored_range,
    tabled,
    to_output,
)
from modeldbg.graph import Array
from modeldbg.kernels.accumulate import centred, clamp_in_place
from modeldbg.kernels.arithmetic import binary, divide, modulo, round_to_integer, unary
from modeldbg.kernels.quantised import activation as on_levels
from modeldbg.kernels.quantised.arithmetic import align, divide_levels
from modeldbg.kernels.quantised.fixed_point import rescale
from modeldbg.kernels.quantised.tables import Grid, sampled
from modeldbg.limits import check_size

op = OpTable()

_UNARY = {"NEG": np.negative, "SIGN": np.sign, "SQUARE": np.square, "SIN": np.sin, "COS": np.cos, "FLOOR": np.floor,
          "CEIL": np.ceil, "LOGICAL_NOT": np.logical_not, "COMPLEX_ABS": np.absolute}  # fmt: skip
_BINARY = {"ATAN2": np.arctan2, "LOGICAL_AND": np.logical_and, "LOGICAL_OR": np.logical_or, "POW": np.power,
           "BITWISE_XOR": np.bitwise_xor}  # fmt: skip
_COMPARISONS = {"EQUAL": np.equal, "NOT_EQUAL": np.not_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal,
                "GREATER": np.greater, "GREATER_EQUAL": np.greater_equal}  # fmt: skip


def _grids(site: Site) -> tuple[Grid, Grid, Grid]:
    return grid(site.inputs[0]), grid(site.inputs[1]), grid(site.outputs[0])


def _aligned(site: Site, a: Array, b: Array, operation: np.ufunc, headroom: int) -> tuple[Array, float]:
    """The sum or difference of two quantised tensors, and the real value of its step."""
    first, second, _ = _grids(site)
    unit = 2 * float(max(first.scale, second.scale))
    a, b = (site.call(align, x, grid=g, unit=unit, headroom=headroom) for x, g in ((a, first), (b, second)))
    return site.call(binary, a, b, operation=operation), unit / 2**headroom


@op("ADD", "SUB")
def add(
    site: Site, a: Array, b: Array, *, fused_activation_function: Activation = "NONE", pot_scale_int16: bool = True
) -> Array:
    operation = np.add if site.node.op == "ADD" else np.subtract
    if not quantised(site) or a.itemsize > 2:
        return site.call(binary, a, b, operation=operation, clamp=real_range(fused_activation_function))
    *sources, target = _grids(site)
    powers = [math.log2(g.scale) for g in (*sources, target)]
    if a.itemsize == 2 and pot_scale_int16 and all(abs(power - round(power)) < 1e-3 for power in powers):
        # Scales that are all powers of two need only a shift.
        a, b = (
            rescale(x, 2.0 ** (round(p) - round(powers[2])), "float64") for x, p in zip((a, b), powers, strict=False)
        )
        return to_output(site, site.call(binary, a, b, operation=operation), 1.0, fused_activation_function)
    total, step = _aligned(site, a, b, operation, 20 if a.itemsize == 1 else 15)
    return to_output(site, total, step / float(target.scale), fused_activation_function)


@op("SQUARED_DIFFERENCE")
def squared_difference(site: Site, a: Array, b: Array) -> Array:
    if not quantised(site):
        return site.call(unary, site.call(binary, a, b, operation=np.subtract), operation=np.square)
    difference, step = _aligned(site, a, b, np.subtract, 7 if a.itemsize == 1 else 0)
    return to_output(site, np.square(difference), step * step / float(grid(site.outputs[0]).scale))


@op("MUL")
def mul(site: Site, a: Array, b: Array, *, fused_activation_function: Activation = "NONE") -> Array:
    if not quantised(site) or a.itemsize > 2:
        return site.call(binary, a, b, operation=np.multiply, clamp=real_range(fused_activation_function))
    first, second, target = _grids(site)
    exact = np.dtype(np.float32 if a.itemsize == 1 else np.float64)
    a, b = centred(a, np.asarray(first.zero), exact), centred(b, np.asarray(second.zero), exact)
    product = site.call(binary, a, b, operation=np.multiply)
    return to_output(site, product, target.ratio(first.scale, second.scale), fused_activation_function)


@op("DIV")
def div(site: Site, a: Array, b: Array, *, fused_activation_function: Activation = "NONE") -> Array:
    if not quantised(site):
        return clamp_in_place(site.call(divide, a, b, integer="truncate"), real_range(fused_activation_function))
    first, second, target = _grids(site)
    multiplier, clamp = target.ratio(first.scale) / float(second.scale), stored_range(fused_activation_function, target)
    return site.call(divide_levels, first.steps(a), second.steps(b), multiplier=multiplier, target=target, clamp=clamp)


@op("FLOOR_DIV")
def floor_div(site: Site, a: Array, b: Array) -> Array:
    only_unquantised(site)
    if a.dtype.kind == "f":
        return np.floor(site.call(divide, a.astype(np.float64), b)).astype(a.dtype)
    return site.call(divide, a, b, integer="floor")


@op("FLOOR_MOD")
def floor_mod(site: Site, a: Array, b: Array) -> Array:
    only_unquantised(site)
    return site.call(modulo, a, b, sign="divisor")


@op("MAXIMUM", "MINIMUM")
def extreme(site: Site, a: Array, b: Array) -> Array:
    """Stored values are compared as they are: converters give all three tensors one quantisation."""
    return site.call(binary, a, b, operation=np.maximum if site.node.op == "MAXIMUM" else np.minimum)


@op(*_BINARY)
def plain_binary(site: Site, a: Array, b: Array) -> Array:
    only_unquantised(site)
    return site.call(binary, a, b, operation=_BINARY[site.node.op])


@op("RIGHT_SHIFT")
def right_shift(site: Site, a: Array, b: Array) -> Array:
    return site.call(binary, a, np.clip(b, 0, 8 * b.itemsize - 1), operation=np.right_shift)


@op("ADD_N")
def add_n(site: Site, *terms: Array) -> Array:
    only_unquantised(site)
    return functools.reduce(lambda a, b: site.call(binary, a, b, operation=np.add), terms)


@op(*_COMPARISONS)
def compare(site: Site, a: Array, b: Array) -> Array:
    if quantised(site) and a.itemsize <= 2:
        operands = zip((a, b), map(grid, site.inputs), strict=True)
        if a.itemsize == 2 and site.node.op not in ("EQUAL", "NOT_EQUAL"):
            a, b = (source.steps(x) * float(source.scale) for x, source in operands)
        else:  # LiteRT compares real values rounded to 1 / 256
            a, b = (site.call(align, x, grid=source, unit=1.0, headroom=8) for x, source in operands)
    return site.call(binary, a, b, operation=_COMPARISONS[site.node.op])


@op("SELECT", "SELECT_V2")
def select(site: Site, condition: Array, a: Array, b: Array) -> Array:
    """In SELECT, a vector of conditions picks whole entries of the first axis."""
    if site.node.op == "SELECT" and condition.ndim == 1 and a.ndim > 1:
        condition = condition.reshape(-1, *[1] * (a.ndim - 1))
    check_size(np.broadcast(condition, a, b).shape, a.itemsize, "A selection")
    return np.where(condition, a, b)


@op(*_UNARY)
def plain_unary(site: Site, x: Array) -> Array:
    only_unquantised(site)
    return site.call(unary, x, operation=_UNARY[site.node.op])


@op("ROUND")
def round_(site: Site, x: Array) -> Array:
    only_unquantised(site)
    return site.call(round_to_integer, x, ties="even")


@op("REAL", "IMAG")
def part(site: Site, x: Array) -> Array:
    return x.real if site.node.op == "REAL" else x.imag


@op("ABS")
def absolute(site: Site, x: Array) -> Array:
    return tabled(site, x, on_levels.absolute) if quantised(site) else site.call(unary, x, operation=np.absolute)


@op("EXP")
def exp(site: Site, x: Array) -> Array:
    return tabled(site, x, sampled, on_levels.exp) if quantised(site) else site.call(unary, x, operation=np.exp)


@op("LOG")
def log(site: Site, x: Array) -> Array:
    return tabled(site, x, on_levels.log) if quantised(site) else site.call(unary, x, operation=np.log)


@op("SQRT")
def sqrt(site: Site, x: Array) -> Array:
    if not quantised(site):
        return site.call(unary, x, operation=np.sqrt)
    return tabled(site, _not_negative(site, x), on_levels.square_root)


@op("RSQRT")
def rsqrt(site: Site, x: Array) -> Array:
    if not quantised(site):
        return 1 / site.call(unary, x, operation=np.sqrt)
    return tabled(site, _not_negative(site, x), on_levels.reciprocal_root)


def _not_negative(site: Site, x: Array) -> Array:
    """A quantised tensor has no NaN to stand for the root of a negative number."""
    if x.size and x.min() < grid(site.inputs[0]).zero:
        raise InputError("it takes the root of a negative quantised value. Check the inputs' range")
    return x
