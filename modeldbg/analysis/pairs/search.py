"""Finding the tensor of the first model that a given array most resembles. Only a sample of elements is read."""

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from modeldbg.analysis.pairs.layouts import Batch, Layout, Shape, layouts
from modeldbg.analysis.pairs.side import LAYER, Side
from modeldbg.graph import Array, Tensor

EXACT = 2e-5  # a distance that float32 rounding explains
_REACH = 40  # tensors that are looked at after a matched one
FEWEST = 8  # elements; fewer can be roughly alike by chance


class Guess(NamedTuple):
    key: str
    layout: Layout
    distance: float  # the sample's error as a share of its spread


class Search:
    def __init__(self, first: Side, batch: Batch, noisy: bool) -> None:
        self.first, self.batch, self.noisy = first, batch, noisy
        self.tolerance = 0.25 if noisy else 1e-3
        self._samples: dict[tuple[str, int], tuple[Array, float]] = {}
        self._habit: dict[tuple[Shape, Shape], tuple[Layout, ...]] = {}
        self._by_size: dict[int, list[str]] = defaultdict(list)
        self._by_energy: dict[int, list[tuple[float, str]]] = {}

    def after(self, anchor: str) -> Iterator[tuple[str, int]]:
        """The matchable tensors that follow a matched one, nearest first, each with its depth from there."""
        first = self.first
        start = first.root(anchor)
        folded = {node.writes[0] for node in first.layers_before(start)}
        waiting, seen = [(0, -1, start), *sorted((LAYER, first.place(key), key) for key in folded)], {start, *folded}
        for _ in range(_REACH):
            depth, _, key = heapq.heappop(waiting)
            if key in first.matchable:
                yield key, depth
            for node in first.graph.consumers[key][:_REACH]:
                for made in node.writes:
                    if made not in seen and node not in first.constant_nodes:
                        seen.add(made)
                        heapq.heappush(waiting, (depth + first.weight(node), first.graph.rank[node.index], made))
            if not waiting:
                return

    def anywhere(self, value: Array, tensor: Tensor) -> list[str]:
        """The few tensors, from the whole graph, whose size is the same and whose energy is the nearest."""
        size = value.size // self.batch[1]
        if not self._by_size:
            for key in self.first.matchable:
                self._by_size[math.prod(self.first.shapes[key]) // self.batch[0]].append(key)
        if size not in self._by_energy:
            values, tensors = self.first.values, self.first.graph.tensors
            self._by_energy[size] = sorted((_energy(values[key], tensors[key]), key) for key in self._by_size[size])
        place = bisect_left(self._by_energy[size], (_energy(value, tensor), ""))
        return [key for _, key in self._by_energy[size][max(place - 3, 0) : place + 3]]

    def layouts(self, key: str, shape: Shape) -> tuple[Layout, ...]:
        """As `layouts` gives them, but starting with the one that last aligned these shapes."""
        shapes = self.first.shapes[key], shape
        return self._habit.get(shapes) or layouts(*shapes, self.batch)

    def remember(self, layout: Layout) -> None:
        shapes = layout.shape, layout.other_shape
        if self._habit.get(shapes, (None,))[0] is not layout:
            self._habit[shapes] = (layout, *(other for other in layouts(*shapes, self.batch) if other is not layout))

    def guesses(self, value: Array, tensor: Tensor, keys: Iterable[str]) -> Iterator[Guess]:
        """How far `value` is from each of `keys`, in each layout."""
        samples: dict[Layout, Array] = {}
        for key in keys:
            for layout in self.layouts(key, value.shape):
                if layout not in samples:
                    samples[layout] = _sample(value, tensor, layout.places[1])
                mine, spread = self._sample_of(key, layout)
                gap = samples[layout] - mine
                yield Guess(key, layout, math.sqrt(gap.dot(gap) / spread) if spread else math.inf)

    def best(self, value: Array, tensor: Tensor, keys: Iterable[str]) -> Guess | None:
        """The closest of `keys`, if one is close enough. A later one must be clearly closer, or noise would choose."""
        root, found = self.first.root, None
        bar = self.tolerance if value.size >= FEWEST else EXACT
        for guess in self.guesses(value, tensor, keys):
            if guess.distance <= EXACT:
                return guess
            if guess.distance <= bar:
                copy = found and root(guess.key) == root(found.key)
                if not (found and copy and guess.distance > found.distance / 2):
                    found, bar = guess, guess.distance * 0.97
        return found

    def best_within_range(self, second: Side, key: str, value: Array, keys: Iterable[str]) -> Guess | None:
        """The first of `keys` that is close enough once each is rounded and clipped as the other is."""
        tensor = second.graph.tensors[key]
        for mine in keys:
            for layout in self.layouts(mine, value.shape):
                sample, spread = self._sample_of(mine, layout)
                gap = self.first.rounded(_sample(value, tensor, layout.places[1]), mine) - second.rounded(sample, key)
                kept = min(spread, _spread(second.rounded(sample, key)))
                if kept and gap.dot(gap) <= kept * (self.tolerance / (1 if value.size >= FEWEST else 2)) ** 2:
                    return Guess(mine, layout, self.tolerance)
        return None

    def _sample_of(self, key: str, layout: Layout) -> tuple[Array, float]:
        slot = key, layout.batch[0]
        if slot not in self._samples:
            sample = _sample(self.first.values[key], self.first.graph.tensors[key], layout.places[0])
            self._samples[slot] = sample, _spread(sample)
        return self._samples[slot]


def _spread(sample: Array) -> float:
    """The sum of squares without the mean, or any two tensors with a large offset would look alike."""
    total = float(sample.dot(sample))
    energy = total - float(np.add.reduce(sample)) ** 2 / sample.size if sample.size >= FEWEST else total
    return energy if energy > 1e-12 * total else 0.0


def _sample(value: Array, tensor: Tensor, places: Array) -> Array:
    if tensor.quantisation and not tensor.quantisation.per_tensor:
        value = tensor.real(value)
    # `take` would first copy the whole of a transposed view.
    return _finite(tensor.real(value.take(places) if value.flags.c_contiguous else value.flat[places]))


def _finite(real: Array) -> Array:
    """Plain float64, with zero for masks, NaN and infinities: they would drown the values beside them."""
    numbers = (real.real + real.imag if real.dtype.kind == "c" else real).astype(np.float64)
    return numbers if numbers.dot(numbers) < 1e60 else np.where(np.abs(numbers) < 1e30, numbers, 0.0)


def _energy(value: Array, tensor: Tensor) -> float:
    """The mean square, which no layout changes."""
    flat = _finite(tensor.real(value).ravel("K"))
    return float(flat.dot(flat)) / flat.size
