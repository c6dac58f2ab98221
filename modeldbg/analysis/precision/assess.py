"""Putting a study's figures, faults and ranking together."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from modeldbg.analysis.locate.remarks import on_answers
from modeldbg.analysis.precision.faults import diagnose
from modeldbg.analysis.precision.figures import TensorFigures, WeightFigures, tensor_figures, weight_figures
from modeldbg.analysis.precision.grids import Half, is_narrow_tensor
from modeldbg.analysis.precision.outputs import Outputs, percent
from modeldbg.analysis.precision.ranking import Keep, Ranked, Ranking
from modeldbg.analysis.precision.result import Precision, unmeasured
from modeldbg.analysis.precision.study import Study
from modeldbg.analysis.results import Finding, Note, Progress, Verdict
from modeldbg.errors import InputError
from modeldbg.graph import Model, Node, Value
from modeldbg.interpreter import Execution, Plan, Store
from modeldbg.tensors import Inputs
from modeldbg.text import count, listing, node_list, shorten

SECONDS = 5.0
_ONNX_HALVES = (10, 16)
TYPES = {"float16": "float16", "fp16": "float16", "f16": "float16", "bfloat16": "bfloat16", "bf16": "bfloat16"}


def is_narrow(model: Model) -> bool:
    """Whether a model holds any tensor or weight in fewer bits than float32."""
    # An input alone does not count: a model that takes float16 and widens it at once loses nothing.
    tensors = (t for graph in model.graphs for t in graph.tensors.values() if t.key not in graph.inputs)
    return any(map(is_narrow_tensor, tensors)) or any(_narrows(node) for graph in model.graphs for node in graph.nodes)


def _narrows(node: Node) -> bool:
    """For tensors whose types an ONNX file leaves unsaid."""
    op = node.op.lower()
    return "quantize" in op.replace("dequantize", "") or "nbits" in op or node.attributes.get("to") in _ONNX_HALVES


def read_budget(budget: float | str | None) -> float | None:
    """A relative error, from 0.01, "1%" or "40dB"."""
    if budget is None:
        return None
    text = str(budget).strip().lower()
    try:
        number = float(text.removesuffix("%").removesuffix("db"))
        share = number / 100 if text.endswith("%") else 10 ** (-number / 20) if text.endswith("db") else number
    except (ValueError, OverflowError):
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(
            f"The budget {budget} is not an error below 100%. Write it as 0.01, 1% or 40dB, which are equal."
        )
    return share


def assess_model(
    plan: Plan, inputs: Inputs, as_type: str | None, budget: float | None, seconds: float, progress: Progress
) -> Precision:
    """A narrow model against its float twin. With `as_type`, or if it is all float32, an emulation against it."""
    if as_type is not None and as_type not in TYPES:
        raise InputError(f"Cannot emulate {as_type!r}; the types are float16 and bfloat16.")
    progress("Running the model", 0, 0)
    stored = Store()
    stored.update(inputs.values)
    if narrow := is_narrow(plan.model):
        Execution(plan, inputs.values, values=stored).run()
    half = Half(TYPES[as_type]) if as_type else None if narrow else Half("float16")
    with np.errstate(all="ignore"):
        study = Study(plan, stored, half)
    return assess(study, inputs, budget, seconds, progress)


def assess(study: Study, inputs: Inputs, budget: float | None, seconds: float, progress: Progress) -> Precision:
    with np.errstate(all="ignore"):
        tensors, weights, outputs = tensor_figures(study, progress), weight_figures(study), Outputs(study)
        errors = dict(zip((end.label for end in outputs.ends), outputs.errors(study.narrow), strict=True))
        found = diagnose(outputs, tensors, weights, inputs, progress)
        doubts = list(_doubts(study, outputs))
        ranking = Ranking(outputs, tensors, found.cures, progress)
        ranked, keep = ranking.rank(seconds), ranking.keep(budget, seconds)
        notes = [
            *doubts,
            *found.notes,
            *_remarks(study, tensors, weights, found.findings),
            *_on_search(study, ranked, keep),
        ]
        notes += on_answers(study.twin.model, study.exact, study.narrow)
    doubted = any(note.kind == "doubt" for note in notes)
    verdict: Verdict = "fault" if found.findings else "inconclusive" if doubted else "agree"
    return Precision(
        study, verdict, found.findings, notes, errors, tensors, weights, ranked, keep, budget, inputs.preparation
    )


def _doubts(study: Study, outputs: Outputs) -> Iterator[Note]:
    def has_nan(value: Value) -> bool:
        return bool(np.isnan(value).any())

    if spoilt := [key for key in study.graph.outputs if key in study.floats and has_nan(study.exact[key])]:
        first = next((n for n in study.nodes if any(has_nan(study.exact[k]) for k in study.floats & {*n.writes})), None)
        summary = f"Output {shorten(spoilt[0])!r} has NaN in float32 too{f', from {first} on' if first else ''}."
        yield Note("doubt", f"{summary} Check the input and the weights.", (first.index,) if first else ())
    elif not outputs.ends:
        yield Note("doubt", "No output comes from float32 or narrower numbers other than zero, so none was measured.")
    if nodes := [node.index for node in study.nodes if node.family == "random"]:
        yield Note("doubt", f"The model draws random numbers at {node_list(nodes)}, so runs differ.", tuple(nodes))
    if nodes := unmeasured(study):
        ops = listing(list(dict.fromkeys(shorten(study.graph.nodes[index].op) for index in nodes)), 3)
        summary = f"The rounding inside {node_list(nodes)} ({ops}) is not measured, as it is in the float run too."
        yield Note("unchecked" if study.sources else "doubt", summary, tuple(nodes))


def _remarks(
    study: Study,
    tensors: Mapping[str, TensorFigures],
    weights: Mapping[str, WeightFigures],
    findings: Sequence[Finding],
) -> Iterator[Note]:
    blamed = {index for finding in findings for index in finding.nodes}
    noisy = [(t.local.sqnr, t.node) for t in tensors.values() if t.local and t.node not in blamed]
    noisy = [entry for entry in noisy if math.isfinite(entry[0])]
    if noisy:
        (least, index), median = min(noisy), sorted(noisy)[len(noisy) // 2][0]
        lead = "Elsewhere, the" if blamed else "The"
        summary = (
            f"{lead} median node adds noise at an SQNR of {median:.0f} dB, and the worst, {study.graph.nodes[index]}"
        )
        yield Note("noise", f"{summary}, at {least:.0f} dB.", (index,))
    if guessed := [w for w in weights.values() if not w.measured and math.isfinite(w.sqnr)]:
        poorest = min(guessed, key=lambda figures: figures.sqnr)
        why = "no float weights round to them" if study.paired else "the originals are not at hand (see --original)"
        summary = (
            f"The rounding of {count(len(guessed), 'weight')} is not in these figures, as {why}. Going by step "
            f"sizes, the poorest keeps {poorest.sqnr:.0f} dB, at node {poorest.node}."
        )
        yield Note("weights", summary, (poorest.node,))


def _on_search(study: Study, ranked: Sequence[Ranked], keep: Keep) -> Iterator[Note]:
    if (luck := min((row.gain or 0 for row in ranked), default=0)) < -0.1:
        summary = f"Leaving one node in float can make the error {percent(-luck)} larger here, since the others then"
        yield Note("ranking", f"{summary} round differently. Gains of that size are luck: go by the error alone.")
    if late := tuple(row.node for row in ranked if row.gain is None):
        summary = f"Time ran out with {len(late)} of {count(len(ranked), 'node')} not ranked; --seconds allows more."
        yield Note("ranking", summary, late)
    if not keep.minimal:
        yield Note("ranking", "Time ran out while the list was being shortened; --seconds allows more.")
    if nameless := tuple(i for i in keep.nodes if study.model.format == "onnx" and not study.graph.nodes[i].name):
        summary = f"The list lacks {node_list(nameless)}, for want of a name. Name the float model's nodes first."
        yield Note("nameless", summary, nameless)
