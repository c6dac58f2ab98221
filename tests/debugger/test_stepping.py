import os
import signal
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.errors import InputError
from tests.debugger import models
from tests.debugger.models import X


def stack(debugger):
    return [(frame.iteration, frame.position) for frame in debugger.frames]


def test_it_starts_before_the_first_node_and_steps_both_ways(tmp_path):
    debugger = modeldbg.debug(models.diamond(tmp_path), X)
    assert (debugger.node.index, debugger.last, debugger.has_run(0)) == (0, None, False)
    assert repr(debugger.step()) == "Paused before node 1 Neg."
    assert debugger["left"].tolist() == [2, -4, 6]
    debugger.back()
    debugger.back()
    assert debugger.node.index == 0
    with pytest.raises(InputError, match="step past node 0 Mul"):
        debugger["left"]
    debugger.resume()
    assert debugger.finished
    assert [node.index for node in debugger.computed] == [1, 2, 3]
    assert debugger.outputs["y"].tolist() == [1, -1, 3]
    assert repr(debugger.step()) == "Finished."


def test_run_to_goes_either_way_by_index_or_name(tmp_path):
    debugger = modeldbg.debug(models.diamond(tmp_path), X)
    debugger.break_at(1)
    for target, index in ((np.int64(3), 3), ("block/double", 0), ("total", 2)):
        debugger.run_to(target)
        assert debugger.node.index == index
    assert [value.tolist() for value in debugger.node_inputs] == [[2, -4, 6], [-1, 2, -3]]
    for bad, message in ((4, "has 4 nodes"), (-1, "no node -1"), ("totl", "Did you mean 'total'")):
        with pytest.raises(InputError, match=message):
            debugger.run_to(bad)


def test_the_run_cannot_be_changed_behind_its_back(tmp_path):
    given = X.copy()
    debugger = modeldbg.debug(models.diamond(tmp_path), given)
    given[:] = 0
    debugger.step()
    with pytest.raises(ValueError, match="read-only"):
        debugger["left"][0] = 9
    assert debugger["left"].tolist() == [2, -4, 6]


def test_into_around_and_out_of_a_loop(tmp_path):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    debugger.step()
    assert debugger.step_into().where == "Paused before node 1 Loop body, iteration 0 > node 0 Mul"
    for _ in range(3):
        pause = debugger.step()
    assert pause.where == "Paused at the end of node 1 Loop body, iteration 0"
    debugger.step()
    assert stack(debugger) == [(None, 1), (1, 0)]
    assert (debugger["carried"].tolist(), debugger["shift"].tolist()) == ([3, -2, 9], [1, 2, 3])
    debugger.back()
    assert stack(debugger) == [(None, 1), (0, 3)]
    assert debugger["doubled"].tolist() == [2, -4, 6]
    debugger.step_out()
    assert stack(debugger) == [(None, 2)]
    assert debugger["result"].tolist() == [15, -2, 45]
    with pytest.raises(InputError, match="subgraph"):
        debugger["doubled"]


def test_a_function_inside_a_branch(tmp_path):
    debugger = modeldbg.debug(models.branch_and_function(tmp_path), {"x": X, "flag": np.array(True)})
    debugger.run_to("b")
    assert [frame.label for frame in debugger.frames[1:]] == ["node 0 If then_branch", "node 1 Twice function"]
    debugger.back()
    assert (len(debugger.frames), debugger.node.op) == (2, "Twice")
    debugger.step()
    assert debugger["twice"].tolist() == [2, -4, 6]


def test_state_goes_back_with_the_run_and_carries_over_on_request(tmp_path):
    debugger = modeldbg.debug(models.accumulator(tmp_path), X)
    for times in (1, 2, 3):
        debugger.resume()
        debugger.run_to("old")
        debugger.set_tensor("twice", 2 * X)
        debugger.resume()
        assert np.array_equal(debugger["y"], 2 * times * X)
        debugger.restart(keep_state=True)
    debugger.undo(), debugger.undo(), debugger.undo()
    debugger.restart(keep_state=True, inputs=-X)
    debugger.resume()
    assert np.array_equal(debugger["y"], 4 * X)
    debugger.restart()
    debugger.resume()
    assert np.array_equal(debugger["y"], -2 * X)


