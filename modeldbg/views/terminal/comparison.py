"""A comparison as text."""

from collections.abc import Iterator, Sequence

from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.results import Comparison, Finding, Note
from modeldbg.text import count, node_list, ranges, shorten
from modeldbg.views.terminal.console import inputs_text, table, wrap

_MOST_FINDINGS, _MOST_NOTES = 10, 8


def text(result: Comparison) -> str:
    against = result.suspect_name + (
        "" if result.reference_name == "modeldbg" or result.other else f" (reference: {result.reference_name})"
    )
    lines = [wrap(f"{result.verdict.upper()}  {result.model.name} against {against}: {_headline(result)}")]
    lines += findings_text(result.findings)
    lines += ["", wrap(_coverage(result))]
    lines += notes_text(result.notes[result.verdict == "inconclusive" :])
    lines += inputs_text(result.preparation)
    return "\n".join(lines)


def _headline(result: Comparison) -> str:
    if result.findings:
        proven = sum(finding.proven for finding in result.findings)
        total = len(result.findings)
        share = "" if proven == total else f"{proven or 'none'} "
        return f"{count(total, 'finding')}, {share}proven."
    return "no fault found." if result.verdict == "agree" else f"could not tell. {result.notes[0].summary}"


def findings_text(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings[:_MOST_FINDINGS]:
        where = node_list(finding.nodes) if finding.nodes else "inputs or outputs"
        inside = f" (at {' > '.join(finding.path[1:])} inside)" if finding.path[1:] else ""
        yield ""
        yield wrap(f"{where}{inside}: {finding.summary}", 2)
        for label, words in (("Error:", finding.pattern), ("To do:", finding.advice)):
            if words:
                yield wrap(words, 11, f"    {label}")
    if len(findings) > _MOST_FINDINGS:
        yield f"\n  ... and {len(findings) - _MOST_FINDINGS} more; --json or --report has them all."


def notes_text(notes: Sequence[Note]) -> Iterator[str]:
    # Routine remarks on matching come last, so that they are the ones cut.
    ordered = sorted(notes, key=lambda note: note.kind == "matching")
    yield from (wrap(note.summary, 7, "Note:") for note in ordered[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield f"Note:  ... and {len(notes) - _MOST_NOTES} more; --json or --report has them all."


def _coverage(result: Comparison) -> str:
    agreeing, faulty = result.nodes_with("agree"), result.nodes_with("fault")
    tally = f"{len(agreeing) + len(faulty):,} of {count(len(result.checks), 'node')} checked"
    tally += f", {len(result.nodes_with('unchecked')):,} unchecked, {len(result.nodes_with('borrowed')):,} borrowed"
    if doubted := result.nodes_with("inconclusive"):
        tally += f", {len(doubted)} in doubt"
    if not agreeing:
        return f"{tally}."
    return (
        f"{'Nodes' if len(agreeing) > 1 else 'Node'} {ranges(agreeing, 6)} agree{'s' * (len(agreeing) == 1)}. {tally}."
    )


def nodes_text(result: Comparison) -> str:
    """Every node's errors."""

    def cells(metrics: Metrics | None) -> list[float | None]:
        if metrics is None:
            return [None] * 6
        return [metrics.max_abs, metrics.rmse, 1 - metrics.cosine, metrics.sqnr, metrics.steps, metrics.non_finite]

    rows = [
        [node.index, shorten(node.op, 24), check.status, *cells(check.local), *cells(check.accumulated)[0:5:3]]
        for node, check in zip(result.model.graph.nodes, result.checks, strict=True)
    ]
    local = ("local max", "rmse", "1-cosine", "sqnr dB", "steps", "nan")
    return table(("node", "op", "status", *local, "carried max", "sqnr dB"), rows, 0)
