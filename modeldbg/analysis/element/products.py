"""One output of a convolution or matrix product: its terms, their sum, and the way back to a quantised type."""

from collections.abc import Callable
from typing import Any

import numpy as np

from modeldbg.analysis.element.stage import MOST_ROWS, Index, Rows, Stage, argument, at, number, params, place
from modeldbg.formats.binding import Call
from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.accumulate import NO_CLAMP
from modeldbg.kernels.matmul import operands
from modeldbg.kernels.quantised.fixed_point import split_multiplier
from modeldbg.kernels.window import slides, transposed_slides

_PLACEMENT = ("strides", "dilations", "padding", "channels_last")
_ROUNDINGS = {
    "double": "twice: to 31 fractional bits, then to an integer with ties away from zero",
    "double_ties_up": "twice: to 31 fractional bits, then to an integer with ties upwards",
    "single": "once, with ties upwards",
    "float32": "in float32, with ties to even",
    "float64": "in float64, with ties away from zero",
}


def convolution(call: Call, index: Index) -> list[Stage]:
    x, weights = call.args[:2]
    last, groups = call.get("channels_last"), call.get("groups")
    channel, position = (index[-1], index[1:-1]) if last else (index[1], index[2:])
    if call.name == "conv":
        travel = slides(x.shape, weights.shape[2:], **params(call, *_PLACEMENT))
        cells = [slide.cells_of_stop(stop) for slide, stop in zip(travel, position, strict=True)]
        first, filters = channel // (len(weights) // groups) * weights.shape[1], weights[channel]
    else:
        sizing = params(call, *_PLACEMENT, "output_size", "output_padding")
        travel = transposed_slides(x.shape, weights.shape[2:], **sizing)
        cells = [slide.stops_over_cell(cell) for slide, cell in zip(travel, position, strict=True)]
        group, within = divmod(channel, weights.shape[1])
        first, filters = group * len(weights) // groups, np.split(weights, groups)[group][:, within]
    image = np.moveaxis(x[index[0]], -1, 0) if last else x[index[0]]
    taps = [np.flatnonzero((along >= 0) & (along < size)) for along, size in zip(cells, image.shape[1:], strict=True)]
    read = [first + np.arange(len(filters)), *(along[used] for along, used in zip(cells, taps, strict=True))]
    inputs, factors = image[np.ix_(*read)], filters[np.ix_(np.arange(len(filters)), *taps)]

    def labels(term: int) -> list[str]:
        where = np.unravel_index(term, inputs.shape)
        source = [along[part] for along, part in zip(read, where, strict=True)]
        tap = [used[part] for used, part in zip(taps, where[1:], strict=True)]
        return [place([index[0], *(source[1:] + source[:1] if last else source)]), place(tap)]

    window = [
        ("Kernel", " x ".join(str(slide.taps) for slide in travel)),
        ("Strides", place(slide.stride for slide in travel)),
        ("Dilations", place(slide.dilation for slide in travel)),
        ("Padding", ", ".join(f"{slide.before} before and {slide.after} after" for slide in travel)),
        ("Input channels", f"{first} to {first + len(filters) - 1}"),
        ("Terms that miss the input", str(filters.size - factors.size)),
    ]
    if x.dtype.kind in "iu":
        x_zero, weight_zero = at(call.get("zero_points")[0], index), at(call.get("zero_points")[1], (channel,), 0)
        window += [("Input zero point", number(x_zero)), ("Weight zero point", number(weight_zero))]
        inputs, factors = inputs.astype(np.int64) - int(x_zero), factors.astype(np.int64) - int(weight_zero)
    bias = argument(call, 2, "bias")
    bias = None if bias is None else at(bias, (channel,), 0)
    return [Stage("Window", window), _sum(call, inputs, factors, bias, ["input at", "tap"], labels)]


