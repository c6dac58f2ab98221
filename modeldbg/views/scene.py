"""All that the page needs in order to draw itself, apart from tensor values. js/src/types.ts has its fields."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias

from modeldbg.analysis.overview import Overview
from modeldbg.analysis.results import Check, Comparison, Finding, Status
from modeldbg.interpreter import Plan
from modeldbg.text import count
from modeldbg.views.statistics import metrics_json
from modeldbg.views.structure import model_json, seen_as
from modeldbg.views.subject import Subject
from modeldbg.views.wire import Json, number

Part: TypeAlias = Literal["workbench", "graph", "tensor"]
FORMATS = {"tflite": "TFLite", "onnx": "ONNX", "nnef": "NNEF"}


@dataclass(frozen=True)
class Heading:
    """The answer, as every view words it."""

    title: str
    subtitle: str
    tone: str = "neutral"
    headline: str = ""
    coverage: str = ""
    verdict: str = ""  # the badge, if there is one


def heading(subject: Subject) -> Heading:
    model, comparison, overview = subject.model, subject.comparison, subject.overview
    if overview:
        verdict = overview.verdict or ("" if overview.tone == "neutral" else overview.tone)
        return Heading(subject.title, overview.title, overview.tone, overview.headline, verdict=verdict)
    if comparison:
        sides = " vs ".join(subject.names).removeprefix(f"{subject.title} ")
        verdict = comparison.verdict
        return Heading(subject.title, sides, verdict, _headline(comparison), _coverage(comparison), verdict)
    if model is None:
        return Heading(subject.title, "")
    run = "" if subject.trace is None else f", run on {subject.trace.runtime}"
    return Heading(subject.title, f"{FORMATS[model.format]}, {count(len(model.graph.nodes), 'node')}{run}")


def scene(subject: Subject, part: Part) -> Json:
    comparison, overview = subject.comparison, subject.overview
    described: Json = asdict(heading(subject)) | {
        "part": part,
        "names": subject.names,
        "hasValues": bool(comparison or subject.debugger or subject.arrays) or subject.trace is not None,
        "findings": [_finding(finding, subject.tensor_of(finding)) for finding in subject.findings],
        "notes": [asdict(note) for note in subject.notes],
        "tensor": subject.first_tensor,
        "checks": [_check(check) for check in comparison.checks] if comparison else [],
        "tables": _tables(overview) if overview else [],
        "figures": _figures(overview) if overview else [],
        "about": [("Prepared", line) for line in preparation(subject)],
    }
    if subject.model:
        shapes: dict[str, Json] = {key: {"shape": shape} for key, shape in overview.shapes.items()} if overview else {}
        shapes |= _run_shapes(subject)
        plan = subject.plan if subject.plan.model is subject.model else Plan(subject.model)
        described["model"] = model_json(plan, shapes)
    if comparison and comparison.other:
        described["other"] = model_json(Plan(comparison.other), {})
        described["pairs"] = [(pair.key, pair.other_key, pair.how) for pair in comparison.pairs]
    return described


def preparation(subject: Subject) -> list[str]:
    owner = subject.debugger or subject.comparison or subject.overview or subject.trace
    return [] if owner is None else list(owner.preparation)


def _run_shapes(subject: Subject) -> dict[str, Json]:
    """Only where the file leaves something open, since reading a value may compute it."""
    assert subject.model is not None
    values = subject.values
    return {
        # A precision study holds quantised tensors as real numbers.
        key: seen_as(values[key]) | ({"dtype": t.dtype.name} if t.quantisation and t.dtype else {})
        for key, t in subject.model.graph.tensors.items()
        if (t.dtype is None or t.shape is None or not all(isinstance(size, int) for size in t.shape)) and key in values
    }


def _headline(comparison: Comparison) -> str:
    if comparison.findings:
        return comparison.findings[0].summary
    if comparison.verdict == "agree":
        return f"{comparison.suspect_name} agrees with {comparison.reference_name}."
    return next((note.summary for note in comparison.notes), "The evidence does not settle whether there is a fault.")


def _coverage(comparison: Comparison) -> str:
    statuses = Counter(check.status for check in comparison.checks)
    checked = f"{statuses['agree'] + statuses['fault']:,} of {count(len(comparison.checks), 'node')} checked"
    others: dict[Status, str] = {"unchecked": "unchecked", "borrowed": "borrowed", "inconclusive": "in doubt"}
    return ", ".join(
        [checked, *(f"{statuses[status]:,} {word}" for status, word in others.items() if statuses[status])]
    )


def _check(check: Check) -> Json:
    metrics = {"local": metrics_json(check.local), "accumulated": metrics_json(check.accumulated)}
    return {"status": check.status, "tensor": check.tensor, "reason": check.reason} | metrics


def _finding(finding: Finding, tensor: str | None) -> Json:
    names = ("nodes", "cause", "proven", "summary", "advice", "pattern", "path", "other_nodes")
    trials = [asdict(trial) | {"error": number(trial.error)} for trial in finding.trials]
    return {name: getattr(finding, name) for name in names} | {"tensor": tensor, "trials": trials}


def _tables(overview: Overview) -> list[Json]:
    return [
        {
            "title": table.title,
            "columns": list(table.columns),
            "rows": [[number(cell) if isinstance(cell, float) else cell for cell in row] for row in table.rows],
            "nodes": list(table.nodes),
        }
        for table in overview.tables
    ]


def _figures(overview: Overview) -> list[Json]:
    nodes = range(len(overview.model.graph.nodes))
    return [
        {"title": figure.title, "unit": figure.unit, "values": [number(figure.values.get(index)) for index in nodes]}
        for figure in overview.figures
    ]
