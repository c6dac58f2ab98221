"""The ranking, and the list of nodes to leave in float, held to ONNX Runtime's own quantiser."""

import numpy as np
import pytest

import modeldbg
from tests.precision import models
from tests.precision.models import FORMATS, error, input_for, quantised, run


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("budget", [0.04, 0.025, 0.012])
def test_requantising_with_the_list_gives_the_predicted_error(tmp_path, format, budget):
    path = models.cnn(tmp_path / "cnn.onnx", models.lopsided(12))
    narrow, x = quantised(path, format), input_for(path)
    result = modeldbg.precision(narrow, x, budget=budget, original=path, seconds=60)
    better = quantised(path, format, "better.onnx", nodes_to_exclude=result.keep.names)
    before, after = (error(run(path, x), run(model, x)) for model in (narrow, better))
    assert before > 1.5 * budget >= 1.5 * result.keep.error
    assert after == pytest.approx(result.keep.error, rel=0.1, abs=1e-5)


def test_no_node_can_be_dropped_from_the_list(tmp_path):
    path = models.cnn(tmp_path / "cnn.onnx", models.lopsided(12))
    x = input_for(path)
    keep = modeldbg.precision(quantised(path), x, budget="3%", original=path, seconds=60).keep
    assert keep.minimal and keep.names == ["conv1", "conv2"]
    for name in keep.names:
        assert error(run(path, x), run(quantised(path, nodes_to_exclude=[name]), x)) > 0.03


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("build", [models.detector, lambda path: models.attention(path, -1e4)])
def test_the_list_cures_a_fault(tmp_path, format, build):
    path = build(tmp_path / "model.onnx")
    x = input_for(path)
    result = modeldbg.precision(quantised(path, format), x, original=path, seconds=0)
    cured = modeldbg.precision(quantised(path, format, nodes_to_exclude=result.keep.names), x, original=path, seconds=0)
    assert (result.verdict, cured.verdict) == ("fault", "agree")
    assert cured.error == pytest.approx(result.keep.error, rel=0.2)


def test_a_list_for_a_single_number_is_not_just_lucky(tmp_path):
    net = models.Net(13, 8)
    x = net.input("x", [1, 64])
    for layer in range(8):
        x = net.dense(f"dense{layer}", x, 64, 64, layer)
    net.dense("y", x, 64, 1, 9)
    path = net.save(tmp_path / "model.onnx")
    narrow, x = quantised(path), input_for(path)
    result = modeldbg.precision(narrow, x, original=path, budget=0.01, seconds=60)
    spared = [source for source in result.study.sources if source.holders <= set(result.keep.nodes)]
    errors = [error(run(path, x), result.study.without(spared, draw)["y"]) for draw in range(6, 26)]
    assert result.error > 0.01 and np.sqrt(np.mean(np.square(errors))) < 0.02


def test_what_time_did_not_allow_is_said(tmp_path):
    result = modeldbg.precision(quantised(models.cnn(tmp_path / "cnn.onnx")), seconds=0)
    assert [(row.gain, row.alone) for row in result.ranking] == [(None, None)] * 5
    assert "5 of 5 nodes not ranked" in str(result)


def test_the_worst_of_many_nodes_is_reached_in_few_replays(tmp_path, monkeypatch):
    net = models.Net()
    x = net.input("x", [64])
    for place in range(400):
        x = net.named(f"add{place}", "Add", x, np.float32({250: 64, 251: -64}.get(place, 2.0**-8)))
    # A clock that ticks once a look allows about 60 replays, however busy the machine is.
    ticks = iter(range(10**6))
    monkeypatch.setattr("modeldbg.analysis.precision.ranking.time.thread_time", lambda: next(ticks) / 100)
    result = modeldbg.precision(net.save(tmp_path / "chain.onnx"), seconds=0.6)
    assert result.ranking[0].name == "add250" and result.ranking[0].gain > 0.5
    assert sum(row.alone is None for row in result.ranking) > 300
