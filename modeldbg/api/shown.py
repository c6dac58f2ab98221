"""What public objects share: showing in a notebook, and saving."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from modeldbg.files import PathLike, writing

T = TypeVar("T")
REPORT_BYTES = 5_000_000


def recast(record: Any, kind: type[T]) -> T:
    """A dataclass's fields, as its public subclass `kind`."""
    return kind(**{field.name: getattr(record, field.name) for field in fields(record)})


class Shown:
    """Shows as the workbench when it is the last line of a cell."""

    def subject(self) -> Any:
        """What the views are given."""
        return self

    def show(self) -> Any:
        """The workbench, as a widget."""
        from modeldbg import views

        return views.show(self.subject())

    def _ipython_display_(self) -> None:
        from modeldbg import views

        views.display(self.subject())

    def _repr_mimebundle_(self, **_: Any) -> Any:
        from modeldbg import views

        return views.mimebundle(self.subject())


class Saved(Shown):
    """A result that can also be saved as JSON or as a report."""

    command: str = ""  # the command line that reproduces it
    sources: Sequence[Path] = ()  # the files it was made from, which are never written over

    def to_json(self) -> Mapping[str, Any]:
        """The result as plain data, with a `format_version`."""
        raise NotImplementedError

    def save_json(self, path: PathLike) -> None:
        """Write `to_json()` to a file. NaN and infinities, which JSON lacks, become null."""
        with writing(path, self.sources) as file:
            file.write(json.dumps(_finite(self.to_json()), indent=1).encode() + b"\n")

    def markdown(self) -> str:
        """A short summary to paste into a bug tracker."""
        from modeldbg.views.markdown import summary

        return summary(self.subject())

    def save_report(self, path: PathLike, *, budget_bytes: int = REPORT_BYTES, values: bool = True) -> None:
        """Write one HTML file that opens with no network. `values=False` leaves out every tensor's values."""
        from modeldbg.views.report import save_report

        save_report(
            self.subject(), path, budget_bytes=budget_bytes, values=values, command=self.command, inputs=self.sources
        )


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
