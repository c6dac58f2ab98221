"""The search for causes keeps to its time. The clock here ticks once for each reading, so load changes nothing."""

import itertools
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import modeldbg
from modeldbg.analysis.causes import agenda, search
from modeldbg.interpreter import Execution
from tests.builders.onnx import Builder

TICK = 0.01


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: TICK * next(ticks)))


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def chain(folder, length):
    net, random = Builder(), np.random.default_rng(0)
    x = net.input("x", [32, 32])
    for _ in range(length):
        x = net.op("MatMul", x, np.linalg.qr(random.standard_normal((32, 32)))[0].astype(np.float32))
    return modeldbg.run(net.save(folder / "chain.onnx"))


def noisy(values):
    random = np.random.default_rng(1)
    return {key: x + random.standard_normal(x.shape, np.float32) / 4 for key, x in values.items()}


def test_hundreds_of_faults_share_one_budget_and_are_all_located(tmp_path, monkeypatch):
    trace, tried = chain(tmp_path, 200), counted(monkeypatch, search.Search, "_try")
    made = {key: trace[key] for key in trace.model.graph.producer}
    result = modeldbg.compare(trace.model, noisy(made), trace.inputs, seconds=1)
    assert len(result.nodes_with("fault")) == 200
    assert 0 < len(tried) * TICK <= 2.2


def test_a_deep_region_is_not_even_listed_past_the_budget(tmp_path, monkeypatch):
    trace, listed = chain(tmp_path, 200), counted(monkeypatch, agenda, "hypotheses")
    (finding,) = modeldbg.compare(trace.model, noisy(trace.outputs), trace.inputs, seconds=1).findings
    assert not finding.proven and "time ran out" in finding.summary
    assert len(listed) * TICK <= 1


def test_a_number_format_is_named_when_there_is_time_for_few_theories(tmp_path):
    trace = chain(tmp_path, 1)
    (node,), tensors = trace.model.graph.nodes, trace.model.graph.tensors
    x, w = (v.astype(ml_dtypes.bfloat16).astype(np.float32) for v in (trace["x"], tensors[node.inputs[1]].data))
    (finding,) = modeldbg.compare(
        trace.model, {"x": trace["x"], node.writes[0]: x @ w}, trace.inputs, seconds=0
    ).findings
    assert (finding.cause, finding.proven) == ("precision.bfloat16", True)


@pytest.mark.parametrize("faults", [0, 10])
def test_a_deep_float16_run_is_replayed_wide_only_once(tmp_path, monkeypatch, faults):
    """Each fault raises the question whether float32 was carried all the way to it."""
    net, length = Builder(), 300
    x = net.input("x", [64], np.float16)
    # Each sum loses the 0.25 in float16, so only a replay from the very start gives the last difference.
    for _ in range(length):
        x = net.op("Add", x, np.float16(0.25))
    net.op("Sub", x, np.float16(1024))
    model, inputs = modeldbg.load(net.save(tmp_path / "half.onnx")), {"x": np.full(64, 1024, np.float16)}
    keys = list(model.graph.producer)
    dump = {key: (inputs["x"] + np.float32(0.25 * place)).astype(np.float16) for place, key in enumerate(keys, 1)}
    dump[keys[-1]] = np.full(64, 0.25 * length, np.float16)
    for key in keys[-2 : -2 - 2 * faults : -2]:
        dump[key] = -dump[key]
    runs = counted(monkeypatch, Execution, "_evaluate")
    result = modeldbg.compare(model, dump, inputs, seconds=0)
    assert result.verdict == ("fault" if faults else "agree")
    assert len(runs) < 3 * length + 2 * faults * 130
