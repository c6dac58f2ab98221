"""One input on its way to be screened, and what comes back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.results import Verdict
from modeldbg.graph import Array
from modeldbg.tensors import Inputs
from modeldbg.tensors.records import Dump

# Errors are shares: the largest error over the largest value, or the same for root mean squares.
MEASURES = ("local", "local_rms", "accumulated", "accumulated_rms", "clipped")
WHOLE = -1  # the place, after the nodes', for what concerns the inputs or outputs


class Level(IntEnum):
    UNCHECKED = 0
    AGREES = 1
    SLIGHT = 2  # it agrees, unless a cause is proven
    DOUBT = 3
    DIFFERS = 4

    @classmethod
    def of(cls, status: str) -> "Level":
        return {"agree": cls.AGREES, "inconclusive": cls.DOUBT, "fault": cls.DIFFERS}.get(status, cls.UNCHECKED)


@dataclass(frozen=True, eq=False)
class Case:
    index: int
    name: str
    inputs: Inputs
    recording: Dump | None = None


@dataclass(eq=False)
class Sample:
    levels: Array  # a `Level` for each node, and one for `WHOLE`
    figures: Array  # [measure, place], NaN where nothing was measured
    error: float = math.nan  # of the worst output, as `accumulated_rms`
    scores: dict[str, float] = field(default_factory=dict)
    outputs: tuple[Mapping[str, Array], Mapping[str, Array]] | None = None  # of both sides, if a metric wants them

    @classmethod
    def blank(cls, nodes: int) -> "Sample":
        return cls(np.zeros(nodes + 1, np.int8), np.full((len(MEASURES), nodes + 1), np.nan, np.float32))

    @property
    def verdict(self) -> Verdict:
        top = self.levels.max()
        return "fault" if top == Level.DIFFERS else "inconclusive" if top in (Level.DOUBT, Level.UNCHECKED) else "agree"

    def flag(self, places: int | list[int], level: Level) -> None:
        self.levels[places] = np.maximum(self.levels[places], int(level))

    def enter(self, node: int, local: Metrics | None, accumulated: Metrics | None, clipped: float | None) -> None:
        """Of a node's several tensors, the worst counts."""
        figures = [*_errors(local), *_errors(accumulated), math.nan if clipped is None else clipped]
        with np.errstate(over="ignore"):
            self.figures[:, node] = np.fmax(self.figures[:, node], figures)


def relative_rms(metrics: Metrics) -> float:
    if metrics.non_finite or not metrics.comparable or metrics.sqnr < -600:
        return math.inf
    return 10 ** (-metrics.sqnr / 20)


def _errors(metrics: Metrics | None) -> tuple[float, float]:
    return (math.nan, math.nan) if metrics is None else (metrics.relative, relative_rms(metrics))
