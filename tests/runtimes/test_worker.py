"""Whatever happens to a worker, there is one clear error and nothing is left behind."""

import os
import re
import resource
import signal
import subprocess
import sys
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import modeldbg
from modeldbg.errors import InputError, RuntimeFailure
from modeldbg.runtimes import MissingRuntime, RunFailure
from modeldbg.runtimes.adapters.transport import read_values, write_values
from tests.builders import onnx, tflite
from tests.runtimes.helpers import COMMAND, eventually, modeldbg_command

X = {"x": np.float32([-1, 2])}
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def turns(number):
    return {"turns": np.array(number), "x": np.float32([1])}


def test_a_crash_is_an_error_and_the_jobs_behind_it_still_run(runtime, tmp_path):
    def adding(name, scale):
        b = tflite.Builder()
        x = b.input("x", [2], "int8", q=(1.0, 0))
        b.op("ADD", x, x, shape=[2], q=(scale, 0), name="y")
        return b.load(tmp_path / name)

    live, x = runtime("litert:builtin"), {"x": np.int8([1, 2])}
    # LiteRT aborts on an output scale this small.
    crashing, healthy = live.start(adding("tiny.tflite", 1e-12), x), live.start(adding("fine.tflite", 1.0), x)
    with pytest.raises(RunFailure, match=r"LiteRT .*could not run tiny\.tflite: it crashed \(Abort") as error:
        crashing.result()
    assert error.value.crashed
    assert healthy.result()["y"].tolist() == [2, 4]


def test_a_hang_is_an_error_and_the_runtime_lives_on(runtime, endless, monkeypatch):
    live = runtime("onnxruntime")
    live.run(endless, turns(1))
    with monkeypatch.context() as patch, pytest.raises(RunFailure, match=r"ONNX Runtime.* no answer in 1 s"):
        patch.setenv("MODELDBG_RUNTIME_SECONDS", "1")
        live.run(endless, turns(2**60))
    assert live.run(endless, turns(3))["y"].tolist() == [4]


def test_an_interrupt_in_a_notebook_ends_the_run_but_not_the_runtime(runtime, endless):
    live = runtime("onnxruntime")
    job, handler = live.start(endless, turns(2**60)), signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        job.result()
    signal.signal(signal.SIGALRM, handler)
    assert live.run(endless, turns(3))["y"].tolist() == [4]


