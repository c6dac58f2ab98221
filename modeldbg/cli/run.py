"""`modeldbg run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from modeldbg.cli import options as o


def run(
    model: o.ModelArgument,
    save: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Write every tensor, by name.")] = None,
    inputs: o.InputOption = None,
    dim: o.DimOption = None,
    image: o.ImageOption = None,
    seed: o.SeedOption = 0,
    signature: o.SignatureOption = None,
    runtime: Annotated[str, typer.Option(metavar="RUNTIME", help="Where to run it.")] = "modeldbg",
    python: o.PythonOption = None,
    option: o.RuntimeSettingOption = None,
) -> None:
    """Run MODEL, describe its outputs, and save every tensor."""
    o.check_outputs([save], model, *(inputs or ()))
    with ExitStack() as stack:
        chosen, _ = o.start_runtimes(stack, model, runtime, None, python, option)
        from modeldbg.api.run import run
        from modeldbg.views.terminal import console, trace

        dims, picture = o.parse_dims(dim), o.parse_image(image)
        result = run(model, inputs, chosen, dims=dims, seed=seed, image=picture, signature=signature)
    console.say(trace.text(result))
    if save:
        result.save(save)
        console.say(f"Saved to {save}.")
