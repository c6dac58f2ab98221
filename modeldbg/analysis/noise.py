"""The noise band of a region: how far apart correct evaluations of it land. Fixed tolerances cannot know that."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from modeldbg.analysis.legal import Jitter, everywhere, legal_evaluations
from modeldbg.analysis.metrics import Metrics, as_array, measure_values
from modeldbg.analysis.tolerance import NARROW_FLOATS
from modeldbg.formats.binding import Call
from modeldbg.graph import Value
from modeldbg.interpreter import NodeError, Variant, Vary

if TYPE_CHECKING:
    from modeldbg.analysis.region import Region

WIDTH = 3.0  # a suspect is one more sample of the noise, and may land this many times further out than ours did
_ENOUGH_ELEMENTS = 1000  # a smaller tensor says little about the noise in one run, so it gets more runs


@dataclass
class Band:
    """The largest errors seen in one tensor among correct evaluations."""

    max_abs: float = 0.0
    rmse: float = 0.0
    unstable: bool = False  # its shape, or which elements are finite, changed

    def add(self, metrics: Metrics) -> None:
        self.max_abs, self.rmse = max(self.max_abs, metrics.max_abs), max(self.rmse, metrics.rmse)
        self.unstable = self.unstable or not metrics.comparable or bool(metrics.non_finite)

    def holds(self, metrics: Metrics, width: float = WIDTH) -> bool:
        close = metrics.max_abs <= width * self.max_abs and metrics.rmse <= width * self.rmse
        return close and metrics.measurable


class Noise:
    """Reruns a region under legal evaluations, only as many as are asked for."""

    def __init__(self, region: "Region") -> None:
        self.region = region
        self.bands: dict[str, Band] = defaultdict(Band)
        self.legal: list[tuple[str, Vary]] = []  # the named evaluations that have been run
        self._runs = self._run_all()

    def next_run(self) -> tuple[str, Mapping[str, Value]] | None:
        """Widen the bands by one more evaluation. Gives its name, which is empty for mere jitter, and its tensors."""
        return next(self._runs, None)

    def complete(self) -> Mapping[str, Band]:
        while self.next_run():
            pass
        return self.bands

    def _run_all(self) -> Iterator[tuple[str, Mapping[str, Value]]]:
        region, calls = self.region, []

        def record(call: Call) -> Any:
            calls.append(Call(call.kernel, (), call.params))
            return call.run()

        ours = region.evaluate(everywhere(Variant(hook=record)))
        tensors = region.graph.tensors
        quantised = any(tensors[key].quantisation for node in region.nodes for key in node.reads)
        self.legal = list(legal_evaluations(region.plan, calls, quantised))
        small = any(getattr(value, "size", 0) < _ENOUGH_ELEMENTS for value in ours.values())
        jitters: list[tuple[str, Vary]] = [
            ("", Jitter(region.plan, seed, list(region.observed))) for seed in range(8 if small else 3)
        ]
        for name, vary in (*self.legal, *jitters):
            try:
                other = region.evaluate(vary, given=self._unrounded(vary) if isinstance(vary, Jitter) else None)
            except NodeError:
                continue  # not every op has a float form
            for key, value in ours.items():
                metrics = measure_values(value, other[key], tensors[key].quantisation)
                # One step at a single node is already allowed for, and must not be multiplied.
                if metrics.steps is None or metrics.steps > 1 or not region.is_direct(key):
                    self.bands[key].add(metrics)
            yield name, other

    def _unrounded(self, jitter: Jitter) -> dict[str, Value]:
        """What the region may really have been fed, before its inputs were printed or stored in a narrow type."""
        region, found = self.region, {}
        for key in region.reads:
            if printed := region.printed.get(key):
                found[key] = jitter.nudge(region.given[key], printed.relative, printed.absolute)
            elif key in region.graph.producer and as_array(region.given[key]).dtype.name in NARROW_FLOATS:
                found[key] = jitter.nudge(region.given[key])
        return found
