import numpy as np
import pytest

import modeldbg
from modeldbg import sample
from modeldbg.errors import InputError


@pytest.fixture
def debugger():
    return modeldbg.debug(sample("segmenter_float.tflite"), sample("shapes.png"), against=sample("segmenter_armnn.npz"))


def test_divergence_pauses_after_the_faulty_node_and_not_after_those_that_inherit_its_error(debugger):
    debugger.break_at(divergence=True)
    debugger.resume()
    assert debugger.last.op == "RESIZE_BILINEAR"
    assert repr(debugger.resume()) == "Finished."


def test_a_distance_follows_edits(debugger):
    debugger.break_at(divergence=1e-3)
    debugger.resume()
    assert debugger.last.op == "RESIZE_BILINEAR"
    debugger.set_attribute(debugger.last, half_pixel_centers=False)
    debugger.restart()
    assert repr(debugger.resume()) == "Finished."


def test_taking_the_suspects_tensor_at_the_finding_gives_the_suspects_output(debugger):
    assert "half_pixel" in debugger.next_finding().reason
    debugger.take_suspect(), debugger.resume()
    assert np.allclose(debugger["probabilities"], debugger.against.suspect["probabilities"], atol=1e-5)
    debugger.undo()
    assert not np.allclose(debugger["probabilities"], debugger.against.suspect["probabilities"], atol=0.5)


def test_other_inputs_end_the_comparison(debugger):
    debugger.break_at(divergence=True)
    assert "not compared" in debugger.restart(inputs=sample("triangle.png")).reason
    assert debugger.against is None
    with pytest.raises(InputError, match="not compared"):
        debugger.take_suspect("upscaled")


def test_a_healthy_runtime_never_diverges():
    debugger = modeldbg.debug(sample("classifier_int8.tflite"), against="litert")
    debugger.break_at(divergence=True)
    assert repr(debugger.resume()) == "Finished."
    assert debugger.next_finding().reason == "No findings: the verdict is agree."


def test_a_recording_supplies_an_op_that_nothing_here_runs():
    text = np.arange(1, 13, dtype=np.int32)[None]
    recording = {"prompt": text[:, :4], "text": text, "rolled": np.roll(text, -4), "continuation": text[:, 4:]}
    debugger = modeldbg.debug(sample("gpt_flex.tflite"), against=recording)
    assert not debugger.against.findings and debugger.against.checks[2].status == "unchecked"
    debugger.resume()
    debugger.supply(debugger.against.suspect["rolled"]), debugger.resume()
    assert np.array_equal(debugger["continuation"], recording["continuation"])
