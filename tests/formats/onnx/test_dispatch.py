"""Which implementation a node gets, and what the analysis can vary about it."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from modeldbg.errors import Unsupported
from modeldbg.formats import load, onnx
from modeldbg.formats.binding import choices
from modeldbg.formats.onnx.families import family_of
from modeldbg.formats.onnx.half import widen
from modeldbg.formats.onnx.ops import TABLES
from modeldbg.interpreter import Execution, NodeError, Plan, Variant
from tests.builders.onnx import Builder, one_op, type_code
from tests.formats.onnx.running import run

X = np.float32([[[1, -2, 3]]])


@pytest.fixture
def node_of(tmp_path):
    def make(op, *inputs, **attributes):
        model = load(one_op(tmp_path / "m.onnx", op, *inputs, **attributes)[0])
        return model, model.graph.nodes[0]

    return make


def test_every_op_has_a_family_and_readable_choices():
    for domain, table in TABLES.items():
        for name, meanings in table.meanings.items():
            assert family_of(domain, name) != "custom", name
            assert all(isinstance(choices(op), dict) for op in meanings.values())


def test_choices_give_the_default_first(node_of):
    assert onnx.choices(node_of("DepthToSpace", X[None], blocksize=1)[1])["mode"] == ("DCR", "CRD")
    assert onnx.choices(node_of("ConvInteger", X, X)[1])["auto_pad"][0] == "NOTSET"
    assert onnx.choices(node_of("Shrink", X)[1]) == {"lambd": (0.5,), "bias": (0.0,)}


def test_other_versions_are_those_that_fit_the_node(node_of):
    assert onnx.other_versions(node_of("Softmax", X, opset=11)[1]) == [13]
    assert onnx.other_versions(node_of("Resize", X, None, X[0, 0])[1]) == []


def test_what_is_not_understood_is_never_ignored(node_of):
    model, node = node_of("Gelu", X, opset=20)
    for attributes in ({"approximate": "sigmoid"}, {"sharpness": 2}):
        with pytest.raises(Unsupported, match=next(iter(attributes))):
            onnx.bind(model, replace(node, attributes=attributes))
    with pytest.raises(Unsupported, match="opset 6 is older than 7"):
        onnx.bind(*node_of("PRelu", X, X, opset=6))
    assert onnx.bind(*node_of("Relu", X, domain="com.example")) is None


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("ConstantOfShape", [[2**20, 2**20]]),
        ("Expand", [X, [2**20, 2**20, 1]]),
        ("Tile", [X, [2**20, 2**20, 1]]),
        ("Range", [0, 2**40, 1]),
        ("OneHot", [[1], 2**40, [0, 1]]),
        ("Resize", [X, None, None, [1, 2**20, 2**20]]),
        ("HannWindow", [2**40]),
    ],
)
def test_huge_results_are_refused_before_they_are_made(tmp_path, op, inputs):
    with pytest.raises(NodeError, match="MODELDBG_MAX_TENSOR_BYTES"):
        run(*one_op(tmp_path / "m.onnx", op, *inputs))


def squared_and_divided(path, dtype):
    net = Builder()
    x = net.op("Cast", net.input("x", [1]), to=type_code(dtype))
    net.op("Div", net.op("Mul", x, x, outputs="square"), np.array([300], dtype), outputs="y")
    return net.save(path)


@pytest.mark.parametrize(("dtype", "square"), [(np.float16, np.inf), (ml_dtypes.bfloat16, 90112)])
def test_16_bit_floats_round_at_every_node_unless_that_is_skipped(tmp_path, dtype, square):
    path, feeds = squared_and_divided(tmp_path / "m.onnx", dtype), {"x": np.float32([300])}
    ours = run(path, feeds)
    assert (ours["square"].item(), ours["y"].dtype) == (square, dtype)
    wide = Variant(hook=lambda call: call.args[0] if call.name == "narrow" else call.run())
    carried = Execution(Plan(load(path)), feeds, vary=lambda graph, node: wide).run()
    assert (carried["y"].item(), carried["y"].dtype) == (300, np.float32)


@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniformLike", {"low": 1.0, "high": 4.0, "seed": 7.0}, 2.5, 0.75**0.5),
        ("Bernoulli", {}, 0.2, 0.4),
        ("Multinomial", {"sample_size": 4}, 0.5, 0.5),
    ],
)
def test_random_ops_repeat_and_follow_their_distribution(tmp_path, op, attributes, mean, deviation):
    path, feeds = one_op(tmp_path / "m.onnx", op, np.full((5000, 2), 0.2, np.float32), outputs="y", **attributes)
    drawn = run(path, feeds)["y"]
    assert np.array_equal(drawn, run(path, feeds)["y"])
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.05)
    assert load(path).graph.nodes[0].family == "random"


@pytest.mark.parametrize(("training", "family"), [(False, "movement"), (True, "random")])
def test_dropout_is_random_only_in_training(tmp_path, training, family):
    net = Builder()
    net.op("Dropout", net.input("x", [3]), np.float32(0.5), np.array(training))
    assert load(net.save(tmp_path / "m.onnx")).graph.nodes[0].family == family


def test_gate_order_is_a_convention_that_can_be_replayed(tmp_path):
    random = np.random.default_rng(0)
    x, weights, recurrence = (random.normal(size=s).astype(np.float32) for s in ((3, 1, 2), (1, 8, 2), (1, 8, 2)))
    path, feeds = one_op(tmp_path / "m.onnx", "LSTM", x, weights, recurrence, hidden_size=2, outputs="y")
    # From i, o, f, c to i, f, c, o.
    moved = {key: value[:, [0, 1, 4, 5, 6, 7, 2, 3]] if key != "x0" else value for key, value in feeds.items()}
    other = Variant(hook=lambda call: call.with_params(gate_order="ifco").run())
    replayed = Execution(Plan(load(path)), moved, vary=lambda graph, node: other).run()
    np.testing.assert_allclose(replayed["y"], run(path, feeds)["y"], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float_widens_exactly(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(256, 256).T
    np.testing.assert_array_equal(widen(x).view(np.uint32), x.astype(np.float32).view(np.uint32))
