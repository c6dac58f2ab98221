"""`modeldbg inspect`."""

from contextlib import ExitStack
from typing import Annotated, Any

import typer

from modeldbg.cli import options as o


def inspect(
    model: o.ModelArgument,
    target: Annotated[str | None, typer.Option(metavar="RUNTIME", help="Try the model on this runtime.")] = None,
    dim: o.DimOption = None,
    inputs: o.InputOption = None,
    signature: o.SignatureOption = None,
    shapes: Annotated[bool, typer.Option("--shapes", help="Also print every tensor's shape and channel axis.")] = False,
    python: o.PythonOption = None,
    option: o.RuntimeSettingOption = None,
    json: o.JsonOption = None,
    report: o.ReportOption = None,
    report_budget: o.ReportBudgetOption = 5,
    no_values: o.NoValuesOption = False,
) -> None:
    """Summarise a model, and list every obstacle to running it."""
    o.check_outputs([json, report], model, *(inputs or ()))
    with ExitStack() as stack:
        runtime: Any = target
        if target or python or option:
            runtime, _ = o.start_runtimes(stack, model, target, None, python, option)
        from modeldbg.api import inspect as api
        from modeldbg.views.terminal import console, inspection

        result = api.inspect(model, runtime, dims=o.parse_dims(dim), inputs=inputs or None, signature=signature)
    result.command = o.command_line()
    console.say(inspection.describe(result, shapes))
    o.save(result, json, report, report_budget, no_values)
    raise typer.Exit(o.EXIT_STATUS[result.verdict])
