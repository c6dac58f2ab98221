"""What `compare` returns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeldbg.analysis import results
from modeldbg.analysis.export import comparison_json
from modeldbg.api.shown import Saved, recast
from modeldbg.errors import InputError
from modeldbg.files import PathLike, writing


class Finding(results.Finding):
    """A fault: its `nodes`, its `cause`, whether that is `proven`, a `summary`, and `advice` on what to do."""

    _result: "Result"

    def reproducer(self, folder: PathLike = "reproducer", *, runtime: Any = None, random_weights: bool = False) -> Any:
        """Write the faulty nodes as a model of their own, with inputs, expected outputs and a script, and rerun it.

        `runtime` defaults to the one that was compared. `random_weights` is for models that cannot be shared.
        """
        from modeldbg.api.cut import reproducer

        return reproducer(
            self._result, self, folder, runtime=runtime or self._result.runtime, random_weights=random_weights
        )


class Result(results.Comparison, Saved):
    """A comparison's `verdict` ("agree", "fault" or "inconclusive"), `findings`, `notes` and per-node `checks`.

    `reference`, `suspect` and `local` map tensor names to arrays. In a notebook it shows as the workbench.
    """

    findings: Sequence[Finding]
    runtime: Any  # the runtime that was compared, if one was

    @classmethod
    def of(
        cls, found: results.Comparison, command: str = "", sources: Sequence[Path] = (), runtime: Any = None
    ) -> "Result":
        result = recast(replace(found, findings=[recast(finding, Finding) for finding in found.findings]), cls)
        result.command, result.sources, result.runtime = command, sources, runtime
        for finding in result.findings:
            finding._result = result
        return result

    def __repr__(self) -> str:
        from modeldbg.views.terminal.comparison import text

        return text(self)

    def to_json(self) -> dict[str, Any]:
        """The result as plain data, as `--json` writes it."""
        return comparison_json(self)

    def plot(self) -> Any:
        """A plotly figure of the local and accumulated error at each node."""
        from modeldbg.views.plots import error_figure

        return error_figure(self)

    def expose_next(self, path: PathLike) -> None:
        """Write a copy of the model that also outputs the tensors which would narrow an unexplained fault down."""
        if "record_next" not in self.details:
            raise InputError("No further tensors need to be recorded, so no model was written.")
        with writing(path, self.sources) as file:
            file.writelines(self.plan.format.expose(self.model, self.details["record_next"]))
