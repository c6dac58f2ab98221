import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import modeldbg
from modeldbg.runtimes import is_installed
from tests.builders import onnx as onnx_builder


@pytest.fixture
def command(tmp_path):
    def run(*words):
        line = [sys.executable, "-m", "modeldbg", *map(str, words)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    for name in ("segmenter_float.tflite", "segmenter_armnn.npz", "shapes.png"):
        shutil.copy(modeldbg.sample(name), tmp_path)
    return run


def test_a_fault_exits_with_1_and_comes_first(command, tmp_path):
    done = command("compare", "segmenter_float.tflite", "segmenter_armnn.npz", "--json", "result.json")
    assert done.returncode == 1 and done.stdout.startswith("FAULT") and len(done.stdout.splitlines()) < 16
    result = json.loads((tmp_path / "result.json").read_text())
    assert [result[key] for key in ("format_version", "verdict", "checked", "unchecked")] == [1, "fault", 14, 0]
    (finding,) = result["findings"]
    assert (finding["nodes"], finding["cause"], finding["proven"]) == ([12], "resize.coordinates", True)


def test_a_saved_run_agrees_with_its_model(command, tmp_path):
    words = ("--input", "shapes.png", "--runtime", "litert", "--save", "all.npz")
    assert command("run", "segmenter_float.tflite", *words).returncode == 0
    assert np.load(tmp_path / "all.npz")["probabilities"].shape[-1] == 4
    assert command("compare", "segmenter_float.tflite", "all.npz").returncode == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.tflite"], "missing.tflite"),
        (["segmenter_float.tflite", "litrt"], "The runtimes are"),
        (["segmenter_float.tflite", "onnxruntime"], "does not read tflite"),
        (["segmenter_float.tflite", "--dim", "height"], "height=480"),
        (["segmenter_float.tflite", "--json", "segmenter_float.tflite"], "one of the inputs"),
        (["segmenter_float.tflite", "--input", "image=shapes.png", "--json", "shapes.png"], "one of the inputs"),
    ],
)
def test_bad_arguments_exit_with_2_and_one_line(command, words, message):
    done = command("compare", *words)
    assert done.returncode == 2 and message in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_name_cannot_drive_the_terminal(command, tmp_path):
    net, name = onnx_builder.Builder(), "\x1b[2Jy"
    net.op("Relu", net.input("\x1b]0;x\x07", [8]), outputs=name)
    trace = modeldbg.run(net.save(tmp_path / "names.onnx"))
    np.savez(tmp_path / "wrong.npz", **{**trace, name: trace[name] + 1})
    done = command("compare", "names.onnx", "wrong.npz", "--table")
    assert done.returncode == 1 and "\x1b" not in done.stdout + done.stderr


def test_a_tflite_comparison_imports_nothing_that_it_does_not_use():
    code = (
        "import sys, modeldbg; modeldbg.compare(modeldbg.sample('segmenter_float.tflite'));"
        "print(*{'onnx', 'anywidget', 'plotly', 'IPython', 'PIL'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize("first_letters", ["abc", "d", "efghijklmn", "opqrstuvwxyz"])
def test_the_real_faults(shared, first_letters):
    if missing := [name for name in ("armnn", "openvino", "tract") if not is_installed(name)]:
        pytest.skip(f"{missing} not installed")
    done = subprocess.run([sys.executable, shared / "cases/score", *first_letters], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_progress_is_silent_in_a_script_that_has_imported_the_notebook_libraries():
    code = (
        "import ipykernel, IPython\nfrom modeldbg.views.terminal.console import progress\n"
        "with progress(delay=0) as report: report('Working', 1, 2)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
