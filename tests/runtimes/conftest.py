import tempfile

import numpy as np
import pytest

import modeldbg
from tests.builders.onnx import Builder


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty temporary folder, for this process and those it starts."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def doubling(tmp_path):
    """y = relu(x + x), for any number of values."""
    net = Builder()
    x = net.input("x", ["n"])
    net.op("Relu", net.op("Add", x, x, outputs="sum"), outputs="y")
    return modeldbg.load(net.save(tmp_path / "doubling.onnx"))


@pytest.fixture
def endless(tmp_path):
    """A loop of `turns` turns, which really hangs ONNX Runtime when that is large."""
    net = Builder()
    turns, x = net.input("turns", [], np.int64), net.input("x", [1])
    body = net.child()
    body.input("turn", [], np.int64)
    going, total = body.input("going", [], bool), body.input("total", [1])
    steps = body.graph(body.op("Identity", going), body.op("Add", total, x))
    net.op("Loop", turns, np.array(True), x, body=steps, outputs="y")
    return modeldbg.load(net.save(tmp_path / "endless.onnx"))
