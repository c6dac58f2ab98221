"""A user's own runtime: a plain function, or an entry point."""

import os

import numpy as np
import pytest

import modeldbg
from modeldbg.runtimes import RunFailure, is_runtime
from tests.runtimes.helpers import modeldbg_command

X = {"x": np.float32([-1, 2, 3, -4])}


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: [y], lambda y: {"y": y}])
def test_a_function_may_return_only_the_outputs(doubling, wrap):
    assert modeldbg.compare(doubling, lambda path, inputs: wrap(np.maximum(2 * inputs["x"], 0)), X).verdict == "agree"


def test_a_function_that_gives_inner_tensors_has_its_fault_located(doubling):
    def device(path, inputs):
        return {"sum": 2 * inputs["x"], "y": 2 * inputs["x"]}

    result = modeldbg.compare(doubling, device, X)
    assert (result.verdict, [list(finding.nodes) for finding in result.findings]) == ("fault", [[1]])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda path, inputs: 1 / 0, "division by zero"),
        (lambda path, inputs: None, "returned nothing"),
        (lambda path, inputs: {"out": inputs["x"]}, r"returned \['out'\], but no output, such as 'y'"),
        (lambda path, inputs: [inputs["x"]] * 3, "gave 3 outputs for 1"),
    ],
)
def test_a_function_that_fails_is_never_agreed_with(doubling, function, message):
    with pytest.raises(RunFailure, match=message):
        modeldbg.compare(doubling, function, X)


PLUG_IN = """
import os
import numpy as np
from modeldbg.runtimes import Adapter

def plain(path, inputs, gain="2"):
    print("chatter on stdout")
    return {"y": np.maximum(float(gain) * inputs["x"], 0)}

class Counting(Adapter):
    TITLE = "Abacus"
    loads = 0

    @classmethod
    def version(cls):
        return "1.5"

    def __init__(self, spec):
        Counting.loads += 1

    def run(self, inputs):
        return [np.float32([Counting.loads, os.getpid() == int(inputs[0][0])])]
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "abacus-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: abacus\nVersion: 1.0\n")
    points = "plain = abacus:plain\nabacus = abacus:Counting\nbroken = abacus:absent\n"
    (info / "entry_points.txt").write_text(f"[modeldbg.runtimes]\n{points}")
    (tmp_path / "abacus.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_an_entry_point_is_a_runtime_on_the_command_line(doubling, installed):
    assert modeldbg_command("compare", doubling.path, "plain").returncode == 0
    assert modeldbg_command("compare", doubling.path, "plain", "--option", "gain=3").returncode == 1


def test_an_adapter_runs_in_a_worker_and_is_loaded_once_for_many_inputs(doubling, installed):
    with modeldbg.Runtime("abacus") as live:
        assert live.label == "Abacus 1.5"
        for _ in range(20):
            assert live.run(doubling, {"x": np.float32([os.getpid()])})["y"].tolist() == [1, 0]
        live.release()
        assert live.run(doubling, X)["y"][0] == 2


def test_a_broken_entry_point_is_named(installed):
    assert is_runtime("broken") and not is_runtime("absent")
    with pytest.raises(modeldbg.ModeldbgError, match="plug-in 'broken' cannot be loaded"):
        modeldbg.Runtime("broken")
