"""Comparing two models on one input."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from modeldbg.analysis.causes import Inquiry, group
from modeldbg.analysis.lazy import Lazy
from modeldbg.analysis.locate import remarks
from modeldbg.analysis.pairs import kinship, live, mapping
from modeldbg.analysis.pairs.diagnosis import diagnose
from modeldbg.analysis.pairs.gaps import changed_shape, on_missing_outputs
from modeldbg.analysis.pairs.judging import Standing, judge_links
from modeldbg.analysis.pairs.links import Link, Matching
from modeldbg.analysis.pairs.matching import Runs, run_pair
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.results import Check, Comparison, Finding, Note, Verdict
from modeldbg.graph import Value
from modeldbg.interpreter import Plan, replay
from modeldbg.runtimes import Runtime
from modeldbg.tensors import Inputs
from modeldbg.text import node_list, shorten

# Notes of these kinds say that something which matters was not checked.
_DOUBTS = ("unrelated", "cannot_run", "unchecked_output", "unsound_reference", "doubt")
_UNMATCHED = Check("unchecked", reason="nothing that it leads to has a counterpart in the second model")


def compare_models(
    plan: Plan,
    other_plan: Plan,
    inputs: Inputs,
    *,
    runtime: Runtime | None = None,
    reference_runtime: Runtime | None = None,
    pins: Mapping[str, str] | None = None,
    inquiry: Inquiry | None = None,
    matching: Matching | None = None,
) -> Comparison:
    """Find where the second model departs from the first. With a `matching`, only the judging is done."""
    inquiry = inquiry or Inquiry()
    inquiry.suspect = "the second model"
    inquiry.progress("Running and matching the two models", 0, 0)
    runs = run_pair(plan, other_plan, inputs.values, pins=pins, matching=matching)
    if note := kinship.unrelated(runs):
        return _conclude(runs, inputs, [], [], [note])
    standings = judge_links(runs, inquiry.progress)
    findings, notes = _findings(runs, standings, inquiry)
    if reference_runtime:
        found = live.run_on(runs.first, reference_runtime, inquiry)
        notes.append(found if isinstance(found, Note) else live.on_reference(found))
    if runtime is None or runs.second.failure:
        return _conclude(runs, inputs, standings, findings, notes)
    findings = [live.blaming_converter(finding, runtime) for finding in findings]
    checked = live.run_on(runs.second, runtime, inquiry)
    if isinstance(checked, Note):
        return _conclude(runs, inputs, standings, findings, [*notes, checked])
    findings += [live.in_first_model(finding, checked, runs.first, standings) for finding in checked.findings]
    if checked.verdict == "inconclusive":
        notes.append(Note("doubt", f"It could not be told whether {runtime.label} runs the second model correctly."))
    return _conclude(runs, inputs, standings, findings, notes, checked)


def _findings(runs: Runs, standings: Sequence[Standing], inquiry: Inquiry) -> tuple[list[Finding], list[Note]]:
    # After a wrong stride nothing matches until a pool evens the shapes out, and the error may then look like noise.
    long = (s for s in standings if (s.reason or s.status != "agree") and sum(map(runs.first.computes, s.nodes)) > 1)
    reshaped = {s: found for s in long if (found := changed_shape(runs, s.nodes, s.other_nodes))}
    failing = [s for s in standings if s not in reshaped and s.is_odd]
    findings, notes = _diagnose_all(runs.first, failing, inquiry)
    findings += reshaped.values()
    paired = {link.key for link in runs.matching.outputs}
    if missing := [key for key in runs.first.graph.outputs if key not in paired]:
        ending = on_missing_outputs(runs, _links(runs, standings), missing)
        if isinstance(ending, Finding):
            findings.append(ending)
        else:
            notes.append(ending)
    return [*mapping.misnamed(runs, not findings and not notes), *findings, *mapping.shuffled(runs)], notes


def _diagnose_all(first: Side, failing: Sequence[Standing], inquiry: Inquiry) -> tuple[list[Finding], list[Note]]:
    findings: list[Finding] = []
    notes: list[Note] = []
    layers, sampled = kinship.differing_layers(first, failing), False
    for done, standing in enumerate(failing):
        inquiry.progress("Naming causes", done, len(failing))
        finding = diagnose(standing.band, inquiry) if standing.band else None
        if finding and not sampled and not set(layers).isdisjoint(finding.nodes):
            sampled = True
            # Any other cause is a slip that the converter makes in every layer, and is worth proving in each.
            if finding.cause in ("unexplained", "weights.changed"):
                rest = [s for s in failing[done:] if all(node.index not in layers for node in s.nodes)]
                wrong = [s for s in failing[done:] if s not in rest]
                more = _diagnose_all(first, rest, inquiry)
                return [*findings, kinship.retrained(layers, wrong, finding), *more[0]], notes + more[1]
        # Folding in float32, or with an epsilon that was nudged, changes constants slightly too.
        named = finding and finding.proven and not finding.cause.endswith((".scaled", ".changed", ".permuted"))
        if finding and (named or standing.status == "fault" or (finding.proven and standing.status != "agree")):
            findings.append(finding)
        elif standing.status == "agree":
            nodes = tuple(node.index for node in standing.nodes)
            size = f"{standing.local.max_abs:.2g} of {standing.local.peak:.3g}"
            looks = f" {finding.pattern}" if finding and finding.pattern else ""
            notes.append(
                Note("harmless", f"A slight difference at {node_list(nodes)}, {size}, is no fault.{looks}", nodes)
            )
        else:
            nodes = tuple(node.index for node in standing.nodes)
            where = f"{shorten(standing.link.key)!r} ({node_list(nodes)})"
            notes.append(Note("doubt", f"It could not be told whether {where} is right: {standing.reason}.", nodes))
    return findings, notes


def _links(runs: Runs, standings: Sequence[Standing]) -> list[Link]:
    return [*runs.matching.feed.links, *(standing.link for standing in standings)]


def _conclude(
    runs: Runs,
    inputs: Inputs,
    standings: Sequence[Standing],
    findings: Sequence[Finding],
    notes: Sequence[Note],
    on_runtime: Comparison | None = None,
) -> Comparison:
    first, second = runs.first, runs.second
    model, other, links = first.plan.model, second.plan.model, _links(runs, standings)
    verdict: Verdict = "fault" if findings else "inconclusive" if any(n.kind in _DOUBTS for n in notes) else "agree"
    notes = sorted(notes, key=lambda note: note.kind not in _DOUBTS)  # views give the first as why it could not tell
    shown = {link.key: link for link in links}
    seen = on_runtime.suspect if on_runtime else {}

    def theirs(key: str) -> Value:
        link = shown[key]
        return link.to_first((seen if link.other_key in seen else second.values)[link.other_key])

    def local(key: str) -> Value:
        nodes = first.behind(key, shown.__contains__)
        given = {k: suspect[k] if k in shown else first.values[k] for n in nodes for k in n.reads if k in first.values}
        return replay(first.plan, nodes, given)[key]

    suspect = Lazy(shown, theirs)
    if related := not any(note.kind == "unrelated" for note in notes):
        notes = [*notes, *mapping.notes(runs, links), *_on_noise(runs, standings)]
        notes += remarks.on_answers(model, first.values, suspect)
    return Comparison(
        first.plan,
        model.name,
        f"{other.name} on {on_runtime.suspect_name}" if on_runtime else other.name,
        verdict,
        group(model, findings),
        notes,
        _checks(first, standings, findings),
        first.values,
        suspect,
        Lazy((key for key in shown if key in first.graph.producer), local),
        other=other,
        pairs=[link.pair for link in links],
        preparation=inputs.preparation,
        details={"matching": mapping.details(runs, links)},
        runs=runs if related else None,
    )


def _checks(first: Side, standings: Sequence[Standing], findings: Sequence[Finding]) -> list[Check]:
    checks = [_UNMATCHED] * len(first.graph.nodes)
    blamed = {index for finding in findings for index in finding.nodes}
    explained = {key for finding in findings if finding.proven for key in finding.tensors}
    # The worst standing that covers a node is written last.
    for standing in sorted(standings, key=lambda standing: standing.status != "agree"):
        key = standing.link.key
        clear = standing.status == "agree" or key in explained
        for node in standing.nodes:
            check = Check("agree") if clear else Check("inconclusive", reason=standing.reason)
            if key in node.writes:
                check = Check(check.status, standing.local, standing.accumulated, key, standing.reason)
            checks[node.index] = check
    for node in reversed(first.graph.order):
        if node.index in blamed:
            checks[node.index] = replace(checks[node.index], status="fault", reason="")
        elif node in first.plan.borrowed and checks[node.index] is not _UNMATCHED:
            checks[node.index] = replace(checks[node.index], status="borrowed")
        elif node in first.constant_nodes and any(
            checks[n.index] is not _UNMATCHED for n in first.graph.children(node)
        ):
            checks[node.index] = Check("agree")  # a weight is checked through the nodes that use it
    return checks


def _on_noise(runs: Runs, standings: Sequence[Standing]) -> Iterator[Note]:
    """The size of the noise that narrow types add, which is no fault."""
    noisy = [s for s in standings if s.status == "agree" and s.nodes and math.isfinite(s.local.sqnr)]
    if not noisy or not (runs.first.noisy or runs.second.noisy):
        return
    worst = min(noisy, key=lambda standing: standing.local.sqnr)
    summary = (
        "Quantisation or float16 adds noise, as the declared types explain. "
        f"It is largest at {worst.nodes[-1]}, with an SQNR of {worst.local.sqnr:.0f} dB"
    )
    ends = [s.accumulated.sqnr for s in standings if s.link in runs.matching.outputs]
    if math.isfinite(lowest := min(ends, default=math.inf)):
        summary += f"; the outputs end at {lowest:.0f} dB"
    yield Note("noise", summary + ".", (worst.nodes[-1].index,))
