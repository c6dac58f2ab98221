"""Comparing a model with a runtime, a recording or a second model."""

import os
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeldbg import graph
from modeldbg.analysis.causes import Inquiry
from modeldbg.analysis.causes.search import SECONDS
from modeldbg.analysis.locate import compare_live, compare_recorded
from modeldbg.analysis.results import Comparison, Progress
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.result import Result
from modeldbg.api.suspects import RuntimeLike, advising, open_runtime, suspect_of
from modeldbg.interpreter import Plan
from modeldbg.runtimes import Runtime
from modeldbg.tensors import ImageOptions, Inputs, Recorded, open_recording, prepare_inputs, read_recorded
from modeldbg.views.terminal import console


def compare(
    model: ModelLike,
    suspect: Any = None,
    inputs: Any = None,
    *,
    reference: RuntimeLike | None = None,
    runtime: RuntimeLike | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
    pins: Mapping[str, str] | None = None,
    seconds: float = SECONDS,
    progress: Progress | None = None,
) -> Result:
    """Find where `suspect` departs from `model`, and why.

    `suspect` is a runtime (a name, a `Runtime` or a function), recorded tensors (a file, folder or dict) or a second
    model; left out, it is the format's usual runtime. `model` runs on our interpreter unless `reference` names a
    runtime, and a second model does unless `runtime` names one. `pins` pairs tensors of two models by name.
    `seconds` bounds the search for causes.
    """
    kind, suspect, runtime = suspect_of(model, suspect, runtime, pins)
    with ExitStack() as stack:
        # Workers start first, so that they import their runtimes while we read the model.
        live = open_runtime(suspect if kind == "runtime" else runtime, stack)
        authority = open_runtime(reference, stack)
        plan = plan_of(as_model(model, signature))
        given = prepare_inputs(plan.model, inputs, dims=dims, seed=seed, image=image)
        inquiry = Inquiry(seconds=seconds, progress=progress or stack.enter_context(console.progress()))
        with advising(given):
            if kind == "model":
                found = _against_model(plan, suspect, given, inquiry, live, authority, pins)
            elif live:
                found = replace(
                    compare_live(plan, given.values, live, inquiry, authority), preparation=given.preparation
                )
            else:
                found = _against_recording(plan, suspect if kind == "recorded" else None, given, inquiry, authority)
    recording = [Path(suspect)] if kind == "recorded" and _is_path(suspect) else []
    sources = [*plan.model.files, *given.sources, *(found.other.files if found.other else recording)]
    options = {"reference": reference, "runtime": runtime, "signature": signature, "seed": seed or None}
    command = _command(plan.model, suspect, given, dims, options)
    return Result.of(found, command, sources, suspect if kind == "runtime" else runtime)


def _is_path(thing: Any) -> bool:
    return isinstance(thing, str | os.PathLike)


def _against_model(
    plan: Plan,
    other: ModelLike,
    given: Inputs,
    inquiry: Inquiry,
    runtime: Runtime | None,
    reference: Runtime | None,
    pins: Mapping[str, str] | None,
) -> Comparison:
    from modeldbg.analysis.pairs import compare_models
    from modeldbg.analysis.precision import with_precision

    second = plan_of(as_model(other))
    found = compare_models(
        plan, second, given, runtime=runtime, reference_runtime=reference, pins=pins, inquiry=inquiry
    )
    return with_precision(found, given, inquiry.progress)


def _against_recording(
    plan: Plan, source: Any, given: Inputs, inquiry: Inquiry, reference: Runtime | None
) -> Comparison:
    """With no `source`, the suspect is our own interpreter."""
    dump, recordings = None if source is None else open_recording(source), list[Recorded]()

    def read(ours: Mapping[str, Any]) -> Recorded:
        recordings.append(Recorded("modeldbg", dict(ours)) if dump is None else read_recorded(dump, plan.model, ours))
        return recordings[-1]

    found = compare_recorded(plan, given.values, read, inquiry, reference, frozenset(given.random), given.pictures)
    if source is not None and given.random and set(given.random) <= set(recordings[-1].values):
        return replace(found, preparation=(f"as recorded in {recordings[-1].name}",))
    return replace(found, preparation=given.preparation)


def _command(
    model: graph.Model, suspect: Any, given: Inputs, dims: Mapping[str, int] | None, options: Mapping[str, Any]
) -> str:
    """The nearest command line, with file names alone. What was passed as an object is shown as a placeholder."""
    named = Path(suspect).name if _is_path(suspect) else getattr(suspect, "name", "SUSPECT")
    words = ["modeldbg", "compare", model.name, named]
    files = [source.name for source in given.sources] or ["INPUT.npz"] * (len(given.random) < len(given.values))
    words += [word for file in files for word in ("--input", file)]
    words += [word for name, size in (dims or {}).items() for word in ("--dim", f"{name}={size}")]
    words += [
        word for name, value in options.items() if isinstance(value, str | int) for word in (f"--{name}", str(value))
    ]
    return shlex.join(words)
