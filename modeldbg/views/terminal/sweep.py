"""A sweep as text."""

from modeldbg.analysis.sweep.export import tables
from modeldbg.analysis.sweep.result import Sweep
from modeldbg.text import count, shorten
from modeldbg.views.terminal.comparison import findings_text, notes_text
from modeldbg.views.terminal.console import inputs_text, table, wrap

_MOST_ROWS = 5


def text(result: Sweep, everything: bool = False) -> str:
    """The answer and the first rows of each table. With `everything`, all their rows."""
    lines = [wrap(f"{result.verdict.upper()}  {result.model.name} against {result.suspect_name}: {result.headline}")]
    lines += findings_text(result.findings)
    most = None if everything else _MOST_ROWS
    for sheet in tables(result):
        if sheet.title != "Failed inputs":  # whose reasons are too long for a column
            columns = [shorten(column, 30) for column in sheet.columns]
            lines += ["", f"{sheet.title}:", table(columns, sheet.rows[:most], widest=40)]
    if failures := result.failures[:most]:
        lines += ["", "Failed inputs:", *(wrap(f"{shorten(f.name)}: {f.reason}", 4, "  -") for f in failures)]
        if more := len(result.failures) - len(failures):
            lines.append(f"  ... and {more:,} more; --table or --json has them all.")
    coverage = f"{result.checked} of {count(len(result.nodes), 'node')} checked on every input that was compared."
    lines += ["", wrap(coverage + f" {count(result.resumed, 'result')} came from a checkpoint." * bool(result.resumed))]
    lines += notes_text([note for note in result.notes if note.kind != "failed"])
    lines += inputs_text(result.shown.preparation if result.shown else (), _MOST_ROWS)
    return "\n".join(lines)
