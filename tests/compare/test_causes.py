"""Faults planted in a model, run on a real runtime, and recorded in full or in part."""

import numpy as np
import pytest

import modeldbg
from benchmarks.planted_faults import has_effect, score
from benchmarks.plants import plants
from modeldbg.analysis.causes import catalogue
from tests.builders import onnx as onnx_builder
from tests.builders import tflite as tflite_builder
from tests.compare.planting import changed, found, with_weights


def undilated(model):
    return [changed(model, index, dilation_h_factor=1, dilation_w_factor=1) for index in (5, 8)]


def asymmetric(model):
    return [changed(model, 12, half_pixel_centers=False)]


def quarter(inputs):
    image = inputs["image"].copy()
    image.reshape(-1)[image.size // 4 :] = 0
    return {"image": image}


@pytest.mark.parametrize("name", ["segmenter_float.tflite", "segmenter_int8.tflite", "segmenter.onnx", "bert.onnx"])
def test_planted_faults_are_located_and_never_wrongly_proven(name, device):
    model, random = modeldbg.load(modeldbg.sample(name)), np.random.default_rng(0)
    healthy = device(model, [], dict(modeldbg.run(model).inputs))
    by_kind = {plant.kind: plant for node in model.graph.nodes for plant in plants(model.graph, node, random)}
    tried = 0
    for plant in by_kind.values():
        try:
            faulty = device(model, [plant], dict(healthy.inputs))
        except modeldbg.ModeldbgError:
            continue  # the edit made the model invalid
        if has_effect(model, plant, healthy, faulty):
            marks = score(plant, modeldbg.compare(model, dict(faulty), healthy.inputs))
            assert (marks["located"], marks["explained"], marks["wrong_proof"]) == (1, bool(plant.cause), 0), plant.kind
            tried += 1
    assert tried >= 4


@pytest.mark.parametrize("with_input", [True, False])
def test_three_faults_come_out_of_one_dump(segmenter, picture, device, with_input):
    dump = dict(device(segmenter, undilated(segmenter) + asymmetric(segmenter), quarter(picture)))
    if not with_input:
        del dump["image"]
    result = modeldbg.compare(segmenter, dump, picture)
    assert found(result) == [((), "input.partial_copy"), ((5, 8), "conv.dilation"), ((12,), "resize.coordinates")]
    assert all(finding.proven for finding in result.findings)
    assert not segmenter.plan.borrowed  # no hypothesis may leave its mark


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        (undilated, [((5, 8), "conv.dilation")]),
        (asymmetric, [((12,), "resize.coordinates")]),
        (lambda model: undilated(model)[:1], [((5,), "conv.dilation")]),
        (lambda model: [with_weights(model, 4, 2, np.zeros_like)], [((4,), "bias.dropped")]),
        (
            lambda model: undilated(model) + asymmetric(model),
            [((5, 8), "conv.dilation"), ((12,), "resize.coordinates")],
        ),
    ],
)
def test_the_final_output_alone_is_enough(segmenter, picture, device, faults, expected):
    result = modeldbg.compare(
        segmenter, dict(device(segmenter, faults(segmenter), picture).outputs), picture, seconds=300
    )
    assert found(result) == expected


def test_a_healthy_final_output_leaves_the_inner_nodes_unchecked(device):
    model = modeldbg.load(modeldbg.sample("segmenter_int8.tflite"))
    inputs = dict(modeldbg.run(model, modeldbg.sample("shapes.png")).inputs)
    result = modeldbg.compare(model, dict(device(model, [], inputs).outputs), inputs)
    assert result.verdict == "agree" and len(result.nodes_with("agree")) == 1


