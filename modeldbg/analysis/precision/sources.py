"""The places where precision is lost, and which nodes a quantiser must leave in float to be rid of each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from modeldbg.analysis.precision.grids import Grid, Rounding
from modeldbg.analysis.precision.onnx_forms import data_inputs
from modeldbg.graph import Graph, Node, Value
from modeldbg.graph.structure import WEIGHTED, plain_name


@dataclass(frozen=True, eq=False)
class Source:
    """The rounding of a tensor that a node makes, of one that is given (a weight or an input), or inside a node."""

    kind: Literal["made", "given", "inside"]
    key: str
    node: Node  # the first node that it touches
    owner: Node  # the op that it is put down to, which is never a mere conversion if there is another
    holders: frozenset[int]  # it stays unless all of these are left in float
    rounding: Rounding | None = None
    value: Callable[[], Value] | None = field(default=None, repr=False)  # of a given tensor, once rounded


class Wiring:
    """Sees through conversions to the ops on either side. `floats` hold real numbers, and `rounded` narrow ones."""

    def __init__(self, graph: Graph, floats: frozenset[str], rounded: Mapping[str, Rounding]) -> None:
        self.graph, self.floats, self.rounded = graph, floats, rounded

    def converts(self, node: Node) -> bool:
        """Whether a node gives the same real numbers in another type."""
        if node.family != "quantise" or "concat" in plain_name(node) or not node.reads or not node.writes:
            return False
        return node.reads[0] in self.floats and node.writes[0] in self.floats

    def chain(self, key: str) -> list[str]:
        """`key`, and back from it, each tensor that it is a conversion of."""
        keys = [key]
        while (node := self.graph.producer.get(keys[-1])) and self.converts(node):
            keys.append(node.reads[0])
        return keys

    def copies(self, key: str) -> Iterator[str]:
        """`key` and all conversions of it."""
        yield key
        for node in self.graph.consumers[key]:
            if self.converts(node) and node.reads[0] == key:
                yield from self.copies(node.writes[0])

    def readers(self, key: str) -> list[Node]:
        nodes = (node for copy in self.copies(key) for node in self.graph.consumers[copy])
        return [node for node in nodes if not self.converts(node) and plain_name(node) not in ("shape", "size", "rank")]

    def is_narrow(self, node: Node) -> bool:
        """Whether an op is one that the quantiser took, rather than a float one that lies next to such an op."""
        fed = [not self.rounded.keys().isdisjoint(self.chain(key)) for key in data_inputs(node) if key in self.floats]
        if node.family in WEIGHTED:
            return any(fed)
        made = [not self.rounded.keys().isdisjoint(self.copies(key)) for key in node.writes if key in self.floats]
        return all(fed) and all(made)

    def source(self, key: str, value: Callable[[], Value] | None = None) -> Source:
        """The rounding of a tensor that changes with the input. A graph's input has a `value`."""
        chain, readers = self.chain(key), self.readers(key)
        maker = self.graph.producer.get(chain[-1])
        around = [*([maker] if maker else []), *readers]
        holders = [node for node in around if self.is_narrow(node)] or around
        # A second rounding of the same numbers is there to suit the op that reads them.
        again = not self.rounded.keys().isdisjoint(chain[1:])
        node = self.graph.producer.get(key) or self.graph.consumers[key][0]
        owner = next((n for n in holders if not again or n is not maker), holders[0] if holders else node)
        held = frozenset(n.index for n in holders or [node])
        return Source("given" if value else "made", key, node, owner, held, self.rounded[key], value)

    def onwards(self, key: str) -> Iterator[str]:
        """`key`, and the tensors after it that would round its values again in just the same way."""
        seen, stack = {key}, [key]
        while stack:
            yield (current := stack.pop())
            for node in self.readers(current):
                for copy in (copy for made in node.writes for copy in self.copies(made)):
                    if copy not in seen and self.repeats(node, current, copy):
                        seen.add(copy)
                        stack.append(copy)
            later = [copy for copy in self.copies(current) if copy not in seen and self._alike(current, copy)]
            seen.update(later)
            stack += later

    def repeats(self, node: Node, key: str, made: str) -> bool:
        """Whether `node` rounds to the steps that `key` has already."""
        if not self._alike(key, made) or node.family in WEIGHTED:
            return False
        return isinstance(self.rounded[key], Grid) or node.family == "movement"

    def _alike(self, key: str, other: str) -> bool:
        a, b = self.rounded.get(key), self.rounded.get(other)
        if isinstance(a, Grid) and isinstance(b, Grid):
            return abs(a.step - b.step) <= 1e-6 * a.step
        return a is not None and a == b


def weight_source(graph: Graph, key: str, rounding: Rounding, value: Callable[[], Value]) -> Source:
    readers = graph.consumers[key]
    return Source("given", key, readers[0], readers[0], frozenset(node.index for node in readers), rounding, value)


def inside_source(node: Node) -> Source:
    return Source("inside", node.writes[0] if node.writes else "", node, node, frozenset([node.index]))


def holders_of(sources: Iterable[Source]) -> frozenset[int]:
    return frozenset(index for source in sources for index in source.holders)
