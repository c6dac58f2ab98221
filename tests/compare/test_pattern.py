"""Describing an error that no hypothesis explains."""

import numpy as np

import modeldbg
from modeldbg.analysis.causes.pattern import describe
from modeldbg.analysis.judging import Gap
from modeldbg.analysis.metrics import measure
from modeldbg.analysis.tolerance import Allowance
from tests.builders.onnx import Builder


def looks(ours, theirs, folder):
    net = Builder()
    net.op("Relu", net.input("x", list(ours.shape)))
    tensor = modeldbg.load(net.save(folder / "net.onnx")).graph.tensors["x"]
    return describe(Gap(ours, theirs, measure(ours, theirs), Allowance(1e-6)), tensor, 1)


def picture(shift=0.0):
    rows, columns = np.mgrid[:200, :200]
    return np.float32([[np.sin((rows - shift) / 5) * np.cos(columns / 7)] * 2])


def test_a_shift_by_part_of_a_pixel_is_measured(tmp_path):
    assert "looks shifted by about +0.5 along axis 2" in looks(picture(), picture(0.5), tmp_path)


def test_a_simple_map_must_hold_for_every_value_and_not_just_a_sample(tmp_path):
    theirs = picture() * 2
    assert "scaled by 2" in looks(picture(), theirs, tmp_path)
    theirs[0, 1, 1, 1] += 1
    assert "scale" not in looks(picture(), theirs, tmp_path)
