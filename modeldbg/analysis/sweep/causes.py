"""Naming causes once every input is screened: one whole comparison for each set of nodes that differ together."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from modeldbg.analysis.causes import Inquiry
from modeldbg.analysis.results import Comparison, Finding, Note, Progress
from modeldbg.analysis.sweep.dataset import reason_for
from modeldbg.analysis.sweep.sample import WHOLE, Case, Level
from modeldbg.analysis.sweep.statistics import Tally
from modeldbg.errors import ModeldbgError
from modeldbg.text import count, node_list, shorten

_MOST_COMPARISONS = 8
_OF_ONE_INPUT = ("answer", "noise", "ranking", "keep")  # notes whose figures the statistics replace
_OF_THE_MODELS = ("mapping", "matched", "unmatched", "batch")


@dataclass
class Causes:
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    doubted: bool = False
    shown: Comparison | None = None  # of the first input with a finding, or else of the first that was looked at
    shown_name: str = ""


def find_causes(
    tally: Tally, explain: Callable[[Case, Inquiry], Comparison], seconds: float, progress: Progress
) -> Causes:
    found, deadline, done = Causes(), time.monotonic() + seconds, set[int]()

    def look_at(case: Case) -> None:
        done.add(case.index)
        try:
            compared = explain(case, Inquiry(seconds=max(0.0, deadline - time.monotonic()), progress=progress))
        except ModeldbgError as error:
            found.doubted = True
            found.notes.append(Note("doubt", f"A closer look at {shorten(case.name)} failed: {reason_for(error)}"))
        else:
            _enter(found, tally, case, compared)

    open_ = dict(sorted(tally.exhibits.items(), key=lambda item: (-item[1].badness[0], item[0])))
    while open_ and len(done) < _MOST_COMPARISONS:
        exhibit = next(iter(open_.values()))
        look_at(exhibit.case)
        open_ = {place: other for place, other in open_.items() if exhibit.levels[place] < other.badness[0]}
    # What shows only in the whole, such as swapped outputs or a ruinous range, shows best on the worst input.
    if tally.worst and not found.findings and tally.worst[0][1].index not in done:
        look_at(tally.worst[0][1])
    last = tally.levels.shape[1] - 1
    if rest := tuple(place for place, other in open_.items() if other.badness[0] > Level.SLIGHT and place != last):
        summary = f"Further inputs differ at {node_list(rest)}, where no cause was looked for. Open those inputs."
        found.notes.insert(0, Note("doubt", summary, rest))
    return found


def _enter(found: Causes, tally: Tally, case: Case, compared: Comparison) -> None:
    name = shorten(case.name)
    known = {(finding.cause, node) for finding in found.findings for node in finding.nodes or (WHOLE,)}
    new = [f for f in compared.findings if any((f.cause, node) not in known for node in f.nodes or (WHOLE,))]
    if shown := found.shown is None or (bool(new) and not found.findings):
        found.shown, found.shown_name = compared, case.name
    for finding in new:
        counts = tally.levels[:, list(finding.nodes) or [WHOLE]]
        seen = counts[Level.DOUBT :].sum(0).max() or (bool(finding.nodes) and counts[Level.SLIGHT].max())
        often = f" It differs on {seen:,} of {count(len(tally.rows), 'input')}." * bool(seen)
        finding = replace(finding, summary=f"{finding.summary} Found on {name}.{often}")
        # The views have only one input's tensors to set a replay against.
        found.findings.append(finding if shown else replace(finding, replays={}, vary=None))
    found.doubted |= compared.verdict == "inconclusive"
    said = {(note.kind, note.nodes) for note in found.notes}
    notes = (n for n in compared.notes if n.kind not in _OF_ONE_INPUT and (n.kind, n.nodes) not in said)
    found.notes += [n if n.kind in _OF_THE_MODELS else replace(n, summary=f"On {name}: {n.summary}") for n in notes]
