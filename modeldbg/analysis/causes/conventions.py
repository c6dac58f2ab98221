"""Hypotheses about the conventions that kernels take as parameters. They serve every format alike."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis, on_call, with_arg, with_input, with_params
from modeldbg.formats.binding import Call, choices
from modeldbg.graph import Array
from modeldbg.kernels.norm import moments

_DIVISORS = {
    "real_cells": "counts only real cells in the divisor",
    "padded_cells": "counts padding in the divisor",
    "whole_kernel": "counts the whole kernel in the divisor, overhang and padding included",
    "leading_pads": "counts only the leading padding in the divisor",
}
_WORDING = {
    "coordinates": "uses {new} coordinates in place of {old}",
    "coordinate_type": "computes source coordinates in {new}, where rounding tips a tie and picks another pixel",
    "nearest": "picks the nearest pixel by {new} in place of {old}",
    "method": "interpolates by {new} in place of {old}",
    "padding": "puts the odd cell of padding at the other end",
    "transpose_a": "transposes its left (first) operand the wrong way",
    "transpose_b": "transposes its right (second) operand the wrong way",
    "channels_last": "takes the wrong axis for the channels",
    "form": "uses the {new} form in place of {old}",
    "integer": "rounds the quotient by {new} in place of {old}",
    "sign": "gives the remainder the sign of the {new}",
}
_BUILT_IN = {"epsilon": (0.0, 1e-12, 1e-6, 1e-5, 1e-3), "cubic_coefficient": (-0.5, -0.75)}
_SPREADS: dict[str, Callable[[Array, int, float], Array]] = {
    "divides its variance by n - 1, not n": lambda variance, n, epsilon: np.sqrt(variance * n / (n - 1) + epsilon),
    "adds epsilon after the square root": lambda variance, n, epsilon: np.sqrt(variance) + epsilon,
}
_ADVICE = {
    "resize": "Export the resize with a convention that the runtime implements, or use one that honours this.",
    "average_pool": "Pad explicitly before the pool, so that every window is whole.",
}


def listed(case: Case) -> Iterator[Hypothesis]:
    """Each other value of each convention of the kernels that the node calls; then, rarely, two at once."""
    for name, call in {call.name: call for call in case.calls}.items():
        options = {param: found for param in choices(call.kernel) if (found := _alternatives(call, param))}
        for params in (*combinations(options, 1), *combinations(options, 2)):
            for values in product(*(options[param] for param in params)):
                changes = dict(zip(params, values, strict=True))
                description = ", and ".join(_describe(call, param, value) for param, value in changes.items())
                kind = name.removesuffix("_levels")  # a kernel's quantised form has the same causes
                variant, advice = with_params(name, **changes), _ADVICE.get(kind, "")
                yield Hypothesis(f"{kind}.{params[0]}", description, variant, advice, rare=len(params) > 1)


def _alternatives(call: Call, param: str) -> list[Any]:
    current = call.get(param)
    if param == "rounding" or not isinstance(current, str | int | np.bool_):
        return []
    return [value for value in choices(call.kernel)[param] if isinstance(value, str | bool) and value != current]


def _describe(call: Call, param: str, value: Any) -> str:
    if param == "divisor":
        return _DIVISORS[value]
    if param == "border":
        return "counts padding as zeros" if value == "zero" else "ignores the padding, as if it were -infinity"
    if param in _WORDING:
        return _WORDING[param].format(new=value, old=call.get(param))
    if isinstance(value, bool):
        return f"{'applies' if value else 'ignores'} {param}"
    return f"uses {param} {value} in place of {call.get(param)}"


def fused_parts(case: Case) -> Iterator[Hypothesis]:
    """A bias or an activation that was folded into the node, and is lost or mishandled."""
    for name, call in {call.name: call for call in case.calls}.items():
        if call.params.get("clamp") is not None and any(np.isfinite(call.params["clamp"])):
            low, high = call.params["clamp"]
            free = (None, None) if name == "requantise" else (-np.inf, np.inf)
            advice = "Keep the activation as a node of its own."
            dropped = with_params(name, clamp=None if name == "requantise" else free)
            if name == "requantise" or np.isinf(call.get("clamp")).any() or (low, high) in ((0, 6), (-1, 1)):
                yield Hypothesis("activation.dropped", "drops its fused activation (the ReLU clamp)", dropped, advice)
            if name != "requantise" and np.isfinite(high):
                description = "applies only the lower limit of its activation, as plain ReLU does"
                yield Hypothesis("activation.upper", description, with_params(name, clamp=(low, np.inf)), advice)
        place = {"conv": 2, "conv_transpose": 2, "matmul": 2, "layer_norm": 2, "batch_norm": 2, "requantise": 1}.get(
            name
        )
        if place is not None and len(call.args) > place and call.args[place] is not None:
            advice = "Keep the bias as an add of its own."
            yield Hypothesis("bias.dropped", "loses its bias", with_arg(name, place, np.zeros_like), advice)
            yield Hypothesis("bias.twice", "adds its bias twice", with_arg(name, place, lambda b: b * 2), rare=True)


def constants(case: Case) -> Iterator[Hypothesis]:
    """A number that a runtime has built in, and the other ways to define a norm's spread."""
    for name, call in {call.name: call for call in case.calls}.items():
        for param in _BUILT_IN.keys() & call.params.keys():
            for value in _BUILT_IN[param]:
                variant = with_params(name, **{param: value})
                yield Hypothesis(f"{name}.{param}", f"always uses {value:g} for {param}", variant, rare=True)
        for description, spread in _SPREADS.items() if name == "layer_norm" else ():
            yield Hypothesis("layer_norm.variance", description, on_call(name, partial(_normalised, spread)), rare=True)


