"""Channel axes, and Transposes that could go."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from tests.builders.onnx import Builder

FILTERS = np.ones((5, 3, 1, 1), np.float32)


def notes(net, folder):
    return [(note.kind, note.nodes) for note in modeldbg.inspect(net.save(folder / "m.onnx")).notes]


@given(st.permutations(range(4)), st.permutations(range(4)))
def test_the_channel_follows_transposes_both_ways(tmp_path, before, after):
    net = Builder()
    x = net.input("x", [[2, 3, 7, 8][before.index(axis)] for axis in range(4)])
    y = net.op("Conv", net.op("Transpose", net.op("Relu", x), perm=before), FILTERS)
    net.op("Sigmoid", net.op("Transpose", y, perm=after), outputs="y")
    result = modeldbg.inspect(net.save(tmp_path / "m.onnx"))
    assert result.shapes["x"][result.channel_axes["x"]] == 3
    assert result.shapes["y"][result.channel_axes["y"]] == 5


def test_the_channel_passes_through_dense_layers():
    axes = modeldbg.inspect(modeldbg.sample("vit_dynamic.onnx")).channel_axes
    assert (axes["image"], axes["patches"], axes["layer0/ffn/gelu"], axes["tokens"]) == (3, 1, 2, 2)
    assert axes["features"] == 1 and "layer0/attention/scores" not in axes


def test_two_ops_that_disagree_make_it_ambiguous(tmp_path):
    net = Builder()
    y = net.op("Conv", net.input("x", [1, 3, 3, 7]), FILTERS)
    net.op("Conv", net.op("Transpose", y, perm=[0, 2, 3, 1]), FILTERS)
    assert "layout.ambiguous" in dict(notes(net, tmp_path))


@pytest.mark.parametrize(("keepdims", "found"), [(1, ("layout.cancel", (0, 2))), (0, ("layout.removable", (0,)))])
def test_transposes_around_a_mean(tmp_path, keepdims, found):
    net = Builder()
    y = net.op("Transpose", net.input("x", [2, 3, 4, 5]), perm=[0, 2, 3, 1])
    y = net.op("ReduceMean", y, axes=[1, 2], keepdims=keepdims)
    if keepdims:
        net.op("Transpose", y, perm=[0, 3, 1, 2])
    assert notes(net, tmp_path) == [found]


def test_a_pair_around_a_convolution_is_needed(tmp_path):
    net = Builder()
    y = net.op("Conv", net.op("Transpose", net.input("x", [2, 6, 7, 3]), perm=[0, 3, 1, 2]), FILTERS)
    net.op("Transpose", y, perm=[0, 2, 3, 1])
    assert notes(net, tmp_path) == []
