"""The models and runtimes of a sweep, loaded once in each process that screens inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from modeldbg.analysis.causes import Inquiry
from modeldbg.analysis.locate import compare_live, compare_recorded
from modeldbg.analysis.precision import clipped_share, with_precision
from modeldbg.analysis.results import Comparison
from modeldbg.analysis.sweep.sample import WHOLE, Case, Level, Sample
from modeldbg.analysis.sweep.task import Task
from modeldbg.graph import Value
from modeldbg.interpreter import Plan
from modeldbg.runtimes import Runtime
from modeldbg.tensors import Recorded, read_recorded

if TYPE_CHECKING:
    from modeldbg.analysis.pairs import Runs
    from modeldbg.analysis.pairs.side import Side
    from modeldbg.analysis.sweep.pair import Guide, Screen


@dataclass(eq=False)
class Examiner:
    plan: Plan
    other: Plan | None
    runtime: Runtime | None
    reference: Runtime | None
    pins: Mapping[str, str]
    guide: "Guide | None" = None
    _screen: "Screen | None" = None

    @cached_property
    def task(self) -> Task:
        return Task(self.plan.model)

    def match(self, case: Case) -> None:
        """Match the two models on this input, for all the others."""
        from modeldbg.analysis.sweep.pair import make_guide

        self.guide = make_guide(self._run_pair(case))

    def screen(self, case: Case) -> Sample:
        """Which nodes differ, and by how much. Nothing here depends on the clock, or on the inputs before."""
        sample = Sample.blank(len(self.plan.model.graph.nodes))
        if self.other:
            self._screen_pair(case, sample)
            return sample
        found, tensors = self._compare_one(case, Inquiry(screening=True)), self.plan.model.graph.tensors
        sample.levels[:] = _levels(found)
        for index, check in enumerate(found.checks):
            if (key := check.tensor) and key in found.suspect:
                sample.enter(index, check.local, check.accumulated, clipped_share(tensors[key], found.suspect[key]))
        self.task.score(sample, found.reference, found.suspect)
        return sample

    def explain(self, case: Case, inquiry: Inquiry) -> Comparison:
        """The whole comparison, with causes."""
        if self.other is None:
            return replace(self._compare_one(case, inquiry), preparation=case.inputs.preparation)
        from modeldbg.analysis.pairs import compare_models

        found = compare_models(
            self.plan, self.other, case.inputs, runtime=self.runtime, reference_runtime=self.reference, pins=self.pins,
            inquiry=inquiry, matching=self.guide.matching if self.guide and self.guide.matching.outputs else None,
        )  # fmt: skip
        return with_precision(found, case.inputs, inquiry.progress, seconds=0)

    def _compare_one(self, case: Case, inquiry: Inquiry) -> Comparison:
        if self.runtime:
            return compare_live(self.plan, case.inputs.values, self.runtime, inquiry, self.reference, keep=True)

        def read(ours: Mapping[str, Value]) -> Recorded:
            if case.recording is None:
                return Recorded("modeldbg", dict(ours))
            return read_recorded(case.recording, self.plan.model, ours)

        guessed = frozenset(case.inputs.random)
        return compare_recorded(
            self.plan, case.inputs.values, read, inquiry, self.reference, guessed, case.inputs.pictures
        )

    def _run_pair(self, case: Case) -> "Runs":
        from modeldbg.analysis.pairs.matching import run_pair

        assert self.other is not None
        return run_pair(
            self.plan,
            self.other,
            case.inputs.values,
            pins=self.pins,
            matching=self.guide.matching if self.guide else None,
        )

    def _screen_pair(self, case: Case, sample: Sample) -> None:
        from modeldbg.analysis.sweep.pair import Screen

        assert self.guide is not None
        runs = self._run_pair(case)
        if runs.matching is not self.guide.matching:  # other shapes, which were matched afresh
            screen = Screen(runs, {})
        else:
            screen = self._screen = self._screen or Screen(runs, self.guide.noise)
        reach, first, second = screen.run(runs, sample), runs.first, runs.second
        if self.reference:  # for which our interpreter stands in only as far as the two agree
            sample.flag(WHOLE, Level.AGREES if _rerun(first, self.reference).verdict == "agree" else Level.DOUBT)
        if self.runtime and not second.failure:
            levels = _levels(_rerun(second, self.runtime))
            for places, nodes in reach:
                if (level := max((levels[node.index] for node in nodes), default=Level.AGREES)) > Level.AGREES:
                    sample.flag(places, level)
            if (level := max(levels)) > sample.levels.max():  # at a node that leads to no match
                sample.flag(WHOLE, level)
        if self.reference or self.runtime:  # the figures are to be those of what will be deployed
            sample.figures[:] = np.nan
            screen.measure(runs, sample)
        outputs = {link.key: link.to_first(second.values[link.other_key]) for link in runs.matching.outputs}
        self.task.score(sample, first.values, outputs)


def _rerun(side: "Side", runtime: Runtime) -> Comparison:
    """Screen one model of a pair on a runtime, whose tensors then take the place of ours."""
    inputs = {key: side.values[key] for key in side.graph.inputs}
    found = compare_live(side.plan, inputs, runtime, Inquiry(screening=True), keep=True)
    for key, shape in side.shapes.items():
        if key in found.suspect and np.shape(found.suspect[key]) == shape:
            side.values[key] = found.suspect[key]
    return found


def _levels(found: Comparison) -> list[Level]:
    levels = [Level.of(check.status) for check in found.checks]
    for index in found.details.get("slight", ()):
        levels[index] = max(levels[index], Level.SLIGHT)
    whole = Level.of(found.verdict)
    return [*levels, Level.AGREES if whole <= max(levels, default=0) else whole]
