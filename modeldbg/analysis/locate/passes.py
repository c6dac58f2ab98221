"""Naming the settings of a runtime that bring a fault on: its optimiser passes, or its precision."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from modeldbg.analysis.causes.numbers import FORMATS
from modeldbg.analysis.results import Finding, Trial
from modeldbg.errors import RuntimeFailure
from modeldbg.runtimes import Runtime
from modeldbg.text import listing


def smallest(items: Sequence[str], works: Callable[[list[str]], bool]) -> list[str]:
    """A subset that works and from which nothing can be dropped, given that all of `items` do."""
    needed, rest = list[str](), list(items)
    while rest and not (needed and works(needed)):
        last = bisect_left(range(len(rest) - 1), True, key=lambda n: works([*needed, *rest[: n + 1]]))
        needed, rest = [rest[last], *needed], rest[:last]
    return needed


def blame_passes(finding: Finding, runtime: Runtime, is_right: Callable[[dict[str, list[str]]], bool]) -> Finding:
    """Add the fewest passes whose disabling makes it right. One at a time is not enough: another may step in."""
    passes = runtime.optimiser_passes()

    def works(disabled: list[str]) -> bool:
        try:
            return is_right({"disabled_optimizers": disabled})
        except RuntimeFailure:
            return False

    if not passes or not works(passes):
        return finding
    needed = smallest(passes, works)
    lead = (
        finding.summary if finding.proven else f"{runtime.label} rewrites these nodes wrongly when it optimises them."
    )
    return replace(
        finding,
        cause=finding.cause if finding.proven else f"optimiser.{needed[0]}",
        proven=True,
        summary=f"{lead} Disabling {listing(needed, len(needed))} makes it right.",
        advice=f"Pass disabled_optimizers={needed} to onnxruntime.InferenceSession.",
    )


def blame_precision(finding: Finding, runtime: Runtime) -> Finding:
    """For nodes that are right once the runtime is asked for float32."""
    trial = Trial("precision.reduced", "is right when the runtime is asked for float32", True, 0.0)
    summary = f"{runtime.label} computes this in reduced precision. Asking it for float32 makes it right."
    advice, trials = FORMATS["bfloat16"][1], (trial, *finding.trials)
    return replace(finding, cause=trial.cause, proven=True, summary=summary, advice=advice, trials=trials)
