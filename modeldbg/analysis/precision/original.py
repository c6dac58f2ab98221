"""What the float model that a narrow one was made from adds to a study: its weights, and its true ranges."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import islice, permutations
from operator import eq
from typing import TYPE_CHECKING

import numpy as np

from modeldbg.analysis.precision.figures import extent
from modeldbg.analysis.precision.grids import Grid, Rounding, real
from modeldbg.analysis.precision.onnx_forms import data_inputs
from modeldbg.analysis.precision.outputs import relative_error, worst
from modeldbg.analysis.precision.study import Study, constant_of, stored_weight
from modeldbg.analysis.precision.twin import Limits, Twin
from modeldbg.graph import Array, Node, Value
from modeldbg.graph.structure import plain_name
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.memory import BLOCK

if TYPE_CHECKING:
    from modeldbg.analysis.pairs.matching import Runs
    from modeldbg.analysis.pairs.side import Side

SAME = 1e-3  # outputs this close differ only as two float32 runs may


class Original:
    """The two matched runs of a `wide` model and a `narrow` one, whichever of them was given first."""

    def __init__(self, runs: "Runs", narrow_first: bool) -> None:
        self.narrow, self.wide = (runs.first, runs.second) if narrow_first else (runs.second, runs.first)
        self.keys: dict[str, str] = {}  # for each matched tensor of the narrow model, its counterpart
        self._outputs: dict[str, Array] = {}  # the wide model's, in the narrow one's layouts
        for link in runs.matching.links:
            key, other = (link.key, link.other_key) if narrow_first else (link.other_key, link.key)
            self.keys[key] = other
            if key in self.narrow.graph.outputs:
                arrange = link.layout.to_first if narrow_first else link.layout.to_second
                self._outputs[key] = arrange(real(self.wide.graph.tensors[other], self.wide.values[other]))
        self._matched = frozenset(self.keys.values())
        self._behind = cache(self._nodes_behind)

    def study(self) -> Study:
        plan, values, seen = self.narrow.plan, self.narrow.values, dict(self._ranges())
        with np.errstate(all="ignore"):
            study = Study(plan, values, None, self._weights, seen)
            # Going back to the original's weights must bring the outputs closer, or some were mistaken for others.
            if self.gap(study.exact) > 2 * self.gap(study.narrow) + SAME:
                return Study(plan, values, None, lambda twin: {}, seen)
        return study

    def gap(self, values: Mapping[str, Value]) -> float:
        """The relative error of a run of the narrow model's graph against the wide model, at the worst output."""
        outputs = ((x, values[key]) for key, x in self._outputs.items() if key in values and x.dtype.kind == "f")
        return worst([relative_error(x, y) for x, y in outputs if x.any()])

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
        graph, found = twin.model.graph, {}
        for node in (node for node in graph.order if node not in twin.constant_nodes(graph)):
            for key in data_inputs(node):
                if key not in found and twin.is_constant(graph, key) and (fits := list(self._fits(twin, node, key))):
                    closest = min(fits, key=partial(relative_error, constant_of(twin, key))) if fits[1:] else fits[0]
                    found[key] = freeze(np.array(closest, np.float32, order="C"))
        return found

    def _fits(self, twin: Twin, node: Node, key: str) -> Iterator[Array]:
        """The weights near the same place in the wide model that round to those which `node` reads as `key`."""
        wide, rounded = self.wide, constant_of(twin, key)
        # Zeros get a scale that means nothing, so anything small would fit them.
        if not (stored := stored_weight(twin, key)) or not rounded.any():
            return
        in_place = constant_of(twin, stored[0]).shape == rounded.shape
        for read in dict.fromkeys(read for other in self._span(node) for read in other.reads):
            if wide.plan.is_constant(wide.graph, read):
                ways = _arranged(real(wide.graph.tensors[read], constant_of(wide.plan, read)), rounded)
                yield from islice((x for x in ways if _rounds_to(x, rounded, stored[1], in_place)), 1)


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
    close, operands = 0, [weights, ours, rounded, 1.01 * np.asarray(step)]
    for before, after, theirs, slack in np.nditer(operands, ["external_loop", "buffered"], buffersize=BLOCK):
        reach = slack + 1e-5 * np.abs(theirs)
        if not (np.abs(after - theirs) <= reach).all():
            return False
        close += int(np.count_nonzero(np.abs(before - theirs) <= reach))
    # Anything at all rounds to a limit of the range, so most of them must be close before they are clipped.
    return close > weights.size / 2
