"""Outputs are whole or absent, and never take the place of an input, whatever happens on the way."""

import resource
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import modeldbg
from modeldbg import ModeldbgError
from tests.bad_input.originals import SAMPLES, external_model, nnef_models
from tests.builders.onnx import Builder

MODEL = SAMPLES / "classifier_int8.tflite"
SAVING = {
    "compare": "--json",
    "run": "--save",
    "inspect": "--report",
    "precision": "--json",
    "profile": "--report",
    "cut": "--output",
    "sweep": "--report",
}
FURTHER = {"inspect": ("--target", "onnxruntime"), "sweep": ("--random", 4, "--workers", 2)}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def savers(model):
    yield modeldbg.run(model).save
    yield modeldbg.inspect(model).save_json
    yield modeldbg.precision(model, seconds=0).save_report
    yield modeldbg.profile(model, runtime="modeldbg", repeats=1).save_json
    yield modeldbg.compare(model, "modeldbg").save_json
    yield modeldbg.sweep(model, "modeldbg", 1, workers=1, checkpoint=False).save_csv


def test_no_file_of_a_model_is_written_over(tmp_path):
    weights = {external_model(tmp_path): [tmp_path / "external/weights.data"]}
    weights |= {folder: list(folder.iterdir()) for folder in nnef_models(tmp_path)[:1]}
    before = contents(tmp_path)
    for model, files in weights.items():
        for save in savers(model):
            for file in files:
                with pytest.raises(ModeldbgError, match="one of the inputs"):
                    save(file)
    assert contents(tmp_path) == before


def test_the_command_line_protects_the_weights_of_a_second_model(refusal, tmp_path):
    line = refusal("compare", MODEL, external_model(tmp_path), "--json", "external/weights.data")
    assert "weights.data is one of the inputs" in line


def test_inputs_and_recordings_are_not_written_over(tmp_path):
    trace = modeldbg.run(MODEL)
    (folder := tmp_path / "recorded").mkdir()
    trace.save(file := folder / "all.npz")
    for save in (modeldbg.run(MODEL, file).save, modeldbg.compare(MODEL, folder).save_json):
        with pytest.raises(ModeldbgError, match="one of the inputs"):
            save(file)


def test_a_result_beside_an_nnef_graph_can_be_replaced(tmp_path):
    pytest.importorskip("nnef")
    folder = nnef_models(tmp_path)[0]
    (folder / "result.json").write_text("old")
    modeldbg.inspect(folder).save_json(folder / "result.json")
    assert '"verdict": "ok"' in (folder / "result.json").read_text()


@pytest.mark.parametrize("command", SAVING)
def test_a_full_disk_keeps_the_old_output(refusal, tmp_path, command):
    (tmp_path / "old").write_text("old")
    before = contents(tmp_path)
    words = command, MODEL, SAVING[command], "new" if command == "cut" else "old"
    words += FURTHER[command] if command == "sweep" else ()
    # Under this limit, Python would cache half of a compiled module.
    fill = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    line = refusal(*words, preexec_fn=fill, environment={"PYTHONDONTWRITEBYTECODE": "1"})
    assert "Free some space" in line and contents(tmp_path) == before


def test_a_full_disk_for_what_is_printed(refusal):
    with Path("/dev/full").open("w") as full:
        assert "Cannot print" in refusal("inspect", MODEL, stdout=full)


def test_a_closed_pipe_changes_neither_the_status_nor_the_files(start, tmp_path):
    with start("inspect", MODEL, "--json", "out.json") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0) and (tmp_path / "out.json").exists()


def endless(path):
    net = Builder()
    body = net.child()
    _, go, x = body.input("turn", [], np.int64), body.input("go", [], bool), body.input("x", [2])
    loop = body.graph(body.op("Identity", go), body.op("Sin", x))
    return net.save(path, net.op("Loop", np.int64(1 << 60), np.True_, net.input("start", [2]), body=loop))


def processes_using(folder):
    def environment(process):
        try:
            return (process / "environ").read_bytes()
        except OSError:
            return b""

    return [process for process in Path("/proc").glob("[0-9]*") if bytes(folder) in environment(process)]


@pytest.mark.parametrize("command", SAVING)
def test_ctrl_c_leaves_no_worker_or_file(start, tmp_path, command):
    model = endless(tmp_path / "endless.onnx")
    words = command, model, SAVING[command], "out", *FURTHER.get(command, ())
    process = start(*words, environment={"MODELDBG_MAX_ITERATIONS": str(1 << 60)})
    while process.poll() is None and "onnx_cpp2py" not in Path(f"/proc/{process.pid}/maps").read_text():
        time.sleep(0.05)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=120)[1].strip(), process.returncode) == ("", 130)
    deadline = time.monotonic() + 60  # one that was just being started finds its owner gone, and ends by itself
    while processes_using(start.scratch) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(tmp_path.iterdir()) == [model] and not processes_using(start.scratch)


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    path = tmp_path / "trace.npz"
    path.touch(0o600)
    modeldbg.run(MODEL).save(path)
    assert path.stat().st_size and path.stat().st_mode & 0o777 == 0o600
