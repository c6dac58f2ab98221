import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import modeldbg
from modeldbg.testing import assert_agrees
from tests.builders.onnx import Builder

BERT = modeldbg.sample("bert.onnx"), modeldbg.sample("bert_planted_fault.onnx")


def command(*words, cwd):
    return subprocess.run(
        [Path(sys.executable).parent / "modeldbg", "sweep", *words], cwd=cwd, capture_output=True, text=True
    )


def test_the_command_writes_every_format(pair, images, tmp_path):
    (tmp_path / "data").mkdir()
    for index, image in enumerate(images[:3]):
        np.save(tmp_path / "data" / f"{index}.npy", image)
    outputs = ["--json", "s.json", "--csv", "nodes.csv", "--inputs-csv", "inputs.csv", "--report", "s.html"]
    done = command(*pair, "--inputs", "data", *outputs, cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.startswith("AGREE")
    saved = json.loads((tmp_path / "s.json").read_text())
    nodes, inputs = (list(csv.DictReader((tmp_path / n).read_text().splitlines())) for n in ("nodes.csv", "inputs.csv"))
    assert [float(row["local_max"]) for row in nodes] == [node["local"]["max"] for node in saved["nodes"]]
    assert [row["name"] for row in inputs] == ["0.npy", "1.npy", "2.npy"]
    assert "data-modeldbg-ready" in (tmp_path / "s.html").read_text()


def test_exit_status(pair, tmp_path):
    assert command(*BERT, "--random", "2", cwd=tmp_path).returncode == 1
    done = command(*pair, "--inputs", "nowhere", cwd=tmp_path)
    assert done.returncode == 2 and done.stderr.startswith("error: Cannot read nowhere")


def test_names_stay_text(tmp_path):
    net = Builder()
    net.op("Relu", net.input("x", [1, 4]), outputs="=cmd|'/c calc'!A1")
    (tmp_path / "data").mkdir()
    names = ["@SUM(1).npy", "-1+1.npy", "a;=1.npy", "\t=1.npy", "<a href=x>\x1b[2J.npy", os.fsdecode(b"\xff.npy")]
    for name in names:
        np.save(tmp_path / "data" / name, np.float32([1, -2, 3, 4]))
    model = net.save(tmp_path / "<b>m.onnx")
    result = modeldbg.sweep(model, "modeldbg", tmp_path / "data", workers=1, metric=lambda a, b: {"+x": -1.5})
    assert len(result.inputs) == len(names) and "\x1b" not in repr(result)
    for rows in ("nodes", "inputs"):
        result.save_csv(tmp_path / "t.csv", rows)
        for delimiter in ",;":
            table = csv.reader((tmp_path / "t.csv").read_text().splitlines(), delimiter=delimiter)
            assert {cell for row in table for cell in row if cell.startswith(tuple("=+-@\t"))} <= {"-1.5"}
    for figure in (result.plot(), result.plot_inputs()):
        drawn = str(json.loads(figure.to_json()))
        assert "<b>" not in drawn and "<a " not in drawn
    result.save_report(tmp_path / "r.html")
    result.save_json(tmp_path / "r.json")
    assert "<a href=x>" not in (tmp_path / "r.html").read_text()


def test_assert_agrees_fails_with_the_finding_and_saves_the_report(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODELDBG_REPORTS", raising=False)
    assert assert_agrees(*pair).verdict == "agree" and not Path("modeldbg-reports").exists()
    for arguments in (BERT, [modeldbg.sweep(*BERT, 2, workers=1)]):
        with pytest.raises(AssertionError, match=r"(?s)FAULT.*node 58.*Report: ") as failure:
            assert_agrees(*arguments)
        assert Path(str(failure.value).rpartition("Report: ")[2]).stat().st_size
    assert len(list(Path("modeldbg-reports").glob("*saves_the_report*.html"))) == 2


def test_assert_agrees_fails_when_it_could_not_tell(pair, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AssertionError, match=r"(?s)INCONCLUSIVE.*No report was saved"):
        assert_agrees(pair[0], BERT[0], report=tmp_path / "file" / "report.html")
