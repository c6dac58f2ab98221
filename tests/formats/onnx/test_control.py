"""Subgraphs and functions: read, run, and written again."""

import numpy as np
import onnx as onnx_package
import pytest
from onnx import helper, parser

from modeldbg.errors import InputError
from modeldbg.formats import load, onnx
from modeldbg.interpreter import Execution, NodeError, Plan
from tests.builders.onnx import Builder
from tests.formats.onnx.running import assert_agrees, assert_close, run, run_on_runtime

X = np.float32([[1, -2, 3], [-4, 5, -6]])


def assert_agrees_also_when_cut(path, feeds):
    ours, model = assert_agrees(path, feeds), load(path)
    written = onnx.cut(model, model.graph, model.graph.nodes, model.graph.outputs, ours | feeds)
    onnx_package.checker.check_model(written)
    for key, value in run_on_runtime(written, feeds).items():
        assert_close(ours[key], value)
    return ours


def looping(path):
    """Adds x or its negation on alternate rounds, reading both from two graphs further out."""
    net = Builder()
    x, trips = net.input("x", [2, 3]), net.input("trips", [], np.int64)
    negated, body = net.op("Neg", x, outputs="negated"), net.child()
    step, going, total = body.input("step", [], np.int64), body.input("going", [], bool), body.input("total", [2, 3])
    even, odd = body.child(), body.child()
    branches = {
        "then_branch": even.graph(even.op("Mul", x, np.float32(3))),
        "else_branch": odd.graph(odd.op("Identity", negated)),
    }
    added = body.op("If", body.op("Equal", body.op("Mod", step, np.int64(2)), np.int64(0)), **branches)
    total = body.op("Add", total, added)
    graph = body.graph(body.op("And", going, body.op("Less", step, np.int64(4))), total, body.op("Neg", total))
    net.op("Loop", trips, np.array(True), x, body=graph, outputs=["last", "all"])
    return net.save(path)


@pytest.mark.parametrize(("trips", "rounds"), [(0, 0), (3, 3), (9, 5)])
def test_a_loop_with_a_branch_that_captures(tmp_path, trips, rounds):
    path = looping(tmp_path / "m.onnx")
    assert assert_agrees_also_when_cut(path, {"x": X, "trips": np.array(trips)})["all"].shape == (rounds, 2, 3)
    assert set(load(path).graph.nodes[1].captures) == {"x", "negated"}


def test_the_run_loop_can_pause_inside(tmp_path):
    execution = Execution(Plan(load(looping(tmp_path / "m.onnx"))), {"x": X, "trips": np.array(3)})
    execution.run(lambda frame, node: node.op == "Identity")
    assert [str(frame) for frame in execution.frames[1:]] == ["node 1 Loop body, iteration 1", "node 2 If else_branch"]


def test_an_endless_loop_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELDBG_MAX_ITERATIONS", "50")
    net = Builder()
    body = net.child()
    body.input("step", [], np.int64)
    graph = body.graph(body.op("Identity", body.input("going", [], bool)), body.op("Neg", body.input("v", [2, 3])))
    net.op("Loop", None, None, X, body=graph)
    with pytest.raises(NodeError, match="MODELDBG_MAX_ITERATIONS"):
        run(net.save(tmp_path / "m.onnx"), {})


@pytest.mark.parametrize("backwards", [0, 1])
def test_scan_along_other_axes(tmp_path, backwards):
    net = Builder(opset=11)
    body = net.child()
    total = body.op("Add", body.input("total", [2]), body.input("column", [2]))
    options = {
        "scan_input_axes": [-1],
        "scan_output_axes": [1],
        "scan_input_directions": [backwards],
        "scan_output_directions": [1],
    }
    net.op(
        "Scan",
        X[:, 0],
        net.input("x", [2, 3]),
        body=body.graph(total, body.op("Neg", total)),
        num_scan_inputs=1,
        outputs=2,
        **options,
    )
    assert_agrees_also_when_cut(net.save(tmp_path / "m.onnx"), {"x": X})


FUNCTIONS = """
<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[2, 3] x) => (float[2, 3] a, float[2, 3] b, float[2, 3] c) {
    limit = Constant <value_float = 2.0> ()
    a = local.Outer <slope = 0.5> (x, limit)
    b = local.Outer (x)
    c = local.Outer <slope = 0.5> (a, limit)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Outer <slope: float = 0.25> (x, high) => (y) {
    leaky = local.Inner <alpha: float = @slope> (x)
    y = Clip (leaky, , high)
}
<domain: "local", opset_import: ["": 18]>
Inner <alpha> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }
"""


def test_functions_resolve_attributes_defaults_and_missing_inputs(tmp_path):
    onnx_package.save(parser.parse_model(FUNCTIONS), tmp_path / "m.onnx")
    ours = assert_agrees_also_when_cut(tmp_path / "m.onnx", {"x": X})
    assert (ours["a"].tolist(), ours["b"].tolist()) == ([[1, -1, 2], [-2, 2, -3]], [[1, -0.5, 3], [-1, 5, -1.5]])
    _, a, b, c = load(tmp_path / "m.onnx").graph.nodes
    assert a.subgraphs == c.subgraphs != b.subgraphs


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = parser.parse_model(FUNCTIONS)
    model.functions[1].node[0].CopyFrom(helper.make_node("Inner", ["x"], ["y"], domain="local"))
    onnx_package.save(model, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="'Inner' is nested"):
        load(tmp_path / "m.onnx")