def test_thin_evidence_says_what_to_record_and_that_narrows_it_down(segmenter, picture, device, tmp_path):
    damage = [with_weights(segmenter, 6, 1, lambda w: w * np.random.default_rng(0).uniform(0, 2, w.shape))]
    trace = device(segmenter, damage, picture)
    result = modeldbg.compare(segmenter, dict(trace.outputs), picture, seconds=0.2)
    (finding,) = result.findings
    assert not finding.proven and 6 in finding.nodes and "unless the app" in finding.summary
    result.expose_next(tmp_path / "next.tflite")
    wanted = modeldbg.load(tmp_path / "next.tflite").graph.outputs
    (narrower,) = modeldbg.compare(segmenter, {key: trace[key] for key in wanted}, picture, seconds=0.2).findings
    assert 6 in narrower.nodes and len(narrower.nodes) <= 4


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (lambda y: y * 1.25, "scaled by 1.25"),
        (lambda y: y + 3, "offset by 3"),
        (lambda y: np.roll(y, 1, 2), "shifted by 1 along axis 2"),
        (lambda y: y + 0.3 * (np.arange(y.shape[3]) == 2) * np.cos(y * 9), "only in channel 2"),
        (lambda y: y + np.pad(np.zeros_like(y)[:, 1:-1, 1:-1], [(0,), (1,), (1,), (0,)], constant_values=1), "border"),
        (lambda y: np.random.default_rng(0).permutation(y.reshape(-1)).reshape(y.shape), "permutation"),
    ],
)
def test_an_unexplained_fault_is_located_and_described(segmenter, picture, spoil, pattern):
    trace, key = modeldbg.run(segmenter, picture), segmenter.graph.nodes[11].writes[0]
    fed = {name: trace[name] for name in segmenter.graph.nodes[10].writes}
    (finding,) = modeldbg.compare(segmenter, fed | {key: spoil(trace[key]).astype(np.float32)}, picture).findings
    assert (finding.nodes, finding.proven) == ((11,), False)
    assert pattern in finding.pattern


def test_users_can_add_a_hypothesis(segmenter, picture, monkeypatch):
    monkeypatch.setattr(catalogue, "_USERS", {})

    @modeldbg.hypothesis
    def doubled(case):
        twice = modeldbg.Variant(after=lambda outputs: [2 * outputs[0]])
        yield modeldbg.Hypothesis("doubled", "doubles its output", twice)

    dump = dict(modeldbg.run(segmenter, picture))
    dump["probabilities"] = dump["probabilities"] * 2
    assert found(modeldbg.compare(segmenter, dump, picture)) == [((13,), "doubled")]


def test_a_fault_in_a_loop_gives_the_caller_and_a_path(tmp_path, runtime):
    def build(alpha):
        net = onnx_builder.Builder()
        body = net.child()
        body.input("turn", [], np.int64)
        going = body.op("Identity", body.input("going", [], np.bool_))
        carried = body.op("LeakyRelu", body.op("Sin", body.input("carried", [32])), alpha=alpha)
        net.op(
            "Loop", np.int64(3), np.bool_(True), net.op("Neg", net.input("x", [32])), body=body.graph(going, carried)
        )
        return net.save(tmp_path / f"{alpha}.onnx")

    result = modeldbg.compare(build(0.5), dict(modeldbg.run(build(0.01), runtime=runtime("onnxruntime"))))
    (finding,) = result.findings
    assert (finding.nodes, finding.cause, finding.path[-1]) == ((1,), "attribute.alpha", "node 2 LeakyRelu")


def test_a_tie_is_a_note_and_a_wrong_choice_is_a_fault(tmp_path):
    net = tflite_builder.Builder()
    net.op("ARG_MAX", net.input("x", [2, 3]), np.int32(1), name="y", shape=[2], dtype="int64", output_type="INT64")
    path, x = net.save(tmp_path / "argmax.tflite"), np.array([[1, 5, 5], [3, 2, 1]], np.float32)
    tied = modeldbg.compare(path, {"y": np.array([2, 0])}, x)
    assert tied.verdict == "agree" and any("tie" in note.summary for note in tied.notes)
    assert modeldbg.compare(path, {"y": np.array([1, 1])}, x).verdict == "fault"


def test_a_printed_log_proves_the_cause_and_raises_no_other_alarm():
    result = modeldbg.compare(modeldbg.sample("segmenter_small.tflite"), modeldbg.sample("segmenter_armnn.log"))
    assert found(result) == [((12,), "resize.coordinates")]
    assert "printed" in [note.kind for note in result.notes]


@pytest.mark.parametrize("name", ["classifier_float.tflite", "classifier_int8.tflite"])
def test_a_sure_but_wrong_class_proves_nothing(name):
    trace = modeldbg.run(modeldbg.sample(name), modeldbg.sample("triangle.png"))
    ((key, right),) = trace.outputs.items()
    low, high = (0, 1) if right.dtype.kind == "f" else (-128, 127)
    for label in {0, 1, 2} - {right.argmax()}:
        wrong = np.where(np.arange(3) == label, high, low).astype(right.dtype)[None]
        result = modeldbg.compare(trace.model, {key: wrong}, trace.inputs, seconds=1)
        assert [finding.proven for finding in result.findings] == [False]
