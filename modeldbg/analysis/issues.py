"""What a single check reports, and how repeats of it become one obstacle or note."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from modeldbg.analysis.results import Finding, Note
from modeldbg.graph import Graph, Model, Node
from modeldbg.text import count, quoted


@dataclass(frozen=True)
class Issue:
    """One occurrence. Those with the same `cause` and `kind` are shown as one line, worded as the first is."""

    cause: str
    summary: str
    advice: str = ""
    graph: Graph | None = None
    nodes: Sequence[Node] = ()
    tensor: str | None = None
    kind: str = ""
    blocking: bool = True  # an obstacle rather than a note
    detail: str = ""  # said of the first occurrence only


class Entrance(NamedTuple):
    """How a subgraph is reached: the node of the main graph that leads there, if any, and the way from it."""

    node: int | None
    path: tuple[str, ...]


def around(graph: Graph, key: str) -> list[Node]:
    """The node that makes a tensor or, for a constant or an input, those that read it."""
    return [graph.producer[key]] if key in graph.producer else graph.consumers[key]


def entrances(model: Model) -> dict[int, Entrance]:
    """The way into each subgraph that the main graph calls, directly or not."""
    found = {model.entry: Entrance(None, ())}
    queue = deque([model.graph])
    while queue:
        graph = queue.popleft()
        outer = found[graph.index]
        for node in graph.nodes:
            for role, index in node.subgraphs.items():
                if index not in found:
                    root = node.index if outer.node is None else outer.node
                    found[index] = Entrance(root, (*outer.path, f"{node} {role}"))
                    queue.append(model.graphs[index])
    return found


def group(model: Model, issues: Iterable[Issue]) -> tuple[list[Finding], list[Note]]:
    """Obstacles, with those of the whole file first and then in the order of their nodes, and notes."""
    groups: dict[tuple[bool, str, str], list[Issue]] = {}
    for issue in issues:
        groups.setdefault((issue.blocking, issue.cause, issue.kind), []).append(issue)
    ways = entrances(model)
    findings, notes = [], []
    for (blocking, cause, _), members in groups.items():
        first = members[0]
        nodes = tuple(sorted({index for issue in members for index in _main_nodes(model, ways, issue)}))
        tensors = tuple(dict.fromkeys(issue.tensor for issue in members if issue.tensor is not None))
        summary = f"{first.summary} {first.detail}".strip()
        if others := len({issue.summary for issue in members}) - 1:
            summary += f" The same goes for {count(others, 'other')}."
        path = _path(model, ways, first)
        if blocking:
            findings.append(Finding(nodes, cause, True, summary, first.advice, path=path, tensors=tensors))
        else:
            where = f"In {' > '.join(path)}: " if path else ""
            notes.append(Note(cause, f"{where}{summary} {first.advice}".strip(), nodes))
    return sorted(findings, key=lambda finding: finding.nodes[:1]), notes


def _main_nodes(model: Model, ways: dict[int, Entrance], issue: Issue) -> list[int]:
    if issue.graph is None or issue.graph.index == model.entry:
        return [node.index for node in issue.nodes]
    way = ways.get(issue.graph.index)
    return [] if way is None or way.node is None else [way.node]


def _path(model: Model, ways: dict[int, Entrance], issue: Issue) -> tuple[str, ...]:
    graph = issue.graph
    if graph is None or graph.index == model.entry:
        return ()
    way = ways[graph.index].path if graph.index in ways else (f"subgraph {graph.index} {quoted(graph.name)}",)
    return (*way, *map(str, issue.nodes[:1]))