def processes_in(folder):
    """The live processes that were given this temporary folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"TMPDIR={folder}".encode() in (process / "environ").read_bytes():
                found.append(process.name)
        except OSError:
            continue
    return found


@linux
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_a_command_leaves_no_worker_or_file(endless, tmp_path, scratch, ending):
    np.savez(tmp_path / "inputs.npz", **turns(2**60))
    arguments = ["run", endless.path, "--runtime", "onnxruntime", "--input", "inputs.npz", "--save", "out.npz"]
    # A shell that runs the tests in the background has told its children to ignore Ctrl-C.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=heed) as command:
        try:
            eventually(lambda: list(scratch.glob("*/*.in")))
            assert len(processes_in(scratch)) > 1
        finally:
            command.send_signal(ending)
        assert b"Traceback" not in command.stderr.read()
    assert command.returncode not in (0, 1)
    eventually(lambda: not processes_in(scratch))
    assert not list(scratch.iterdir()) and not list(tmp_path.glob("*out.npz*"))


def test_closing_removes_everything_but_the_results(doubling, scratch):
    with modeldbg.Runtime("onnxruntime") as live:
        result = live.run(doubling, {"x": np.ones(1 << 19, "f")}, ["sum"])
        unanswered = live.start(doubling, X)
    assert not list(scratch.iterdir())
    assert (result["sum"] == 2).all() and not result["sum"].flags.writeable
    for use in (unanswered.result, lambda: live.run(doubling, X, ["sum"])):
        with pytest.raises(RuntimeFailure, match="closed"):
            use()


@linux
def test_earlier_results_leave_memory_when_the_next_run_starts(runtime, doubling):
    def mapped_kilobytes():
        sections = re.findall(r"\.out \(deleted\).*?Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.DOTALL)
        return sum(map(int, sections))

    y = runtime("onnxruntime").run(doubling, {"x": np.ones(1 << 20, "f")})["y"]
    assert y.sum() == 2 << 20 and mapped_kilobytes() >= 4096
    runtime("onnxruntime").run(doubling, X)
    assert mapped_kilobytes() == 0 and y.sum() == 2 << 20


@pytest.mark.parametrize("large", ["input", "output", "weights"])
def test_a_full_disk_is_blamed_on_the_disk(tmp_path, scratch, large):
    size = 100_000
    net = onnx.Builder()
    x = net.input("x", [size if large == "input" else 1])
    if large == "output":
        x = net.op("Expand", x, np.array([size]))
    net.op("ReduceSum", net.op("Add", x, np.ones(size if large == "weights" else 1, "f")))
    # Past this limit a write fails as it does on a full disk.
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
    uncached = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # or half of a compiled module could be kept
    done = modeldbg_command("compare", net.save(tmp_path / "m.onnx"), preexec_fn=limit, env=uncached)
    assert done.returncode == 2
    assert done.stderr == f"error: Cannot write to {scratch}: File too large. Free some space, or set TMPDIR.\n"
    assert not list(scratch.iterdir())


@pytest.fixture
def environment(tmp_path):
    """Makes another Python environment, with only the packages named and without modeldbg."""

    def make(*packages):
        venv.create(tmp_path / "other", symlinks=True)
        (target,) = (tmp_path / "other").glob("lib/python*/site-packages")
        for package in packages:
            for folder in Path(np.__file__).parents[1].glob(f"{package}*"):
                (target / folder.name).symlink_to(folder)
        return tmp_path / "other/bin/python"

    return make


def test_a_runtime_in_another_environment(doubling, environment):
    done = modeldbg_command("compare", doubling.path, "onnxruntime", "--python", environment("numpy", "onnxruntime"))
    assert done.returncode == 0 and done.stdout.startswith("AGREE"), done.stderr


@pytest.mark.parametrize(
    ("name", "packages", "command"),
    [
        ("armnn", ["numpy"], "sudo apt-get install python3-pyarmnn"),
        ("tract", ["numpy"], "pip install tract"),
        ("onnxruntime", [], "pip install onnxruntime"),
    ],
)
def test_a_missing_runtime_gets_the_command_that_installs_it(environment, name, packages, command):
    with (
        modeldbg.Runtime(name, python=environment(*packages)) as live,
        pytest.raises(MissingRuntime, match=f"is not installed for .*python .* Install it with: {command}"),
    ):
        _ = live.label


def test_a_python_that_is_not_there(scratch):
    with pytest.raises(InputError, match="Cannot start nowhere/python"):
        modeldbg.Runtime("litert", python="nowhere/python")
    assert not list(scratch.iterdir())


@linux
def test_a_slow_runtime_takes_a_second_run_on_a_second_worker(tmp_path, scratch):
    b = tflite.Builder()
    total = b.op("FULLY_CONNECTED", b.input("x", [1, 512]), np.ones((512, 512), "f"), None, shape=[1, 512], name="sum")
    b.op("NEG", total, shape=[1, 512], name="y")
    model, x = b.load(tmp_path / "m.tflite"), {"x": np.ones((1, 512), "f")}
    with modeldbg.Runtime("litert:reference") as live:
        live.run(model, x), live.run(model, x)
        assert len(list(scratch.iterdir())) == 1
        watched, untouched = live.start(model, x, ["sum"]), live.start(model, x)
        assert len(list(scratch.iterdir())) == 2
        assert (untouched.result()["y"] == -512).all() and (watched.result()["sum"] == 512).all()
    assert not list(scratch.iterdir()) and set(processes_in(scratch)) <= {str(os.getpid())}


TYPES = st.sampled_from(["float32", "float16", "int64", "uint8", "bool", "complex64"])
ARRAYS = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0)).map(lambda array: array.T)


@given(st.lists(ARRAYS | st.none() | st.lists(ARRAYS, max_size=2), max_size=4))
def test_values_cross_unchanged(tmp_path, values):
    back = read_values(tmp_path / "values", write_values(tmp_path / "values", values))
    for got, wanted in zip(back, values, strict=True):
        assert type(got) is type(wanted)
        for one, other in zip(got, wanted, strict=True) if isinstance(wanted, list) else [(got, wanted)]:
            np.testing.assert_array_equal(one, other, strict=True)


def test_text_and_foreign_types_cross_unchanged(tmp_path):
    values = [np.array(["é", ""], object), np.array([b"\xff\0"], object), np.array([1.5], ml_dtypes.bfloat16)]
    back = read_values(tmp_path / "v", write_values(tmp_path / "v", values), lambda name, bits: bits.view(name))
    assert [value.tolist() for value in back] == [["é", ""], [b"\xff\0"], [1.5]]
