"""What can be said of any kernel call or any node, without knowing its maths."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from modeldbg.analysis.element.stage import Index, Rows, Stage, at, number, params, place
from modeldbg.errors import ModeldbgError
from modeldbg.formats.binding import Call
from modeldbg.graph import Array, Node, Tensor, Value
from modeldbg.kernels.accumulate import NO_CLAMP
from modeldbg.text import shorten

# Kernels whose result at an index depends only on what broadcasts to that index.
POINTWISE = frozenset((
    "binary", "unary", "divide", "modulo", "round_to_integer", "narrow", "sigmoid", "erf", "gelu", "softplus",
    "hard_sigmoid", "hard_swish", "elu", "prelu", "clip", "batch_norm", "quantise", "dequantise",
    "requantise", "align", "divide_levels", "divide_sums", "map_levels",
))  # fmt: skip


def any_call(call: Call, index: Index, result: Array) -> list[Stage]:
    given = params(call)
    operation = given.pop("operation", None) or given.pop("function", None) or call.kernel
    rows: Rows = []
    for name, value in [*zip(inspect.signature(call.kernel).parameters, call.args, strict=False), *given.items()]:
        if not isinstance(value, np.ndarray | np.generic):
            rows += _setting(name, value)
        elif call.name in POINTWISE or value.size == 1:
            rows.append((name, number(at(value, index, given.get("axis")))))
        else:
            rows.append((name, f"a tensor of shape {place(value.shape)}"))
    title = operation.__name__.strip("_").replace("_", " ").capitalize()
    return [Stage(title, [*rows, ("Gives", number(result[index]))])]


def _setting(name: str, value: Any) -> Rows:
    if value is None or (isinstance(value, tuple) and value in ((), NO_CLAMP)):
        return []
    if hasattr(value, "scale"):
        return [(name, f"scale {number(value.scale)}, zero point {value.zero}")]
    return [(name, number(value) if isinstance(value, float) else shorten(str(getattr(value, "__name__", value))))]


def stored_value(tensor: Tensor, value: Array, index: Index) -> str:
    """An element, with the real number that it stands for if it is quantised."""
    text = number(at(value, index))
    if not tensor.quantisation or value.dtype.kind == "f":
        return text
    quantisation = tensor.quantisation
    parts = (quantisation.spread(part, value.shape) for part in (quantisation.scale, quantisation.zero_point))
    scale, zero_point = (at(part, index) for part in parts)
    real = (int(at(value, index)) - int(zero_point)) * scale
    steps = f"({text} {'+' if zero_point < 0 else '-'} {abs(int(zero_point))})" if zero_point else text
    return f"{text}, which stands for {steps} x {number(scale)} = {number(real)}"


def operands(node: Node, inputs: Sequence[tuple[Tensor, Value]], shape: Sequence[int], index: Index) -> Stage:
    """Each input: its value at this index where the op works element by element, and otherwise its shape."""
    pointwise = node.family in ("elementwise", "activation", "quantise")
    rows: Rows = []
    for tensor, value in inputs:
        if not isinstance(value, np.ndarray):
            text = "not a tensor"
        elif value.size == 1 or (pointwise and value.shape == shape):
            text = stored_value(tensor, value, index)
        elif value.size <= 8 and value.dtype.kind in "iu" and not tensor.quantisation:
            text = str(value.tolist())
        else:
            text = f"{value.dtype} of shape {place(value.shape)}"
        rows.append((shorten(tensor.key), text))
    return Stage("Inputs", rows)


def origins(
    inputs: Sequence[tuple[Tensor, Value]], output: Array, index: Index, run_with: Callable[[str, Array], Array]
) -> Iterator[Stage]:
    """Where a copied value came from, found by running the op on an input whose elements are their own places."""
    for tensor, value in inputs:
        if not isinstance(value, np.ndarray) or value.dtype != output.dtype:
            continue
        places = np.arange(value.size, dtype=np.int64 if value.dtype.kind in "iu" else np.float64).reshape(value.shape)
        try:
            # Two runs tell a copied place from a constant that happens to look like one.
            first, second = (float(run_with(tensor.key, places + offset)[index]) for offset in (0, 1))
        except (ModeldbgError, IndexError, ValueError):
            continue
        if second == first + 1 and 0 <= first < value.size:
            source = tuple(map(int, np.unravel_index(int(first), value.shape)))
            if number(value[source]) == number(output[index]):
                yield Stage("Copied from", [("Tensor", shorten(tensor.key)), ("At", place(source))])
