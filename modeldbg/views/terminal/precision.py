"""A model's precision as text."""

import json

from modeldbg.analysis.precision import Precision
from modeldbg.views.terminal.comparison import findings_text, notes_text
from modeldbg.views.terminal.console import inputs_text, table, wrap

_MOST_RANKED, _MOST_NAMES = 5, 30


def text(result: Precision, everything: bool = False) -> str:
    """The answer, the costliest nodes and the list. With `everything`, all the tables."""
    lines = [wrap(f"{result.verdict.upper()}  {result.model.name} in {result.held_in}: {result.headline}")]
    lines += findings_text(result.findings)
    for sheet in result.tables():
        if everything or (sheet.title == "Ranking" and result.ranking[0].alone is not None):
            rows = sheet.rows if everything else [row for row in sheet.rows[:_MOST_RANKED] if row[-1]]
            lines += ["", f"{sheet.title}:", table(sheet.columns, rows, widest=44)]
    lines.append("")
    if result.advice:
        lines.append(wrap(result.advice))
    if names := result.keep.names:
        # On one line, to be pasted into a script.
        fits = everything or len(names) <= _MOST_NAMES
        lines.append(f"  {json.dumps(names)}" if fits else "  --json or --table lists them.")
    doubt = next((note for note in result.notes if note.kind == "doubt" and result.verdict == "inconclusive"), None)
    lines += notes_text([note for note in result.notes if note is not doubt])
    lines += inputs_text(result.preparation)
    return "\n".join(lines)
