import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.errors import InputError
from modeldbg.interpreter import NodeError, register
from tests.builders import onnx
from tests.debugger import models
from tests.debugger.models import X


def finished(model, inputs=X):
    debugger = modeldbg.debug(model, inputs)
    debugger.resume()
    return debugger


def reran(debugger):
    return [node.writes[0] for node in debugger.computed]


@pytest.mark.parametrize(
    ("key", "value", "nodes", "y"),
    [
        ("right", 0, ["total", "y"], [2, -2, 6]),
        ("gain", 3, ["left", "total", "y"], [2, -2, 6]),
        ("x", [4, 4, 4], ["left", "right", "total", "y"], [4, 4, 4]),
        ("y", 7, [], [7, 7, 7]),
    ],
)
def test_only_what_depends_on_a_tensor_reruns_and_undo_brings_it_back(tmp_path, key, value, nodes, y):
    debugger = finished(models.diamond(tmp_path))
    debugger.set_tensor(key, value)
    assert (reran(debugger), debugger["y"].tolist(), debugger["y"].dtype) == (nodes, y, np.float32)
    debugger.undo()
    assert (reran(debugger), debugger["y"].tolist()) == (nodes, [1, -1, 3])
    with pytest.raises(InputError, match="no edit"):
        debugger.undo()


def test_an_edit_reaches_nodes_that_were_stepped_back_over(tmp_path):
    debugger = finished(models.diamond(tmp_path))
    debugger.run_to(0)
    debugger.set_tensor("left", 0)
    debugger.resume()
    assert debugger["y"].tolist() == [-0.5, 2, -1.5]


def test_attributes_change_one_node(tmp_path):
    debugger = finished(models.diamond(tmp_path))
    debugger.set_attribute(3, alpha=2.0)
    assert (reran(debugger), debugger["y"].tolist()) == (["y"], [1, -4, 3])
    assert debugger.model.graph.nodes[3].attributes == {"alpha": 0.5}
    with pytest.raises(InputError, match=r"no attribute 'beta'\. It has alpha"):
        debugger.set_attribute(3, beta=1)


def test_an_edited_weight_is_unpacked_again_and_the_plan_keeps_the_original(tmp_path):
    net = onnx.Builder()
    weights = net.op("Neg", net.op("Transpose", net.constant(np.eye(3, dtype=np.float32), "stored")))
    net.op("MatMul", net.input("x", [3]), weights, outputs="y")
    debugger = finished(net.save(tmp_path / "folded.onnx"))
    debugger.set_tensor("stored", 2 * np.eye(3))
    assert np.array_equal(debugger["y"], -2 * X)
    debugger.undo(), debugger.restart(), debugger.resume()
    assert np.array_equal(debugger["y"], -X)


def test_a_tensor_edited_in_a_loop_is_for_that_iteration(tmp_path):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    debugger.break_at("next"), debugger.resume(), debugger.resume(), debugger.clear_breakpoints()
    debugger.set_tensor("doubled", 0)
    assert (reran(debugger), debugger.frames[-1].iteration) == (["leaky"], 1)
    debugger.resume()
    assert debugger["result"].tolist() == [3, 6, 9]
    debugger.restart(), debugger.resume()
    assert debugger["result"].tolist() == [3, 6, 9]
    debugger.undo()
    assert debugger["result"].tolist() == [15, -2, 45]


def test_weights_attributes_and_captures_edited_in_a_loop_hold_for_earlier_iterations_too(tmp_path):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    debugger.break_at("next"), debugger.resume(), debugger.resume()
    assert debugger["carried"].tolist() == [3, -2, 9]
    debugger.set_tensor("gain", 10)
    assert debugger["carried"].tolist() == [11, -18, 33]
    debugger.set_attribute("leaky", alpha=0.0)
    assert debugger["carried"].tolist() == [11, 2, 33]
    debugger.set_tensor("shift", 0)
    assert (debugger["carried"].tolist(), debugger.frames[-1].iteration) == ([10, 0, 30], 1)
    debugger.set_tensor("trips", 1)  # this iteration is no more
    assert (len(debugger.frames), debugger["result"].tolist()) == (1, [10, 0, 30])


def test_an_edit_in_a_branch_spares_the_rest_of_the_branch(tmp_path):
    debugger = modeldbg.debug(models.branch_and_function(tmp_path), {"x": X, "flag": np.array(True)})
    debugger.run_to("total"), debugger.step()
    debugger.set_tensor("size", 0)
    assert (reran(debugger), debugger["total"].tolist()) == (["total"], [2, -4, 6])


def test_an_edit_reaches_later_nodes_through_a_variable(tmp_path):
    debugger = finished(models.accumulator(tmp_path))
    debugger.set_tensor("new", 5)
    assert debugger["y"].tolist() == [5, 5, 5]
    debugger.undo()
    assert np.array_equal(debugger["y"], 2 * X)


ACTIONS = st.sampled_from(["step", "step_into", "step_into", "back", "step_out", "undo", "alpha", "tensor", "tensor"])


