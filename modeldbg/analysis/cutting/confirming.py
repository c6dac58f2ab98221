"""Working out what a cut should give, and finding out what its script does on a runtime."""

import math
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.analysis.cutting.bundle import SCRIPT, Bundle
from modeldbg.analysis.cutting.excerpt import Excerpt, values_around
from modeldbg.analysis.judging import Gap, gaps
from modeldbg.analysis.locate.partition import has_family
from modeldbg.analysis.noise import WIDTH
from modeldbg.analysis.region import Region
from modeldbg.analysis.tolerance import stored_error
from modeldbg.errors import RuntimeFailure
from modeldbg.graph import Value
from modeldbg.interpreter import Plan
from modeldbg.limits import limit
from modeldbg.runtimes import MissingRuntime, Runtime, memory
from modeldbg.text import shorten

Outcome: TypeAlias = Literal["agrees", "wrong", "refused", "unchecked"]


@dataclass(frozen=True)
class Confirmation:
    outcome: Outcome
    runtime: str
    detail: str  # what the script printed, the runtime's error, or why nothing can be said


def confirm(bundle: Bundle, cut: Excerpt, runtime: Runtime, strict: bool = False) -> Confirmation:
    """Write the bundle's files and run its script. With `strict`, a slight but steady difference counts as wrong."""
    bundle.put_model(cut)
    plan = Plan(bundle.model)
    inputs = {key: cut.inputs[key] for key in plan.model.graph.inputs}
    job = runtime.start(plan.model, inputs, keep=False)
    expected = _expected(plan, inputs)
    tolerances = dict.fromkeys(expected, 0.0)
    try:
        observed = job.result()
    except RuntimeFailure as failure:
        missing = isinstance(failure, MissingRuntime)
        label, reason = (runtime.title if missing else runtime.label), getattr(failure, "reason", str(failure))
        found = Confirmation("unchecked" if missing else "refused", label, _without_folder(bundle, reason))
        observed = None
    else:
        found = Confirmation("unchecked", runtime.label, "it runs, but modeldbg cannot say what it should give")
    # An output may also be an input or a constant, which only the script need look at.
    if made := {key: (observed or expected)[key] for key in expected if key in plan.model.graph.producer}:
        region = Region(plan, plan.model.graph.order, inputs, made)
        judgement = region.judgement
        wrong = judgement.differing if strict or judgement.status == "fault" else ()
        tolerances |= {key: _tolerance(region, key, gap, key in wrong) for key, gap in gaps(region, expected).items()}
        if observed and (wrong or judgement.status == "agree"):
            found = Confirmation("wrong" if wrong else "agrees", runtime.label, "")
        elif observed:
            found = Confirmation("unchecked", runtime.label, judgement.reason)
    bundle.put_check(inputs, expected, runtime.script(bundle.model_name, tolerances))
    return found if found.outcome == "unchecked" else _rerun(bundle, runtime, found)


def _without_folder(bundle: Bundle, text: str) -> str:
    return text.replace(f"{bundle.scratch}{os.sep}", "")


def _expected(plan: Plan, inputs: Mapping[str, Value]) -> dict[str, Value]:
    """Our outputs, or none if any of them is random or beyond our interpreter."""
    graph = plan.model.graph
    if any(has_family(plan.model, node, "random") for node in graph.nodes):
        return {}
    values, invented = values_around(plan, {graph.producer[k] for k in graph.outputs if k in graph.producer}, inputs)
    known = all(isinstance(values.get(key), np.ndarray) and key not in invented for key in graph.outputs)
    return {key: values[key] for key in graph.outputs} if known else {}


def _tolerance(region: Region, key: str, gap: Gap, wrong: bool) -> float:
    """In stored units: room for a correct runtime's rounding, and none for the error that was seen if it is a fault."""
    quantisation = region.graph.tensors[key].quantisation
    step = float(quantisation.scale.min()) if quantisation and gap.ours.dtype.kind != "f" else 1.0
    room = gap.allowance.absolute + gap.allowance.relative * gap.metrics.peak / step
    if not region.is_direct(key):
        room = max(room, WIDTH * region.noise.complete()[key].max_abs / step)
    seen = stored_error(gap.metrics)
    room = min(room, seen / 2) if wrong and seen else room if wrong else max(room, 1.01 * seen)
    return room if math.isfinite(room) else 0.0


def _rerun(bundle: Bundle, runtime: Runtime, found: Confirmation) -> Confirmation:
    """What the script does is the answer, and it must be what the runtime did for us."""
    if not runtime.adapter.script(bundle.model_name, runtime.options):
        detail = f"{SCRIPT} has a gap where your own code for {runtime.title} goes, so it was not run."
        return Confirmation(found.outcome, found.runtime, f"{found.detail}\n{detail}".strip())
    command = [runtime.python or runtime.setup.python, "-B", str(bundle.scratch / SCRIPT)]
    try:
        done = _run_script(command)
    except subprocess.TimeoutExpired:
        return found if found.outcome == "refused" else Confirmation("unchecked", found.runtime, f"{SCRIPT} hangs")
    finished = done.returncode in (0, 1) and "Traceback (most recent call last)" not in done.stderr
    outcome = "refused" if not finished else "wrong" if done.returncode else "agrees"
    if outcome == found.outcome:
        return Confirmation(found.outcome, found.runtime, found.detail or done.stdout.strip())
    last = shorten((done.stdout if finished else done.stderr).strip().rpartition("\n")[2], 300)
    ours = {"agrees": "agrees", "wrong": "is wrong", "refused": "does not run"}[found.outcome]
    return Confirmation("unchecked", found.runtime, f"it {ours} there when modeldbg runs it, but {SCRIPT} says: {last}")


def _run_script(command: list[str]) -> "subprocess.CompletedProcess[str]":
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace") as process:
        try:
            memory.cap(process.pid)
            printed = process.communicate(timeout=limit("MODELDBG_RUNTIME_SECONDS"))
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, *printed)
