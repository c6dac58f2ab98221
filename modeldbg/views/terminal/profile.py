"""A profile as text."""

from modeldbg.analysis.overview import Table
from modeldbg.analysis.profiling import Profile
from modeldbg.analysis.profiling.result import METHODS
from modeldbg.text import shorten
from modeldbg.views.terminal.console import table, wrap

_MOST_ROWS, _MOST_INPUTS = 8, 6


def text(result: Profile) -> str:
    lines = [wrap(result.headline), wrap(result.totals), "", wrap(f"The slowest nodes, {METHODS[result.method]}:")]
    lines += [_top(result.by_node()), "", _top(result.by_op()), ""]
    lines += [wrap(note.summary, 7, "Note:") for note in result.notes]
    lines += [wrap(line, 7, "Input:") for line in result.preparation[:_MOST_INPUTS]]
    return "\n".join(lines).rstrip()


def _top(content: Table) -> str:
    rows = [[shorten(cell, 40) if isinstance(cell, str) else cell for cell in row] for row in content.rows[:_MOST_ROWS]]
    return table(content.columns, rows)
