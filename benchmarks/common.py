"""Timing side by side, and printing the result. Import this first: it sets the environment that libraries read."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

Command = Sequence[str | Path]


def side_by_side(
    *jobs: Callable[[], object], seconds: float = 2, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each job's least warm time, in seconds. They take turns, so that a busy spell slows them all.

    CPU time leaves out child processes: for a job that has them, pass `clock=time.perf_counter`.
    """
    for job in jobs:
        job()
    best, rounds, end = [float("inf")] * len(jobs), 0, clock() + seconds
    while rounds < 3 or (rounds < 200 and clock() < end):
        for place, job in enumerate(jobs):
            start = clock()
            job()
            best[place] = min(best[place], clock() - start)
        rounds += 1
    return best


@dataclass(frozen=True)
class Usage:
    seconds: float  # least wall time
    cpu_seconds: float  # least CPU time, with the children that were waited for
    peak_mib: float  # most resident memory at one moment, summed over the process and its descendants


def whole_process(
    *commands: Command,
    runs: int = 3,
    statuses: Sequence[int] = (0,),
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Usage:
    """What `commands` cost, one after another, in fresh processes.

    Memory is sampled in a first, untimed run, which also warms the bytecode and file caches.
    """
    environment = {**os.environ, **(env or {})}

    def run(command: Command, watch: bool) -> int:
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, cwd=cwd)
            peak = 0
            while watch and process.poll() is None:
                peak = max(peak, _resident(process.pid))
                time.sleep(0.004)
            if (status := process.wait()) not in statuses:
                output.seek(0)
                raise RuntimeError(f"{command} ended with {status}:\n{output.read()[-3000:].decode(errors='replace')}")
        return peak

    peak, walls, cpus = max(run(command, watch=True) for command in commands), [], []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), _children_cpu()
        for command in commands:
            run(command, watch=False)
        walls.append(time.perf_counter() - wall)
        cpus.append(_children_cpu() - cpu)
    return Usage(min(walls), min(cpus), peak / 2**20)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _resident(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):  # any of them may end at any moment
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            total += process.memory_info().rss
    return total


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, with floats to three figures."""
    cells = [list(header), *([_text(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print(flush=True)


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
