"""A sweep from its first input to its verdict."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from modeldbg.analysis.metrics import as_array
from modeldbg.analysis.results import Note, Progress
from modeldbg.analysis.sweep.causes import find_causes
from modeldbg.analysis.sweep.checkpoint import Checkpoint, checkpointing
from modeldbg.analysis.sweep.dataset import Dataset, Failure
from modeldbg.analysis.sweep.dispatch import Dispatcher
from modeldbg.analysis.sweep.examiner import Examiner
from modeldbg.analysis.sweep.job import Job
from modeldbg.analysis.sweep.result import Sweep, conclude
from modeldbg.analysis.sweep.sample import Case, Sample
from modeldbg.analysis.sweep.statistics import Tally
from modeldbg.analysis.sweep.task import Metric, own_scores
from modeldbg.errors import InputError
from modeldbg.interpreter import NodeError
from modeldbg.text import count, listing

_CANDIDATES = 4  # inputs from which the one to match two models on is picked


@dataclass(frozen=True)
class Settings:
    metric: Metric | None
    executor: Any
    scheduler: Any
    workers: int | None
    checkpoint: Any
    seconds: float
    progress: Progress


def run_sweep(job: Job, examiner: Examiner, dataset: Dataset, suspect_name: str, settings: Settings) -> Sweep:
    model, progress = examiner.plan.model, settings.progress
    tally, checkpoint = Tally(len(model.graph.nodes)), Checkpoint()

    def deliver(case: Case, answer: Sample | Failure) -> None:
        if settings.metric and isinstance(answer, Sample):
            try:  # here, so that it need not be sent anywhere
                answer.scores |= own_scores(settings.metric, model, case, answer)
            except InputError as error:
                answer = Failure(case.index, case.name, str(error))
        checkpoint.save(case, answer if isinstance(answer, Sample) else None)
        enter(case, answer)

    def enter(case: Case | Failure, answer: Sample | Failure) -> None:
        if isinstance(answer, Failure):
            tally.failures.append(answer)
        elif isinstance(case, Case):
            tally.add(case, answer)
        progress("Comparing inputs", len(tally.rows) + len(tally.failures), dataset.total or 0)

    # With one thread, sums come out the same in every process.
    with threadpool_limits(1), ExitStack() as saving:
        with ExitStack() as working:
            dispatcher = Dispatcher(job, examiner, working, deliver)
            dispatcher.use(settings.executor, settings.scheduler, settings.workers, dataset.total)
            cases, probe = iter(dataset), None
            if examiner.other:
                progress("Matching the two models", 0, 0)
                cases, probe = _match(examiner, cases)
                dispatcher.job = replace(job, guide=examiner.guide)
            checkpoint = saving.enter_context(checkpointing(settings.checkpoint, job, probe, settings.metric))
            for case in cases:
                if isinstance(case, Failure):
                    enter(case, case)
                elif sample := checkpoint.recall(case):
                    enter(case, sample)
                else:
                    dispatcher.add(case)
            dispatcher.finish()
        if not tally.rows and not tally.failures:
            raise InputError("The data set is empty. If it is an iterator, it may have been used up.")
        causes = find_causes(tally, examiner.explain, settings.seconds, progress)
    if dataset.left_out:
        summary = f"{count(len(dataset.left_out), 'file')} left out as not inputs: {listing(dataset.left_out)}."
        causes.notes.append(Note("left_out", summary))
    if dispatcher.broken:
        causes.notes.append(Note("executor", f"The executor broke ({dispatcher.broken}), so local workers went on."))
    return conclude(model, suspect_name, tally, causes, checkpoint.resumed)


def _match(examiner: Examiner, cases: Iterator[Case | Failure]) -> tuple[Iterator[Case | Failure], Case | None]:
    """Match on the most varied of the first inputs, since a blank one makes many tensors alike. Gives all again."""
    failures: list[Failure] = []

    def readable() -> Iterator[Case]:
        for case in cases:
            if isinstance(case, Failure):
                failures.append(case)
            else:
                yield case

    while candidates := sorted(islice(readable(), _CANDIDATES), key=_variety):
        while candidates:
            try:
                examiner.match(candidates[-1])
                return chain(failures, candidates, cases), candidates[-1]
            except NodeError as error:
                failed = candidates.pop()
                failures.append(Failure(failed.index, failed.name, str(error)))
    return iter(failures), None


def _variety(case: Case) -> tuple[bool, int, int]:
    values = [x for x in map(as_array, case.inputs.values.values()) if x.dtype.kind in "fiu"]
    distinct = sum(min(np.unique(x.reshape(-1)[:: x.size // 4096 + 1]).size, 128) for x in values)
    return all(np.isfinite(x).all() for x in values), distinct, -case.index
