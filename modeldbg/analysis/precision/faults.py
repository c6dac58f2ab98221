"""Which losses of precision are faults, and which are the ordinary noise of a narrow type."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modeldbg.analysis.inspection.quantisation import quantisation_issues
from modeldbg.analysis.issues import group
from modeldbg.analysis.precision.figures import TensorFigures, WeightFigures
from modeldbg.analysis.precision.halves import half_suspects
from modeldbg.analysis.precision.outputs import Outputs, error_text, percent, worst
from modeldbg.analysis.precision.ranges import HARM, Ranges
from modeldbg.analysis.precision.sources import Source
from modeldbg.analysis.precision.study import Study
from modeldbg.analysis.precision.suspects import Suspect, Trial, sources_of
from modeldbg.analysis.results import Finding, Note, Progress, in_order
from modeldbg.graph import Node
from modeldbg.tensors import Inputs
from modeldbg.text import count, node_list

_PLAIN_HARM = 0.15  # below this, a misfit range is a fault only if it costs more than all other noise
_FEW = 2
_BEYOND_NOISE = 0.4  # no usable model's logits are this far off
_ECHOES = ("quantisation.arithmetic", "quantisation.weights")  # what those below also show as
_UNUSABLE = ("quantisation.scale", "quantisation.bias_overflow")


@dataclass
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)  # those of the kind "doubt" forbid the verdict "agree"
    cures: list[Sequence[Source]] = field(default_factory=list)  # for each finding, what to leave in float


def diagnose(
    outputs: Outputs,
    tensors: Mapping[str, TensorFigures],
    weights: Mapping[str, WeightFigures],
    inputs: Inputs,
    progress: Progress,
) -> Diagnosis:
    study, trial, found = outputs.study, Trial(outputs, progress), Diagnosis()
    suspects = [*(() if study.half else Ranges(outputs, tensors).suspects(weights)), *half_suspects(study, tensors)]
    total = worst(outputs.errors(study.narrow, trial.ends))
    possible = [suspect for suspect in suspects if total >= suspect.limit / 2]
    guilty = dict(trial.culprits([suspect for suspect in possible if suspect.glaring]))
    guilty.update(trial.culprits([suspect for suspect in possible if not suspect.glaring]))
    if slight := [suspect for suspect, harm in guilty.items() if suspect.limit == HARM and harm < _PLAIN_HARM]:
        noise = worst(outputs.replayed(study.without, sources_of(guilty), trial.ends))
        guilty = {suspect: harm for suspect, harm in guilty.items() if suspect not in slight or harm > 1.5 * noise}
    # An input that we made up, or scaled by a guess, may be unlike anything that the model is meant for.
    at_input = any(study.wiring.chain(s.sources[0].key)[-1] in study.graph.inputs for s in suspects if s.by_input)
    made_up = bool(inputs.random) or (at_input and any("a guess" in line for line in inputs.preparation))
    excused = [suspect for suspect in suspects if suspect in guilty and made_up and suspect.by_input]
    if len(misfits := [s for s in suspects if s in guilty and s.by_input and not made_up]) > _FEW:
        guilty = {s: harm for s, harm in guilty.items() if s not in misfits} | {_merged(misfits): trial.harm(misfits)}
    for suspect in (suspect for suspect in guilty if suspect not in excused):
        found.findings.append(_finding(suspect, guilty[suspect], suspect in trial.in_logits, tensors))
        found.cures.append(suspect.sources)
    _add_stored_faults(study, found)
    if not found.findings and not math.isfinite(total):
        _add_first_spoilt(study, tensors, found)
    found.notes += _on_harmless([s for s in suspects if s.glaring and s not in guilty and s not in trial.untried])
    if sums := [suspect for suspect in suspects if suspect.caution]:
        summary = f"On a device that also adds up in 16 bits, {node_list(_indices(sums))} would overflow"
        found.notes.append(Note("accumulation", f"{summary}: {sums[0].caution}.", _indices(sums)))
    if excused:
        nodes = _indices(excused)
        summary = (
            f"The made-up input does not fit the ranges at {node_list(nodes)}, which adds to the error. Real data may: "
            f"give --input to have them judged. {excused[0].summary}"
        )
        found.notes.insert(0, Note("unjudged", summary, nodes))
    if trial.untried:
        nodes = _indices(trial.untried)
        found.notes.insert(0, Note("doubt", f"Time ran out before {node_list(nodes)} had been tested.", nodes))
        found.cures += [suspect.sources for suspect in trial.untried if suspect.glaring]
    linear = worst(outputs.errors(study.narrow, outputs.linear))
    if not found.findings and not excused and not trial.untried and linear >= _BEYOND_NOISE:
        summary = f"The error, {error_text(linear)}, is too large to be called noise, but no one tensor explains it."
        found.notes.insert(0, Note("doubt", summary + " The input is made up: try real data." * made_up))
    return found


def _merged(misfits: Sequence[Suspect]) -> Suspect:
    """Many ranges that do not fit have one cause."""
    nodes = [node for suspect in misfits for node in suspect.nodes]
    summary = f"The ranges of {count(len(misfits), 'tensor')} do not fit this input. The first: {misfits[0].summary}"
    advice = "Check that the input is prepared as the calibration data was, or calibrate on data like it."
    return replace(misfits[0], sources=sources_of(misfits), nodes=nodes, summary=summary, advice=advice)


def _indices(suspects: Sequence[Suspect]) -> tuple[int, ...]:
    return tuple(sorted({node.index for suspect in suspects for node in suspect.nodes}))


def _finding(suspect: Suspect, harm: float, in_logits: bool, figures: Mapping[str, TensorFigures]) -> Finding:
    effect = f"an error of {percent(harm)}" if math.isfinite(harm) else "NaN or infinities"
    summary = (
        f"{suspect.summary} With all else in float, that puts {effect} in the {'logits' if in_logits else 'output'}."
    )

    def visible(key: str) -> tuple[int, float]:
        local = figures[key].local if key in figures else None
        return (0, math.inf) if local is None else (-bool(local.non_finite), local.sqnr)

    # Views open on the first tensor, so that is the one where the damage is done.
    tensors = tuple(sorted(dict.fromkeys(source.key for source in suspect.sources), key=visible))
    return Finding(_indices([suspect]), suspect.cause, True, summary, suspect.advice, tensors=tensors)


def _add_stored_faults(study: Study, found: Diagnosis) -> None:
    """The float run has the same spoilt constants, so no replay can show these."""
    issues = (issue for graph in study.model.graphs for issue in quantisation_issues(graph))
    findings, _ = group(study.model, (issue for issue in issues if issue.cause in _UNUSABLE and not study.half))
    for finding in findings:
        # A bias that a DequantizeLinear unpacks belongs to the op that reads it.
        ops = {node.index for key in finding.tensors if key in study.graph.tensors for node in _users(study, key)}
        found.findings.append(replace(finding, nodes=tuple(sorted(ops)) or finding.nodes))
    spoilt = {index for finding in found.findings if finding.cause in _UNUSABLE for index in finding.nodes}
    kept = (f for f in found.findings if f.cause not in _ECHOES or spoilt.isdisjoint(f.nodes))
    found.findings = in_order(study.graph, kept)


def _users(study: Study, key: str) -> list[Node]:
    graph, constants = study.graph, study.twin.constant_nodes(study.graph)
    if not study.twin.is_constant(graph, key):
        return []
    readers = graph.consumers[key]
    return [user for n in readers for user in (_users(study, n.writes[0]) if n in constants else [n])]


def _add_first_spoilt(study: Study, tensors: Mapping[str, TensorFigures], found: Diagnosis) -> None:
    """Roundings that are harmless one by one can together make a NaN, as when a difference and a sum both vanish."""
    if first := next((figures for figures in tensors.values() if figures.carried.non_finite), None):
        node = study.graph.nodes[first.node]
        summary = (
            f"{node.op} is the first to give NaN or an infinity that the float run does not, from several roundings."
        )
        advice = "Give a --budget, for a list of the nodes to keep in float32."
        found.findings.append(
            Finding((node.index,), "precision.overflow", False, summary, advice, tensors=(first.key,))
        )


def _on_harmless(suspects: Sequence[Suspect]) -> Iterator[Note]:
    for cause in dict.fromkeys(suspect.cause for suspect in suspects):
        same = [suspect for suspect in suspects if suspect.cause == cause]
        others = f" There {'is' if len(same) == 2 else 'are'} {count(len(same) - 1, 'other')} like it." * (
            len(same) > 1
        )
        summary = f"At {node_list(_indices(same[:1]))}, {same[0].summary} It does little harm on this input.{others}"
        yield Note(cause.partition(".")[2], summary, _indices(same))
