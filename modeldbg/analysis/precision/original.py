"""What the float model that a narrow one was made from adds to a study: its weights, and its true ranges."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import permutations
from operator import eq
from typing import TYPE_CHECKING

import numpy as np

from modeldbg.analysis.precision.figures import extent
from modeldbg.analysis.precision.grids import Grid, Rounding, real
from modeldbg.analysis.precision.onnx_forms import data_inputs
from modeldbg.analysis.precision.study import Study, constant_of, stored_weight
from modeldbg.analysis.precision.twin import Limits, Twin
from modeldbg.graph import Array, Node
from modeldbg.graph.structure import plain_name
from modeldbg.kernels.cache import freeze

if TYPE_CHECKING:
    from modeldbg.analysis.pairs.side import Side


class Original:
    """`keys` gives, for each matched tensor of the `narrow` model, its counterpart in the `wide` one."""

    def __init__(self, wide: "Side", narrow: "Side", keys: Mapping[str, str]) -> None:
        self.wide, self.narrow, self.keys = wide, narrow, keys
        self._matched = frozenset(keys.values())
        self._behind = cache(self._nodes_behind)

    def study(self) -> Study:
        with np.errstate(all="ignore"):
            return Study(self.narrow.plan, self.narrow.values, None, self._weights, dict(self._ranges()))

    def counterpart(self, node: Node) -> Node | None:
        """The float model's node that does this one's work."""

        def traits(side: "Side", node: Node) -> tuple[object, ...]:
            size = getattr(side.values.get(node.writes[0]), "size", None) if node.writes else None
            return node.name or node.writes, plain_name(node).removeprefix("qlinear"), node.family, size

        ours = traits(self.narrow, node)
        span = reversed(self._span(node))
        return max(span, key=lambda other: tuple(map(eq, ours, traits(self.wide, other))), default=None)

    def _span(self, node: Node) -> list[Node]:
        """The float model's nodes that lead to the next matched tensor."""
        queue, seen = deque(node.writes), set()
        while queue:
            if (key := queue.popleft()) in self.keys:
                return self._behind(self.keys[key])
            if key not in seen:
                seen.add(key)
                queue += (made for reader in self.narrow.graph.consumers[key] for made in reader.writes)
        return []

    def _nodes_behind(self, key: str) -> list[Node]:
        wide = self.wide
        return wide.graph.ancestors(
            [key], lambda read: read in self._matched or wide.plan.is_constant(wide.graph, read)
        )

    def _ranges(self) -> Iterator[tuple[str, Limits]]:
        for key, other in self.keys.items():
            value, readers = self.wide.values[other], self.wide.graph.consumers[other]
            # A tensor before an activation matches the one after it, once both are clipped to the range.
            if value.dtype.kind == "f" and value.size and not any(node.family == "activation" for node in readers):
                yield key, extent(value)

    def _weights(self, twin: Twin) -> dict[str, Array]:
        graph, wide, found = twin.model.graph, self.wide, {}
        for node in (node for node in graph.order if node not in twin.constant_nodes(graph)):
            for key in data_inputs(node):
                if key not in found and twin.is_constant(graph, key) and (stored := stored_weight(twin, key)):
                    reads = (read for other in self._span(node) for read in other.reads)
                    constants = (
                        real(wide.graph.tensors[k], constant_of(wide.plan, k))
                        for k in reads
                        if wide.plan.is_constant(wide.graph, k)
                    )
                    rounded = constant_of(twin, key)
                    in_place = constant_of(twin, stored[0]).shape == rounded.shape
                    fits = (
                        x
                        for c in constants
                        for x in _arranged(c, rounded)
                        if _rounds_to(x, rounded, stored[1], in_place)
                    )
                    if (weights := next(fits, None)) is not None:
                        found[key] = freeze(np.array(weights, np.float32, order="C"))
        return found


def _arranged(weights: Array, like: Array) -> Iterator[Array]:
    """Each way in which another format could have laid out the same weights."""
    if not isinstance(weights, np.ndarray) or weights.dtype.kind != "f" or weights.size != like.size:
        return
    yield weights.reshape(like.shape)
    plain, wanted = weights.squeeze(), like.squeeze().shape
    for order in list(permutations(range(min(plain.ndim, 5))))[1:]:
        if tuple(plain.shape[axis] for axis in order) == wanted and len(order) == plain.ndim:
            yield plain.transpose(order).reshape(like.shape)


def _rounds_to(weights: Array, rounded: Array, rounding: Rounding, in_place: bool) -> bool:
    """Other weights, however close, would pass off a converter's change as rounding."""
    if not isinstance(rounding, Grid):
        return bool(np.allclose(rounding.round(weights.astype(np.float32)), rounded, 2.0**-7, 1e-7))
    ours, step = (rounding.round(weights), np.abs(rounding.scale)) if in_place else (weights, rounding.step)
    reach = 1.01 * step + 1e-5 * np.abs(rounded)
    # Anything at all rounds to a limit of the range, so most of them must be close before they are clipped.
    return bool((np.abs(ours - rounded) <= reach).all() and np.mean(np.abs(weights - rounded) <= reach) > 0.5)
