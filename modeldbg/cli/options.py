"""Arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modeldbg.errors import InputError
from modeldbg.files import check_output

if TYPE_CHECKING:
    from modeldbg.api.shown import Saved

EXIT_STATUS = {"agree": 0, "fault": 1, "inconclusive": 2}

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
        if not size.isdecimal():
            raise InputError(f"--dim {name}={size}: the size must be a whole number.")
    return {name: int(size) for name, size in sizes.items()}


def check_outputs(outputs: Iterable[Path | None], *inputs: str | Path | None) -> None:
    """Refuse unusable output paths before any work is done."""
    wanted = [output for output in outputs if output]
    if len({output.resolve() for output in wanted}) < len(wanted):
        raise InputError("Two outputs have the same file name; give each its own.")
    for output in wanted:
        check_output(output, [source for source in inputs if source])


def save(result: "Saved", json: Path | None, report: Path | None, budget: float = 5, no_values: bool = False) -> None:
    if json:
        result.save_json(json)
    if report:
        result.save_report(report, budget_bytes=int(budget * 1e6), values=not no_values)
