"""Changes to a run. They lie over the model and its tensors and replace neither, so undoing one is dropping it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import Op
from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.interpreter import Variant
from modeldbg.text import listing

# A place in a run: the position in the main graph, then the call's number and the position for each open subgraph.
# Places compare in the order in which the run passes them. Without its last position, a place names one call.
Place: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Edit:
    """New values for tensors, or new attributes or a new op for nodes."""

    description: str
    call: Place | None = field(default=None, repr=False)  # the one run of a graph that it is for, or None for all
    graph: Graph | None = field(default=None, repr=False)  # the graph that has `tensors`
    tensors: Mapping[str, Value] = field(default_factory=dict, repr=False)
    nodes: frozenset[Node] = field(default=frozenset(), repr=False)
    attributes: Mapping[str, Any] = field(default_factory=dict, repr=False)
    op: Op | None = field(default=None, repr=False)
    withdraw: Callable[[], object] | None = field(default=None, repr=False)  # undoes what it did outside the run

    def applies(self, call: Place) -> bool:
        return self.call is None or self.call == call

    def touched(self, graph: Graph) -> list[Node]:
        """The nodes of `graph` that it changes, or whose inputs it does."""
        readers = [node for key in self.tensors for node in graph.consumers[key]] if graph is self.graph else []
        return readers + [node for node in graph.nodes if node in self.nodes]

    def callers(self, model: Model) -> set[Node]:
        """The control-flow nodes under which, at any depth, it changes something."""
        calling: dict[int, list[tuple[Graph, Node]]] = {}
        for graph in model.graphs:
            for node in graph.nodes:
                for index in node.subgraphs.values():
                    calling.setdefault(index, []).append((graph, node))
        found: set[Node] = set()
        changed = [graph for graph in model.graphs if graph is self.graph or self.touched(graph)]
        while changed:
            for graph, node in calling.pop(changed.pop().index, ()):
                found.add(node)
                changed.append(graph)
        return found


def check_attributes(node: Node, attributes: Mapping[str, Any], choices: Mapping[str, tuple[Any, ...]]) -> None:
    """An op trusts its file, so it would quietly take padding="same" for VALID, or align_corners="no" for true."""
    known = {**dict.fromkeys(node.attributes, ()), **choices}
    if not attributes:
        raise InputError(f"Name an attribute to change. {node} has {listing(list(known), 20) or 'none'}.")
    for name, value in attributes.items():
        if name not in known:
            raise InputError(f"{node} has no attribute {name!r}. It has {listing(list(known), 20) or 'none'}.")
        listed = known[name]  # the default, then any others
        present: Any = node.attributes.get(name, next(iter(listed), None))
        if len(listed) > 1 and not any(np.array_equal(value, one) for one in (*listed, present)):
            raise InputError(f"{node} cannot have {name}={value!r}. Use {', '.join(map(repr, listed))}.")
        if present is not None and isinstance(present, str) != isinstance(value, str):
            raise InputError(f"{node} cannot have {name}={value!r}. Give a value of the same kind as {present!r}.")


def overrides(edits: Sequence[Edit], graph: Graph, call: Place) -> dict[str, Value]:
    """The edited tensors of one run of a graph. Later edits win."""
    return {key: v for edit in edits if edit.graph is graph and edit.applies(call) for key, v in edit.tensors.items()}


def variant(edits: Sequence[Edit], node: Node, call: Place) -> Variant | None:
    """How the edits have a node evaluated in one run of its graph. Later edits win."""
    found = [edit for edit in edits if node in edit.nodes and edit.applies(call)]
    if not found:
        return None
    attributes = {name: value for edit in found for name, value in edit.attributes.items()}
    return Variant(attributes, op=next((edit.op for edit in reversed(found) if edit.op), None))
