"""An inspection as text: the answer, the obstacles, and then what the model is."""

from collections.abc import Iterator, Sequence

from modeldbg.analysis.inspection import Inspection
from modeldbg.analysis.overview import Table
from modeldbg.analysis.results import Finding
from modeldbg.text import listing, ranges, shorten
from modeldbg.views.terminal.console import table, wrap

_MOST_ENDS, _MOST_NOTES = 16, 12


def describe(result: Inspection, shapes: bool = False) -> str:
    """With `shapes`, every tensor is listed too."""
    sections = [
        [wrap(f"{result.verdict.upper()}  {result.headline}")],
        list(_obstacles(result.obstacles)),
        _table(result.ends_table(), _MOST_ENDS),
        list(_facts(result)),
        list(_notes(result)),
        _table(result.shapes_table(), None) if shapes else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _nodes(nodes: Sequence[int]) -> str:
    total = f" ({len(nodes):,} in all)" if len(nodes) > 4 else ""
    return f"node{'s' * (len(nodes) > 1)} {ranges(nodes, 6)}{total}" if nodes else ""


def _obstacles(obstacles: Sequence[Finding]) -> Iterator[str]:
    advised: dict[str, int] = {}
    for number, obstacle in enumerate(obstacles, 1):
        where = ", in ".join(filter(None, (_nodes(obstacle.nodes), " > ".join(obstacle.path))))
        yield wrap(f"{where}: {obstacle.summary}" if where else obstacle.summary, 5, f"{number:3}.")
        if obstacle.advice:
            first = advised.setdefault(obstacle.advice, number)
            yield wrap(f"Fix: {obstacle.advice}" if first == number else f"Fix: as for {first}.", 5)


def _table(content: Table, most: int | None) -> list[str]:
    rows = content.rows[:most]
    more = len(content.rows) - len(rows)
    return (
        [table(content.columns, rows, widest=44), *([f"  and {more} more, in --json"] if more else [])] if rows else []
    )


def _facts(result: Inspection) -> Iterator[str]:
    about = result.summary
    ops = listing([f"{op} {number}" for op, number in about["ops"].items()], 12)
    graphs = listing([f"{shorten(graph['name'], 30)!r} ({graph['nodes']})" for graph in about["subgraphs"]], 4)
    size, *rest = result.facts()
    facts = [(label, text) for label, text in (size, ("ops", ops), ("subgraphs", graphs), *rest) if text]
    width = max(len(label) for label, _ in facts) + 4
    return (wrap(shorten(text, 300), width, f"  {label}") for label, text in facts)


def _notes(result: Inspection) -> Iterator[str]:
    for note in result.notes[:_MOST_NOTES]:
        where = _nodes(note.nodes)
        yield wrap(f"{where}: {note.summary}" if where else note.summary, 8, "  note")
    if len(result.notes) > _MOST_NOTES:
        yield f"  and {len(result.notes) - _MOST_NOTES} more notes, in --json"
    if result.sizes:
        yield wrap("--shapes, --json and --report give every tensor's shape.", 8, "  note")
