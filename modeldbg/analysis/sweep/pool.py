"""Worker processes on this machine.

`multiprocessing` would run a script that has no `__main__` guard again in each worker, and lose the whole pool with one
of them. Here each worker is a fresh Python, fed by a thread of its own, and is started again if it dies.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from modeldbg.analysis.sweep import worker
from modeldbg.analysis.sweep.dataset import reason_for
from modeldbg.analysis.sweep.job import Job
from modeldbg.errors import RuntimeFailure

_START = "from modeldbg.analysis.sweep.pool import serve; serve()"
_PROCESS_BYTES, _PER_MODEL_BYTE = 400 << 20, 4  # roughly what one worker holds


def usual_workers(job: Job) -> int:
    """One for each core that we may use, as far as half of the memory goes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    each = _PROCESS_BYTES + _PER_MODEL_BYTE * sum(source.size for source in job.sources)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30
    return max(1, min(cores, memory // 2 // each))


class Pool(ThreadPoolExecutor):
    """Its workers start at once, and each takes no task until it has loaded `job`."""

    def __init__(self, job: Job, size: int) -> None:
        self._job, self._own, self._lock = job, threading.local(), threading.Lock()
        self._processes: set[subprocess.Popen[bytes]] | None = set()
        super().__init__(size, "modeldbg-sweep", self._warm_up)
        for _ in range(size):
            super().submit(int)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> "Future[Any]":
        return super().submit(self._call, function, *arguments)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._lock:
            processes, self._processes = self._processes or set(), None
        for process in processes:
            process.terminate()
        for process in processes:
            _reap(process)
        super().shutdown(wait, cancel_futures=True)
        for process in processes:
            _close(process)

    def _warm_up(self) -> None:
        with suppress(Exception):  # the first task meets the same error, and reports it
            self._call(_prepare, self._job)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        process = getattr(self._own, "process", None) or self._launch()
        assert process.stdin and process.stdout
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        try:
            process.stdin.write(request)
            process.stdin.flush()
            done, answer = pickle.load(process.stdout)  # from our own child, over its private pipe
        except (OSError, EOFError, pickle.UnpicklingError):
            self._own.process, status = None, _reap(process)
            _close(process)
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise RuntimeFailure(f"Its worker process ended ({how}).") from None
        if not done:
            raise RuntimeFailure(answer)
        return answer

    def _launch(self) -> "subprocess.Popen[bytes]":
        path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)  # noqa: PTH100
        environment = {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
        with self._lock:
            if self._processes is None:
                raise RuntimeFailure("The sweep has ended.")
            # In a session of its own, Ctrl-C reaches only us.
            process = self._own.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment,
                start_new_session=True,
            )  # fmt: skip
            self._processes.add(process)
        return process


def _reap(process: "subprocess.Popen[bytes]") -> int:
    with suppress(subprocess.TimeoutExpired):
        process.wait(2)
    process.kill()
    return process.wait()


def _close(process: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()


def _prepare(job: Job) -> None:
    worker.prepare(job)


def serve() -> None:
    """A worker's life. It ends when it is told to, or when its owner's end of the pipe closes."""
    answers, token = os.fdopen(os.dup(1), "wb"), ""
    os.dup2(2, 1)  # nothing that a library prints may be taken for an answer
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            token = arguments[0].token
            try:
                answer = True, function(*arguments)
            except Exception as error:
                answer = False, reason_for(error)
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    finally:
        worker.release(token)
        os._exit(0)
