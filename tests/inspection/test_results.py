"""The summary, and the ways in which a result is shown."""

import csv
import json
from functools import partial

import pytest

import modeldbg
from modeldbg.graph import Signature
from tests.builders import onnx as ox
from tests.builders import tflite as tf
from tests.runtimes.helpers import modeldbg_command

SAMPLES = modeldbg.sample("shapes.png").parent

command = partial(modeldbg_command, "inspect")


def test_only_the_samples_made_for_it_have_obstacles():
    paths = [*SAMPLES.glob("*.onnx"), *SAMPLES.glob("*.tflite")]
    assert {path.name for path in paths if modeldbg.inspect(path).obstacles} == {"gpt_flex.tflite", "mixed_types.onnx"}


def test_published_models_have_obstacles_only_if_they_do_not_run(shared):
    with (shared / "models/MANIFEST.tsv").open() as file:
        rows = [list(row) for row in csv.reader(file, delimiter="\t") if row[0].endswith((".onnx", ".tflite"))]
    blocked = {row[0] for row in rows if modeldbg.inspect(shared / "models" / row[0]).obstacles}
    assert len(rows) > 50 and blocked == {row[0] for row in rows if not row[8].startswith("yes")}


def test_tensor_order_stands_beside_signature_order(tmp_path):
    net = tf.Builder()
    y = net.op("SUB", net.input("b:0", [2]), net.input("a:0", [2]), shape=[2])
    path = net.save(tmp_path / "m.tflite", signatures=[Signature("go", 0, {"a": "a:0", "b": "b:0"}, {"y": y})])
    inputs = modeldbg.inspect(path).summary["inputs"]
    assert [(end["name"], end["signature_position"]) for end in inputs] == [("b:0", 1), ("a:0", 0)]


@pytest.mark.parametrize(
    ("name", "scheme"),
    [("classifier_int8.tflite", "int8 activations, int8 weights per channel"), ("classifier_qdq.onnx", "(QDQ)")],
)
def test_parameters_and_quantisation(name, scheme):
    about, plain = (modeldbg.inspect(SAMPLES / file).summary for file in (name, "classifier_float.tflite"))
    assert scheme in next(iter(about["quantisation"]))
    assert about["parameters"] == pytest.approx(plain["parameters"], rel=0.1)


def test_the_command_leads_with_the_answer_and_writes_json_and_a_report(tmp_path):
    done = command(SAMPLES / "gpt_flex.tflite", "--json", tmp_path / "r.json", "--report", tmp_path / "r.html")
    assert done.returncode == 1 and done.stdout.startswith("OBSTACLE  gpt_flex.tflite has 1 obstacle.")
    saved = json.loads((tmp_path / "r.json").read_text())
    assert saved["format_version"] == 1 and saved["obstacles"][0]["nodes"] == [2]
    assert saved["summary"]["custom_ops"][0]["options"]["T"] == "int32"
    assert (tmp_path / "r.html").read_text().lower().startswith("<!doctype html")
    assert command(SAMPLES / "bert.onnx").returncode == 0


def test_an_output_never_replaces_an_input(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(content := (SAMPLES / "bert.onnx").read_bytes())
    assert command(path, "--json", path).returncode == 2 and path.read_bytes() == content


def test_names_cannot_drive_the_terminal(tmp_path):
    net = ox.Builder()
    net.op("Odd\x1b[2J", net.input("x\x1b]0;title\x07\nOK", ["n\x1b[31m"]))
    text = repr(modeldbg.inspect(net.save(tmp_path / "m.onnx")))
    assert "\x1b" not in text and "\nOK" not in text and "\\x1b[2J" in text


def test_the_overview_has_the_obstacles_and_real_shapes():
    result = modeldbg.inspect(SAMPLES / "vit_dynamic.onnx", dims={"height": 16, "width": 24})
    assert result.overview().shapes["tokens"] == (1, 6, 32) and result.overview().tone == "agree"
    flex = modeldbg.inspect(SAMPLES / "gpt_flex.tflite").overview()
    assert flex.findings[0].nodes == (2,) and "Custom ops" in [table.title for table in flex.tables]
