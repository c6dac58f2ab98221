import gc
import math
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.sweep.examiner import Examiner
from modeldbg.analysis.sweep.sample import MEASURES, Case, Sample
from modeldbg.analysis.sweep.statistics import WORST, Tally
from tests.builders.onnx import Builder

errors = st.sampled_from([0.0, 0.5, math.inf, math.nan]) | st.floats(-8, 1).map(lambda power: 10**power)


def tallied(entries):
    tally = Tally(1)
    for index, (error, level) in entries:
        sample = Sample.blank(1)
        sample.figures[:, 0], sample.levels[0], sample.error = error, level, error
        tally.add(Case(index, str(index), None), sample)
    return tally


@given(st.lists(st.tuples(errors, st.integers(0, 4)), min_size=1, max_size=40), st.randoms())
def test_order_does_not_matter_and_quantiles_are_close(entries, random):
    def summary(tally):
        exhibits = {place: exhibit.case.index for place, exhibit in tally.exhibits.items()}
        return (
            [tally.spread(m, 0) for m in MEASURES],
            [r.index for r, _ in tally.worst],
            tally.levels.tolist(),
            exhibits,
        )

    ordered = list(enumerate(entries))
    tally = tallied(ordered)
    assert summary(tally) == summary(tallied(random.sample(ordered, len(ordered))))
    values, spread = np.float32([error for error, _ in entries]), tally.spread("local", 0)
    if not (measured := np.sort(values[~np.isnan(values)])).size:
        assert spread is None
        return
    assert (spread.count, spread.min, spread.max) == (measured.size, measured[0], measured[-1])
    assert spread.worst == np.flatnonzero(values == measured[-1])[0]
    for found, share in ((spread.median, 0.5), (spread.p95, 0.95)):
        assert found == pytest.approx(measured[math.ceil(share * measured.size) - 1], rel=0.05)


def test_only_the_worst_inputs_stay_in_memory(pair, monkeypatch):
    alive, add = weakref.WeakSet(), Tally.add
    monkeypatch.setattr(Tally, "add", lambda self, case, sample: (alive.add(case), add(self, case, sample)))
    result = modeldbg.sweep(*pair, 80, workers=1)
    gc.collect()
    assert len(result.inputs) == 80 and WORST <= len(alive) <= WORST + len(result.nodes)


def test_a_faulty_inputs_tensors_go_though_the_collector_is_idle(monkeypatch):
    alive, most, screen, start = weakref.WeakSet(), [], Examiner.screen, Side.__init__
    monkeypatch.setattr(Side, "__init__", lambda self, *rest: start(self, *rest) or alive.add(self))
    monkeypatch.setattr(Examiner, "screen", lambda *arguments: most.append(len(alive)) or screen(*arguments))
    gc.disable()
    try:
        modeldbg.sweep(modeldbg.sample("bert.onnx"), modeldbg.sample("bert_planted_fault.onnx"), 6, workers=1)
    finally:
        gc.enable()
    assert len(most) == 6 and max(most[1:]) <= most[0]


def scores(tmp_path, shape, op, inputs, outputs, **options):
    """Of a model of one op, against a device that gives `outputs`."""
    net = Builder()
    net.op(op[0], net.input("x", shape), **op[1])
    recordings = [[np.float32(y).reshape(shape)] for y in outputs]
    data = np.float32(inputs).reshape(-1, *shape)
    return modeldbg.sweep(net.save(tmp_path / "m.onnx"), recordings, data, workers=1, seconds=0, **options)


def test_top_1_and_the_users_metric(tmp_path):
    labels = [2, 0, 0, 1]
    inputs = [[1, 2, 3], [3, 2, 1], [3, 1, 2], [1, 3, 2]]
    outputs = [[1, 2, 4], [1, 2, 3], [np.nan, 1, 2], [1, 3, 2]]
    result = scores(
        tmp_path,
        [1, 3],
        ("Relu", {}),
        inputs,
        outputs,
        metric=lambda a, b, index: {"right": a.argmax() == labels[index]},
    )
    assert [row.scores["top-1 agreement"] for row in result.inputs] == [1, 0, 0, 1]
    assert (result.scores["top-1 agreement"].mean, result.scores["right"].mean) == (0.5, 1)
    assert [row.index for row in result.worst] == [2, 1, 0, 3]


def test_a_metric_that_raises_fails_that_input(tmp_path):
    same = [[1, 2], [0, 2]]
    result = scores(tmp_path, [1, 2], ("Relu", {}), same, same, metric=lambda a, b: 1 / float(b[0, 0]))
    assert result.scores["metric"].count == 1 and "ZeroDivisionError" in result.failures[0].reason


def test_mask_iou(tmp_path):
    labels, other = np.zeros((2, 4, 4), int)
    labels[:2], other[:1] = 1, 1
    ours, theirs = (np.stack([1 - x, x]) for x in (labels, other))
    result = scores(tmp_path, [1, 2, 4, 4], ("Softmax", {"axis": 1}), [ours], [theirs])
    assert result.scores["mask IoU"].mean == pytest.approx((4 / 8 + 8 / 12) / 2)
    result = scores(tmp_path, [1, 1, 4, 4], ("Sigmoid", {}), [2 * labels - 1], [other])
    assert result.scores["mask IoU"].mean == 4 / 8
