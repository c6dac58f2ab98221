"""The list of commands."""

from importlib import import_module
from typing import Annotated

import typer

from modeldbg import __version__

COMMANDS = ("lab", "compare", "run", "inspect", "precision", "profile", "cut", "sweep")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"modeldbg {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the faulty node in a TFLite, ONNX or NNEF model, and prove why.

    Exit status: 0 all is well, 1 a fault or an obstacle, 2 could not tell, or bad input.
    """


for name in COMMANDS:
    app.command()(getattr(import_module(f"modeldbg.cli.{name}"), name))
