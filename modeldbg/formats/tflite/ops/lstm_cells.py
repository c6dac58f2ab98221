"""The arithmetic of one LSTM step, in float (or hybrid) and in integers.

Gates are numbered in the order of their weights: input, forget, candidate, output.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.tflite.ops.common import grid
from modeldbg.formats.tflite.ops.state import CellActivation, Operands, activate
from modeldbg.graph import Array
from modeldbg.kernels.activation import sigmoid
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.norm import layer_norm
from modeldbg.kernels.quantised.fixed_point import saturate, shift_away, within
from modeldbg.kernels.quantised.functions import sigmoid_table, tanh_table
from modeldbg.kernels.quantised.norm import layer_norm_levels
from modeldbg.kernels.quantised.requantise import requantise

INPUT, FORGET, CANDIDATE, OUTPUT = range(4)
_PEEPHOLE = {INPUT: 8, FORGET: 9, OUTPUT: 10}


class Places(NamedTuple):
    """Where one direction's operands start among the node's inputs."""

    weights: int  # 4 for the input, 4 recurrent, 3 peepholes, 4 biases, then the projection and its bias
    state: int  # hidden, then cell
    norms: int  # 4 layer-norm scales


@dataclass
class FloatCell:
    operands: Operands
    places: Places
    activation: CellActivation
    cell_clip: float
    projection_clip: float

    def has(self, offset: int) -> bool:
        return self.operands[self.places.weights + offset] is not None

    def peephole(self, gate: int) -> int | None:
        return self.places.weights + _PEEPHOLE[gate] if gate in _PEEPHOLE and self.has(_PEEPHOLE[gate]) else None

    def bias_and_norm(self, gate: int) -> tuple[Array, Array | None]:
        return self.operands[self.places.weights + 11 + gate], self.operands[self.places.norms + gate]

    @cached_property
    def gates(self) -> list[int]:
        """Without weights for the input gate, it is 1 less the forget gate."""
        return [gate for gate in (INPUT, FORGET, CANDIDATE, OUTPUT) if self.has(gate)]

    def drive(self, x: Array, gate: int) -> Array:
        """What the whole sequence adds to a gate. With layer norm, the bias comes after it."""
        bias, norm = self.bias_and_norm(gate)
        return self.operands.times(x, self.places.weights + gate, bias if norm is None else None)

    @cached_property
    def recurrent(self) -> list[int]:
        return [self.places.weights + 4 + gate for gate in self.gates]

    def recur(self, driven: Array, hidden: Array) -> Array:
        """Add the hidden state's share to all the gates, which lie along the first axis."""
        return driven + np.array(self.operands.times_each(hidden, self.recurrent))

    def gate(self, gate: int, total: Array, cell: Array) -> Array:
        if peephole := self.peephole(gate):
            total += self.operands.real(peephole) * cell
        bias, norm = self.bias_and_norm(gate)
        if norm is not None:
            total = self.operands.site.call(layer_norm, total, norm, bias, axes=(-1,), epsilon=1e-8)
        return activate(total, self.activation) if gate == CANDIDATE else sigmoid(total)

    def remember(self, cell: Array, let_in: Array | None, forget: Array, candidate: Array) -> Array:
        cell = forget * cell + (1 - forget if let_in is None else let_in) * candidate
        return _clipped(cell, self.cell_clip)

    def show(self, cell: Array, let_out: Array) -> Array:
        hidden, first = let_out * activate(cell, self.activation), self.places.weights
        if not self.has(15):
            return hidden
        return _clipped(self.operands.times(hidden, first + 15, self.operands[first + 16]), self.projection_clip)


