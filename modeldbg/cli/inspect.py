"""The `inspect` command."""

from contextlib import ExitStack
from typing import Annotated, Any

import typer

from modeldbg.cli import options


def inspect(
    model: options.ModelArgument,
    target: Annotated[str | None, typer.Option(metavar="RUNTIME", help="Try the model on this runtime.")] = None,
    dim: options.DimOption = None,
    input: options.InputOption = None,
    signature: options.SignatureOption = None,
    shapes: Annotated[bool, typer.Option("--shapes", help="Also print every tensor's shape and channel axis.")] = False,
    python: options.PythonOption = None,
    option: options.RuntimeSettingOption = None,
    json: options.JsonOption = None,
    report: options.ReportOption = None,
) -> None:
    """Summarise a model, and list every obstacle to running it."""
    options.check_outputs([json, report], model, *(input or ()))
    with ExitStack() as stack:
        runtime: Any = target
        if target or python or option:
            runtime, _ = options.start_runtimes(stack, model, target, None, python, option)
        from modeldbg.api import inspect as api
        from modeldbg.views.terminal import console, inspection

        result = api.inspect(model, runtime, dims=options.parse_dims(dim), inputs=input or None, signature=signature)
    console.say(inspection.describe(result, shapes))
    options.save(result, json, report)
    raise typer.Exit({"ok": 0, "obstacle": 1, "inconclusive": 2}[result.verdict])
