"""Screening inputs for another process. An executor of any kind is given `examine`."""

import gc
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from threadpoolctl import threadpool_limits

from modeldbg import __version__
from modeldbg.analysis.sweep.dataset import Failure, reason_for
from modeldbg.analysis.sweep.examiner import Examiner
from modeldbg.analysis.sweep.job import Contents, Engine, Job, Source
from modeldbg.analysis.sweep.sample import Case, Sample
from modeldbg.errors import InputError
from modeldbg.interpreter import Plan
from modeldbg.interpreter.supplied import REGISTERED
from modeldbg.runtimes import Runtime

_WORTH_A_FULL_COLLECTION = 0.5  # seconds for one input
# A runtime's worker answers one caller, so each thread has its own.
_examiners: dict[int, tuple[str, Examiner, ExitStack]] = {}
_received: dict[str, tuple[list[Source], "tempfile.TemporaryDirectory[str]"]] = {}  # by token
_lock = threading.Lock()


def examine(job: Job, case: Case, contents: Contents | None = None) -> Sample | Failure | None:
    """None asks for the models' `contents`, which this machine lacks."""
    if contents is not None:
        receive(job, contents)
    examiner = prepare(job)
    if examiner is None:
        return None
    examiner.guide = examiner.guide or job.guide
    return screen(examiner, case, job.wants_outputs)


def screen(examiner: Examiner, case: Case, wants_outputs: bool) -> Sample | Failure:
    started = time.monotonic()
    try:
        sample = examiner.screen(case)
    except Exception as error:  # whatever one input does, the rest go on
        return Failure(case.index, case.name, reason_for(error))
    finally:
        # A few objects in a cycle can hold all of an input's tensors, and the collector counts only objects.
        gc.collect(2 if time.monotonic() - started > _WORTH_A_FULL_COLLECTION else 1)
    if not wants_outputs:
        sample.outputs = None
    return sample


def prepare(job: Job) -> Examiner | None:
    """This thread's examiner for `job`, which takes the place of an earlier job's."""
    thread = threading.get_ident()
    if thread in _examiners and _examiners[thread][0] == job.token:
        return _examiners[thread][1]
    if thread in _examiners:
        _examiners.pop(thread)[2].close()
    if job.version != __version__:
        raise InputError(f"A worker has modeldbg {__version__}, not {job.version}. Install the same on every machine.")
    sources = _received[job.token][0] if job.token in _received else job.sources
    if not all(source.is_here() for source in sources):
        return None
    threadpool_limits(1)  # sums come out in another order with another number of threads
    REGISTERED.update(job.registered)
    with ExitStack() as stack:
        runtime, reference = job.start(stack)
        plan, other = (*(Plan(source.load()) for source in sources), None)[:2]
        _check(runtime, job.runtime)
        _check(reference, job.reference)
        assert plan is not None
        _examiners[thread] = job.token, Examiner(plan, other, runtime, reference, job.pins), stack.pop_all()
    return _examiners[thread][1]


def _check(runtime: Runtime | None, engine: Engine | None) -> None:
    if runtime and engine and isinstance(engine.runtime, str) and runtime.label != engine.label:
        raise InputError(f"A worker has {runtime.label}, not {engine.label}. Install the same on every machine.")


def receive(job: Job, contents: Contents, parent: str | None = None) -> None:
    with _lock:
        if job.token not in _received:
            folder = tempfile.TemporaryDirectory(prefix="modeldbg-", dir=parent)
            sources = [s.unpacked(contents, Path(folder.name, str(place))) for place, s in enumerate(job.sources)]
            _received[job.token] = sources, folder


def release(token: str) -> None:
    """Free all that this process holds for a job."""
    with _lock:
        for thread in [thread for thread, held in list(_examiners.items()) if held[0] == token]:
            _examiners.pop(thread)[2].close()
        if token in _received:
            _received.pop(token)[1].cleanup()
