"""LSTM, GRU and RNN: this file unpacks their directions, layouts and activations for the kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Op, OpTable, Site, keywords
from modeldbg.formats.onnx.ops import activation, experimental
from modeldbg.graph import Array
from modeldbg.kernels import recurrent as kernels

op = OpTable()

_ACTIVATIONS: dict[str, Op] = {
    "sigmoid": activation.sigmoid,
    "tanh": lambda site, x: np.tanh(x),
    "relu": activation.relu,
    "affine": experimental.affine,
    "leakyrelu": activation.leaky_relu,
    "thresholdedrelu": activation.thresholded_relu,
    "scaledtanh": experimental.scaled_tanh,
    "hardsigmoid": activation.hard_sigmoid,
    "elu": activation.elu,
    "softsign": activation.softsign,
    "softplus": activation.softplus,
}
_USUAL_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}


@op(*_USUAL_ACTIVATIONS)
def recur(
    site: Site,
    x: Array,
    weights: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    cell: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] | None = None,
    clip: float = math.inf,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int | None = None,
    input_forget: bool = False,
    layout: bool = False,
    linear_before_reset: bool = False,
) -> tuple[Array, ...]:
    if layout:  # the batch comes first
        x, hidden, cell = (
            x.swapaxes(0, 1),
            *(None if state is None else state.swapaxes(0, 1) for state in (hidden, cell)),
        )
    usual = _USUAL_ACTIVATIONS[site.node.op]
    functions = _functions(site, activations or usual * 2, activation_alpha, activation_beta)
    results = []
    for way, reverse in enumerate((False, True) if direction == "bidirectional" else (direction == "reverse",)):
        own_bias, own_hidden, own_cell, own_peepholes = (
            None if a is None else a[way] for a in (bias, hidden, cell, peepholes)
        )
        arrays: tuple[Any, ...] = (x, weights[way], recurrence[way], own_bias, lengths, own_hidden)
        params = {"activations": functions[way * len(usual) :][: len(usual)], "clip": clip, "reverse": reverse}
        if site.node.op == "LSTM":
            kernel: Any = kernels.lstm
            arrays, params = (*arrays, own_cell, own_peepholes), params | {"coupled": bool(input_forget)}
        elif site.node.op == "GRU":
            kernel, params = kernels.gru, params | {"linear_before_reset": bool(linear_before_reset)}
        else:
            kernel = kernels.rnn
        results.append(site.call(kernel, *arrays, **params))
    sequence, *states = (np.stack(values) for values in zip(*results, strict=True))
    if layout:
        return sequence.transpose(2, 1, 0, 3), *(state.swapaxes(0, 1) for state in states)
    return sequence.swapaxes(0, 1), *states


def _functions(
    site: Site, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> tuple[Callable[[Array], Array], ...]:
    """Each activation that has an alpha or a beta takes the next one from its list."""
    unused = {"alpha": list(alphas), "beta": list(betas)}
    unwatched = replace(site, hook=None)  # they run inside a kernel
    functions = []
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise Unsupported(f"its activation {name!r} is not implemented")
        function = _ACTIVATIONS[name.lower()]
        taken = {key: unused[key].pop(0) for key in keywords(function) if unused[key]}
        functions.append(partial(function, unwatched, **taken))
    return tuple(functions)
