"""Finding the nodes that a user names."""

from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from numbers import Integral
from typing import TypeAlias

from modeldbg.errors import InputError
from modeldbg.graph import Graph, Model, Node
from modeldbg.text import count, listing, quoted, quoted_list

# A node, its index in the graph where the run is paused, or the name of it or of a tensor that it makes.
NodeLike: TypeAlias = Node | int | str


def find_node(model: Model, graph: Graph, node: NodeLike) -> tuple[Graph, Node]:
    """The node and its graph, looking in `graph` first."""
    if isinstance(node, Integral):
        if not 0 <= (index := int(node)) < len(graph.nodes):
            raise InputError(f"There is no node {index}: this graph has {count(len(graph.nodes), 'node')}, from 0.")
        return graph, graph.nodes[index]
    for owner in (graph, *model.graphs):
        for candidate in owner.nodes:
            if candidate is node or node in _names(candidate):
                return owner, candidate
    if not isinstance(node, str):
        raise InputError(f"{node} is not a node of this model. Give an index, a name, or one of `debugger.model`'s.")
    names = (name for candidate in _all_nodes(model) for name in _names(candidate))
    raise InputError(f"No node of {model.name} has or makes {quoted(node)}.{suggestion(node, names)}")


def nodes_of_op(model: Model, op: str) -> frozenset[Node]:
    nodes = _all_nodes(model)
    if found := frozenset(node for node in nodes if node.op.lower() == op.lower()):
        return found
    raise InputError(f"{model.name} has no {op!r} op. It has {listing(sorted({node.op for node in nodes}), 40)}.")


def nodes_matching(model: Model, pattern: str) -> frozenset[Node]:
    """Those whose name, or an output's, is `pattern` or matches it as a shell's wildcards do."""
    nodes = _all_nodes(model)
    if found := frozenset(n for n in nodes if any(name == pattern or fnmatchcase(name, pattern) for name in _names(n))):
        return found
    raise InputError(f"No node or output of {model.name} matches {pattern!r}. For part of a name, write '*part*'.")


def suggestion(name: str, known: Iterable[str]) -> str:
    """' Did you mean …?', or nothing if no name comes close."""
    names = list(dict.fromkeys(known))
    close = [other for other in names if name in other][:3] or get_close_matches(name, names)
    return f" Did you mean {quoted_list(close)}?" if close else ""


def _all_nodes(model: Model) -> list[Node]:
    return [node for graph in model.graphs for node in graph.nodes]


def _names(node: Node) -> tuple[str, ...]:
    return (node.name, *node.writes) if node.name else node.writes
