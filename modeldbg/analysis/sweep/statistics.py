"""Statistics that take the same room for any number of inputs, and come out the same in any order."""

import math
from dataclasses import dataclass, field

import numpy as np

from modeldbg.analysis.sweep.dataset import Failure
from modeldbg.analysis.sweep.sample import MEASURES, Case, Level, Sample
from modeldbg.graph import Array

# Twenty-four bins a decade put a quantile within 5% of the true one.
EDGES = np.concatenate([[0], 10 ** (np.arange(-9 * 24, 2 * 24 + 1) / 24)])
WORST = 10  # inputs that are kept
_SEVERITY = {"agree": 0, "inconclusive": 1, "fault": 2}


@dataclass(frozen=True)
class Spread:
    """A figure over the inputs on which it was measured. `worst` is the position of the one that gave `max`."""

    count: int
    min: float
    median: float
    p95: float
    max: float
    worst: int


@dataclass(frozen=True, slots=True)
class Row:
    """One input's `verdict`, the relative RMS `error` of its worst output, and its `scores` by name."""

    index: int
    name: str
    verdict: str
    error: float
    scores: dict[str, float]

    @property
    def badness(self) -> tuple[int, float, int]:
        return _SEVERITY[self.verdict], -1.0 if math.isnan(self.error) else self.error, -self.index


@dataclass(frozen=True, eq=False)
class Exhibit:
    """The input on which a node did worst."""

    badness: tuple[int, float, int]
    case: Case
    levels: Array = field(repr=False)


class Tally:
    """Counts, and extremes whose ties go to the earlier input: no sum is rounded, so order cannot matter."""

    def __init__(self, nodes: int) -> None:
        shape = (len(MEASURES), nodes + 1)
        self.levels = np.zeros((len(Level), nodes + 1), np.int64)  # how many inputs stood at each
        self.rows: list[Row] = []
        self.failures: list[Failure] = []
        self.worst: list[tuple[Row, Case]] = []
        self.exhibits: dict[int, Exhibit] = {}  # for the places that did not plainly agree
        self._bins = np.zeros((*shape, len(EDGES) + 1), np.uint32)
        self._low, self._high = np.full(shape, np.inf, np.float32), np.full(shape, -np.inf, np.float32)
        self._where = np.zeros(shape, np.int64)

    def add(self, case: Case, sample: Sample) -> None:
        figures, row = sample.figures, Row(case.index, case.name, sample.verdict, sample.error, sample.scores)
        self.rows.append(row)
        self.worst = sorted([*self.worst, (row, case)], key=lambda kept: kept[0].badness, reverse=True)[:WORST]
        self.levels[sample.levels, np.arange(sample.levels.size)] += 1
        measured = np.nonzero(~np.isnan(figures))
        self._bins[(*measured, np.searchsorted(EDGES, figures[measured]))] += 1
        self._where[(figures > self._high) | ((figures == self._high) & (case.index < self._where))] = case.index
        self._low, self._high = np.fmin(self._low, figures), np.fmax(self._high, figures)
        for place in np.flatnonzero(sample.levels > Level.AGREES).tolist():
            size = next((float(x) for x in figures[:, place] if not np.isnan(x)), 0.0)
            badness = int(sample.levels[place]), size, -case.index
            if place not in self.exhibits or badness > self.exhibits[place].badness:
                self.exhibits[place] = Exhibit(badness, case, sample.levels)

    def spread(self, measure: str, node: int) -> Spread | None:
        at = MEASURES.index(measure), node
        below = self._bins[at].cumsum()
        if not (total := int(below[-1])):
            return None
        low, high = float(self._low[at]), float(self._high[at])

        def quantile(share: float) -> float:
            rank = math.ceil(share * total)
            place = int(np.searchsorted(below, rank))
            if rank == total or place == len(EDGES):
                return high
            middle = math.sqrt(EDGES[place - 1] * EDGES[place]) if place > 1 else EDGES[place]
            return min(max(float(middle), low), high)

        return Spread(total, low, quantile(0.5), quantile(0.95), high, int(self._where[at]))
