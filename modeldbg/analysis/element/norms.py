"""One output of a softmax or a layer normalisation: the statistics of its slice, and its own part in them."""

import numpy as np

from modeldbg.analysis.element.stage import Index, Stage, argument, at, number, place
from modeldbg.formats.binding import Call
from modeldbg.graph import Array
from modeldbg.kernels.norm import below_peak, moments
from modeldbg.kernels.reduce import total


def _slice(call: Call, index: Index) -> tuple[Array, tuple[str, str]]:
    """The values that are normalised together with element `index`, and a row that says so."""
    x = call.args[0]
    axes = sorted(axis % x.ndim for axis in call.get("axes"))
    part = x[tuple(slice(None) if axis in axes else slice(i, i + 1) for axis, i in enumerate(index))]
    return part, ("Over", f"{part.size:,} values along axes {place(axes)}")


def softmax(call: Call, index: Index) -> list[Stage]:
    (x, over), axes, beta = _slice(call, index), call.get("axes"), call.params.get("beta", 1.0)
    lowered = below_peak(x * float(beta), axes)
    own, denominator = at(lowered, index), at(total(np.exp(lowered), axes), index)
    rows = [over, ("Input", number(at(x, index))), ("Largest input", number(x.max()))]
    rows += [("Beta", number(beta))] if beta != 1 else []
    rows += [("Less the largest", number(own)), ("Exponential", number(np.exp(own)))]
    rows.append(("Sum of exponentials", number(denominator)))
    if call.name == "softmax":
        return [Stage("Softmax", [*rows, ("Share", number(np.exp(own) / denominator))])]
    return [Stage("Softmax", [*rows, ("Logarithm of the share", number(own - np.log(denominator)))])]


def layer_norm(call: Call, index: Index) -> list[Stage]:
    (x, over), centre, epsilon = _slice(call, index), call.get("centre"), call.get("epsilon")
    deviation, mean, variance = (at(part, index) for part in moments(x, call.get("axes"), centre))
    value = deviation / np.sqrt(variance + float(epsilon))
    rows = [over, ("Input", number(at(x, index)))]
    rows += [("Mean", number(mean)), ("Variance", number(variance))] if centre else [("Mean square", number(variance))]
    rows += [("Epsilon", number(epsilon)), ("Normalised", number(value))]
    for position, name, operation in ((1, "scale", np.multiply), (2, "bias", np.add)):
        if (values := argument(call, position, name)) is not None:
            value = operation(value, at(values, index))
            rows += [(name.capitalize(), number(at(values, index))), (f"With {name}", number(value))]
    return [Stage("Normalise", rows)]
