"""What the recurrent ops share: variable tensors, the walk through time, and products with weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Site
from modeldbg.formats.tflite.ops.common import grid, quantised, real_range
from modeldbg.formats.tflite.ops.weighted import on_the_fly, real_weights
from modeldbg.graph import Array, Tensor, Value
from modeldbg.kernels.matmul import matmul
from modeldbg.kernels.quantised.hybrid import quantise_on_the_fly
from modeldbg.limits import check_size

CellActivation: TypeAlias = Literal["NONE", "TANH", "RELU", "RELU_N1_TO_1", "RELU6"]


def activate(x: Array, activation: CellActivation) -> Array:
    return np.tanh(x) if activation == "TANH" else x.clip(*real_range(activation))


@dataclass(frozen=True)
class Operands:
    """A node's many inputs, by position. Those left out, or past the end, are None."""

    site: Site
    values: Sequence[Value]
    asymmetric: bool = False

    def __getitem__(self, place: int) -> Value:
        return self.values[place] if place < len(self.values) else None

    def tensor(self, place: int) -> Tensor:
        tensor = self.site.inputs[place]
        assert tensor is not None
        return tensor

    def real(self, place: int) -> Value:
        return None if self[place] is None else real_weights(self.tensor(place), self[place])

    def times(self, x: Array, place: int, bias: Array | None = None) -> Array:
        """Float rows times the [out, in] weights at `place`, which may be hybrid."""
        return self.times_each(x, [place], bias)[0]

    def times_each(self, x: Array, places: Sequence[int], bias: Array | None = None) -> list[Array]:
        if quantised(self.site, places[0]):
            x = self.site.call(quantise_on_the_fly, x, axes=(-1,), rounding=on_the_fly(self.asymmetric))
        return [self.site.call(matmul, x, self.real(place), bias, transpose_b=True) for place in places]

    def sums(self, x: Array, zero: int, place: int) -> Array:
        """Stored rows, less `zero`, times the weights at `place`, exactly."""
        return self.site.call(matmul, x, self[place], transpose_b=True, zero_points=(zero, 0))

    def recall(self, place: int, *shape: int) -> Array:
        """A variable: as given, as the last run left it, or else zero."""
        tensor = self.tensor(place)
        value = self.site.state.get(self._name(place)) if self[place] is None else self[place]
        if value is None:
            check_size(shape, 4, "A recurrent state")
            return np.full(shape, grid(tensor).zero if tensor.dtype == np.int8 else 0, tensor.dtype)
        if value.dtype != tensor.dtype:  # the node last ran in its other form, float or quantised
            stored = self.site.graph.tensors[tensor.key]
            value = tensor.quantisation.quantise(value, tensor.dtype) if tensor.quantisation else stored.real(value)
        return value.reshape(shape)

    def keep(self, place: int, value: Array) -> None:
        self.site.state[self._name(place)] = value

    def _name(self, place: int) -> str:
        return f"variable {self.site.graph.index}/{self.tensor(place).key}"

    def refuse(self, place: int, what: str) -> None:
        if self[place] is not None and self[place].size:
            raise Unsupported(f"its {what} is not implemented")


def unroll(step: Callable[[int], Array], steps: int, reverse: bool) -> Array:
    """The results of `step` for each time, in time's order, whichever way it is walked."""
    direction = -1 if reverse else 1
    return np.stack([step(time) for time in range(steps)[::direction]][::direction])


def over_sequence(run: Callable[[Array], Array], x: Array, time_major: bool) -> Array:
    """Apply `run`, which takes and gives [time, batch, features], to a sequence in either layout or to one step."""
    if x.ndim == 2:
        return run(x[None])[0]
    return run(x) if time_major else np.ascontiguousarray(run(x.swapaxes(0, 1)).swapaxes(0, 1))


def both_ways(forward: Array, backward: Array, merge: bool) -> tuple[Array, ...]:
    return (np.concatenate([forward, backward], -1),) if merge else (forward, backward)
