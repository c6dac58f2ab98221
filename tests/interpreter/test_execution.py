import numpy as np
import pytest

from modeldbg.errors import Unsupported
from modeldbg.formats import load
from modeldbg.interpreter import Execution, NodeError, Plan, Store, Variant, register, replay
from tests.builders import onnx
from tests.debugger import models
from tests.debugger.models import X


def plan_of(path):
    return Plan(load(path))


def with_folded_weights(folder):
    net = onnx.Builder()
    net.op("Add", net.input("x", [3]), net.op("Neg", net.constant(X, "stored"), outputs="weights"), outputs="y")
    return plan_of(net.save(folder / "folded.onnx"))


def test_a_run_pauses_on_request_and_goes_on(tmp_path):
    execution = Execution(plan_of(models.diamond(tmp_path)), {"x": X})
    assert list(execution.run(lambda frame, node: node.op == "Neg")) == ["left", "right"]
    assert not execution.finished
    assert execution.run()["y"].tolist() == [1, -1, 3]


def test_replay_runs_some_nodes_on_given_tensors_and_finds_their_constants(tmp_path):
    plan = with_folded_weights(tmp_path)
    assert replay(plan, plan.model.graph.nodes[1:], {"x": 3 * X})["y"].tolist() == (2 * X).tolist()
    with pytest.raises(NodeError, match="'x' has no value"):
        replay(plan, plan.model.graph.nodes[1:], {})


def test_constants_are_folded_once_and_a_changed_weight_is_never_folded(tmp_path):
    plan = with_folded_weights(tmp_path)
    assert Execution(plan, {"x": X, "stored": -X}).run()["y"].tolist() == (2 * X).tolist()
    first, second = (Execution(plan, {"x": X}).run() for _ in range(2))
    assert first["weights"] is second["weights"]
    assert not first["y"].any()


def test_constants_too_big_to_keep_are_computed_each_time(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELDBG_MEMORY_BYTES", "8")
    plan = with_folded_weights(tmp_path)
    assert not replay(plan, plan.model.graph.nodes[1:], {"x": X})["y"].any()
    assert not plan.folded


@pytest.mark.parametrize(
    ("variant", "y"),
    [
        (Variant(attributes={"alpha": 2.0}), [1, -4, 3]),
        (Variant(before=lambda inputs: [-inputs[0]]), [-0.5, 2, -1.5]),
        (Variant(after=lambda outputs: [-outputs[0]]), [-1, 1, -3]),
        (Variant(hook=lambda call: call.run() + 1), [2, 0, 4]),
        (Variant(op=lambda site, x: x), [1, -2, 3]),
    ],
)
def test_each_kind_of_variant(tmp_path, variant, y):
    plan = plan_of(models.diamond(tmp_path))
    varied = Execution(plan, {"x": X}, vary=lambda graph, node: variant if node.index == 3 else None)
    assert varied.run()["y"].tolist() == y
    assert Execution(plan, {"x": X}).run()["y"].tolist() == [1, -1, 3]


def test_subgraphs_share_the_budget(tmp_path):
    x, held = np.ones(10_000, np.float32), []
    execution = Execution(plan_of(models.loop(tmp_path)), {"x": x}, values=Store(100_000))
    values = execution.run(lambda *_: held.append(sum(frame.values.resident for frame in execution.frames)))
    assert 0 < max(held) <= 100_000
    assert (values["y"] == -15).all()


def test_an_error_in_a_loop_gives_the_path_and_an_endless_loop_is_stopped(tmp_path, monkeypatch):
    plan = plan_of(models.loop(tmp_path))
    with pytest.raises(NodeError, match="node 1 Loop body, iteration 0 > node 2 Add failed"):
        replay(plan, plan.model.graph.nodes[1:], {"x": X, "shift": X[:2]})
    monkeypatch.setenv("MODELDBG_MAX_ITERATIONS", "20")
    with pytest.raises(NodeError, match="MODELDBG_MAX_ITERATIONS"):
        Execution(plan, {"x": X, "trips": np.array(1000)}).run()


def test_a_control_flow_op_that_refuses_falls_back_as_any_other_does(tmp_path):
    def refuse(site, *inputs):
        yield from ()
        raise Unsupported("not this kind of loop")

    plan = plan_of(models.loop(tmp_path))
    register("Loop", lambda trips, condition, x: x)
    try:
        values = Execution(plan, {"x": X}, vary=lambda _, node: Variant(op=refuse) if node.subgraphs else None).run()
    finally:
        register("Loop", None)
    assert np.array_equal(values["y"], -X)


def test_an_op_that_we_lack_is_borrowed_from_the_runtime(tmp_path):
    matrix = np.diag([2, 4]).astype(np.float32)
    path, feeds = onnx.one_op(tmp_path / "inverse.onnx", "Inverse", matrix, domain="com.microsoft", outputs="y")
    plan = plan_of(path)
    assert np.allclose(Execution(plan, feeds).run()["y"], np.diag([0.5, 0.25]))
    assert plan.borrowed == {plan.model.graph.nodes[0]}


def test_ten_thousand_nodes_need_no_recursion(tmp_path):
    assert (Execution(plan_of(models.chain(tmp_path, 10_000, 3)), {"x": X}).run()["t9999"] == X + 10_000).all()
