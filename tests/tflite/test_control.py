"""Subgraphs, state, signatures and dynamic shapes, against LiteRT."""

import numpy as np
import pytest

from modeldbg.formats import load
from modeldbg.interpreter import NodeError
from tests.builders.tflite import Builder
from tests.tflite.oracle import LiteRT, assert_same, ours

X = np.float32([1.5, -2, 3])


def agree(model, *runs):
    """The last run's first output."""
    litert, state = LiteRT(model), {}
    for inputs in runs:
        actual = ours(model, inputs, state)
        for key, expected in litert(inputs).items():
            assert_same(actual[key], expected)
    return actual[model.graph.outputs[0]]


def branch(b, op):
    inner = b.subgraph(op)
    inner.outputs = [inner.op(op, inner.input("v", [3]), shape=[3])]
    return inner


def test_if_takes_either_branch(tmp_path):
    b = Builder()
    branches = {"then": branch(b, "NEG"), "else": branch(b, "SQUARE")}
    b.op("IF", b.input("flag", [1], "bool"), b.input("x", [3]), dtype="float32", subgraphs=branches)
    model = b.load(tmp_path / "m.tflite")
    assert_same(agree(model, {"flag": np.array([True]), "x": X}), -X)
    assert_same(agree(model, {"flag": np.array([False]), "x": X}), X * X)


@pytest.mark.parametrize(("index", "function"), [(0, np.negative), (1, np.square), (7, np.abs), (-1, np.abs)])
def test_case_takes_the_last_branch_when_out_of_range(index, function, tmp_path):
    b = Builder()
    branches = {f"branch {place}": branch(b, op) for place, op in enumerate(["NEG", "SQUARE", "ABS"])}
    b.op("STABLEHLO_CASE", b.input("i", [], "int32"), b.input("x", [3]), dtype="float32", shape=[3], subgraphs=branches)
    assert_same(agree(b.load(tmp_path / "m.tflite"), {"i": np.array(index, np.int32), "x": X}), function(X))


def test_composite_runs_its_decomposition(tmp_path):
    b = Builder()
    options = {"name": "some.op", "composite_attributes": {"scale": 0.5}}
    b.op("STABLEHLO_COMPOSITE", b.input("x", [3]), subgraphs={"decomposition": branch(b, "ABS")}, options=options)
    model = b.load(tmp_path / "m.tflite")
    assert model.graph.nodes[0].attributes["composite_attributes"] == {"scale": 0.5}
    assert_same(agree(model, {"x": X}), np.abs(X))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_while_can_grow_a_tensor(count, tmp_path):
    b = Builder()
    cond, body = b.subgraph("cond"), b.subgraph("body")
    for graph in (b, cond, body):
        graph.input("x", [None]), graph.input("n", [], "int32")
    cond.outputs = [cond.op("GREATER", "n", 0, dtype="bool")]
    body.outputs = [body.op("CONCATENATION", "x", "x"), body.op("SUB", "n", 1)]
    made = [b.tensor("y", [None]), b.tensor("left", [], "int32")]
    b.op("WHILE", "x", "n", outputs=made, subgraphs={"cond": cond, "body": body})
    assert_same(agree(b.load(tmp_path / "m.tflite"), {"x": X, "n": np.array(count, np.int32)}), np.tile(X, 2**count))


def accumulator(initialised):
    b = Builder()
    if initialised:
        init = b.subgraph("init")
        init.op("ASSIGN_VARIABLE", init.op("VAR_HANDLE", dtype="resource", shared_name="sum"), X, outputs=0)
        b.op("CALL_ONCE", outputs=0, subgraphs={"init": init})
    handle = b.op("VAR_HANDLE", dtype="resource", shared_name="sum")
    total = b.op("ADD", b.op("READ_VARIABLE", handle, dtype="float32", shape=[3]), b.input("x", [3]))
    b.op("ASSIGN_VARIABLE", handle, total, outputs=0)
    b.outputs = [total]
    return b


def test_a_variable_is_initialised_once_and_carries_over(tmp_path):
    assert_same(agree(accumulator(True).load(tmp_path / "m.tflite"), *[{"x": X}] * 3), 4 * X)


def test_reading_an_unset_variable_names_it():
    with pytest.raises(NodeError, match=r"READ_VARIABLE.*sum is read before"):
        ours(accumulator(False).model(), {"x": X})


def test_hashtable(tmp_path):
    b = Builder()
    table = b.op("HASHTABLE", dtype="resource", shape=[1], table_id=3, key_dtype="INT64", value_dtype="STRING")
    b.op("HASHTABLE_IMPORT", table, np.int64([5, 7, 5]), np.array([b"five", b"seven", b"again"], object), outputs=0)
    found = b.op("HASHTABLE_FIND", table, b.input("x", [3], "int64"), np.array([b"?"], object), dtype=object)
    model = b.load(tmp_path / "m.tflite", found, b.op("HASHTABLE_SIZE", table, dtype="int64"))
    assert agree(model, {"x": np.int64([7, 1, 5])}).tolist() == [b"seven", b"?", b"five"]


def test_a_signature_picks_the_entry_graph(tmp_path):
    b = Builder()
    b.op("NEG", b.input("v", [3]))
    path = b.save(tmp_path / "m.tflite", signatures={"negate": b, "square": branch(b, "SQUARE")})
    for name, expected in (("negate", -X), ("square", X * X)):
        assert_same(agree(load(path, name), {"v": X}), expected)


def test_one_model_runs_at_several_sizes(tmp_path):
    rng, b = np.random.default_rng(0), Builder()
    x = b.input("x", [1, None, None, 2])
    small = b.op("CONV_2D", x, rng.random((3, 3, 3, 2), np.float32), [0.1, 0.2, 0.3], stride_h=2, stride_w=2)
    b.op("RESIZE_BILINEAR", small, b.op("SLICE", b.op("SHAPE", x, dtype="int32", out_type="INT32"), [1], [2]))
    runs = [{"x": rng.random((1, *sizes, 2), np.float32)} for sizes in ((4, 9), (13, 6))]
    assert agree(b.load(tmp_path / "m.tflite"), *runs).shape == (1, 13, 6, 3)
