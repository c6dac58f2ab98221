"""What a sweep found."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from modeldbg.analysis.results import Comparison, Finding, Note, Verdict
from modeldbg.analysis.sweep.causes import Causes
from modeldbg.analysis.sweep.dataset import Failure
from modeldbg.analysis.sweep.sample import MEASURES, Case, Level
from modeldbg.analysis.sweep.statistics import Row, Spread, Tally
from modeldbg.graph import Model
from modeldbg.text import count, shorten

OUTPUT_ERROR = "output error"


@dataclass(frozen=True)
class NodeSpread:
    """On how many inputs a node had each standing, and the spread of its figures. None is not measured."""

    index: int
    op: str
    agree: int
    fault: int
    inconclusive: int
    unchecked: int
    local: Spread | None
    local_rms: Spread | None
    accumulated: Spread | None
    accumulated_rms: Spread | None
    clipped: Spread | None


@dataclass(frozen=True)
class Score:
    """A figure of the outputs, over the inputs that have it."""

    count: int
    mean: float
    min: float
    median: float
    max: float


@dataclass(frozen=True, eq=False)
class Sweep:
    model: Model
    suspect_name: str
    verdict: Verdict
    findings: Sequence[Finding]
    notes: Sequence[Note]
    nodes: Sequence[NodeSpread] = field(repr=False)  # by index
    scores: Mapping[str, Score]
    inputs: Sequence[Row] = field(repr=False)  # those that were compared, in the data set's order
    failures: Sequence[Failure]
    worst: Sequence[Row]
    resumed: int  # inputs whose results came from a checkpoint
    kept: Mapping[int, Case] = field(repr=False)  # the worst inputs, overall and for a node, by position
    shown: Comparison | None = field(repr=False)  # one input's tensors, for the views
    shown_name: str

    @property
    def counts(self) -> dict[str, int]:
        """How many inputs had each verdict, and how many failed."""
        found = Counter(row.verdict for row in self.inputs)
        return {name: found[name] for name in ("agree", "fault", "inconclusive")} | {"failed": len(self.failures)}

    @property
    def checked(self) -> int:
        """How many nodes were checked on every input that was compared."""
        return sum(node.agree + node.fault == len(self.inputs) > 0 for node in self.nodes)

    @property
    def headline(self) -> str:
        counts, total = self.counts, len(self.inputs) + len(self.failures)
        if not self.inputs:
            return f"nothing could be checked: {count(total, 'input')} failed."
        words = {"fault": "differ", "inconclusive": "in doubt", "failed": "failed"}
        tally = "".join(f", {counts[name]:,} {word}" for name, word in words.items() if counts[name])
        lead = {"agree": "no fault found", "inconclusive": "could not tell"}.get(self.verdict)
        return f"{lead or count(len(self.findings), 'finding')}; {count(total, 'input')}{tally}."


def conclude(model: Model, suspect_name: str, tally: Tally, causes: Causes, resumed: int) -> Sweep:
    rows, failures = sorted(tally.rows, key=attrgetter("index")), sorted(tally.failures, key=attrgetter("index"))
    unsure = causes.doubted or failures or any(row.verdict != "agree" for row in rows)
    notes = list(causes.notes)
    if failures:
        first = failures[0]
        summary = f"{count(len(failures), 'input')} could not be checked. {shorten(first.name)}: {first.reason}"
        notes.insert(0, Note("failed", summary))
    nodes = []
    for node in model.graph.nodes:
        at = tally.levels[:, node.index].tolist()
        counts = at[Level.AGREES] + at[Level.SLIGHT], at[Level.DIFFERS], at[Level.DOUBT], at[Level.UNCHECKED]
        nodes.append(NodeSpread(node.index, node.op, *counts, *(tally.spread(name, node.index) for name in MEASURES)))
    cases = [*(case for _, case in tally.worst), *(exhibit.case for exhibit in tally.exhibits.values())]
    return Sweep(
        model,
        suspect_name,
        "fault" if causes.findings else "inconclusive" if unsure else "agree",
        sorted(causes.findings, key=lambda f: min((model.graph.rank[index] for index in f.nodes), default=-1)),
        notes,
        nodes,
        _scores(rows),
        rows,
        failures,
        [row for row, _ in tally.worst],
        resumed,
        {case.index: case for case in cases},
        causes.shown,
        causes.shown_name,
    )


def _scores(rows: Sequence[Row]) -> dict[str, Score]:
    columns = {OUTPUT_ERROR: [row.error for row in rows if not math.isnan(row.error)]}
    for row in rows:
        for name, score in row.scores.items():
            columns.setdefault(name, []).append(score)
    figures = (np.mean, np.min, np.median, np.max)
    with np.errstate(invalid="ignore"):
        return {name: Score(len(x), *(float(of(x)) for of in figures)) for name, x in columns.items() if x}
