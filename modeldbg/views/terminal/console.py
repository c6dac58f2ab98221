"""Printing. Everything passes through here, so that a name from a model is always plain text."""

import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from modeldbg.analysis.results import Progress, silent
from modeldbg.errors import InputError
from modeldbg.text import printable, shorten

COLOURS = {"AGREE": "green", "OK": "green", "FAULT": "red", "OBSTACLE": "red", "INCONCLUSIVE": "yellow"}


def wrap(text: str, indent: int = 0, first: str = "") -> str:
    """One paragraph, filled to the terminal's width. `first` hangs in the margin of its first line."""
    width = min(shutil.get_terminal_size((120, 24)).columns, 120)
    return textwrap.fill(
        printable(text).replace("\n", "\\n"),
        width,
        initial_indent=first.ljust(indent),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def inputs_text(preparation: Sequence[str], most: int = 6) -> list[str]:
    return [wrap(line, 7, "Input:") for line in preparation[:most]]


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]], indent: int = 2, widest: int = 0) -> str:
    """Aligned columns, with numbers to the right. With `widest`, longer text is shortened to that."""
    rows = [[shorten(cell, widest) if widest and isinstance(cell, str) else cell for cell in row] for row in rows]
    cells = [list(columns), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(row[i]) for row in cells) for i in range(len(columns))]
    numeric = [all(isinstance(row[i], int | float | None) for row in rows) for i in range(len(columns))]
    lines = (
        "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
        for row in cells
    )
    return "\n".join(" " * indent + line.rstrip() for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "-" if value is None else printable(str(value)).replace("\n", "\\n")


def say(text: str) -> None:
    """Print, colouring a leading verdict word on a terminal."""
    import typer

    word, space, rest = printable(text).partition(" ")
    try:
        typer.echo((typer.style(word, fg=COLOURS[word], bold=True) if word in COLOURS else word) + space + rest)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again as it exits
        # After `| head`, the files are still to be saved, and the exit status must be the verdict's.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot print the result: {error.strerror}. Send it somewhere else.") from None


@contextmanager
def progress(delay: float = 1.0) -> Iterator[Progress]:
    """A progress bar on a terminal or in a notebook. It appears only once the work has taken `delay` seconds."""
    # A script may have imported the notebook's libraries without running in one.
    notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    if not notebook and not sys.stderr.isatty():
        yield silent
        return
    due, bars = time.monotonic() + delay, list[Progress]()
    with ExitStack() as stack:

        def report(task: str, done: int, total: int) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + 0.1
                if not bars:
                    bars.append(stack.enter_context(_notebook_bar() if notebook else _terminal_bar()))
                bars[0](printable(task), done, total)

        yield report


@contextmanager
def _terminal_bar() -> Iterator[Progress]:
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        row = bar.add_task("")
        yield lambda task, done, total: bar.update(row, description=task, completed=done, total=total or None)


@contextmanager
def _notebook_bar() -> Iterator[Progress]:
    """Plain text: a widget would leave an error behind in a saved notebook."""
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(task: str, done: int, total: int) -> None:
        bar = f"{'█' * (20 * done // total):░<20} {done:,} of {total:,}" if total else f"{done or ''}"
        handle.update({"text/plain": f"{task} {bar}"}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
