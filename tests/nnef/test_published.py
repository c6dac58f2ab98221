import numpy as np
import pytest

from modeldbg.errors import InputError
from modeldbg.formats import load
from modeldbg.formats.nnef import expose
from modeldbg.formats.nnef.dat import read_dat
from tests.nnef.build import run, run_on_tract

pytest.importorskip("nnef")


def output_of(path, x):
    graph = load(path).graph
    return run(path, {graph.inputs[0]: x})[graph.outputs[0]]


def sample_for(path):
    graph = load(path).graph
    tensor = graph.tensors[graph.inputs[0]]
    return (np.random.default_rng(0).random(tensor.shape) * (255 if tensor.quantisation else 1)).astype(tensor.dtype)


def test_mnist_gives_its_recorded_output(shared):
    folder = shared / "models/nnef/mnist"
    x, expected = (read_dat((folder / name).read_bytes(), name) for name in ("input.dat", "output.dat"))
    np.testing.assert_allclose(output_of(folder, x), expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["resnet8_float", "tinycnn"])
def test_every_tensor_matches_tract(shared, tmp_path, name):
    pytest.importorskip("tract")
    path = shared / f"cases/converted/{name}.nnef.tgz"
    model, x = load(path), sample_for(path)
    ours = run(path, {model.graph.inputs[0]: x})
    keys = list(dict.fromkeys([*model.graph.outputs, *ours]))
    (tmp_path / "all.nnef.tar").write_bytes(*expose(model, keys))
    for key, theirs in zip(keys, run_on_tract(tmp_path / "all.nnef.tar", [x]), strict=True):
        np.testing.assert_allclose(ours[key], theirs, atol=1e-4, err_msg=key)


@pytest.mark.parametrize(
    ("converted", "source", "tolerance"),
    [
        ("tinycnn", "cases/converted/tinycnn.onnx", 1e-5),
        ("resnet8_float_control", "models/tflite/resnet8_float.tflite", 1e-5),
        ("mobilenet_v1_025_224_uint8", "models/tflite/mobilenet_v1_025_224_uint8.tflite", 12),
    ],
)
def test_a_conversion_gives_what_its_source_gives(shared, converted, source, tolerance):
    path = shared / f"cases/converted/{converted}.nnef.tgz"
    ours, theirs = (output_of(model, sample_for(path)) for model in (path, shared / source))
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours.astype(float), theirs, atol=tolerance)


def test_graphs_that_cannot_run_still_open(shared):
    assert len(load(shared / "models/nnef/alexnet_no_weights").metadata["absent_weights"]) == 16
    assert load(shared / "cases/converted/tinybert_float.nnef.tgz").metadata["invalid"][0].startswith("linear1 =")


@pytest.mark.parametrize("name", ["qmul", "attention/model.nnef.tgz", "gru_states/model.nnef.tgz"])
def test_the_dialect_of_tract_is_named(shared, name):
    with pytest.raises(InputError, match="tract_registry tract_core"):
        load(shared / "models/nnef" / name)
