"""Arguments and options that several commands share."""

import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modeldbg.errors import InputError
from modeldbg.files import check_output

if TYPE_CHECKING:
    from modeldbg.api.shown import Saved
    from modeldbg.tensors import ImageOptions

EXIT_STATUS = {"agree": 0, "ok": 0, "fault": 1, "obstacle": 1, "inconclusive": 2}

ModelArgument = Annotated[Path, typer.Argument(help="A TFLite or ONNX file, or an NNEF folder or archive.")]
InputOption = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="[NAME=]FILE", help="An image, .npy, .npz or recorded tensors. May be repeated."),
]
DimOption = Annotated[
    list[str] | None, typer.Option("--dim", metavar="NAME=SIZE", help="A dynamic size. May be repeated.")
]
SignatureOption = Annotated[str | None, typer.Option(metavar="NAME", help="The TFLite entry point to use.")]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The seed for inputs that are not given.")]
ImageOption = Annotated[
    list[str] | None,
    typer.Option(
        "--image",
        metavar="KEY=VALUE",
        help="How to prepare an image: scale=0..255|0..1|-1..1|imagenet, mean=R,G,B, std=R,G,B, order=bgr, "
        "fit=stretch|crop|pad, layout=NHWC|NCHW. May be repeated.",
    ),
]
PythonOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Run the runtime in this Python environment.")]
RuntimeSettingOption = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="For the runtime: provider=NAME or delegate=LIBRARY."),
]
ReferenceOption = Annotated[str | None, typer.Option(metavar="RUNTIME", help="Run MODEL on this runtime.")]
SecondRuntimeOption = Annotated[str | None, typer.Option(metavar="RUNTIME", help="Run a second model on this runtime.")]
PinOption = Annotated[list[str] | None, typer.Option(metavar="A=B", help="Pair two models' tensors by name.")]
CauseSecondsOption = Annotated[float, typer.Option(metavar="N", min=0, help="The time to spend looking for causes.")]
JsonOption = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the result as JSON.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained HTML report.")]
ReportBudgetOption = Annotated[float, typer.Option(metavar="MB", help="The most that the report may weigh.")]
NoValuesOption = Annotated[bool, typer.Option("--no-values", help="Leave all tensor values out of the report.")]


def assignments(items: Iterable[str] | None, option: str, example: str) -> dict[str, str]:
    """The NAME=VALUE uses of a repeated option."""
    found = {}
    for item in items or ():
        name, _, value = item.rpartition("=")
        if not name or not value:
            raise InputError(f"{option} {item}: write it like {option} {example}.")
        found[name] = value
    return found


def parse_dims(items: Iterable[str] | None) -> dict[str, int]:
    sizes = assignments(items, "--dim", "height=480")
    for name, size in sizes.items():
        if not size.isdecimal() or len(size) > 18:
            raise InputError(f"--dim {name}={size}: the size must be a whole number of at most 18 digits.")
    return {name: int(size) for name, size in sizes.items()}


def parse_image(items: Iterable[str] | None) -> "ImageOptions | None":
    from modeldbg.tensors import ImageOptions

    options: dict[str, Any] = {}
    for key, value in assignments(items, "--image", "scale=0..1").items():
        try:
            if key in ("mean", "std"):
                options[key] = [float(part) for part in value.split(",")]
            elif key == "order":
                options["bgr"] = {"rgb": False, "bgr": True}[value.lower()]
            else:
                options[{"scale": key, "fit": key, "layout": key}[key]] = value
        except (KeyError, ValueError):
            raise InputError(f"--image {key}={value} is not understood; --help lists the choices.") from None
    return ImageOptions(**options) if options else None


def check_outputs(outputs: Iterable[Path | None], *inputs: str | Path | None) -> None:
    """Refuse unusable output paths before any work is done."""
    wanted = [check_output(output) for output in outputs if output]
    if len({output.resolve() for output in wanted}) < len(wanted):
        raise InputError("Two outputs have the same file name; give each its own.")
    # --input may be NAME=FILE. Saving checks again, and knows which of a folder's files were read.
    named = [part for source in inputs if source for part in (str(source), str(source).partition("=")[2]) if part]
    for output in wanted:
        check_output(output, [name for name in named if not os.path.isdir(name)])  # noqa: PTH112 - it never raises
        if output.is_file() and output.suffix not in (".json", ".html", ".npz"):
            check_output(output, [file for name in named for file in _model_files(name)])


def _model_files(name: str) -> Iterable[Path]:
    from modeldbg.formats import load

    try:
        return load(name).files
    except InputError:
        return ()


def command_line() -> str:
    """The command as it was typed, less the folders of its files, since reports and summaries are passed on."""
    return shlex.join(["modeldbg", *map(_without_folder, sys.argv[1:])])


def _without_folder(word: str) -> str:
    """A file may follow a NAME=. Only a folder that exists counts, as names such as /encoder/Add look like paths."""
    for start in (0, *(place + 1 for place, letter in enumerate(word) if letter == "=")):
        path = Path(word[start:])
        if path.parent.name and os.path.isdir(os.path.expanduser(path.parent)):  # noqa: PTH111, PTH112 - never raise
            return word[:start] + path.name
    return word


def save(result: "Saved", json: Path | None, report: Path | None, budget: float, no_values: bool) -> None:
    if json:
        result.save_json(json)
    if report:
        result.save_report(report, budget_bytes=int(min(max(0, budget), 1e6) * 1e6), values=not no_values)


def start_runtimes(
    stack: ExitStack,
    model: Path,
    suspect: str | None,
    runtime: str | None,
    python: Path | None,
    items: list[str] | None,
) -> tuple[Any, Any]:
    """`suspect` and `runtime`, with the one that names an outside runtime started under --python and --option.

    It is started before anything heavy is imported here, so that both processes load at once.
    """
    from modeldbg.formats import usual_runtime
    from modeldbg.runtimes import Runtime, is_runtime

    settings = assignments(items, "--option", "provider=CUDAExecutionProvider")
    if suspect is None:
        suspect, runtime = runtime or usual_runtime(model), None
    name = runtime or suspect
    if not is_runtime(name):
        if python or settings:
            raise InputError("--python and --option apply to an outside runtime, but none is named.")
        return suspect, runtime
    started = stack.enter_context(Runtime(name, python=python, options=settings))
    return (suspect, started) if runtime else (started, None)
