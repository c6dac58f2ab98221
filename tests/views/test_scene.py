import numpy as np
import pytest

import modeldbg
from modeldbg import views
from modeldbg.errors import InputError
from modeldbg.views import assets
from modeldbg.views.scene import scene
from modeldbg.views.stepping import Stepper
from modeldbg.views.subject import subject_of
from tests.builders.onnx import Builder
from tests.views.faults import HOSTILE, upscale


def main_graph(thing):
    return scene(subject_of(thing), "workbench")["model"]["graphs"][0]


def test_constants_and_quantise_pairs_are_folded_into_their_nodes():
    nodes = main_graph(modeldbg.load(modeldbg.sample("classifier_qdq.onnx")))["nodes"]
    boxes = [node["op"] for index, node in enumerate(nodes) if node["host"] == index]
    # Only the pair on the input has no node to join.
    assert "Conv" in boxes and "DequantizeLinear" not in boxes and boxes.count("QuantizeLinear") == 1


def test_shapes_that_the_file_leaves_out_are_inferred_or_taken_from_the_run(tmp_path):
    net = Builder()
    net.op("Neg", net.op("Transpose", net.input("x", ["n", 3]), outputs="inner"))
    model = modeldbg.load(net.save(tmp_path / "m.onnx"))
    for thing, shape in ((model, [3, "n"]), (modeldbg.run(model, np.ones((5, 3), np.float32)), [3, 5])):
        inner = next(tensor for tensor in main_graph(thing)["tensors"] if tensor["key"] == "inner")
        assert (inner["dtype"], list(inner["shape"])) == ("float32", shape)


def test_a_step_from_the_view_passes_over_constants(tmp_path):
    net = Builder()
    one = net.op("Identity", net.op("Constant", value=np.float32([1])))
    net.op("Add", net.op("Add", net.input("x", [1]), one), net.op("Constant", value=np.float32([2])))
    pauses = []
    stepper = Stepper(modeldbg.debug(net.save(tmp_path / "m.onnx")), pauses.append, print)
    for command in ("step", "step", "back", "back"):
        stepper.obey(command, None)
    assert [pause["frames"][0]["position"] for pause in pauses] == [3, 5, 3, 0]


def test_without_a_kernel_there_is_a_verdict_and_a_picture():
    bundle = views.mimebundle(upscale())
    assert "FAULT" in bundle["text/plain"] and "Node 12: RESIZE_BILINEAR" in bundle["text/html"]
    assert bundle["text/html"].count("data:image/png") == 4
    assert "<img src=x" not in views.heatmap([np.nan, 1], title=HOSTILE).mimebundle()["text/html"]


def test_bad_arguments_name_the_fix():
    with pytest.raises(InputError, match=r"shapes \[2\] and \[3\]"):
        views.diff(np.ones(2), np.ones(3))
    with pytest.raises(InputError, match=r"views\.heatmap"):
        views.show(np.ones(2))


@pytest.mark.parametrize("name", ["widget", "report"])
def test_the_bundle_is_small_and_can_sit_in_a_page(name):
    script = assets.script(name)
    assert len(script.encode()) < 200_000
    assert "</script" not in script.lower() and "<!--" not in script


def test_the_badge_has_the_word_that_the_terminal_prints():
    for name, word in (("gpt_flex.tflite", "obstacle"), ("bert.tflite", "ok")):
        result = modeldbg.inspect(modeldbg.sample(name))
        assert scene(subject_of(result), "workbench")["verdict"] == word == repr(result).split()[0].lower()
