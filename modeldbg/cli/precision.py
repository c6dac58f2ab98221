"""`modeldbg precision`."""

from pathlib import Path
from typing import Annotated

import typer

from modeldbg.cli import options as o


def precision(
    model: o.ModelArgument,
    inputs: o.InputOption = None,
    as_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Emulate float16 (the default for float32) or bfloat16.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="ERROR", help="List what to leave in float to get within 0.01, 1% or 40dB.")
    ] = None,
    original: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="The float model, so that the weights' rounding counts too.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="N", min=0, help="The time to spend ranking nodes.")] = 5,
    dim: o.DimOption = None,
    image: o.ImageOption = None,
    seed: o.SeedOption = 0,
    signature: o.SignatureOption = None,
    tables: Annotated[bool, typer.Option("--table", help="Print every tensor's and weight's figures.")] = False,
    json: o.JsonOption = None,
    report: o.ReportOption = None,
    report_budget: o.ReportBudgetOption = 5,
    no_values: o.NoValuesOption = False,
) -> None:
    """Measure what quantisation or float16 costs a model, and list what to leave in float."""
    from modeldbg.api.precision import precision
    from modeldbg.views.terminal import console
    from modeldbg.views.terminal.precision import text

    o.check_outputs([json, report], model, original, *(inputs or ()))
    result = precision(
        model,
        inputs or None,
        as_type,
        budget,
        original=original,
        seconds=seconds,
        dims=o.parse_dims(dim),
        seed=seed,
        image=o.parse_image(image),
        signature=signature,
    )
    result.command = o.command_line()
    console.say(text(result, tables))
    o.save(result, json, report, report_budget, no_values)
    raise typer.Exit(o.EXIT_STATUS[result.verdict])
