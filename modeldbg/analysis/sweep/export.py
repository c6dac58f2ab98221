"""A sweep as JSON data, as CSV, and as the tables that the views show."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, fields, replace
from typing import Any

from modeldbg.analysis.export import verdict_json
from modeldbg.analysis.overview import NodeFigure, Overview, Table
from modeldbg.analysis.sweep.result import OUTPUT_ERROR, NodeSpread, Sweep
from modeldbg.analysis.sweep.sample import MEASURES
from modeldbg.analysis.sweep.statistics import Spread
from modeldbg.text import printable

_MOST_FAILURES = 200  # in a view; JSON and CSV have them all
_FIGURES = {"local": "Local error", "accumulated": "Accumulated error", "clipped": "Clipped"}


def sweep_json(result: Sweep) -> dict[str, Any]:
    return {
        **verdict_json(result, result.checked),
        "suspect": result.suspect_name,
        "counts": result.counts,
        "scores": {name: asdict(score) for name, score in result.scores.items()},
        "worst": [row.index for row in result.worst],
        "failures": [asdict(failure) for failure in result.failures],
        "nodes": [asdict(node) for node in result.nodes],
        "inputs": [asdict(row) for row in result.inputs],
    }


def nodes_csv(result: Sweep) -> str:
    counts = [field.name for field in fields(NodeSpread) if field.name not in MEASURES]
    parts = [field.name for field in fields(Spread)]

    def row(node: NodeSpread) -> list[Any]:
        writes = result.model.graph.nodes[node.index].writes
        figures = (getattr(getattr(node, measure), part, None) for measure in MEASURES for part in parts)
        return [*(getattr(node, name) for name in counts), writes[0] if writes else "", *figures]

    header = [*counts, "tensor", *(f"{measure}_{part}" for measure in MEASURES for part in parts)]
    return _csv([header, *map(row, result.nodes)])


def inputs_csv(result: Sweep) -> str:
    names = _score_names(result)
    rows: list[list[Any]] = [
        [r.index, r.name, r.verdict, r.error, *map(r.scores.get, names), ""] for r in result.inputs
    ]
    rows += [[f.index, f.name, "failed", None, *[None] * len(names), f.reason] for f in result.failures]
    return _csv([["index", "name", "verdict", OUTPUT_ERROR, *names, "failure"], *sorted(rows, key=lambda row: row[0])])


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    def inert(cell: Any) -> Any:
        """A spreadsheet runs a cell that starts with a sign. In some locales, a semicolon starts a cell too."""
        if not isinstance(cell, str):
            return cell
        parts = printable(cell).replace("\n", "\\n").split(";")
        return ";".join("'" + part if part.lstrip(' "').startswith(tuple("=+-@")) else part for part in parts)

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue()


def _score_names(result: Sweep) -> list[str]:
    return [name for name in result.scores if name != OUTPUT_ERROR]


def tables(result: Sweep) -> list[Table]:
    """Nodes come worst first."""
    names, named = _score_names(result), {row.index: row.name for row in result.inputs}
    nodes = [node for node in result.nodes if node.local or node.fault or node.inconclusive]
    nodes.sort(key=lambda node: (not node.fault, not node.inconclusive, -(node.local.max if node.local else 0)))

    def node_row(node: NodeSpread) -> list[Any]:
        figures = [
            getattr(spread, part, None) for spread in (node.local, node.accumulated) for part in ("median", "max")
        ]
        worst = named[node.local.worst] if node.local and node.local.max else ""
        return [node.index, node.op, node.fault, *figures, node.clipped and node.clipped.max, worst]

    found = [
        Table(
            "Outputs",
            ("", "inputs", "mean", "min", "median", "max"),
            [[name, *astuple(score)] for name, score in result.scores.items()],
        ),
        Table(
            "Worst inputs",
            ("input", "verdict", OUTPUT_ERROR, *names),
            [[row.name, row.verdict, row.error, *map(row.scores.get, names)] for row in result.worst],
        ),
        Table(
            "Spread by node",
            ("node", "op", "differs on", "local median", "max", "carried median", "max", "clipped max", "worst input"),
            [node_row(node) for node in nodes],
            [node.index for node in nodes],
        ),
        Table("Failed inputs", ("input", "why"), [[f.name, f.reason] for f in result.failures[:_MOST_FAILURES]]),
    ]
    return [table for table in found if table.rows]


def sweep_overview(result: Sweep) -> Overview:
    figures = []
    for measure, title in _FIGURES.items():
        if values := {n.index: 100 * min(s.max, 100) for n in result.nodes if (s := getattr(n, measure))}:
            figures.append(NodeFigure(f"{title}, worst input", "%", values))
    headline = result.headline[0].upper() + result.headline[1:]
    if shown := result.shown:
        headline += f" The tensors are those of {result.shown_name}."
        # A node that only other inputs show to be wrong must not look right.
        blamed = {index for finding in result.findings for index in finding.nodes}
        doubted = {node.index for node in result.nodes if node.inconclusive or (node.fault and not blamed)}
        checks = list(shown.checks)
        for index in blamed | doubted:
            checks[index] = replace(checks[index], status="fault" if index in blamed else "inconclusive")
        shown = replace(shown, checks=checks)
    title = f"sweep against {result.suspect_name}"
    return Overview(
        result.model, title, headline, result.verdict, result.findings, result.notes, tables(result), figures,
        comparison=shown,
    )  # fmt: skip