@given(st.lists(st.tuples(ACTIONS, st.integers(0, 99)), min_size=10, max_size=40))
def test_partial_reruns_end_where_a_fresh_run_with_the_same_edits_does(tmp_path, actions):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    for action, number in actions:
        if action == "tensor":
            keys = [key for key in ("x", "shift", "gain", "carried", "doubled", "next", "result") if key in debugger]
            debugger.set_tensor(keys[number % len(keys)], number - 50)
        elif action == "alpha":
            debugger.set_attribute("leaky", alpha=float(number))
        elif action != "undo" or debugger.edits:
            getattr(debugger, action)()
    debugger.resume()
    patched = debugger["y"]
    debugger.restart(), debugger.resume()
    assert np.array_equal(patched, debugger["y"])


def test_quantised_tensors_take_stored_integers_or_real_numbers():
    debugger = finished(modeldbg.sample("classifier_int8.tflite"), modeldbg.sample("triangle.png"))
    assert debugger["probabilities"].argmax() == 2
    debugger.set_tensor("logits", [[3.0, 0.0, 0.0]])
    assert debugger.tensor("logits", real=True)[0, 0] == pytest.approx(3, abs=0.2)
    assert debugger["probabilities"].argmax() == 0
    debugger.set_tensor("logits", [[0, 100, 0]])
    assert debugger["logits"].tolist() == [[0, 100, 0]]
    debugger.set_tensor("conv1/weights", 0), debugger.set_tensor("conv1/bias", 0)
    assert not debugger.tensor("conv1", real=True).any()
    for value, message in (([[0, 300, 0]], "do not fit"), ([1, 2], r"shape \[1, 3\], not \[2\]"), ("a", "numbers")):
        with pytest.raises(InputError, match=message):
            debugger.set_tensor("logits", value)
    assert len(debugger.edits) == 4


def test_a_node_that_fails_pauses_with_its_inputs_at_hand(tmp_path):
    net = onnx.Builder()
    net.op("Gather", X, net.op("Abs", net.input("i", [1], np.int64), outputs="index"), outputs="y")
    debugger = finished(net.save(tmp_path / "gather.onnx"), np.array([5]))
    assert (debugger.node.op, debugger.error.unsupported, debugger.node_inputs[1].tolist()) == ("Gather", False, [5])
    with pytest.raises(NodeError, match="node 1 Gather failed"):
        debugger.step()
    debugger.set_tensor("index", [2]), debugger.resume()
    assert (debugger.error, debugger["y"].tolist()) == (None, [3])


def test_an_op_that_nothing_runs_takes_supplied_outputs():
    debugger = finished(modeldbg.sample("gpt_flex.tflite"), np.array([[1, 2, 3, 4]], np.int32))
    assert (debugger.node.op, debugger.error.unsupported) == ("FlexRoll", True)
    assert debugger["text"].tolist() == [list(range(1, 13))]
    with pytest.raises(InputError, match="1 output, but got 2"):
        debugger.supply(1, 2)
    debugger.supply(np.roll(debugger["text"], -4)), debugger.resume()
    assert debugger["continuation"].tolist() == [list(range(5, 13))]
    debugger.undo()
    assert (debugger.node.op, debugger.error.unsupported) == ("FlexRoll", True)


def test_a_registered_function_serves_run_too_until_it_is_undone():
    model, prompt = modeldbg.sample("gpt_flex.tflite"), np.array([[1, 2, 3, 4]], np.int32)
    debugger = finished(model, prompt)
    debugger.register("FlexRoll", np.roll), debugger.resume()
    assert debugger["continuation"].tolist() == [list(range(5, 13))]
    assert modeldbg.run(model, prompt)["continuation"].tolist() == [list(range(5, 13))]
    debugger.undo()
    with pytest.raises(NodeError, match="FlexRoll"):
        modeldbg.run(model, prompt)


def test_a_function_replaces_an_op_that_we_have_only_in_its_own_debugger(tmp_path):
    debugger = finished(models.diamond(tmp_path))

    def scale(x, alpha):
        x *= alpha
        return x

    debugger.register("LeakyRelu", scale)
    register("Neg", np.abs)
    assert (debugger["y"].tolist(), debugger["total"].tolist()) == ([0.5, -1, 1.5], [1, -2, 3])
    assert modeldbg.run(debugger.model, X)["y"].tolist() == [1, -1, 3]


@pytest.mark.parametrize(
    ("node", "attributes", "message"),
    [
        (0, {"padding": "same"}, "Use 'SAME', 'VALID'"),
        (12, {"half_pixel_centers": "no"}, "Use False, True"),
        (0, {"stride_h": "2"}, "same kind as 2"),
        (0, {}, "Name an attribute"),
    ],
)
def test_a_value_that_an_op_would_misread_is_refused(node, attributes, message):
    debugger = modeldbg.debug(modeldbg.sample("segmenter_float.tflite"))
    with pytest.raises(InputError, match=message):
        debugger.set_attribute(node, **attributes)
    assert not debugger.edits
