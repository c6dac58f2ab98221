import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError
from tests.builders import onnx
from tests.debugger import models
from tests.debugger.models import X


def pauses(debugger, seen=lambda debugger: debugger.node.index):
    """What `seen` gives at each pause from here to the end."""
    found = []
    while not debugger.finished:
        if debugger.resume().reason:
            found.append(seen(debugger))
    return found


def made(debugger):
    return debugger.last.writes[0]


@pytest.mark.parametrize(
    ("where", "expected"),
    [({"node": 2}, [2]), ({"op": "neg"}, [1]), ({"name": "*t"}, [1]), ({"name": "[rt]*", "op": "Add"}, [2])],
)
def test_a_node_breakpoint_pauses_before_the_node(tmp_path, where, expected):
    debugger = modeldbg.debug(models.diamond(tmp_path), X)
    debugger.break_at(**where)
    assert pauses(debugger) == expected


def test_a_breakpoint_in_a_loop_pauses_each_time_round_even_when_the_loop_has_run(tmp_path):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    debugger.resume(), debugger.run_to(0)
    assert debugger.toggle_breakpoint("next")
    assert pauses(debugger, lambda debugger: debugger.frames[-1].iteration) == [0, 1, 2]
    assert not debugger.toggle_breakpoint("next")
    assert not debugger.breakpoints


def test_a_predicate_pauses_after_the_node_with_its_value_at_hand(tmp_path):
    debugger = modeldbg.debug(models.loop(tmp_path), X)
    debugger.break_at(op="Add", when=lambda node, value: value.max() > 20)
    assert pauses(debugger, lambda debugger: debugger["next"].max()) == [21, 45]


def test_a_predicate_that_raises_leaves_the_run_usable(tmp_path):
    debugger = modeldbg.debug(models.diamond(tmp_path), X)
    point = debugger.break_at(when=lambda node, value: value[7])
    with pytest.raises(IndexError):
        debugger.resume()
    debugger.clear_breakpoints(point)
    assert pauses(debugger) == []
    assert debugger["y"].tolist() == [1, -1, 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_nan_pauses_where_it_is_made_and_not_where_it_is_handed_on(tmp_path, dtype):
    net = onnx.Builder()
    infinite = net.op("Div", net.op("Abs", net.input("x", [3], dtype)), dtype(0), outputs="infinite")
    net.op("Abs", net.op("Add", infinite, net.op("Neg", infinite), outputs="nan"))
    debugger = modeldbg.debug(net.save(tmp_path / "nan.onnx"), X.astype(dtype))
    debugger.break_at(nan=True)
    assert pauses(debugger, made) == ["infinite", "nan"]


def test_saturation_counts_clipped_values_but_not_the_zeros_of_a_relu(tmp_path):
    net = onnx.Builder()
    x = net.input("x", [3])
    net.op("QuantizeLinear", x, np.float32(0.1), np.uint8(0), outputs="rectified")
    net.op("QuantizeLinear", x, np.float32(0.02), np.int8(0), outputs="clipped")
    path = net.save(tmp_path / "quantised.onnx", "rectified", "clipped")
    for share, expected in ((True, ["clipped"]), (0.5, [])):
        debugger = modeldbg.debug(path, X)
        debugger.break_at(saturation=share)
        assert pauses(debugger, made) == expected
    assert debugger["clipped"].tolist() == [50, -100, 127]
    assert debugger.tensor("clipped", real=True) == pytest.approx([1, -2, 2.54])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({}, "Say where"),
        ({"op": "Conv"}, "It has Add, LeakyRelu, Mul, Neg"),
        ({"name": "block"}, r"\*part\*"),
        ({"op": "Add", "node": 0}, "at once"),
        ({"divergence": True}, "against="),
        ({"saturation": True}, "no quantised tensor"),
    ],
)
def test_a_breakpoint_that_could_never_pause_is_refused(tmp_path, where, message):
    with pytest.raises(InputError, match=message):
        modeldbg.debug(models.diamond(tmp_path), X).break_at(**where)