@dataclass
class IntegerCell(FloatCell):
    """8-bit input and hidden state, with 16-bit gates and cell. Gates have 3 integer bits before their activation."""

    def __post_init__(self) -> None:
        site = self.operands.site
        inner = site.node.attributes.get("intermediates", ())
        if len(inner) != 5 or self.activation != "TANH" or self.operands.tensor(0).dtype != np.int8:
            raise Unsupported("of the integer forms, only int8 with 5 intermediate tensors and TANH is implemented")
        self.inner = [site.graph.tensors[key].quantisation for key in inner]
        self.source, self.hidden = grid(site.inputs[0]), grid(site.inputs[self.places.state])
        self.cell_scale = grid(site.inputs[self.places.state + 1]).scale
        self.cell_power = round(math.log2(self.cell_scale))

    def _scale(self, place: int) -> np.float32:
        return grid(self.operands.tensor(place)).scale

    def _multiplier(self, gate: int, scale: np.float32) -> float:
        inner = self.inner[gate]
        return float(scale / (inner.scale[0] if inner and self.bias_and_norm(gate)[1] is not None else 2**-12))

    def _rescaled(self, sums: Array, multiplier: Array | float, bias: Array | None = None) -> Array:
        call = self.operands.site.call
        return call(requantise, sums, bias, multiplier=multiplier, zero_point=0, dtype=np.int64)

    def drive(self, x: Array, gate: int) -> Array:
        place, (bias, norm) = self.places.weights + gate, self.bias_and_norm(gate)
        sums, scale = self.operands.sums(x, self.source.zero, place), self._scale(place) * self.source.scale
        return saturate(self._rescaled(sums, self._multiplier(gate, scale), bias if norm is None else None), 16)

    @cached_property
    def _recurrent_multipliers(self) -> Array:
        scales = (self._scale(place) * self.hidden.scale for place in self.recurrent)
        return freeze(np.array(list(map(self._multiplier, self.gates, scales))).reshape(-1, 1, 1))

    def recur(self, driven: Array, hidden: Array) -> Array:
        sums = np.array([self.operands.sums(hidden, self.hidden.zero, place) for place in self.recurrent])
        return saturate(driven + self._rescaled(sums, self._recurrent_multipliers), 16)

    def gate(self, gate: int, total: Array, cell: Array) -> Array:
        if peephole := self.peephole(gate):
            seen, scale = self.operands[peephole] * cell.astype(np.int64), self._scale(peephole) * 2.0**self.cell_power
            total = saturate(total + self._rescaled(seen, self._multiplier(gate, scale)), 16)
        bias, norm = self.bias_and_norm(gate)
        if norm is not None:
            total = layer_norm_levels(total, norm, bias, scale=self._scale(self.places.norms + gate))
        return (tanh_table(3) if gate == CANDIDATE else sigmoid_table())[total]

    def remember(self, cell: Array, let_in: Array | None, forget: Array, candidate: Array) -> Array:
        added = shift_away((32767 - forget if let_in is None else let_in) * candidate, 30 + self.cell_power)
        total = saturate(shift_away(forget * cell, 15) + added, 16)
        return _clipped(total, min(int(np.float32(self.cell_clip) / self.cell_scale), 32767)).astype(np.int16)

    def show(self, cell: Array, let_out: Array) -> Array:
        inner, first, call = self.inner[4], self.places.weights, self.operands.site.call
        scale, zero = (inner.scale[0], int(inner.zero_point[0])) if inner else (self.hidden.scale, self.hidden.zero)
        zero = -zero if self.has(15) else zero  # LiteRT's sign before a projection, which moves where it saturates
        product = let_out * tanh_table(15 + self.cell_power)[cell]
        hidden = call(requantise, product, multiplier=float(2.0**-30 / scale), zero_point=zero, dtype=np.int8)
        if not self.has(15):
            return hidden
        multiplier = float(self._scale(first + 15) * scale / self.hidden.scale)
        sums, bias = self.operands.sums(hidden, zero, first + 15), self.operands[first + 16]
        projected = call(requantise, sums, bias, multiplier=multiplier, zero_point=self.hidden.zero, dtype=np.int8)
        return _clipped(projected, min(int(np.float32(self.projection_clip) / self.hidden.scale), 127))


def _clipped(x: Array, limit: float) -> Array:
    """A limit of zero means none."""
    return within(x, -limit, limit) if limit > 0 else x
