"""`modeldbg compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from modeldbg.cli import options as o


def compare(
    model: o.ModelArgument,
    suspect: Annotated[
        str | None,
        typer.Argument(help="A runtime, recorded tensors or a second model. Left out: the format's usual runtime."),
    ] = None,
    inputs: o.InputOption = None,
    dim: o.DimOption = None,
    image: o.ImageOption = None,
    seed: o.SeedOption = 0,
    signature: o.SignatureOption = None,
    reference: o.ReferenceOption = None,
    runtime: o.SecondRuntimeOption = None,
    python: o.PythonOption = None,
    option: o.RuntimeSettingOption = None,
    pin: o.PinOption = None,
    seconds: o.CauseSecondsOption = 30,
    nodes: Annotated[bool, typer.Option("--table", help="Print every node's errors.")] = False,
    json: o.JsonOption = None,
    report: o.ReportOption = None,
    report_budget: o.ReportBudgetOption = 5,
    no_values: o.NoValuesOption = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a summary for a bug tracker.")] = False,
    expose_next: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a model that outputs the tensors to record next.")
    ] = None,
) -> None:
    """Find where a runtime, a recording or a second model departs from MODEL, and why."""
    o.check_outputs([json, report, expose_next], model, suspect, *(inputs or ()))
    with ExitStack() as stack:
        first, second = o.start_runtimes(stack, model, suspect, runtime, python, option)
        from modeldbg.api.compare import compare
        from modeldbg.views.terminal import comparison, console

        result = compare(
            model,
            first,
            inputs,
            reference=reference,
            runtime=second,
            dims=o.parse_dims(dim),
            seed=seed,
            image=o.parse_image(image),
            signature=signature,
            pins=o.assignments(pin, "--pin", "FIRST=SECOND"),
            seconds=seconds,
        )
    result.command = o.command_line()
    console.say(result.markdown() if markdown else comparison.text(result))
    if nodes:
        console.say("\n" + comparison.nodes_text(result))
    o.save(result, json, report, report_budget, no_values)
    if expose_next and "record_next" in result.details:
        result.expose_next(expose_next)
    raise typer.Exit(o.EXIT_STATUS[result.verdict])
