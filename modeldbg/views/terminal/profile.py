"""A profile as text."""

from modeldbg.analysis.overview import Table
from modeldbg.analysis.profiling import Profile
from modeldbg.analysis.profiling.result import METHODS
from modeldbg.views.terminal.console import inputs_text, table, wrap

_MOST_ROWS = 8


def text(result: Profile) -> str:
    lines = [wrap(result.headline), wrap(result.totals), "", wrap(f"The slowest nodes, {METHODS[result.method]}:")]
    lines += [_top(result.by_node()), "", _top(result.by_op()), ""]
    lines += [wrap(note.summary, 7, "Note:") for note in result.notes]
    lines += inputs_text(result.preparation)
    return "\n".join(lines).rstrip()


def _top(content: Table) -> str:
    return table(content.columns, content.rows[:_MOST_ROWS], widest=40)
