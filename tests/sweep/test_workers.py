import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import modeldbg
from modeldbg.analysis.sweep import pool, worker


def pool_workers():
    return [child for child in psutil.Process().children() if pool._START in child.cmdline()]


def test_threads_give_the_serial_result(pair, images, serial):
    with ThreadPoolExecutor(3) as executor:
        assert modeldbg.sweep(*pair, images, executor=executor).to_json() == serial
        live = [
            modeldbg.sweep(pair[1], "litert", images[:6], **how) for how in ({"executor": executor}, {"workers": 1})
        ]
    assert live[0].to_json() == live[1].to_json()
    assert not worker._examiners


def test_a_killed_worker_loses_nothing(pair, images, serial, monkeypatch):
    answers, call = [], pool.Pool._call

    def killing(self, function, *arguments):
        if len(answers) == 3:
            pool_workers()[0].kill()
        answers.append(None)
        answers[-1] = call(self, function, *arguments)
        return answers[-1]

    def slowly():
        """Leave the worker time to take its share."""
        for number, image in enumerate(images):
            end = time.monotonic() + 60
            while number == 12 and len(answers) < 5 and time.monotonic() < end:
                time.sleep(0.02)
            yield image

    monkeypatch.setattr(pool.Pool, "_call", killing)
    monkeypatch.setattr("modeldbg.analysis.sweep.dispatch._AHEAD", 6)
    result = modeldbg.sweep(*pair, slowly(), workers=2)
    assert result.to_json() == serial
    assert [answer is None for answer in answers[1:5]] == [False, False, True, False] and not pool_workers()


def test_local_workers_take_over_from_a_broken_executor(pair, images, serial, monkeypatch):
    def progress(task, done, total):
        if (task, done) == ("Comparing inputs", 4):
            next(iter(executor._processes.values())).kill()

    monkeypatch.setattr("modeldbg.analysis.sweep.dispatch.usual_workers", lambda job: 1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        result = modeldbg.sweep(*pair, images, executor=executor, progress=progress).to_json()
    assert result["notes"].pop()["kind"] == "executor" and result == serial


class Elsewhere(Executor):
    """Runs each task at once, as a machine would that has none of our files, and that one input always brings down."""

    models_sent = 0

    def submit(self, function, job, case, contents):
        future, self.models_sent = Future(), self.models_sent + (contents is not None)
        if case.index == 5:
            future.set_exception(MemoryError("out of memory"))
        else:
            future.set_result(function(replace(job, model=replace(job.model, folder=Path("absent"))), case, contents))
        return future


def test_an_executor_without_our_disk_is_sent_the_model_once(pair, images, serial):
    executor = Elsewhere()
    result = modeldbg.sweep(*pair, images, executor=executor).to_json()
    assert executor.models_sent == 1 and result["verdict"] == "inconclusive"
    assert result["failures"] == [{"index": 5, "name": "input 5", "reason": "MemoryError: out of memory"}]
    assert result["inputs"] == serial["inputs"][:5] + serial["inputs"][6:]


SCRIPT = """
import json, sys, time, numpy, modeldbg
print("started", flush=True)
def progress(task, done, total):
    if (task, done) == ("Comparing inputs", int(sys.argv[2])):
        print("waiting", flush=True)
        time.sleep(100)
result = modeldbg.sweep(sys.argv[1], "litert", 30, workers=2, progress=progress, metric=lambda a, b: abs(a - b).max())
print(json.dumps([result.resumed, result.counts, result.scores["metric"].count]))
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_script_with_no_guard_leaves_nothing_behind_and_resumes(pair, tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    (temporary := tmp_path / "temporary").mkdir()
    command, environment = [sys.executable, tmp_path / "script.py", pair[1]], {**os.environ, "TMPDIR": str(temporary)}
    # A test run in the background would hand down its own deafness to Ctrl-C.
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([*command, "9"], env=environment, preexec_fn=listen, **pipes) as process:
        assert [process.stdout.readline(), process.stdout.readline()] == ["started\n", "waiting\n"]
        family = psutil.Process(process.pid).children(recursive=True)
        assert any(pool._START in child.cmdline() for child in family)
        process.send_signal(ending)

    def running(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    end = time.monotonic() + 60
    while (any(map(running, family)) or any(temporary.iterdir())) and time.monotonic() < end:
        time.sleep(0.05)
    assert not any(map(running, family)) and not any(temporary.iterdir())
    first, last = subprocess.run([*command, "-1"], env=environment, check=True, **pipes).stdout.splitlines()
    assert first == "started" and json.loads(last) == [9, {"agree": 30, "fault": 0, "inconclusive": 0, "failed": 0}, 30]


def test_an_op_that_the_user_supplies_stays_in_this_process():
    modeldbg.register("FlexRoll", lambda x, shift, axis: np.roll(x, shift, axis))
    try:
        result = modeldbg.sweep(modeldbg.sample("gpt_flex.tflite"), "modeldbg", 3, workers=2)
    finally:
        modeldbg.register("FlexRoll", None)
    assert result.counts["agree"] == 3
