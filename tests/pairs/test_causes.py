"""Faults that converters make are found at the first model's node, and proven."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import modeldbg
from modeldbg import sample
from tests.builders import onnx, tflite
from tests.pairs.networks import CONV, LAYERS, RELU, SIZE, converted, exported

CHANNELS = np.linspace(0.3, 0.9, SIZE, dtype=np.float32)[:, None, None, None]
# The cause, the exported model's node within the layer, and the edit.
FAULTS = [
    ("bias.dropped", CONV, lambda layer: {"bias": layer["bias"] * 0}),
    ("bias.changed", CONV, lambda layer: {"bias": layer["bias"] + 0.1}),
    ("activation.dropped", RELU, lambda layer: {"fused_activation_function": "NONE"}),
    ("weights.flipped", CONV, lambda layer: {"weights": layer["weights"][:, ::-1, ::-1]}),
    ("weights.permuted", CONV, lambda layer: {"weights": layer["weights"].swapaxes(0, 3)}),
    ("weights.scaled", CONV, lambda layer: {"weights": layer["weights"] * CHANNELS}),
    ("layout.transpose", CONV, lambda layer: {"transposed": [0, 2, 1, 3]}),
    ("conv.strides", CONV, lambda layer: {"stride_h": 2}),
    ("conv.dilations", CONV, lambda layer: {"dilation_h_factor": 2, "dilation_w_factor": 2}),
]


def found(result):
    return [(finding.cause, finding.nodes, finding.proven) for finding in result.findings]


@pytest.mark.parametrize(("cause", "node", "edit"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_in_a_folded_layer_is_proven_in_either_order(tmp_path, cause, node, edit):
    source, copy = exported(tmp_path / "a.onnx"), converted(tmp_path / "b.tflite", {1: edit})
    result = modeldbg.compare(source, copy)
    assert found(result) == [(cause, (3 + node,), True)]
    assert set(result.nodes_with("agree")) >= {0, 1, 2}
    if cause != "conv.strides":  # that model cannot be run to its end, so it is no reference
        (finding,) = modeldbg.compare(copy, source).findings
        assert 1 in finding.nodes and set(finding.nodes) <= {1, 2} and finding.proven


@settings(max_examples=12, phases=[Phase.generate])
@given(
    st.integers(0, 1000),
    st.dictionaries(st.sampled_from([0, LAYERS - 1]), st.sampled_from(FAULTS[:6]), max_size=2),
)
def test_exactly_the_faulty_layers_are_blamed(tmp_path_factory, seed, faults):
    folder = tmp_path_factory.mktemp("pair")
    copy = converted(folder / "b.tflite", {layer: fault[2] for layer, fault in faults.items()}, seed)
    result = modeldbg.compare(exported(folder / "a.onnx", seed), copy, seed=seed)
    blamed = {(finding.cause, node) for finding in result.findings for node in finding.nodes}
    assert blamed == {(cause, 3 * layer + node) for layer, (cause, node, _) in faults.items()}
    assert result.verdict == ("fault" if faults else "agree")


def test_the_planted_bias_of_bert_is_named_in_both_models():
    result = modeldbg.compare(sample("bert.tflite"), sample("bert_planted_fault.onnx"))
    (finding,) = result.findings
    assert finding.proven and "bias" in finding.cause
    assert "layer1/attention/output" in finding.summary
    assert "MatMul" in {result.other.graph.nodes[index].op for index in finding.other_nodes}


def test_an_activation_that_only_a_quantised_range_spells_is_missed_in_float(tmp_path):
    model = modeldbg.load(sample("classifier_float.tflite"))
    tflite.edited(model, tmp_path / "b.tflite", 1, fused_activation_function="NONE")
    (finding,) = modeldbg.compare(sample("classifier_qdq.onnx"), tmp_path / "b.tflite", sample("triangle.png")).findings
    assert (finding.cause, finding.proven, finding.other_nodes) == ("activation.dropped", True, (1,))


def test_a_fault_that_the_next_ops_dwarf_is_still_found(tmp_path):
    def build(name, factor):
        net, random = onnx.Builder(), np.random.default_rng(0)
        x = net.input("x", [8, 16])
        first, second = random.normal(size=(2, 16, 16)).astype(np.float32)
        branch = net.op("MatMul", net.op("MatMul", x, first * np.float32(factor)), second * np.float32(1e-5))
        return net.save(tmp_path / name, net.op("Relu", net.op("Add", x, branch)))

    assert found(modeldbg.compare(build("a.onnx", 1), build("b.onnx", 1.5))) == [("weights.scaled", (0,), True)]


def test_a_scale_that_was_moved_to_the_next_layer_is_no_fault(tmp_path):
    def build(name, scale):
        net, random = onnx.Builder(), np.random.default_rng(0)
        first, second = random.normal(size=(2, 16, 16)).astype(np.float32)
        hidden = net.op("Relu", net.op("MatMul", net.input("x", [8, 16]), first * scale))
        return net.save(tmp_path / name, net.op("MatMul", hidden, second / scale[:, None]))

    scale = np.linspace(0.5, 4, 16, dtype=np.float32)
    assert modeldbg.compare(build("a.onnx", scale**0), build("b.onnx", scale)).verdict == "agree"


def test_other_weights_in_every_layer_are_one_finding(tmp_path):
    result = modeldbg.compare(exported(tmp_path / "a.onnx"), converted(tmp_path / "b.tflite", seed=1))
    assert found(result) == [("weights.different", (0, 3, 6), False)]


def test_the_converter_is_blamed_for_what_the_file_says():
    result = modeldbg.compare(sample("bert.tflite"), sample("bert_planted_fault.onnx"), runtime="onnxruntime")
    (finding,) = result.findings
    assert "The converter is at fault" in finding.summary


def test_the_runtime_is_blamed_for_what_it_gets_wrong(tmp_path):
    source = exported(tmp_path / "a.onnx")
    copy = converted(tmp_path / "b.tflite")
    wrong = converted(tmp_path / "c.tflite", {2: lambda layer: {"fused_activation_function": "NONE"}})

    def runtime(model, inputs):
        return dict(modeldbg.run(wrong, inputs, runtime="litert"))

    (finding,) = modeldbg.compare(source, copy, runtime=runtime).findings
    assert "The runtime is at fault" in finding.summary
    assert finding.other_nodes == (2,) and set(finding.nodes) <= {6, 7, 8}
