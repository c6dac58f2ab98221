"""A worker process and its temporary folder, neither of which outlives its owner."""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from modeldbg.errors import InputError
from modeldbg.limits import limit
from modeldbg.runtimes import memory
from modeldbg.runtimes.failures import temporary_space

Answer = dict[str, Any]

# The adapters are imported as a package of their own, so the worker's Python need not have modeldbg.
_WORKER = """
import sys
path = [folder for folder in sys.path if folder]
sys.path[:] = [sys.argv[1], *path]
import adapters
sys.path[:] = path
from adapters.serve import main
main(sys.argv[2])
"""
# A killed owner cannot clean up, and a busy worker cannot notice. This sees the pipe from the owner close.
_JANITOR = """
import os, sys
pid = int((["0"] + sys.stdin.readlines())[-1])
try:
    pid and os.kill(pid, 9)
finally:
    import shutil, time
    time.sleep(0.1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
_LOG_NOISE = re.compile(r"\x1b\[[\d;]*m|^\S*\d{4}-\d\d-\d\d[ T][\d:.]+\S* ")
_CHATTER = ("INFO:", "Your ArmNN library instance does not")
_LOG_BYTES, _LOG_LINES = 1 << 16, 5


class Worker:
    """Answers requests in the order in which they are sent. After a crash or hang, a new process takes the rest."""

    def __init__(self, python: str, target: str) -> None:
        self._command = [python, "-c", _WORKER, str(Path(__file__).parent), target]
        self._waiting: deque[Path] = deque()
        self._answers: dict[Path, Answer] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._log_read = 0
        self.folder = _new_folder()
        self.close = weakref.finalize(self, _clean_up, os.getpid(), self._processes, self.folder)
        janitor = [sys.executable, "-I", "-S", "-c", _JANITOR, str(self.folder)]
        self._processes["janitor"] = _spawn(janitor, subprocess.DEVNULL, subprocess.DEVNULL)
        try:
            self._launch()
        except OSError as error:
            self.close()
            raise InputError(
                f"Cannot start {python}: {error.strerror}. Give the path of a Python executable."
            ) from None

    def send(self, request: Path) -> None:
        if "worker" not in self._processes:
            self._launch()
        self._waiting.append(request)
        _tell(self._processes["worker"], json.dumps(str(request)))

    def owes(self, request: Path | None) -> bool:
        return request in self._waiting

    def wait(self, request: Path) -> Answer:
        """The answer. A failure has "error", with what the runtime printed in "log"."""
        while request not in self._answers:
            if not self.close.alive:
                return {"error": "it was closed before it had answered"}
            if "worker" not in self._processes:
                self._launch()
            try:
                answer = self._next_answer()
            except BaseException:
                # Ctrl-C: whatever was queued is no longer wanted, and may take long.
                self._stop()
                self._answers.update({path: {"error": "it was interrupted"} for path in self._waiting})
                self._waiting.clear()
                raise
            self._answers[self._waiting.popleft()] = answer
        return self._answers.pop(request)

    def _next_answer(self) -> Answer:
        seconds = limit("MODELDBG_RUNTIME_SECONDS")
        try:
            line = self._lines.get(timeout=seconds)
        except queue.Empty:
            self._stop()
            hung = f"it gave no answer in {seconds} s and was stopped (to wait longer, raise MODELDBG_RUNTIME_SECONDS)"
            return {"error": hung, "log": self._new_log()}
        if not line.endswith(b"\n"):
            with suppress(subprocess.TimeoutExpired):
                self._processes["worker"].wait(5)
            return {"error": f"it crashed ({_ending(self._stop())})", "crashed": True, "log": self._new_log()}
        answer: Answer = json.loads(line)
        if "error" in answer:
            answer["log"] = self._new_log()
        else:
            self._log_read = (self.folder / "log").stat().st_size
        return answer

    def _launch(self) -> None:
        environment = {
            **os.environ,
            "OPENBLAS_NUM_THREADS": "1",  # NumPy only carries arrays there
            "ORT_DISABLE_TELEMETRY": "1",
            "RUST_BACKTRACE": "0",
            "TMPDIR": str(self.folder),
        }
        with (self.folder / "log").open("ab") as log:
            process = self._processes["worker"] = _spawn(self._command, subprocess.PIPE, log, environment)
        _tell(self._processes["janitor"], str(process.pid))
        memory.cap(process.pid)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_pass_lines, args=(process.stdout, self._lines), daemon=True).start()
        for request in self._waiting:
            _tell(process, json.dumps(str(request)))

    def _stop(self) -> int:
        _tell(self._processes["janitor"], "0")
        return _kill(self._processes.pop("worker")) if "worker" in self._processes else 0

    def _new_log(self) -> list[str]:
        """The last few distinct lines printed since the last answer."""
        with (self.folder / "log").open("rb") as log:
            log.seek(max(self._log_read, log.seek(0, os.SEEK_END) - _LOG_BYTES))
            text, self._log_read = log.read().decode(errors="replace"), log.tell()
        lines = Counter(_LOG_NOISE.sub("", line).strip() for line in text.splitlines())
        told = [(line, times) for line, times in lines.items() if line and not line.startswith(_CHATTER)]
        return [line if times == 1 else f"{line} ({times} times)" for line, times in told[-_LOG_LINES:]]


def _new_folder() -> Path:
    with temporary_space():
        return Path(tempfile.mkdtemp(prefix="modeldbg-"))


def _spawn(command: list[str], stdout: Any, stderr: Any, environment: Any = None) -> "subprocess.Popen[bytes]":
    # In a session of its own, Ctrl-C reaches only us, and we decide what ends.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
    )


def _tell(process: "subprocess.Popen[bytes]", line: str) -> None:
    assert process.stdin is not None
    with suppress(OSError):  # it has died, which the reader of its answers finds out
        os.write(process.stdin.fileno(), line.encode() + b"\n")


def _pass_lines(stream: IO[bytes], lines: "queue.SimpleQueue[bytes]") -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _kill(process: "subprocess.Popen[bytes]") -> int:
    process.kill()
    assert process.stdin is not None
    process.stdin.close()
    return process.wait()


def _ending(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    return f"{signal.strsignal(-status)}{', perhaps for lack of memory' if status == -9 else ''}"


def _clean_up(owner: int, processes: "dict[str, subprocess.Popen[bytes]]", folder: Path) -> None:
    if os.getpid() != owner:  # a forked copy owns nothing
        return
    if "worker" in processes:
        _kill(processes.pop("worker"))
    shutil.rmtree(folder, ignore_errors=True)
    if "janitor" in processes:
        _kill(processes.pop("janitor"))


class InProcess:
    """Stands in for a worker when the runtime is a function of this process, which could not cross without pickle."""

    def __init__(self, adapter: Any) -> None:
        from modeldbg.runtimes.adapters.serve import Server

        self._server = Server(lambda: adapter)
        self.folder = _new_folder()
        self.close = weakref.finalize(self, _clean_up, os.getpid(), {}, self.folder)

    def send(self, request: Path) -> None:
        """Nothing runs until its answer is asked for."""

    def wait(self, request: Path) -> Answer:
        return self._server.answer(request)
