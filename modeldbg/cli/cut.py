"""`modeldbg cut`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from modeldbg.cli import options as o


def cut(
    model: o.ModelArgument,
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path("cut"),
    nodes: Annotated[
        str | None, typer.Option(metavar="60-69", help="The nodes' positions. Left out, the whole model is copied.")
    ] = None,
    inputs: o.InputOption = None,
    dim: o.DimOption = None,
    expose: Annotated[
        list[str] | None, typer.Option(metavar="TENSOR", help="Make this tensor an output too. May be repeated.")
    ] = None,
    ir_version: Annotated[int | None, typer.Option(metavar="N", help="Lower an ONNX model's IR version.")] = None,
    random_weights: Annotated[
        bool, typer.Option("--random-weights", help="For a model that cannot be shared.")
    ] = False,
    image: o.ImageOption = None,
    seed: o.SeedOption = 0,
    signature: o.SignatureOption = None,
    runtime: Annotated[str | None, typer.Option(metavar="RUNTIME", help="The runtime that the script is for.")] = None,
    python: o.PythonOption = None,
    option: o.RuntimeSettingOption = None,
) -> None:
    """Write some nodes, or a copy with fixed shapes, with inputs, expected outputs and a script."""
    dims, picture = o.parse_dims(dim), o.parse_image(image)
    with ExitStack() as stack:
        chosen, _ = o.start_runtimes(stack, model, None, runtime, python, option)
        from modeldbg.api import cut as api
        from modeldbg.views.terminal import console

        result = api.cut(
            model, nodes, output, inputs, runtime=chosen, dims=dims, expose=expose or (), ir_version=ir_version,
            random_weights=random_weights, seed=seed, image=picture, signature=signature,
        )  # fmt: skip
    console.say(repr(result))
