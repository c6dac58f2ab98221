"""A profile, as plain data."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from modeldbg.analysis.export import FORMAT_VERSION, note_json
from modeldbg.analysis.overview import NodeFigure, Overview, Table
from modeldbg.analysis.results import Note
from modeldbg.graph import Model
from modeldbg.runtimes import Timing
from modeldbg.text import count

Method = Literal["profiler", "alone", "interpreter"]
METHODS = {
    "profiler": "from the runtime's own profiler",
    "alone": "measured for each node alone, without fusion",
    "interpreter": "measured on modeldbg's interpreter",
}


@dataclass(frozen=True)
class NodeCost:
    """`seconds` and `macs` are None where they are not known. `live_bytes` leaves out weights."""

    node: int
    op: str
    seconds: float | None
    macs: int | None
    live_bytes: int


@dataclass(frozen=True, eq=False)
class Profile:
    """`timing` is None if no run of the model, or of all its parts that can run, succeeded."""

    model: Model
    runtime: str
    timing: Timing | None
    method: Method  # how the nodes were timed
    nodes: Sequence[NodeCost] = field(repr=False)
    left_out: Sequence[int] = ()  # nodes that no time includes
    other_kernels: Sequence[tuple[str, str, float]] = field(default=(), repr=False)  # those that the runtime added
    notes: Sequence[Note] = ()
    preparation: Sequence[str] = ()
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict, repr=False)

    @property
    def median(self) -> float | None:
        """Of the steady runs, in seconds."""
        return statistics.median(self.timing.steady) if self.timing else None

    @property
    def spread(self) -> tuple[float, float] | None:
        """The 10th and 90th percentile of the steady runs."""
        return tuple(np.percentile(self.timing.steady, [10, 90]).tolist()) if self.timing else None

    @property
    def macs(self) -> int:
        return sum(cost.macs or 0 for cost in self.nodes)

    @property
    def peak(self) -> NodeCost | None:
        """The node at which the most memory is live."""
        return max(self.nodes, key=lambda cost: cost.live_bytes, default=None)

    @property
    def headline(self) -> str:
        subject = f"{self.model.name} on {self.runtime}"
        if self.left_out:
            subject += f", without {len(self.left_out)} of its {count(len(self.nodes), 'node')}"
        if not (self.timing and self.median is not None and self.spread):
            return f"{subject}: only single nodes could be timed."
        low, high = map(duration, self.spread)
        runs = f"median of {len(self.timing.steady)}; {low} to {high}" if self.timing.steady[1:] else "timed once"
        return (
            f"{subject}: {duration(self.median)} a run ({runs}). "
            f"Loading took {duration(self.timing.load)}, and the first run {duration(self.timing.first)}."
        )

    @property
    def totals(self) -> str:
        peak = self.peak
        memory = f" At most {_amount(peak.live_bytes)} of tensors is live, at node {peak.node}." if peak else ""
        unknown = sum(cost.macs is None for cost in self.nodes)
        caveat = f", not counting {count(unknown, 'node')}" if unknown else ""
        return f"{self.macs:,} MACs{caveat}.{memory}"

    def by_op(self) -> Table:
        """The slowest first, with the kernels that the runtime added."""
        groups: dict[str, list[tuple[float | None, int | None]]] = {}
        for cost in self.nodes:
            groups.setdefault(cost.op, []).append((cost.seconds, cost.macs))
        for _, op, seconds in self.other_kernels:
            groups.setdefault(f"{op} (the runtime's own)", []).append((seconds, None))
        total = self._total()
        rows: list[list[Any]] = [
            [op, len(costs), *_time_cells(_sum(s for s, _ in costs), total), _sum(macs for _, macs in costs)]
            for op, costs in groups.items()
        ]
        return Table("By op", ("op", "nodes", "ms", "%", "MACs"), sorted(rows, key=lambda row: -(row[2] or 0)))

    def by_node(self) -> Table:
        """The slowest first."""
        costs = sorted(self.nodes, key=lambda cost: -(cost.seconds or 0))
        total = self._total()
        rows = [[c.node, c.op, *_time_cells(c.seconds, total), c.macs, c.live_bytes / 1e6] for c in costs]
        return Table("By node", ("node", "op", "ms", "%", "MACs", "live MB"), rows, [cost.node for cost in costs])

    def _total(self) -> float:
        return sum(cost.seconds or 0 for cost in self.nodes) + sum(kernel[2] for kernel in self.other_kernels)

    def overview(self) -> Overview:
        figures = (
            NodeFigure("Time", "ms", {c.node: c.seconds * 1e3 for c in self.nodes if c.seconds is not None}),
            NodeFigure("MACs", "million", {c.node: c.macs / 1e6 for c in self.nodes if c.macs is not None}),
            NodeFigure("Live memory", "MB", {c.node: c.live_bytes / 1e6 for c in self.nodes}),
        )
        notes = (Note("totals", self.totals), Note("method", f"Node times are {METHODS[self.method]}."), *self.notes)
        tables = (self.by_node(), self.by_op())
        title = f"profile on {self.runtime}"
        found = notes, tables, figures, self.shapes
        return Overview(self.model, title, self.headline, "neutral", (), *found, preparation=self.preparation)

    def to_json(self) -> dict[str, Any]:
        timing = self.timing and {
            "load_seconds": self.timing.load,
            "first_seconds": self.timing.first,
            "median_seconds": self.median,
            "spread_seconds": self.spread,
            "steady_seconds": list(self.timing.steady),
        }
        return {
            "format_version": FORMAT_VERSION,
            "model": self.model.name,
            "runtime": self.runtime,
            "timing": timing,
            "node_method": self.method,
            "macs": self.macs,
            "peak_live_bytes": self.peak.live_bytes if self.peak else 0,
            "left_out": list(self.left_out),
            "nodes": [asdict(cost) for cost in self.nodes],
            "other_kernels": [{"name": name, "op": op, "seconds": time} for name, op, time in self.other_kernels],
            "notes": [note_json(note) for note in self.notes],
            "inputs": list(self.preparation),
        }


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms"


def _amount(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 3)
    return f"{round(size / 1000**power, 1):g} {('B', 'kB', 'MB', 'GB')[power]}"


def _time_cells(seconds: float | None, total: float) -> list[Any]:
    """Milliseconds, and their share."""
    return [None, None] if seconds is None else [seconds * 1e3, round(100 * seconds / (total or 1), 1)]


def _sum(values: Any) -> Any:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
