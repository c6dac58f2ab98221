"""Handing inputs out and collecting what comes back, with only a few under way at a time."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import ExitStack
from typing import Any

from modeldbg.analysis.sweep import worker
from modeldbg.analysis.sweep.dataset import Failure, reason_for
from modeldbg.analysis.sweep.examiner import Examiner
from modeldbg.analysis.sweep.job import Job
from modeldbg.analysis.sweep.pool import Pool, usual_workers
from modeldbg.analysis.sweep.sample import Case, Sample

_TRIES = 3  # an input may be lost with a worker, or a whole executor, that another input brought down
_AHEAD = 3  # inputs under way for each worker
_WORTH_WORKERS = 0.5  # seconds; a shorter sweep is over before they have started
_MANY = 50  # inputs


class Dispatcher:
    """By default this process screens too, whenever the pool has enough to do."""

    def __init__(
        self, job: Job, examiner: Examiner, stack: ExitStack, deliver: Callable[[Case, Sample | Failure], None]
    ) -> None:
        self.job, self._examiner, self._stack, self._deliver = job, examiner, stack, deliver
        self.broken = ""  # why the user's executor was given up
        self._executor: Executor | None = None
        self._count: Callable[[], int] | None = None
        self._size, self._helps, self._due = 0, True, time.monotonic() + _WORTH_WORKERS
        self._pending: dict[Future[Any], tuple[Case, int]] = {}
        stack.callback(worker.release, job.token)

    def use(self, executor: Any, scheduler: Any, workers: int | None, total: int | None) -> None:
        if scheduler is not None:
            from modeldbg.analysis.sweep.cluster import connected

            executor, self._count = self._stack.enter_context(connected(scheduler, self.job))
            workers = self._count()
        if executor is not None:
            self._executor, self._helps = executor, False
            self._size = workers or getattr(executor, "_max_workers", None) or usual_workers(self.job)
            self._stack.callback(self._abandon)
        elif not self.job.has_functions:
            self._size = min(workers or usual_workers(self.job), total or 1 << 30) - 1
            if workers or (total or 0) >= _MANY:
                self._start_pool()

    def add(self, case: Case) -> None:
        if self._executor is None and time.monotonic() > self._due:
            self._start_pool()
        self._collect(block=False)
        while not self._helps and len(self._pending) >= _AHEAD * self._size:
            self._collect(block=True)
        if self._executor and len(self._pending) < _AHEAD * self._size:
            self._submit(case)
        else:
            self._screen(case)

    def finish(self) -> None:
        while self._pending:
            # What no worker has begun is done sooner here, unless it is known to bring a process down.
            fresh = (future for future, (_, tries) in reversed(self._pending.items()) if tries == 1)
            if taken := next((future for future in fresh if self._helps and future.cancel()), None):
                self._screen(self._pending.pop(taken)[0])
            self._collect(block=not taken)

    def _screen(self, case: Case) -> None:
        self._deliver(case, worker.screen(self._examiner, case, self.job.wants_outputs))

    def _start_pool(self) -> None:
        if self._size:
            self._executor = self._stack.enter_context(Pool(self.job, self._size))

    def _submit(self, case: Case, tries: int = 1, with_model: bool = False) -> None:
        assert self._executor is not None
        try:
            future = self._executor.submit(worker.examine, self.job, case, self.job.contents() if with_model else None)
        except BrokenExecutor as error:
            self.broken, self._size = reason_for(error), usual_workers(self.job)
            self._start_pool()
            self._submit(case, tries)
        else:
            self._pending[future] = case, tries

    def _collect(self, block: bool) -> None:
        # `wait` is not told when a future that never began is cancelled.
        if block and not wait(self._pending, 5, FIRST_COMPLETED).done and self._count:
            self._size = self._count()
        for future in [future for future in self._pending if future.done()]:
            case, tries = self._pending.pop(future)
            try:
                answer = future.result()
            except (Exception, CancelledError) as error:
                # dask has tried an input on several workers before it says that.
                if tries < _TRIES and type(error).__name__ != "KilledWorker":
                    self._submit(case, tries + 1)
                else:
                    self._deliver(case, Failure(case.index, case.name, reason_for(error)))
                continue
            if answer is not None:
                self._deliver(case, answer)
            elif tries < _TRIES:
                self._submit(case, tries + 1, with_model=True)
            else:
                self._deliver(case, Failure(case.index, case.name, "The model's file changed during the sweep."))

    def _abandon(self) -> None:
        """The executor is the user's, so it is left running, with nothing of ours to do."""
        wait([future for future in self._pending if not future.cancel()], 10)
