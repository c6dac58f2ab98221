"""`modeldbg sweep`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from modeldbg.cli import options as o
from modeldbg.errors import InputError


def sweep(
    model: o.ModelArgument,
    suspect: Annotated[
        str | None,
        typer.Argument(help="A runtime, a second model or a folder of recordings. Left out: the usual runtime."),
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder of images, .npy or .npz files, or a stacked array.")
    ] = None,
    random: Annotated[int | None, typer.Option(metavar="N", min=1, help="Make up this many inputs instead.")] = None,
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
    workers: Annotated[int | None, typer.Option(metavar="N", help="Processes to use. Left out: one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this dask cluster.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep each input's result here, and reuse those that fit.")
    ] = None,
    everything: Annotated[bool, typer.Option("--table", help="Print every node and failed input.")] = False,
    json: o.JsonOption = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each node.")] = None,
    inputs_csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each input.")] = None,
    report: o.ReportOption = None,
    report_budget: o.ReportBudgetOption = 5,
    no_values: o.NoValuesOption = False,
) -> None:
    """Compare MODEL with a suspect on many inputs. If interrupted, run it again to go on."""
    if inputs and random:
        raise InputError("Give either --inputs or --random.")
    o.check_outputs([json, csv, inputs_csv, report, checkpoint], model, suspect, inputs)
    with ExitStack() as stack:
        first, second = o.start_runtimes(stack, model, suspect, runtime, python, option)
        from modeldbg.api.sweep import sweep
        from modeldbg.views.terminal import console
        from modeldbg.views.terminal.sweep import text

        result = sweep(
            model,
            first,
            inputs or random,
            workers=workers,
            scheduler=scheduler,
            checkpoint=checkpoint or True,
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
    console.say(text(result, everything))
    if csv:
        result.save_csv(csv)
    if inputs_csv:
        result.save_csv(inputs_csv, "inputs")
    o.save(result, json, report, report_budget, no_values)
    raise typer.Exit(o.EXIT_STATUS[result.verdict])
