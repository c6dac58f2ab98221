"""Simple recurrent layers and SVDF. Their state is in variable tensors, which they update."""

from functools import partial

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import grid, quantised, to_output
from modeldbg.formats.tflite.ops.state import CellActivation, Operands, activate, both_ways, over_sequence, unroll
from modeldbg.graph import Array, Value
from modeldbg.kernels.quantised.requantise import requantise

op = OpTable()


def _rnn(operands: Operands, first: int, activation: CellActivation, reverse: bool, x: Array) -> Array:
    """From `first` on, the inputs are the weights, the recurrent weights, the bias and the state."""
    if quantised(operands.site):
        raise Unsupported("it is not implemented for quantised activations")
    driven = operands.times(x, first, operands[first + 2])
    hidden = operands.recall(first + 3, *driven.shape[1:])

    def step(time: int) -> Array:
        nonlocal hidden
        hidden = activate(driven[time] + operands.times(hidden, first + 1), activation)
        return hidden

    sequence = unroll(step, len(x), reverse)
    operands.keep(first + 3, hidden)
    return sequence


@op("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    site: Site,
    *inputs: Value,
    fused_activation_function: CellActivation = "NONE",
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    operands = Operands(site, inputs, asymmetric_quantize_inputs)
    return over_sequence(partial(_rnn, operands, 1, fused_activation_function, False), inputs[0], time_major)


@op("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    site: Site,
    *inputs: Value,
    fused_activation_function: CellActivation = "NONE",
    time_major: bool = False,
    merge_outputs: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> tuple[Array, ...]:
    operands = Operands(site, inputs, asymmetric_quantize_inputs)
    operands.refuse(9, "auxiliary input")
    forward, backward = (
        over_sequence(partial(_rnn, operands, first, fused_activation_function, first == 5), inputs[0], time_major)
        for first in (1, 5)
    )
    return both_ways(forward, backward, merge_outputs)


@op("SVDF")
def svdf(
    site: Site,
    *inputs: Value,
    rank: int = 1,
    fused_activation_function: CellActivation = "NONE",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    """Each filter's response joins its memory, which is weighed over time; `rank` filters add up to one output."""
    operands = Operands(site, inputs, asymmetric_quantize_inputs)
    x, _, over_time, bias, _ = inputs
    memory = operands.recall(4, len(x), *over_time.shape)
    if quantised(site):
        source, weights, kept = (grid(site.inputs[place]) for place in (0, 1, 4))
        multiplier = kept.ratio(source.scale, weights.scale)
        sums = operands.sums(x, source.zero, 1)
        newest = site.call(requantise, sums, multiplier=multiplier, zero_point=kept.zero, dtype=kept.dtype)
    else:
        newest = operands.times(x, 1)
    memory = np.concatenate([memory[..., 1:], newest[..., None]], -1)
    operands.keep(4, memory.reshape(len(x), -1))
    if quantised(site):
        # LiteRT's integer kernel ignores the activation, which converters fold into the output's range.
        sums = (kept.steps(memory) * over_time).reshape(len(x), len(over_time) // rank, -1).sum(-1)
        return to_output(site, sums, grid(site.outputs[0]).ratio(kept.scale, grid(site.inputs[2]).scale), bias=bias)
    total = (memory * operands.real(2)).reshape(len(x), len(over_time) // rank, -1).sum(-1)
    return activate(total if bias is None else total + bias, fused_activation_function)
