import json
from functools import partial

import numpy as np
import pytest

import modeldbg
from modeldbg import sample
from tests.precision import models
from tests.runtimes.helpers import modeldbg_command

command = partial(modeldbg_command, "precision")


def test_a_fault_on_the_command_line(tmp_path):
    model, picture = sample("shared_scale_int8.tflite"), sample("triangle.png")
    done = command(model, "--input", picture, "--json", tmp_path / "r.json", "--report", tmp_path / "r.html")
    assert (done.returncode, done.stderr) == (1, "") and done.stdout.startswith("FAULT")
    saved = json.loads((tmp_path / "r.json").read_text())
    assert (saved["format_version"], saved["verdict"]) == (1, "fault")
    assert [(f["cause"], f["proven"]) for f in saved["findings"]] == [("quantisation.shared_scale", True)]
    assert saved["ranking"][0]["op"] == "CONCATENATION" and json.dumps(saved["keep"]["names"]) in done.stdout
    assert (tmp_path / "r.html").stat().st_size > 10_000


def test_noise_on_the_command_line():
    done = command(sample("classifier_int8.tflite"), "--input", sample("triangle.png"), "--table")
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.startswith("AGREE") and "dB)" in done.stdout[:120]
    assert "Weights:" in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_type": "int4"}, "float16 and bfloat16"),
        ({"budget": 30}, "1% or 40dB"),
        ({"as_type": "float16", "original": "x"}, "takes no --original"),
        ({"original": sample("bert.onnx")}, "bert.onnx"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(modeldbg.ModeldbgError, match=message):
        modeldbg.precision(sample("classifier_int8.tflite"), **options)


def test_the_histogram_draws_the_grid_over_each_part():
    result = modeldbg.precision(sample("shared_scale_int8.tflite"), sample("triangle.png"))
    figures, chart = result.tensors["probabilities_and_area"], result.histogram()
    assert [sum(trace.y) for trace in chart.data if trace.type == "bar"] == [3, 1]
    lines = next(trace for trace in chart.data if trace.name == "levels").x[::3]
    assert np.allclose(lines, [0, figures.step])
    assert len(result.plot().data) == 3


def test_names_stay_text(tmp_path):
    net = models.Net()
    net.named("<b>\x1b[2J", "Exp", net.input("x", [8]))
    result = modeldbg.precision(net.save(tmp_path / "model.onnx"), np.full(8, 12, np.float32))
    assert result.verdict == "fault" and "\x1b" not in str(result)
    assert "<b>" not in result.histogram().layout.title.text