def _normalised(spread: Callable[[Array, int, float], Array], call: Call) -> Array:
    x, (scale, bias) = call.args[0], (*call.args[1:], None, None)[:2]
    deviation, _, variance = moments(x, call.get("axes"), call.get("centre"))
    y = deviation / spread(variance, x.size // variance.size, call.get("epsilon"))
    return y * (1 if scale is None else scale) + (0 if bias is None else bias)


def axes(case: Case) -> Iterator[Hypothesis]:
    """A softmax or norm over other axes, and a per-channel operand laid along another axis."""
    for call in case.calls:
        if case.node.family == "norm" and "axes" in call.params:
            rank = call.args[0].ndim
            for over in (*((axis,) for axis in range(rank)), *(tuple(range(axis, rank)) for axis in range(rank - 1))):
                description = f"normalises over axes {list(over)}"
                yield Hypothesis(f"{call.name}.axes", description, with_params(call.name, axes=over))
    if case.node.family in ("elementwise", "activation") and len(case.inputs) == 2:
        for place in (0, 1):
            small, big = case.inputs[place], case.inputs[1 - place]
            if isinstance(small, np.ndarray) and small.size > 1 and small.size in small.shape and np.ndim(big) > 1:
                for axis in (axis for axis, size in enumerate(big.shape) if size == small.size):
                    shape = (-1, *[1] * (big.ndim - axis - 1))
                    variant = with_input(place, lambda x, shape=shape: x.reshape(shape))  # type: ignore[misc]
                    yield Hypothesis("broadcast.axis", f"broadcasts its input {place} along axis {axis}", variant)


def indices(case: Case) -> Iterator[Hypothesis]:
    """Negative indices that are not wrapped around."""
    for call in case.calls:
        if call.name in ("gather", "gather_nd") and (call.args[1] < 0).any():
            advice = "Add the axis's length to negative indices before the op."
            variant = with_arg(call.name, 1, lambda index: np.maximum(index, 0))
            yield Hypothesis("gather.negative", "reads entry 0 for a negative index", variant, advice)
            if call.name == "gather":
                variant = on_call("gather", _zero_where_negative)
                yield Hypothesis("gather.negative", "gives zeros for a negative index", variant, advice)


def _zero_where_negative(call: Call) -> Array:
    x, index = call.args
    trailing = x.ndim - 1 - call.get("axis") % x.ndim
    return np.where(index.reshape(index.shape + (1,) * trailing) < 0, x.dtype.type(0), call.run())