def test_stepping_back_works_past_the_memory_budget(tmp_path):
    debugger = modeldbg.debug(models.chain(tmp_path, 30, 10_000), np.zeros(10_000, np.float32), memory_bytes=100_000)
    debugger.resume()
    assert debugger.frames[0].values.resident <= 100_000
    for count in range(30, 0, -1):
        assert (debugger[debugger.last.writes[0]] == count).all()
        debugger.back()


def test_an_interrupt_leaves_it_paused_and_usable(tmp_path):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    calls = []

    def add(a, b):
        calls.append(None)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return a + b

    debugger.register("Add", add)
    with pytest.raises(KeyboardInterrupt):
        debugger.resume()
    assert (stack(debugger), debugger.reason) == ([(None, 1), (1, 2)], "Interrupted.")
    debugger.resume()
    assert debugger["y"].tolist() == [-15, 2, -45]


@pytest.mark.parametrize("build", [models.loop, models.accumulator])
def test_an_interrupt_at_any_line_of_the_run_loses_nothing(tmp_path, build):
    model = modeldbg.load(build(tmp_path))
    expected = modeldbg.run(model, X)["y"]

    def interrupted_at(line):
        debugger, left = modeldbg.debug(model, X), [line]

        def trace(frame, event, _):
            if not frame.f_code.co_filename.endswith(("timeline.py", "execution.py")):
                return None
            left[0] -= event == "line"
            if not left[0]:
                raise KeyboardInterrupt
            return trace

        try:
            sys.settrace(trace)
            debugger.resume()
        except KeyboardInterrupt:
            sys.settrace(None)
            repr(debugger)
            debugger.back()
            debugger.resume()
        finally:
            sys.settrace(None)
        assert np.array_equal(debugger["y"], expected), line
        return left[0] <= 0

    lines = next(line for line in range(1, 10_000) if not interrupted_at(line))
    assert lines > 100


@pytest.mark.parametrize("build", [models.loop, models.accumulator])
@given(st.lists(st.sampled_from(["step", "step_into", "step_into", "back", "step_out", "restart"]), max_size=30))
def test_each_place_holds_the_same_values_however_it_is_reached(tmp_path, build, commands):
    def snapshot(debugger):
        keys = [key for frame in debugger.frames for key in frame.graph.tensors if key in debugger]
        return repr([debugger[key] for key in keys]), repr(debugger.state)

    straight = modeldbg.debug(build(tmp_path), X)
    wandering, expected = modeldbg.debug(straight.model, X), {straight.pause.where: snapshot(straight)}
    while not straight.finished:
        where = straight.step_into().where
        expected[where] = snapshot(straight)
    for command in commands:
        where = getattr(wandering, command)().where
        assert snapshot(wandering) == expected[where]


def test_subscribers_hear_of_every_change(tmp_path):
    debugger, heard = modeldbg.debug(models.diamond(tmp_path), X), []
    unsubscribe = debugger.subscribe(lambda: heard.append(debugger.node.index))
    debugger.step(), debugger.watch("y"), debugger.toggle_breakpoint(2), debugger.resume()
    unsubscribe()
    debugger.back()
    assert heard == [1, 1, 1, 2]


def test_it_prints_its_place_tensors_and_watches(tmp_path):
    debugger = modeldbg.debug(models.diamond(tmp_path), X)
    debugger.watch("y"), debugger.break_at(op="Neg"), debugger.resume()
    assert repr(debugger).splitlines() == [
        "Debugging diamond.onnx",
        "Paused before node 1 Neg.",
        "Breakpoint: op Neg.",
        "  made  'left': float32 [3], -4 to 6",
        "  reads 'x': float32 [3], -2 to 3",
        "  watch 'y': no value here",
        "  break op Neg",
    ]
    debugger.resume()
    assert debugger.watched["y"].tolist() == [1, -1, 3]


def test_a_restart_keeps_the_inputs_that_it_is_not_given(tmp_path):
    debugger = modeldbg.debug(models.branch_and_function(tmp_path), {"x": X, "flag": True})
    debugger.restart(inputs={"flag": False}), debugger.resume()
    assert debugger["y"].tolist() == [-1, 2, -3]


def test_a_restart_prepares_a_picture_as_the_first_was_and_says_how():
    model, picture = modeldbg.sample("classifier_float.tflite"), modeldbg.sample("triangle.png")
    debugger = modeldbg.debug(model, image=modeldbg.ImageOptions(scale="0..255"))
    assert "random" in repr(debugger)
    debugger.restart(inputs=picture)
    assert debugger["image"].max() > 100
    assert "triangle.png" in repr(debugger)
