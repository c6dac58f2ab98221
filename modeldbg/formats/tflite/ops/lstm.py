"""The LSTM ops: one step, a sequence, or a sequence both ways."""

from functools import partial

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import quantised
from modeldbg.formats.tflite.ops.lstm_cells import CANDIDATE, FORGET, INPUT, OUTPUT, FloatCell, IntegerCell, Places
from modeldbg.formats.tflite.ops.state import CellActivation, Operands, both_ways, over_sequence, unroll
from modeldbg.graph import Array, Value

op = OpTable()


def _run(maths: FloatCell, reverse: bool, x: Array) -> Array:
    operands, places = maths.operands, maths.places
    driven = np.stack([maths.drive(x, gate) for gate in maths.gates], 1)
    cells, outputs = operands[places.weights + 4 + OUTPUT].shape
    hidden, cell = (
        operands.recall(places.state, x.shape[1], outputs),
        operands.recall(places.state + 1, x.shape[1], cells),
    )

    def step(time: int) -> Array:
        nonlocal hidden, cell
        totals = dict(zip(maths.gates, maths.recur(driven[time], hidden), strict=True))
        opened = {gate: maths.gate(gate, total, cell) for gate, total in totals.items() if gate != OUTPUT}
        cell = maths.remember(cell, opened.get(INPUT), opened[FORGET], opened[CANDIDATE])
        hidden = maths.show(cell, maths.gate(OUTPUT, totals[OUTPUT], cell))
        return hidden

    sequence = unroll(step, len(x), reverse)
    operands.keep(places.state, hidden)
    operands.keep(places.state + 1, cell)
    return sequence


@op("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    site: Site,
    *inputs: Value,
    fused_activation_function: CellActivation = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,
    kernel_type: str = "FULL",
    diagonal_recurrent_tensors: int = 0,
    intermediates: tuple[str, ...] = (),
) -> Array:
    if kernel_type != "FULL" or diagonal_recurrent_tensors:
        raise Unsupported("the BASIC kernel and diagonal recurrent weights are not implemented")
    operands, kind = Operands(site, inputs, asymmetric_quantize_inputs), IntegerCell if quantised(site) else FloatCell
    maths = kind(operands, Places(1, 18, 20), fused_activation_function, cell_clip, proj_clip)
    return over_sequence(partial(_run, maths, False), inputs[0], time_major or site.node.op == "LSTM")


@op("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    site: Site,
    *inputs: Value,
    fused_activation_function: CellActivation = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    merge_outputs: bool = False,
    time_major: bool = True,
    asymmetric_quantize_inputs: bool = False,
) -> tuple[Array, ...]:
    operands = Operands(site, inputs, asymmetric_quantize_inputs)
    operands.refuse(39, "auxiliary input")

    def one_way(places: Places, reverse: bool) -> Array:
        maths = FloatCell(operands, places, fused_activation_function, cell_clip, proj_clip)
        return over_sequence(partial(_run, maths, reverse), inputs[0], time_major)

    no_norms = len(inputs)
    return both_ways(one_way(Places(1, 35, no_norms), False), one_way(Places(18, 37, no_norms), True), merge_outputs)