def matrix_product(call: Call, index: Index) -> list[Stage]:
    a, b = operands(*call.args[:2], **params(call, "transpose_a", "transpose_b", "zero_points"))
    bias = argument(call, 2, "bias")
    bias = None if bias is None else at(bias, index)
    if b.ndim == 1:
        b, index = b[:, None], (*index, 0)
    if a.ndim == 1:
        a, index = a[None], (*index[:-1], 0, index[-1])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    row = np.broadcast_to(a, batch + a.shape[-2:])[index[:-1]]
    column = np.broadcast_to(b, batch + b.shape[-2:]).mT[(*index[:-2], index[-1])]
    if call.get("zero_points") is not None:
        row, column = row.astype(np.int64), column.astype(np.int64)
    return [_sum(call, row, column, bias, ["k"], lambda term: [str(term)])]


def _sum(
    call: Call, inputs: Array, weights: Array, bias: Any, header: list[str], labels: Callable[[int], list[str]]
) -> Stage:
    exact = inputs.dtype.kind in "iu"
    inputs, weights = (part.astype(np.int64 if exact else np.float64).reshape(-1) for part in (inputs, weights))
    terms = inputs * weights
    shown, total = np.arange(len(terms)), terms.sum()
    rows: Rows = [("Terms", f"{len(terms):,}")]
    if len(terms) > MOST_ROWS:
        shown = np.argsort(-np.nan_to_num(np.abs(terms), nan=np.inf), kind="stable")[: MOST_ROWS // 2]
        rows = [("Terms", f"{len(terms):,}, of which the {len(shown)} largest are listed")]
        rows.append(("The rest add up to", number(np.delete(terms, shown).sum())))
    rows.append(("Accumulator" if exact else "Sum", number(total)))
    if bias is not None:
        total = total + bias
        rows += [("Bias", number(bias)), ("With bias", number(total))]
    if tuple(call.get("clamp")) != NO_CLAMP:
        rows += _clamped(total, *call.get("clamp"))
    centred = " - zero point" if exact else ""
    table = [[*labels(term), *(number(part[term]) for part in (inputs, weights, terms))] for term in shown.tolist()]
    return Stage("Multiply and add", rows, ([*header, f"input{centred}", f"weight{centred}", "product"], table))


def _clamped(value: Any, low: float, high: float) -> Rows:
    return [("Clamp", f"{number(low)} to {number(high)}"), ("Clamped", number(np.clip(value, low, high)))]


def requantisation(call: Call, index: Index) -> list[Stage]:
    given, bias = params(call), argument(call, 1, "bias")
    accumulator = int(call.args[0][index])
    bias = None if bias is None else int(at(bias, index, given["axis"]))
    multiplier, zero_point = (at(given[name], index, given["axis"]) for name in ("multiplier", "zero_point"))
    rows: Rows = [("Accumulator", str(accumulator))]
    if bias is not None:
        rows += [("Bias", str(bias)), ("With bias", str(accumulator + bias))]
    rows.append(("Multiplier", f"{float(multiplier):.12g}"))
    if given["divisor"] != 1:
        rows.append(("Divisor", str(given["divisor"])))
    elif not given["rounding"].startswith("float"):
        mantissa, exponent = split_multiplier(multiplier, given["multiplier_bits"])
        rows.append(("In fixed point", f"{mantissa} / 2^{given['multiplier_bits']}"))
        rows.append(("Shift", f"{abs(exponent)} bits {'left' if exponent > 0 else 'right'}"))
    # The kernel itself, on this one value, with nothing to add or clamp.
    bare = {"multiplier": multiplier, "axis": 0, "zero_point": 0, "dtype": np.int64, "clamp": None}
    level = call.kernel(np.array(accumulator), None if bias is None else np.array(bias), **given | bare).item()
    rows += [
        ("Scaled exactly", f"{(accumulator + (bias or 0)) * float(multiplier) / given['divisor']:.10g}"),
        ("Rounding", _ROUNDINGS.get(given["rounding"], given["rounding"])),
        ("Rounded", str(level)),
        ("Zero point", number(zero_point)),
        *_clamped(level + int(zero_point), *(given["clamp"] or integer_range(given["dtype"]))),
    ]
    return [Stage("Requantise", rows)]
