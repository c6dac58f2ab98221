"""The one shape in which results other than a comparison reach the terminal, the workbench and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from modeldbg.analysis.results import Comparison, Finding, Note
from modeldbg.graph import Model


@dataclass(frozen=True)
class Table:
    """A titled table. With `nodes`, each row leads to that node of the main graph."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float | None]]
    nodes: Sequence[int | None] = ()


@dataclass(frozen=True)
class NodeFigure:
    """A number for each node, such as its time, by which the graph can be coloured."""

    title: str
    unit: str
    values: Mapping[int, float]


@dataclass(frozen=True, eq=False)
class Overview:
    model: Model
    title: str  # such as "inspect for Arm NN 20.08"
    headline: str  # the answer, in one sentence
    tone: Literal["agree", "fault", "inconclusive", "neutral"]
    findings: Sequence[Finding] = ()
    notes: Sequence[Note] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[NodeFigure] = ()
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # where they are known better than the file has
    comparison: Comparison | None = None  # tensors to look at, if the result has any
    verdict: str = ""  # the result's own word for its tone, such as "obstacle"
    preparation: Sequence[str] = ()  # how each input was made, where there is no comparison to say it
