import numpy as np
import pytest

import modeldbg
from tests.builders.onnx import Builder


def test_a_missing_kernel_is_not_put_down_to_made_up_inputs():
    with pytest.raises(modeldbg.ModeldbgError, match="inspect --target litert") as error:
        modeldbg.run(modeldbg.sample("gpt_flex.tflite"), runtime="litert")
    assert "--input" not in str(error.value)


@pytest.mark.parametrize(("length", "classes"), [(40, True), ("samples", False)])
def test_only_a_fixed_length_output_has_a_top_class(tmp_path, length, classes):
    net, x = Builder(), np.linspace(-1, 1, 40, dtype=np.float32)[None]
    net.op("Tanh", net.input("x", [1, length]))
    result = modeldbg.compare(net.save(tmp_path / "m.onnx"), np.tanh(x) + np.float32(1e-6), x)
    assert ("top-1" in repr(result)) == classes


def test_a_made_up_speed_is_positive(tmp_path):
    net = Builder()
    net.op("Neg", net.input("speed", [1]))
    model = modeldbg.load(net.save(tmp_path / "m.onnx"))
    assert all(0.5 <= modeldbg.run(model, seed=seed)["speed"][0] <= 1.5 for seed in range(8))


def test_outputs_that_agree_and_yet_are_far_apart_get_a_reason(tmp_path):
    net, x = Builder(), np.linspace(1, 2, 64, dtype=np.float32)
    root = net.op("Sqrt", net.input("x", [64]))
    scaled = net.op("Mul", root, np.float32(1e6))
    wave = net.op("Sin", scaled)
    near = np.sqrt(x) * np.float32(1 + 2e-6)
    dump = {"x": x, root: near, scaled: near * np.float32(1e6), wave: np.sin(near * np.float32(1e6))}
    result = modeldbg.compare(net.save(tmp_path / "m.onnx"), dump)
    assert result.verdict == "agree" and [note.nodes for note in result.notes if note.kind == "sensitive"] == [(2,)]
