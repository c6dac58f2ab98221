"""What every command that writes a report has in common."""

import shutil
import sys

import pytest
import typer

import modeldbg
from modeldbg.cli.app import app
from modeldbg.cli.options import command_line
from tests.runtimes.helpers import modeldbg_command

MODEL = modeldbg.sample("classifier_float.tflite")


def test_every_report_takes_a_budget_and_can_leave_values_out():
    commands = typer.main.get_command(app).commands
    flags = {name: {flag for option in command.params for flag in option.opts} for name, command in commands.items()}
    reporting = {name for name in flags if "--report" in flags[name]}
    assert reporting == {"compare", "inspect", "precision", "profile", "sweep"}
    assert all(flags[name] >= {"--report-budget", "--no-values"} for name in reporting)


@pytest.mark.parametrize("words", [["inspect"], ["profile", "--runtime", "modeldbg", "--repeats", "1"]])
def test_the_budget_is_kept(words, tmp_path):
    done = modeldbg_command(*words, MODEL, "--report", tmp_path / "r.html", "--report-budget", 0.001, "--no-values")
    assert done.returncode == 2 and "past the budget of 1,000" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_summary_names_no_folder(tmp_path):
    (folder := tmp_path / "client").mkdir()
    done = modeldbg_command("compare", shutil.copy(MODEL, folder), "modeldbg", "--markdown")
    assert f"modeldbg compare {MODEL.name} modeldbg --markdown" in done.stdout and "client" not in done.stdout


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("client/m.onnx", "m.onnx"),
        ("client/dump/", "dump"),
        ("--input=/net/x=client/x.npy", "--input=/net/x=x.npy"),
        ("/encoder/Add=/encoder/add", "/encoder/Add=/encoder/add"),
        ("./litert", "./litert"),
    ],
)
def test_only_folders_are_cut_from_the_command(word, shown, tmp_path, monkeypatch):
    (tmp_path / "client").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["main", word])
    assert command_line() == f"modeldbg {shown}"


def test_a_profile_says_how_its_input_was_prepared():
    result = modeldbg.profile(MODEL, runtime="modeldbg", repeats=1, seed=7)
    assert "seed 7" in result.preparation[0] and "seed 7" in result.markdown()
