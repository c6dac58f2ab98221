"""The debugger on real converters' loops, branches, state and custom ops."""

import random

import numpy as np
import pytest

import modeldbg


@pytest.mark.parametrize(
    "name",
    [
        "tflite/nested_while.tflite",
        "tflite/captcha_ocr_while_hybrid.tflite",
        "tflite/keyword_svdf.tflite",
        "tflite/mnist_lstm_int8.tflite",
        "tflite/lyra_soundstream_encoder.tflite",
        "tflite/sdpa_composite.tflite",
        "onnx/qlstm_scan.onnx",
        "onnx/silero_vad_op18.onnx",
    ],
)
def test_a_random_walk_ends_where_a_plain_run_does(shared, name):
    model, rng = modeldbg.load(shared / "models" / name), random.Random(0)
    debugger = modeldbg.debug(model, memory_bytes=1 << 16)
    nodes = [node for graph in model.graphs for node in graph.nodes]
    moves = [debugger.step, debugger.step_into, debugger.back, debugger.step_out]
    for move in rng.choices([*moves, lambda: debugger.run_to(rng.choice(nodes))], [4, 4, 4, 1, 1], k=80):
        move()
    assert repr(debugger.resume()) == "Finished."
    np.testing.assert_equal(debugger.outputs, modeldbg.run(model).outputs)


def test_a_stream_goes_on_from_the_last_frames_state(shared):
    path, audio = shared / "models/onnx/silero_vad.onnx", np.sin(np.arange(576, dtype=np.float32))[None]
    inputs = {"input": audio, "sr": 16000, "state": np.zeros((2, 1, 128), np.float32)}
    debugger = modeldbg.debug(path, inputs)
    point = debugger.break_at(op="LSTM")
    assert debugger.resume().where.count("If then_branch >") == 2
    debugger.clear_breakpoints(point), debugger.resume()
    inputs["state"] = debugger["stateN"]
    debugger.restart(inputs={"state": debugger["stateN"]}), debugger.resume()
    assert np.allclose(debugger["stateN"], modeldbg.run(path, inputs, "onnxruntime")["stateN"], atol=1e-4)


def test_a_decoding_loop_pauses_at_each_token(shared):
    debugger = modeldbg.debug(shared / "cases/converted/tinygpt_while.tflite", {"prompt": [1, 2, 3], "max_len": 8})
    debugger.break_at(op="ARG_MAX", when=lambda node, value: True)
    seen = []
    while debugger.resume().reason:
        seen.append((debugger.frames[-1].iteration, debugger[debugger.last.writes[0]].item()))
    assert seen == [(iteration, 34) for iteration in range(5)]


def test_a_variable_carries_over(shared):
    debugger = modeldbg.debug(shared / "cases/converted/accumulator_variable.tflite", np.ones(4))
    for expected in (2, 4, 6):
        debugger.resume()
        assert [value.tolist() for value in debugger.outputs.values()] == [[expected] * 4]
        debugger.restart(keep_state=True)


def test_a_flex_op_on_strings_takes_a_python_function(shared):
    debugger = modeldbg.debug(shared / "cases/converted/tinygpt_flex.tflite", {"prompt": "Hello"})
    assert "Select TF ops" in debugger.resume().reason
    assert "b'Hello'" in repr(debugger)
    debugger.register("FlexStringLower", lambda text: text.item().lower()), debugger.step()
    assert debugger[debugger.last.writes[0]].item() == b"hello"
