"""Running numbered mutants in a child process, which is replaced if one of them kills or stops it."""

import json
import os
import select
import subprocess
import sys
import tempfile
from pathlib import Path

GOOD = ("result", "error")  # an error here is one of our own, with a message for the user
_PATIENCE = 120  # seconds of silence; the child keeps its own, tighter, cap on CPU time
# Lowered in step with the child's cap on memory, so that whatever escapes them runs into it.
_LIMITS = {"MAX_TENSOR_BYTES": 8 << 20, "MAX_ARCHIVE_BYTES": 32 << 20, "MAX_ITERATIONS": 200, "RUNTIME_SECONDS": 20}


def run(numbers):
    """A record for each mutant, with its "outcome": one of `GOOD`, or traceback, warning, memory, hang or crash."""
    waiting = list(numbers)[::-1]
    environment = {**os.environ, **{f"MODELDBG_{name}": str(value) for name, value in _LIMITS.items()}}
    environment |= {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1", "PYTHONHASHSEED": "0"}
    while waiting:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "tests.bad_input.driver", folder]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment, **pipes) as child:
                try:
                    yield from _records(child, waiting)
                finally:
                    child.kill()


def _records(child, waiting):
    with open(child.stdin.fileno(), "w", closefd=False) as numbers:
        json.dump(waiting[::-1], numbers)
    child.stdin.close()
    while waiting:
        number, alive = waiting.pop(), select.select([child.stdout], [], [], _PATIENCE)[0]
        if not (line := alive and child.stdout.readline()):
            outcome, detail = ("crash", f"exit status {child.wait()}") if alive else ("hang", "no answer")
            yield {"number": number, "file": "", "command": "?", "outcome": outcome, "detail": detail, "where": ""}
            return
        yield json.loads(line)
