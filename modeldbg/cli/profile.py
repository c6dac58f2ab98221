"""`modeldbg profile`."""

from contextlib import ExitStack
from typing import Annotated

import typer

from modeldbg.cli import options as o


def profile(
    model: o.ModelArgument,
    inputs: o.InputOption = None,
    dim: o.DimOption = None,
    image: o.ImageOption = None,
    seed: o.SeedOption = 0,
    signature: o.SignatureOption = None,
    runtime: Annotated[
        str | None, typer.Option(metavar="RUNTIME", help="Where to run it, if not on the format's usual runtime.")
    ] = None,
    python: o.PythonOption = None,
    option: o.RuntimeSettingOption = None,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="How many steady runs to time.")] = None,
    json: o.JsonOption = None,
    report: o.ReportOption = None,
    report_budget: o.ReportBudgetOption = 5,
    no_values: o.NoValuesOption = False,
) -> None:
    """Time MODEL, and find where its time, arithmetic and memory go."""
    o.check_outputs([json, report], model, *(inputs or ()))
    with ExitStack() as stack:
        chosen = (
            o.start_runtimes(stack, model, runtime, None, python, option)[0] if runtime or python or option else None
        )
        from modeldbg.api.profile import profile
        from modeldbg.views.terminal import console

        dims, picture = o.parse_dims(dim), o.parse_image(image)
        result = profile(
            model, inputs, chosen, repeats=repeats, dims=dims, seed=seed, image=picture, signature=signature
        )
    result.command = o.command_line()
    console.say(repr(result))
    o.save(result, json, report, report_budget, no_values)
