"""Every feature on small, wide and deep models, to show what grows faster than the job needs.

python -m benchmarks.features [WORD ...]    # only the rows, or columns, whose names start with one of the words

Faults are planted, and found from a full dump, the final output alone, or the faulty copy as a second model.
Cells are CPU seconds of one run, workers included, and in brackets the multiple of a plain first run of that model.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from benchmarks.common import print_table

# isort: split
import numpy as np

import modeldbg
from benchmarks import models, plants
from benchmarks.models import Work
from modeldbg.graph import Array
from modeldbg.tensors import prepare_inputs
from modeldbg.views.source import Ref

BUDGET = 1.0  # the `seconds` of every search for causes
MANY = 200  # faults, or as many as the model has places for

Job = Callable[[], object]


def published(name: str, shape: tuple[int, ...] | None = None) -> Work:
    model = modeldbg.load(models.published(name))
    given = shape and np.random.default_rng(0).random(shape, np.float32)
    return Work(model.path, dict(prepare_inputs(model, given).values))


WORKS: dict[str, Callable[[], Work]] = {
    "smallest": lambda: published("tflite/nested_while.tflite"),
    "largest": lambda: published("onnx/ppocr_v4_rec.onnx", (1, 3, 48, 320)),
    "int8": lambda: published("tflite/mobilenet_v2_224_int8.tflite"),
    "Piper": models.piper,
    "10,000 nodes": models.attention,
    "1M elements": lambda: models.wide(354),
    "10M elements": models.wide,
}


class Skipped(Exception):
    """The row would say nothing about this model."""


class Features:
    """Each method prepares a feature, and gives the job that is timed."""

    def __init__(self, work: Work, folder: Path) -> None:
        self.work, self.folder = work, folder
        self.path, self.inputs = work
        self.model = modeldbg.load(work.path)

    @cached_property
    def agreed(self) -> "modeldbg.Result":
        return modeldbg.compare(self.model, "modeldbg", self.inputs)

    def faulty(self, count: int) -> Path:
        """A copy with faults spread evenly through it, of every kind that suits their nodes."""
        path, graph, random = self.folder / f"{count}{self.path.suffix}", self.model.graph, np.random.default_rng(0)
        if not path.exists():
            nodes = (node for node in graph.order if node.family in ("conv", "matmul", "activation"))
            places = [node for node in nodes if any(plants.plants(graph, node, random))]
            if not places:
                raise Skipped
            spread = np.unique(np.linspace(0, len(places), count + 2)[1:-1].astype(int))
            offers = (list(plants.plants(graph, places[place], random)) for place in spread)
            faults = [offer[number % len(offer)] for number, offer in enumerate(offers)]
            plants.write(self.model, faults, path, self.inputs)
        return path

    def recording(self, count: int, whole: bool) -> Mapping[str, Array]:
        trace = modeldbg.run(self.faulty(count), self.inputs)
        return {key: trace[key] for key in self.model.graph.producer if key in trace} if whole else trace.outputs

    def searching(self, suspect: object) -> Job:
        return lambda: modeldbg.compare(self.model, suspect, self.inputs, seconds=BUDGET)

    def on_openvino(self) -> Job:
        """Where the CPU has bfloat16, OpenVINO uses it by default, which makes every product a fault."""
        if len(self.model.graph.nodes) > 2000:
            raise Skipped  # nearly all the time would be OpenVINO's compiler's
        return self.searching("openvino")

    def debugging(self) -> None:
        debugger = modeldbg.debug(self.model, self.inputs)
        debugger.break_at(nan=True)
        debugger.resume()
        for _ in range(20):
            debugger.back()

    def browsing(self) -> Job:
        """Open the workbench, and look at the largest tensor."""
        result = self.agreed
        key = max(result.reference, key=lambda key: np.size(result.reference[key]))
        ref = vars(Ref(self.model.entry, key))

        def browse() -> None:
            widget = result.show()
            widget.mimebundle()
            for kind in ("tensor", "statistics"):
                widget._answer({"kind": kind, "ref": ref, "cells": 256})
            widget.close()

        return browse

    def reporting(self) -> Job:
        result = self.agreed
        return lambda: result.save_report(self.folder / "report.html")

    def cutting(self) -> Job:
        middle = len(self.model.graph.nodes) // 2
        return lambda: modeldbg.cut(self.model, [middle], tempfile.mkdtemp(dir=self.folder), self.inputs)

    def command(self, *words: str | Path) -> Job:
        line = [sys.executable, "-m", "modeldbg", words[0], self.path, *words[1:]]
        line += ["--input", self.work.saved_inputs(self.folder)] * (words[0] != "inspect")

        def run() -> None:
            done = subprocess.run(line, capture_output=True, text=True, check=False)
            if done.returncode and not done.stdout:
                raise modeldbg.ModeldbgError(done.stderr)

        return run


FEATURES: dict[str, Callable[[Features], Job]] = {
    "run": lambda f: lambda: modeldbg.run(f.model, f.inputs),
    "load": lambda f: lambda: modeldbg.load(f.path),
    "inspect": lambda f: lambda: repr(modeldbg.inspect(f.model)),
    "debug": lambda f: f.debugging,
    "compare": lambda f: f.searching(None),
    "widget": Features.browsing,
    "report": Features.reporting,
    "precision": lambda f: lambda: repr(modeldbg.precision(f.model, f.inputs, seconds=0)),
    "profile": lambda f: lambda: repr(modeldbg.profile(f.model, f.inputs, repeats=2)),
    "cut": Features.cutting,
    "one fault, dump": lambda f: f.searching(f.recording(1, whole=True)),
    "one fault, output": lambda f: f.searching(f.recording(1, whole=False)),
    "one fault, model": lambda f: f.searching(f.faulty(1)),
    "many faults, dump": lambda f: f.searching(f.recording(MANY, whole=True)),
    "many faults, output": lambda f: f.searching(f.recording(MANY, whole=False)),
    "many faults, model": lambda f: f.searching(f.faulty(MANY)),
    "many faults, OpenVINO": Features.on_openvino,
    "command: inspect": lambda f: f.command("inspect"),
    "command: compare": lambda f: f.command("compare", "--report", f.folder / "report.html"),
}


def cpu_seconds(job: Job) -> float:
    def now() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    start = now()
    job()
    return now() - start


def chosen(names: Mapping[str, object]) -> list[str]:
    return [name for name in names if name.startswith(tuple(sys.argv[1:]))] or list(names)


def column(work: Work) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        features, cells = Features(work, Path(folder)), []
        plain = cpu_seconds(FEATURES["run"](features))
        for name in chosen(FEATURES):
            try:
                seconds = plain if name == "run" else cpu_seconds(FEATURES[name](features))
                cells.append(f"{seconds:.2f} ({seconds / plain:.0f})")
            except Skipped:
                cells.append("")
            except modeldbg.ModeldbgError as error:
                print(f"{work.path.name}, {name}: {error}", file=sys.stderr)
                cells.append("refused")
    return cells


if __name__ == "__main__":
    columns = {name: column(WORKS[name]()) for name in chosen(WORKS)}
    print_table(["CPU s (runs)", *columns], zip(chosen(FEATURES), *columns.values(), strict=True))
