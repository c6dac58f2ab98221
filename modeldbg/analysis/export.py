"""Results as JSON data. Stored results must stay readable, so fields are only ever added."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Protocol

from modeldbg import __version__
from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.results import Comparison, Finding, Note, Verdict
from modeldbg.graph import Model

FORMAT_VERSION = 1


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "nodes": list(finding.nodes),
        "cause": finding.cause,
        "proven": finding.proven,
        "summary": finding.summary,
        "advice": finding.advice,
        "pattern": finding.pattern,
        "path": list(finding.path),
        "tensors": list(finding.tensors),
        "other_nodes": list(finding.other_nodes),
        "trials": [asdict(trial) for trial in finding.trials],
    }


def note_json(note: Note) -> dict[str, Any]:
    return {"kind": note.kind, "summary": note.summary, "nodes": list(note.nodes)}


def _metrics_json(metrics: Metrics | None) -> dict[str, Any] | None:
    names = ("max_abs", "rmse", "cosine", "sqnr", "peak", "steps", "non_finite", "comparable")
    return {name: getattr(metrics, name) for name in names} if metrics else None


class Judged(Protocol):
    @property
    def model(self) -> Model: ...
    @property
    def verdict(self) -> Verdict: ...
    @property
    def findings(self) -> Sequence[Finding]: ...
    @property
    def notes(self) -> Sequence[Note]: ...


def verdict_json(result: Judged, checked: int) -> dict[str, Any]:
    """What every result with a verdict starts with. `checked` is a number of nodes."""
    return {
        "format_version": FORMAT_VERSION,
        "verdict": result.verdict,
        "checked": checked,
        "unchecked": len(result.model.graph.nodes) - checked,
        "findings": [_finding_json(finding) for finding in result.findings],
        "notes": [note_json(note) for note in result.notes],
        "modeldbg": __version__,
        "model": result.model.name,
    }


def comparison_json(result: Comparison) -> dict[str, Any]:
    return {
        **verdict_json(result, len(result.nodes_with("agree", "fault"))),
        "borrowed": len(result.nodes_with("borrowed")),
        "reference": result.reference_name,
        "suspect": result.suspect_name,
        "preparation": list(result.preparation),
        **({"pairs": [asdict(pair) for pair in result.pairs]} if result.other else {}),
        **result.details,
        "nodes": [
            {
                "index": node.index,
                "op": node.op,
                "status": check.status,
                "reason": check.reason,
                "tensor": check.tensor,
                "local": _metrics_json(check.local),
                "accumulated": _metrics_json(check.accumulated),
            }
            for node, check in zip(result.model.graph.nodes, result.checks, strict=True)
        ],
    }
