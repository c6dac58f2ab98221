"""The `inspect` command."""

from typing import Annotated

import typer

from modeldbg.cli import options


def inspect(
    model: options.ModelArgument,
    target: Annotated[str | None, typer.Option(metavar="RUNTIME", help="Try the model on this runtime.")] = None,
    dim: options.DimOption = None,
    input: options.InputOption = None,
    signature: options.SignatureOption = None,
    shapes: Annotated[bool, typer.Option("--shapes", help="Also print every tensor's shape and channel axis.")] = False,
    json: options.JsonOption = None,
    report: options.ReportOption = None,
) -> None:
    """Summarise a model, and list every obstacle to running it."""
    from modeldbg.api import inspect as api
    from modeldbg.views.terminal import console, inspection

    options.check_outputs([json, report], model)
    result = api.inspect(model, target, dims=options.parse_dims(dim), inputs=input or None, signature=signature)
    console.say(inspection.describe(result, shapes))
    options.save(result, json, report)
    raise typer.Exit(1 if result.obstacles else 0)
