"""Recurrent layers, one direction at a time.

`x` is [time, batch, features]. `weights` [gates * size, features] and `recurrence` [gates * size, size] stack their
gates in `gate_order`. `bias` is that of the weights, then that of the recurrence. `clip` bounds what each gate's
activation is given. Each kernel gives the hidden state at every step, which is zero past a sequence's length, and then
its last states.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array

Activations: TypeAlias = Sequence[Callable[[Array], Array]]
States: TypeAlias = tuple[Array, ...]


def rnn(
    x: Array,
    weights: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    *,
    activations: Activations,
    clip: float = math.inf,
    reverse: bool = False,
) -> States:
    (activate,) = _clipped(activations, clip)
    driven = x @ weights.T + sum(_biases(bias, weights))
    return _unroll(
        lambda given, h: (activate(given + h @ recurrence.T),), driven, [hidden], recurrence, lengths, reverse
    )


def gru(
    x: Array,
    weights: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    *,
    activations: Activations,
    clip: float = math.inf,
    reverse: bool = False,
    linear_before_reset: bool = False,
    gate_order: Literal["zrh", "rzh"] = "zrh",
) -> States:
    """The gates are z (update), r (reset) and h (candidate). The reset applies before or after the recurrence."""
    gate, activate = _clipped(activations, clip)
    z, r, c = _gates("zrh", gate_order, recurrence)
    both = slice(c.start)
    own_bias, recurrent_bias = _biases(bias, weights)

    def step(given: Array, h: Array) -> States:
        fed_back = h @ recurrence.T + recurrent_bias
        opened = gate(given[:, both] + fed_back[:, both])
        if linear_before_reset:
            kept = opened[:, r] * fed_back[:, c]
        else:
            kept = (opened[:, r] * h) @ recurrence[c].T + recurrent_bias[c]
        return ((1 - opened[:, z]) * activate(given[:, c] + kept) + opened[:, z] * h,)

    return _unroll(step, x @ weights.T + own_bias, [hidden], recurrence, lengths, reverse)


def lstm(
    x: Array,
    weights: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    cell: Array | None = None,
    peepholes: Array | None = None,
    *,
    activations: Activations,
    clip: float = math.inf,
    reverse: bool = False,
    coupled: bool = False,
    gate_order: Literal["iofc", "ifco", "icfo", "ifoc"] = "iofc",
) -> States:
    """The gates are i (input), o (output), f (forget) and c (candidate). `coupled` makes f equal to 1 - i."""
    gate, activate = _clipped(activations[:2], clip)
    i, o, f, c = _gates("iofc", gate_order, recurrence)

    def step(given: Array, h: Array, memory: Array) -> States:
        total = given + h @ recurrence.T
        if peepholes is not None:  # always in the order i, o, f
            peep_i, peep_o, peep_f = peepholes.reshape(3, -1)
            total[:, i] += peep_i * memory
            total[:, f] += peep_f * memory
        opened = gate(total)
        memory = (1 - opened[:, i] if coupled else opened[:, f]) * memory + opened[:, i] * activate(total[:, c])
        shown = opened[:, o] if peepholes is None else gate(total[:, o] + peep_o * memory)
        return shown * activations[2](memory), memory

    return _unroll(step, x @ weights.T + sum(_biases(bias, weights)), [hidden, cell], recurrence, lengths, reverse)


def _clipped(activations: Activations, clip: float) -> Activations:
    if clip == math.inf:
        return activations
    return [lambda x, activate=activate: activate(x.clip(-clip, clip)) for activate in activations]


def _biases(bias: Array | None, weights: Array) -> Array:
    return np.zeros((2, len(weights)), weights.dtype) if bias is None else bias.reshape(2, len(weights))


def _gates(wanted: str, stored: str, recurrence: Array) -> list[slice]:
    size = recurrence.shape[1]
    return [slice(stored.index(gate) * size, (stored.index(gate) + 1) * size) for gate in wanted]


def _unroll(
    step: Callable[..., States],
    driven: Array,
    initial: Sequence[Array | None],
    recurrence: Array,
    lengths: Array | None,
    reverse: bool,
) -> States:
    """Apply `step` to each time's slice of `driven`, which is what the input adds to the gates."""
    steps, shape = len(driven), (driven.shape[1], recurrence.shape[1])
    if lengths is not None and ((lengths < 0) | (lengths > steps)).any():
        raise InputError(f"a sequence length is outside 0 to {steps}, the number of steps in the input")
    states = tuple(np.zeros(shape, driven.dtype) if state is None else state for state in initial)
    sequence = np.empty((steps, *shape), driven.dtype)
    for time in reversed(range(steps)) if reverse else range(steps):
        after = step(driven[time], *states)
        if lengths is None:
            states, sequence[time] = after, after[0]
        else:
            live = (time < lengths)[:, None]
            states = tuple(np.where(live, new, old) for new, old in zip(after, states, strict=True))
            sequence[time] = np.where(live, after[0], 0)
    if lengths is not None:  # an empty sequence has no last state
        states = tuple(np.where((lengths > 0)[:, None], state, 0) for state in states)
    return sequence, *states
