"""The constants of one half of a span, as stored and as a converter would fold them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from modeldbg.analysis.pairs.side import Side, store
from modeldbg.analysis.pairs.span import Part
from modeldbg.graph import Array, Node, overlay
from modeldbg.graph.structure import WEIGHTED, plain_name
from modeldbg.interpreter import replay

Kind = Literal["weights", "bias", "constant"]
_MOST_CONSTANTS = 12
_AFFINE = ("add", "sub", "mul", "div", "batchnormalization")


@dataclass(frozen=True, eq=False)
class Constant:
    side: Side
    node: Node
    key: str | None  # None for a folded one, which the file does not hold
    kind: Kind
    real: Array

    def replaced(self, real: Array) -> dict[str, Array]:
        """What to give a replay, so that it has other values."""
        assert self.key is not None
        return {self.key: store(real, self.side.graph.tensors[self.key], self.side.constant(self.key).dtype)}


def constants(part: Part) -> list[Constant]:
    """Those that are real numbers."""
    stored = list(islice(_stored(part), _MOST_CONSTANTS))
    return [
        *stored,
        *(folded for weights in stored if weights.kind == "weights" for folded in _folded(weights, stored)),
    ]


def _stored(part: Part) -> Iterator[Constant]:
    side = part.side
    readers = {key: n for n in part.nodes if n.family != "quantise" for key in n.reads if side.is_constant(key)}
    for key, node in readers.items():
        real = side.graph.tensors[key].real(np.asarray(side.constant(key)))
        if real.dtype.kind == "f" and real.size and key in node.inputs:
            is_bias = node.inputs.index(key) > 1 and real.size in (1, *real.shape)
            kind: Kind = "constant" if node.family not in WEIGHTED else "bias" if is_bias else "weights"
            yield Constant(side, node, key, kind, real.astype(np.float32))


def _folded(weights: Constant, stored: list[Constant]) -> Iterator[Constant]:
    """A layer's weights and bias with the BatchNorm, or the multiplies and adds, that follow it folded in."""
    side, layer = weights.side, weights.node
    start = end = layer.writes[0]
    nodes, with_constants = [], {constant.node for constant in stored}
    while (after := side.follower(end)) and (node := side.graph.producer[after]) in with_constants:
        if plain_name(node) not in _AFFINE or sum(map(side.is_real, node.reads)) > 1 or after in side.coarse:
            break
        nodes.append(node)
        end = after
    if not nodes or start in side.coarse:
        return
    shift, at_one = (
        replay(side.plan, nodes, overlay({start: np.full_like(side.values[start], level)}, side.values))[end]
        for level in (0, 1)
    )
    varying = [axis for axis in range(shift.ndim) if np.ptp(shift, axis).any() or np.ptp(at_one, axis).any()]
    if len(varying) > 1:
        return
    line = tuple(slice(None) if axis in varying else 0 for axis in range(shift.ndim))
    scale, shift = np.atleast_1d((at_one - shift)[line]), np.atleast_1d(shift[line])
    bias = next((c.real.ravel() for c in stored if c.node is layer and c.kind == "bias"), np.zeros(1, np.float32))
    if 1 in (bias.size, scale.size) or bias.size == scale.size:
        yield Constant(side, layer, None, "bias", bias * scale + shift)
    # Which axis has the output channels depends on the op, and a wrong guess proves nothing.
    for axis in [axis for axis, size in enumerate(weights.real.shape) if size == scale.size] if varying else [0]:
        scaled = np.moveaxis(np.moveaxis(weights.real, axis, -1) * scale, -1, axis)
        yield Constant(side, layer, None, "weights", scaled)
