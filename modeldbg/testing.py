"""Assertions for a test suite."""

import os
import re
from itertools import count
from pathlib import Path
from typing import Any

from modeldbg.api.compare import compare
from modeldbg.api.shown import Saved
from modeldbg.errors import InputError, ModeldbgError
from modeldbg.files import PathLike

__all__ = ["assert_agrees"]


def assert_agrees(
    model: Any, suspect: Any = None, inputs: Any = None, *, report: PathLike | None = None, **options: Any
) -> Any:
    """Compare as `modeldbg.compare` does, and fail with the finding unless the verdict is "agree". Gives the result.

    `model` may instead be a finished result, such as a sweep. A failure saves the HTML report: to `report`, or else
    under the test's name in the folder that MODELDBG_REPORTS names, by default `modeldbg-reports`.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    finished = isinstance(model, Saved)
    if finished and (not hasattr(model, "verdict") or suspect is not None or inputs is not None or options):
        raise InputError("Give assert_agrees the arguments of compare, or a result that has a verdict and no more.")
    result = model if finished else compare(model, suspect, inputs, **options)
    if result.verdict == "agree":
        return result
    try:
        path = Path(report) if report else _free_name(result.model.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        result.save_report(path)
        saved = f"Report: {path.absolute()}"
    except (OSError, ModeldbgError) as error:  # the finding matters more than its report
        saved = f"No report was saved: {error}"
    raise AssertionError(f"{result!r}\n{saved}")


def _free_name(fallback: str) -> Path:
    """Two failures never share a file, though their tests' names may differ only in punctuation."""
    test = os.environ.get("PYTEST_CURRENT_TEST", fallback).removesuffix(" (call)")
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", test).strip("-")[-120:]
    folder = Path(os.environ.get("MODELDBG_REPORTS", "modeldbg-reports"))
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}.html" for number in count(1))
    return next(path for path in paths if not path.exists())
