"""A float model against its quantised or float16 form."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from modeldbg.analysis.precision.assess import assess, is_narrow
from modeldbg.analysis.precision.grids import is_narrow_tensor
from modeldbg.analysis.precision.original import SAME, Original
from modeldbg.analysis.precision.outputs import error_text, percent
from modeldbg.analysis.precision.result import Precision
from modeldbg.analysis.results import Check, Comparison, Finding, Note, Progress, Verdict, in_order, silent
from modeldbg.errors import InputError
from modeldbg.interpreter import Plan
from modeldbg.tensors import Inputs
from modeldbg.text import count, listing, quoted_list, shorten

_SECONDS = 2.0  # for the ranking, which is a side line here
_SAID_ALREADY = ("noise", "answer", "ranking")


def assess_against(
    plan: Plan, original: Plan, inputs: Inputs, budget: float | None, seconds: float, progress: Progress
) -> Precision:
    """As `assess_model`, with the float model's weights to go back to."""
    from modeldbg.analysis.pairs import kinship
    from modeldbg.analysis.pairs.matching import run_pair

    if not is_narrow(plan.model):
        raise InputError(f"{plan.model.name} is all float32. Give the narrow model first, and the float as --original.")
    progress("Running and matching the two models", 0, 0)
    runs = run_pair(plan, original, inputs.values)
    if runs.second.failure:
        raise InputError(f"{original.model.name} cannot be run: {runs.second.failure}")
    if note := kinship.unrelated(runs):
        raise InputError(f"{note.summary} Give the model that {plan.model.name} was made from as --original.")
    wide = Original(runs, narrow_first=True)
    result = assess(wide.study(), inputs, budget, seconds, progress)
    if (gap := wide.gap(result.study.exact)) <= SAME:
        return result
    summary = f"With every node in float, it still differs from {original.model.name} by {error_text(gap)}"
    if gap <= result.error:
        return replace(result, notes=[Note("original", f"{summary}, which these figures leave out."), *result.notes])
    doubt = Note("doubt", f"{summary}, which is more than rounding costs it. `compare` finds where.")
    return replace(result, verdict="fault" if result.findings else "inconclusive", notes=[doubt, *result.notes])


def with_precision(
    found: Comparison, inputs: Inputs, progress: Progress = silent, seconds: float = _SECONDS
) -> Comparison:
    """`found` with what narrow types cost, if it compares a float model with a narrow one. Otherwise `found`."""
    runs = found.runs
    if runs is None or runs.second.failure or not _is_narrower(runs.second.plan, found.plan):
        return found
    original = Original(runs, narrow_first=False)
    result = assess(original.study(), inputs, None, seconds, progress)
    study, name = result.study, result.model.name

    def counterparts(indices: Iterable[int]) -> tuple[int, ...]:
        nodes = [study.graph.nodes[index] for index in indices]
        ops = [node for node in nodes if not study.wiring.converts(node)] or nodes
        return tuple(sorted({other.index for node in ops if (other := original.counterpart(node))}))

    def translated(finding: Finding) -> Finding:
        summary, nodes = f"In {name}: {finding.summary}", counterparts(finding.nodes)
        matched = (original.keys[key] for key in finding.tensors if key in original.keys)
        tensors = tuple(dict.fromkeys([*matched, *(key for n in nodes for key in found.model.graph.nodes[n].writes)]))
        return replace(finding, nodes=nodes, other_nodes=finding.nodes, tensors=tensors, summary=summary)

    # Where a ruined tensor is made or read, the two models were seen to differ for no known reason.
    readers = (
        n.index for f in result.findings for k in f.tensors if k in study.floats for n in study.wiring.readers(k)
    )
    explained = {*readers, *(index for finding in result.findings for index in finding.nodes)}
    stale = [f for f in found.findings if not f.proven and not explained.isdisjoint(f.other_nodes)]
    findings = [*(f for f in found.findings if f not in stale), *map(translated, result.findings)]
    findings = in_order(found.model.graph, findings)
    ours = [*(note for note in result.notes if note.kind not in _SAID_ALREADY), *_summary(result)]
    ours = [Note(note.kind, f"In {name}: {note.summary}", counterparts(note.nodes)) for note in ours]
    doubts = [note for note in ours if note.kind == "doubt"]
    verdict: Verdict = "fault" if findings else "inconclusive" if doubts else found.verdict
    return replace(
        found,
        verdict=verdict,
        findings=findings,
        notes=[*doubts, *found.notes, *(note for note in ours if note not in doubts)],
        checks=_checks(found.checks, findings, stale),
        details={**found.details, "precision": _sections(result, original)},
    )


def _is_narrower(second: Plan, first: Plan) -> bool:
    """A first model whose weights alone are narrow is still the float one, if the second goes further."""

    def computes_narrow(plan: Plan) -> bool:
        graph = plan.model.graph
        return any(is_narrow_tensor(t) and not plan.is_constant(graph, key) for key, t in graph.tensors.items())

    if not is_narrow(second.model):
        return False
    return not is_narrow(first.model) or (computes_narrow(second) and not computes_narrow(first))


def _summary(result: Precision) -> Iterator[Note]:
    if costly := [row for row in result.ranking[:3] if row.alone]:
        named = [f"{shorten(row.name, 40)!r} ({row.op}, {percent(min(row.alone or 0, 1))} alone)" for row in costly]
        late = sum(row.gain is None for row in result.ranking)
        summary = f"The nodes that cost the output most are {listing(named)}."
        summary += f" Time ran out with {count(late, 'node')} not ranked." * bool(late)
        summary += " `precision --original --budget` lists what to leave in float." * (not result.keep.nodes)
        yield Note("ranking", summary, tuple(row.node for row in costly))
    if result.keep.nodes:
        names = quoted_list(result.keep.names)
        yield Note("keep", f"{result.advice} They are {names}." if names else result.advice, tuple(result.keep.nodes))


def _checks(checks: Sequence[Check], findings: Sequence[Finding], stale: Sequence[Finding]) -> list[Check]:
    changed = list(checks)
    for index in (index for finding in stale for index in finding.nodes):
        changed[index] = replace(changed[index], status="unchecked", reason="a narrow type ruins what it reads")
    for index in (index for finding in findings for index in finding.nodes):
        changed[index] = replace(changed[index], status="fault", reason="")
    return changed


def _sections(result: Precision, original: Original) -> dict[str, Any]:
    """Nodes and tensors are the second model's, and each row also has its `counterpart` among the first's nodes."""
    sections = result.sections()
    for row in (*sections["ranking"], *sections["tensors"], *sections["weights"]):
        other = original.counterpart(result.study.graph.nodes[row["node"]])
        row["counterpart"] = other and other.index
    return sections
