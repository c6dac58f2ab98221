"""What a comparison found, as plain data for the terminal, JSON, workbench and report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from modeldbg.analysis.metrics import Metrics
from modeldbg.graph import Array, Graph, Model, Value
from modeldbg.interpreter import Plan, Vary

Verdict: TypeAlias = Literal["agree", "fault", "inconclusive"]
Status: TypeAlias = Literal["agree", "fault", "inconclusive", "unchecked", "borrowed"]
# Told what is being done, how much of it is done, and how much there is.
Progress: TypeAlias = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Check:
    """One node's standing. `local` is the error made here, and `accumulated` the error carried along."""

    status: Status
    local: Metrics | None = None
    accumulated: Metrics | None = None
    tensor: str | None = None  # the output that the metrics describe: its worst one
    reason: str = ""  # why it is unchecked, or why a visible difference is harmless


@dataclass(frozen=True)
class Trial:
    """A hypothesis that was replayed. `matched` means that it reproduced the whole tensor."""

    cause: str
    description: str
    matched: bool
    error: float  # the largest difference that remains


@dataclass(frozen=True, eq=False)
class Finding:
    """A fault. `nodes` are positions in the main graph, and empty for a fault in the inputs or outputs."""

    nodes: tuple[int, ...]
    cause: str  # such as "resize.coordinates", or "unexplained"
    proven: bool
    summary: str
    advice: str = ""
    pattern: str = ""  # what the error looks like, such as "only on the border"
    path: tuple[str, ...] = ()  # the way into a subgraph
    tensors: tuple[str, ...] = ()  # where the difference was seen
    trials: tuple[Trial, ...] = ()
    other_nodes: tuple[int, ...] = ()  # the counterparts in a second model
    replays: Mapping[str, Array] = field(default_factory=dict, repr=False)  # what the proven cause gives, by tensor
    vary: Vary | None = field(default=None, repr=False)  # evaluates the nodes under the proven cause


def in_order(graph: Graph, findings: Iterable[Finding]) -> list[Finding]:
    """By their first nodes, after those that have none."""
    return sorted(findings, key=lambda finding: min((graph.rank[index] for index in finding.nodes), default=-1))


@dataclass(frozen=True)
class Note:
    """A harmless difference or a caution."""

    kind: str
    summary: str
    nodes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Pair:
    """A tensor of the first model and its counterpart in the second."""

    key: str
    other_key: str
    how: str  # what aligns them, such as "NCHW to NHWC", or "" if nothing is needed


@dataclass(frozen=True, eq=False)
class Comparison:
    """The outcome of comparing a model with a suspect.

    The three mappings use the model's keys, layouts and stored types. They may compute a tensor when it is asked for.
    """

    plan: Plan = field(repr=False)
    reference_name: str
    suspect_name: str  # with its version, such as "Arm NN 20.08", or a file's name with no folder
    verdict: Verdict
    findings: Sequence[Finding]
    notes: Sequence[Note]
    checks: Sequence[Check] = field(repr=False)  # one for each node of the main graph, by index
    reference: Mapping[str, Value] = field(repr=False)  # the model run from the inputs, which it includes
    suspect: Mapping[str, Value] = field(repr=False)  # what could be observed of the suspect
    local: Mapping[str, Value] = field(repr=False)  # each node or region run on the suspect's own inputs
    other: Model | None = None  # the second model, if the suspect is one
    pairs: Sequence[Pair] = field(default=(), repr=False)
    runs: Any = field(default=None, repr=False)  # for two models: each one's own run, and their matching
    preparation: Sequence[str] = ()  # how each input was made, a line each
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)  # further sections of the JSON result

    @property
    def model(self) -> Model:
        return self.plan.model

    def nodes_with(self, *statuses: Status) -> list[int]:
        return [index for index, check in enumerate(self.checks) if check.status in statuses]
