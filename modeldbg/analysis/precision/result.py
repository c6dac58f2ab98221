"""What a look at a model's precision found, as data for the terminal, JSON, workbench and report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from modeldbg.analysis.export import verdict_json
from modeldbg.analysis.lazy import Lazy
from modeldbg.analysis.metrics import measure
from modeldbg.analysis.overview import NodeFigure, Overview, Table
from modeldbg.analysis.precision.figures import Slice, TensorFigures, WeightFigures, channel_figures
from modeldbg.analysis.precision.outputs import error_text, percent
from modeldbg.analysis.precision.ranking import Keep, Ranked, quantiser_name
from modeldbg.analysis.precision.study import Study
from modeldbg.analysis.results import Check, Comparison, Finding, Note, Verdict
from modeldbg.errors import InputError
from modeldbg.graph import Model
from modeldbg.text import count, shorten


@dataclass(frozen=True, eq=False)
class Precision:
    study: Study = field(repr=False)
    verdict: Verdict
    findings: Sequence[Finding]
    notes: Sequence[Note]
    outputs: Mapping[str, float]  # each output's relative RMS error, and that of each part of a joined one
    tensors: Mapping[str, TensorFigures] = field(repr=False)
    weights: Mapping[str, WeightFigures] = field(repr=False)
    ranking: Sequence[Ranked] = field(repr=False)
    keep: Keep
    budget: float | None
    preparation: Sequence[str] = ()

    @property
    def model(self) -> Model:
        return self.study.model

    @property
    def error(self) -> float:
        """The relative RMS error of the worst output."""
        return max(self.outputs.values(), default=0.0)

    @property
    def held_in(self) -> str:
        """Such as "int8", or "emulated float16"."""
        if self.study.half:
            return f"emulated {self.study.half.name}"
        types = [figures.type for figures in self.tensors.values() if figures.type != "float32"]
        weights = [figures.type for figures in self.weights.values()]
        if not types and weights:
            return f"float32 with {max(set(weights), key=weights.count)} weights"
        return " and ".join(sorted(set(types), key=lambda name: (-types.count(name), name))[:2]) or "its own types"

    @property
    def headline(self) -> str:
        if self.verdict == "inconclusive":
            return f"could not tell. {next(note.summary for note in self.notes if note.kind == 'doubt')}"
        if not self.study.sources and not self.findings:
            return "no fault found. Only its weights are narrow."
        label = max(self.outputs, key=self.outputs.__getitem__, default="")
        which = f", at {label}," if len(self.outputs) > 1 else ""
        size = f"The output error{which} is {error_text(self.error)}."
        if self.findings:
            return f"{count(len(self.findings), 'finding')}. {size}"
        unjudged = any(note.kind == "unjudged" for note in self.notes)
        return f"no fault found{', but some ranges need a real input to be judged' * unjudged}. {size}"

    @property
    def advice(self) -> str:
        """What leaving `keep` in float would do. Empty if there is nothing to say."""
        goal = "" if self.budget is None else f"the budget of {error_text(self.budget)}"
        if goal and not all(figures.measured for figures in self.weights.values()):
            goal += ", without the rounding of weights"
        if not self.keep.nodes:
            return goal and f"The error is {'within' if self.error <= (self.budget or 0) else 'over'} {goal}."
        met = goal and (", within " if self.keep.error <= (self.budget or 0) else ", still over ") + goal
        left = count(len(self.keep.nodes), "node")
        return f"With {left} left in float, the error is {error_text(self.keep.error)}{met}."

    @property
    def worst_tensor(self) -> str:
        """One that the first finding blames, a joined one if there is one, or else the one rounded worst."""
        blamed = [self.tensors[key] for finding in self.findings[:1] for key in finding.tensors if key in self.tensors]
        ranked = sorted(blamed or self.tensors.values(), key=lambda t: (not (blamed and t.parts), t.sqnr))
        return ranked[0].key if ranked else ""

    def figures_of(self, name: str) -> TensorFigures:
        """A narrow tensor's figures. In a QDQ model, the name of the float tensor before or after it serves too."""
        study = self.study
        copies = study.wiring.copies(study.wiring.chain(name)[-1]) if name in study.floats else ()
        for key in (name, *study.wiring.chain(name), *copies) if name in study.floats else ():
            if key in self.tensors and key in study.rounded:
                return self.tensors[key]
        which = f" {shorten(name)!r}. `.tensors` lists those that it does" if name else ""
        raise InputError(f"{self.model.name} computes no narrow tensor{which}.")

    def channels(self, name: str) -> list[Slice]:
        """The range, SQNR, clipping and levels in use of each channel of a tensor."""
        return list(channel_figures(self.study, self.figures_of(name)))

    def sections(self) -> dict[str, Any]:
        """The figures, as JSON data."""

        def tensor(figures: TensorFigures) -> dict[str, Any]:
            errors = {name: getattr(figures, name) for name in ("local", "carried")}
            return {
                **vars(figures),
                **{
                    n: m and {k: getattr(m, k) for k in ("max_abs", "rmse", "cosine", "sqnr")}
                    for n, m in errors.items()
                },
                "parts": [asdict(part) for part in figures.parts],
            }

        return {
            "type": self.held_in,
            "error": self.error,
            "outputs": dict(self.outputs),
            "budget": self.budget,
            "keep": asdict(self.keep),
            "ranking": [asdict(row) for row in self.ranking],
            "tensors": [tensor(figures) for figures in self.tensors.values()],
            "weights": [asdict(figures) for figures in self.weights.values()],
        }

    def to_json(self) -> dict[str, Any]:
        """The result as plain data, as `--json` writes it."""
        return {
            **verdict_json(self, len(self.model.graph.nodes) - len(unmeasured(self.study))),
            "preparation": list(self.preparation),
            **self.sections(),
        }

    def tables(self) -> list[Table]:
        def shown(share: float | None) -> str | None:
            return None if share is None else percent(share) if math.isfinite(share) else "NaN"

        def decibels(value: float | None) -> float | None:
            return round(value, 1) if value is not None and math.isfinite(value) else None

        ranked = [
            [r.node, r.op, r.name, shown(r.gain and round(r.gain, 3) + 0.0), shown(r.alone)] for r in self.ranking
        ]
        tensors = [
            [t.node, t.key, t.step, decibels(t.local.sqnr if t.local else None), decibels(t.carried.sqnr),
             shown(t.clipped), shown(t.flushed), t.levels, t.collapsed_channels]
            for t in self.tensors.values()
        ]  # fmt: skip
        joins = [(t, part) for t in self.tensors.values() for part in t.parts]
        parts = [[t.node, p.name, p.least, p.most, decibels(p.sqnr), shown(p.clipped), p.levels] for t, p in joins]
        weights = [
            [
                w.node,
                w.key,
                w.type,
                decibels(w.sqnr),
                decibels(w.worst_channel_sqnr),
                "yes" if w.measured else "expected",
            ]
            for w in self.weights.values()
        ]
        kept = [
            [n, self.model.graph.nodes[n].op, quantiser_name(self.model, self.model.graph.nodes[n])]
            for n in self.keep.nodes
        ]
        sheets: list[tuple[str, str, Sequence[Sequence[Any]]]] = [
            ("Ranking", "node|op|name|error gone if float|error alone", ranked),
            ("Keep in float", "node|op|name", kept),
            (
                "Tensors",
                "node|tensor|step|made here, dB|carried, dB|clipped|to zero|levels|collapsed channels",
                tensors,
            ),
            ("Joined parts", "node|input|least|most|SQNR, dB|clipped|levels", parts),
            ("Weights", "node|tensor|type|SQNR, dB|worst channel, dB|measured", weights),
        ]
        return [Table(title, names.split("|"), rows, [row[0] for row in rows]) for title, names, rows in sheets if rows]

    def overview(self) -> Overview:
        """The result as the workbench and the report take it."""
        alone = {
            row.node: 100 * row.alone for row in self.ranking if row.alone is not None and math.isfinite(row.alone)
        }
        with np.errstate(all="ignore"):
            comparison = self._comparison()
        cause = "".join(f" {finding.summary.partition('. ')[0].rstrip('.')}." for finding in self.findings[:1])
        return Overview(
            self.model,
            f"precision in {self.held_in}",
            f"{self.headline[0].upper()}{self.headline[1:]}{cause} {self.advice}".strip(),
            self.verdict,
            self.findings,
            self.notes,
            self.tables(),
            [NodeFigure("output error caused alone", "%", alone)] if alone else [],
            {key: self.study.exact[key].shape for key in self.study.floats},
            comparison,
        )

    def _comparison(self) -> Comparison:
        study, blamed = self.study, {index for finding in self.findings for index in finding.nodes}
        skipped, checks = set(unmeasured(study)), []
        for node in study.graph.nodes:
            key = next((key for key in node.writes if key in self.tensors or key in study.floats), None)
            figures = self.tensors.get(key or "")
            carried = figures.carried if figures else key and measure(study.exact[key], study.narrow[key])
            status = "fault" if node.index in blamed else "unchecked" if node.index in skipped else "agree"
            checks.append(Check(status, figures and figures.local, carried or None, key))  # type: ignore[arg-type]
        producer = study.graph.producer
        measured = (key for key, figures in self.tensors.items() if figures.local)
        local = Lazy(measured, lambda key: study.local(producer[key])[key])
        return Comparison(
            study.twin, "float32", self.held_in, self.verdict, self.findings, self.notes, checks, study.exact,
            study.narrow, local, preparation=self.preparation,
        )  # fmt: skip


def unmeasured(study: Study) -> list[int]:
    """Nodes whose own rounding is in the float run too: ops with no float form, and ops that round by design."""
    twin = study.twin
    by_design = (
        node
        for node in study.nodes
        if ("quant" in node.op.lower() or "NBits" in node.op)
        and not any(key in study.rounded for key in (*node.reads, *node.writes))
        and "dequantize" not in node.op.lower()
    )
    return sorted(node.index for node in {*by_design, *twin.stuck.intersection(study.nodes)})
