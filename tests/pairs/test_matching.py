"""Which tensors, inputs and outputs are paired, and what the user is told about it."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg import sample
from modeldbg.analysis.pairs import compare_models
from modeldbg.analysis.pairs.layouts import layouts
from modeldbg.errors import InputError
from modeldbg.tensors import prepare_inputs
from tests.builders import onnx
from tests.pairs.editing import scrambled
from tests.pairs.networks import converted, exported, two_inputs

HEALTHY = [
    ("bert.tflite", "bert.onnx"),
    ("segmenter_float.tflite", "segmenter.onnx"),
    ("segmenter_int8.tflite", "segmenter.onnx"),
    ("classifier_float.tflite", "classifier_int8.tflite"),
    ("classifier_float.onnx", "classifier_qdq.onnx"),
    ("classifier_int8.tflite", "classifier_qdq.onnx"),
]


def note(result, kind):
    return " ".join(note.summary for note in result.notes if note.kind == kind)


@pytest.mark.parametrize("names", [*HEALTHY, *(pair[::-1] for pair in HEALTHY)], ids="-".join)
def test_forms_of_one_network_agree_whatever_their_inner_names(tmp_path, names):
    result = modeldbg.compare(*map(sample, names))
    assert result.verdict == "agree" and not result.nodes_with("unchecked")
    assert ("SQNR" in note(result, "noise")) == any("int8" in name or "qdq" in name for name in names)
    renamed = modeldbg.compare(
        sample(names[0]), scrambled(result.other, tmp_path / names[1], result.runs.second.values)
    )
    assert renamed.verdict == "agree"
    assert {pair.key for pair in renamed.pairs} == {pair.key for pair in result.pairs}


def test_layouts_are_told_by_value_when_all_sizes_are_equal(tmp_path):
    result = modeldbg.compare(exported(tmp_path / "a.onnx"), converted(tmp_path / "b.tflite"))
    graph = result.model.graph
    ends = [node.writes[0] for node in graph.nodes if node.op in ("Relu", "Add")]
    assert [(pair.key, pair.how) for pair in result.pairs] == [(key, "NHWC to NCHW") for key in ("image", *ends)]
    for key in ends:
        np.testing.assert_allclose(result.suspect[key], result.reference[key], atol=1e-5)
        np.testing.assert_allclose(result.local[key], result.reference[key], atol=1e-5)
    assert "'image' = 'input_1' (NHWC to NCHW)" in repr(result).replace("\n      ", "")
    assert result.to_json()["matching"]["unmatched_first"] == [
        n.writes[0] for n in graph.nodes if n.writes[0] not in ends
    ]


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=5).flatmap(
        lambda s: st.tuples(st.just(s), st.permutations(range(len(s))))
    )
)
def test_some_layout_undoes_any_transpose(case):
    shape, order = case
    mine = np.arange(np.prod(shape)).reshape(shape)
    theirs = mine.transpose(order)
    options = layouts(mine.shape, theirs.shape)
    assert any(np.array_equal(layout.to_first(theirs), mine) for layout in options)
    for layout in options:
        np.testing.assert_array_equal(layout.to_second(layout.to_first(theirs)), theirs)
        np.testing.assert_array_equal(layout.to_first(theirs).take(layout.places[0]), theirs.take(layout.places[1]))


@pytest.mark.parametrize("names", [("a", "b"), ("p", "q")])
def test_inputs_in_another_order_are_paired_and_pointed_out(tmp_path, names):
    result = modeldbg.compare(two_inputs(tmp_path / "a.onnx"), two_inputs(tmp_path / "b.onnx", names, (1, 0)))
    assert result.verdict == "agree"
    assert [pair.other_key for pair in result.pairs[:2]] == list(names)
    assert "has 'a', 'b', and the second has them in the order 2, 1" in note(result, "order")


def test_names_on_the_wrong_inputs_are_a_fault(tmp_path):
    (finding,) = modeldbg.compare(two_inputs(tmp_path / "a.onnx"), two_inputs(tmp_path / "b.onnx", ("b", "a"))).findings
    assert (finding.cause, finding.nodes, finding.proven) == ("inputs.swapped", (), True)


def test_pins_overrule_the_values(tmp_path):
    first, second = two_inputs(tmp_path / "a.onnx"), two_inputs(tmp_path / "b.onnx", ("p", "q"))
    assert modeldbg.compare(first, second, pins={"a": "q"}).verdict == "fault"
    source, copy = modeldbg.load(exported(tmp_path / "c.onnx")), modeldbg.load(converted(tmp_path / "d.tflite"))
    key, other = source.graph.nodes[5].writes[0], copy.graph.nodes[1].writes[0]
    rows = modeldbg.compare(source, copy, pins={key: other}).to_json()["matching"]["tensors"]
    assert {"first": key, "second": other, "how": "NHWC to NCHW", "by": "pinned"} in rows


@pytest.mark.parametrize(
    ("pins", "message"), [({"nope": "y"}, "no tensor 'nope'"), ({"y": "a"}, "Cannot pin 'y' to 'a'")]
)
def test_a_pin_that_cannot_hold_is_refused(tmp_path, pins, message):
    with pytest.raises(InputError, match=message):
        modeldbg.compare(two_inputs(tmp_path / "a.onnx"), two_inputs(tmp_path / "b.onnx"), pins=pins)


@pytest.mark.parametrize(("order", "verdict"), [((0, 2, 3, 1), "agree"), ((0, 1, 3, 2), "fault")])
def test_an_output_may_move_its_channel_but_not_turn_on_its_side(tmp_path, order, verdict):
    def build(name, order):
        net = onnx.Builder()
        return net.save(tmp_path / name, net.op("Transpose", net.op("Tanh", net.input("x", [1, 3, 4, 5])), perm=order))

    assert modeldbg.compare(build("a.onnx", range(4)), build("b.onnx", order)).verdict == verdict


@pytest.mark.parametrize(
    "names", [("bert.tflite", "segmenter.onnx"), ("segmenter_small.tflite", "classifier_float.onnx")]
)
def test_unrelated_models_get_one_sentence(names):
    result = modeldbg.compare(*map(sample, names))
    assert (result.verdict, list(result.findings), len(result.notes)) == ("inconclusive", [], 1)
    assert "do not look like the same network" in repr(result).replace("\n", " ")


def test_an_output_that_the_second_model_lacks_is_not_vouched_for(tmp_path):
    net = onnx.Builder()
    hidden = net.op("Tanh", net.input("x", [4, 8]))
    shorter = net.save(tmp_path / "b.onnx")
    result = modeldbg.compare(net.save(tmp_path / "a.onnx", hidden, net.op("ReduceSum", hidden)), shorter)
    assert (result.verdict, result.nodes_with("unchecked")) == ("inconclusive", [1])


def test_one_matching_serves_further_inputs(tmp_path):
    copy = converted(tmp_path / "b.tflite", {1: lambda layer: {"bias": layer["bias"] * 0}})
    runs = modeldbg.compare(exported(tmp_path / "a.onnx"), copy).runs
    for seed in (1, 2):
        inputs = prepare_inputs(runs.first.plan.model, seed=seed)
        result = compare_models(runs.first.plan, runs.second.plan, inputs, matching=runs.matching)
        assert result.runs.matching is runs.matching
        assert [(finding.cause, finding.nodes) for finding in result.findings] == [("bias.dropped", (3,))]


def test_one_input_file_serves_a_source_and_its_conversion(tmp_path):
    served = two_inputs(tmp_path / "a.onnx", ("serving_default_a:0", "serving_default_b:0"))
    a, b = np.random.default_rng(0).normal(size=(2, 1, 16)).astype(np.float32)
    np.savez(tmp_path / "inputs.npz", b=b, a=a)
    result = modeldbg.compare(served, two_inputs(tmp_path / "b.onnx"), tmp_path / "inputs.npz")
    assert result.verdict == "agree"
    np.testing.assert_array_equal(result.reference["serving_default_a:0"], a)


def test_networks_that_only_begin_with_layers_of_the_same_size_are_unrelated(tmp_path):
    def network(seed, widths):
        random, net = np.random.default_rng(seed), onnx.Builder()
        x = net.input("x", [4, widths[0]])
        for shape in pairwise(widths):
            x = net.op("Tanh", net.op("MatMul", x, random.normal(size=shape).astype(np.float32) / 4))
        return net.save(tmp_path / f"{seed}.onnx")

    result = modeldbg.compare(network(0, [12, 16, 32, 40, 20]), network(1, [12, 16, 32, 24, 3]))
    assert result.verdict == "inconclusive" and result.notes[0].kind == "unrelated"


def test_a_sure_softmax_does_not_hide_a_fault_in_the_layer_before_it(tmp_path):
    def saved(name, bias):
        net, weights = onnx.Builder(), np.random.default_rng(0).normal(size=(12, 12)).astype(np.float32)
        net.op("Softmax", net.op("Gemm", net.op("Tanh", net.input("x", [1, 12])), weights, bias))
        return net.save(tmp_path / name)

    bias = np.float32([60, *range(11)])
    result = modeldbg.compare(saved("a.onnx", bias), saved("b.onnx", bias * np.float32([1] + [0] * 11)))
    assert [finding.nodes for finding in result.findings] == [(1,)]


def test_an_add_of_zeros_is_a_lost_bias_and_not_a_missing_node(tmp_path):
    def saved(name, gain):
        net, random = onnx.Builder(), np.random.default_rng(0)
        y = net.op("MatMul", net.input("x", [4, 12]), random.normal(size=(12, 12)).astype(np.float32))
        net.op("Sin", net.op("Add", y, gain * random.normal(size=12).astype(np.float32)))
        return net.save(tmp_path / name)

    (finding,) = modeldbg.compare(saved("a.onnx", 1), saved("b.onnx", 0)).findings
    assert (finding.nodes, finding.cause) == ((1,), "bias.dropped")
