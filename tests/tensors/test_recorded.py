"""Recorded tensors: every format, as a suspect and as an input, and matched to the model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modeldbg
from modeldbg.errors import InputError
from modeldbg.tensors import prepare_inputs, read_recorded
from tests.builders import onnx, tflite
from tests.tensors import writers


def build(path, quantised, half_pixel=True):
    """Convolution, upscale, pooling and an addition, with names that tools must sanitise."""
    b, random = tflite.Builder(), np.random.default_rng(0)
    weights, bias, form = random.normal(0, 0.5, (4, 1, 1, 3)).astype("f"), np.zeros(4, "f"), {}
    if quantised:
        weights = b.constant(np.rint(weights * 64).astype(np.int8), q=(1 / 64, 0))
        bias, form = b.constant(np.zeros(4, np.int32), q=(1 / 64 / 128, 0)), {"dtype": "int8", "q": (1 / 128, -20)}
    x = b.input("serving_default_image:0", [1, 4, 5, 3], **form)
    x = b.op("CONV_2D", x, weights, bias, fused_activation_function="RELU", name="net/conv;relu", shape=[1, 4, 5, 4])
    x = b.op("RESIZE_BILINEAR", x, [8, 10], half_pixel_centers=half_pixel, name="net/up", shape=[1, 8, 10, 4])
    x = b.op("MAX_POOL_2D", x, filter_height=2, filter_width=2, padding="VALID", name="net/pool", shape=[1, 7, 9, 4])
    b.op("MUL", x, x, name="Identity:0", shape=[1, 7, 9, 4])
    return modeldbg.load(b.save(path))


@pytest.fixture(scope="module", params=["float", "int8"])
def runs(request, tmp_path_factory):
    """A model's own trace, and that of a device that gets node 1 wrong."""
    folder, quantised = tmp_path_factory.mktemp("models"), request.param == "int8"
    return modeldbg.run(build(folder / "m.tflite", quantised)), modeldbg.run(
        build(folder / "d.tflite", quantised, False)
    )


def blamed(result):
    return result.verdict, [list(finding.nodes) for finding in result.findings]


@pytest.mark.parametrize("write", writers.WRITERS)
def test_each_format_serves_as_suspect_and_as_input(runs, tmp_path, write):
    ours, device = runs
    path = write(tmp_path, dict(device), ours.model)
    recorded = read_recorded(path, ours.model, ours)
    assert recorded.problems == [] and set(recorded.values) == set(device)
    for key, value in (*recorded.values.items(), *prepare_inputs(ours.model, path).values.items()):
        np.testing.assert_allclose(value, device[key], rtol=6e-6, strict=True)
    result = modeldbg.compare(ours.model, path, path)
    assert blamed(result) == ("fault", [[1]]) and result.findings[0].proven


@pytest.mark.parametrize("write", writers.WRITERS)
def test_a_truncated_recording_is_named_and_never_misread(runs, tmp_path, write):
    ours = runs[0]
    path = write(tmp_path, dict(ours), ours.model)
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*.*") if "Result_10" not in str(file))
    file = max(files, key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    try:
        recorded = read_recorded(path, ours.model, ours)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert len(recorded.problems) == 1
        for key, value in recorded.values.items():
            np.testing.assert_allclose(value, ours[key], rtol=6e-6, strict=True)


@given(st.sampled_from(writers.WRITERS), st.randoms(use_true_random=True))
def test_a_damaged_recording_gives_a_result_or_our_own_error(runs, tmp_path_factory, write, random):
    ours = runs[0]
    path = write(tmp_path_factory.mktemp("damaged"), dict(ours), ours.model)
    file = path if path.is_file() else random.choice(sorted(path.rglob("*.*")))
    content = bytearray(file.read_bytes())
    for _ in range(4):
        content[random.randrange(min(len(content), random.choice([150, 10**6])))] = random.randrange(256)
    file.write_bytes(content)
    try:
        assert set(read_recorded(path, ours.model, ours).values) <= set(ours)
    except InputError as error:
        assert path.name in str(error)


@pytest.mark.parametrize("write", [writers.npz, writers.raw_folder, writers.qnn, writers.pasted])
def test_another_layout_holds_even_where_a_fault_leaves_nothing_to_go_by(runs, tmp_path, write):
    ours = runs[0]
    model, wrong = ours.model, np.random.default_rng(1).permuted(ours["net/up"])
    device = {**ours, "net/up": wrong}
    with modeldbg.Runtime("litert:reference") as live:
        device |= live.run_nodes(model, model.graph, model.graph.nodes[2:], device)
    path = write(tmp_path, {key: value.transpose(0, 3, 1, 2) for key, value in device.items()}, model)
    recorded = read_recorded(path, model, ours)
    for key in device:
        np.testing.assert_allclose(recorded.values[key], device[key], rtol=6e-6, strict=True)
    assert any("channels first" in remark for remark in recorded.remarks)


@pytest.fixture
def square(tmp_path):
    """The trace of a model whose tensors have equal height and width."""
    net = onnx.Builder()
    net.op("Neg", net.op("Tanh", net.input("x", [1, 3, 6, 6]), outputs="inner"), outputs="y")
    return modeldbg.run(net.save(tmp_path / "m.onnx"))


def test_a_transposed_picture_is_a_fault_and_not_a_layout(square):
    flipped = square["y"].swapaxes(2, 3)
    recorded = read_recorded({"y": flipped.transpose(0, 2, 3, 1)}, square.model, square)
    np.testing.assert_array_equal(recorded.values["y"], flipped)


@pytest.mark.parametrize("write", [writers.npz, writers.raw_folder])
def test_a_wrong_transpose_is_not_taken_for_a_layout(tmp_path, write):
    net = onnx.Builder()
    net.op("Transpose", net.op("Tanh", net.input("x", [1, 6, 6])), perm=[0, 2, 1], outputs="y")
    ours = modeldbg.run(net.save(tmp_path / "m.onnx"))
    path = write(tmp_path, {**ours, "y": ours["y"].swapaxes(1, 2)}, ours.model)
    assert modeldbg.compare(ours.model, path).verdict == "fault"


def test_a_tensor_with_equal_sides_follows_the_recordings_layout(tmp_path):
    net = onnx.Builder()
    x = net.input("x", [1, 2, 4, 4])
    net.op("Concat", x, net.op("Neg", x), axis=1, outputs="y")
    ours = modeldbg.run(net.save(tmp_path / "m.onnx"))
    recorded = read_recorded({key: value.transpose(0, 2, 3, 1) for key, value in ours.items()}, ours.model, ours)
    np.testing.assert_array_equal(recorded.values["y"], ours["y"])


@given(st.integers(0, 1000))
def test_a_wrong_tensor_is_never_rearranged_because_that_is_a_little_closer(square, seed):
    wrong = np.random.default_rng(seed).normal(size=108).astype("f")
    np.testing.assert_array_equal(read_recorded(wrong, square.model, square).values["y"].ravel(), wrong)


@pytest.mark.parametrize("write", [writers.armnn_log, writers.pasted])
def test_whole_numbers_stay_raw_though_real_ones_would_be_closer(tmp_path, write):
    b = tflite.Builder()
    b.op("PAD", b.input("x", [4, 4], "int8", q=(0.01, -128)), [[1, 1], [1, 1]], name="y", shape=[6, 6])
    ours = modeldbg.run(b.save(tmp_path / "m.tflite"), np.arange(-128, -112, dtype=np.int8).reshape(4, 4) + 40)
    padded_with_0 = np.pad(ours["x"], 1)
    recorded = read_recorded(write(tmp_path, {"y": padded_with_0}, ours.model), ours.model, ours)
    np.testing.assert_array_equal(recorded.values["y"], padded_with_0, strict=True)


@pytest.mark.parametrize("unsigned", [lambda x: x.view(np.uint8), lambda x: (x.astype(int) + 128).astype(np.uint8)])
def test_int8_recorded_as_uint8(tmp_path, unsigned):
    ours = modeldbg.run(build(tmp_path / "m.tflite", True))
    recorded = read_recorded({key: unsigned(value) for key, value in ours.items()}, ours.model, ours)
    assert all(np.array_equal(recorded.values[key], ours[key]) for key in ours)


def test_integers_for_a_float_tensor_have_lost_their_scale(square):
    recorded = read_recorded({"inner": (square["inner"] * 127).astype(np.int8), "y": square["y"]}, square.model, square)
    assert list(recorded.values) == ["y"] and "'inner' (int8 [1, 3, 6, 6]) was not used" in recorded.problems[0]


def test_raw_float16_is_told_from_half_a_file(square, tmp_path):
    square["y"].astype(np.float16).tofile(tmp_path / "y.raw")
    np.testing.assert_allclose(read_recorded(tmp_path / "y.raw", square.model, square).values["y"], square["y"], 1e-3)
    square["y"].ravel()[:54].tofile(tmp_path / "y.raw")
    with pytest.raises(InputError, match="cut short"):
        read_recorded(tmp_path / "y.raw", square.model, square)


@pytest.mark.parametrize("style", ["%g", "%.3f", "%.2f", "%.4e", "%r"])
def test_a_logs_digits_are_no_fault(runs, tmp_path, style):
    ours = runs[0]
    text = "".join(f"{key}:\n{' '.join(style % float(x) for x in ours.real(key).flat)}\n" for key in ours)
    assert blamed(modeldbg.compare(ours.model, writers.text_file(tmp_path, "log", text), ours)) == ("agree", [])


def test_runs_in_a_log_never_mix(runs, tmp_path):
    ours, model = runs[0], runs[0].model
    other = list(writers.armnn_lines(modeldbg.run(model, seed=1), model))
    wanted = list(writers.armnn_lines(ours, model))
    wanted[3] = wanted[3][:-30]
    recorded = read_recorded(writers.text_file(tmp_path, "log", "\n".join(other[3:] + wanted + other)), model, ours)
    assert set(ours) - set(recorded.values) == {"net/up"} and "ResizeBilinear:0:1" in recorded.problems[0]
    for key, value in recorded.values.items():
        np.testing.assert_allclose(value, ours[key], rtol=6e-6)


def test_an_unmatched_record_is_named_in_the_result(square):
    result = modeldbg.compare(square.model, {**square, "stray": np.ones(5)})
    assert result.verdict == "agree" and any("'stray'" in note.summary for note in result.notes)


def test_no_match_is_an_error_and_the_input_alone_is_no_agreement(square):
    with pytest.raises(InputError, match=r"Nothing in the recording matches .* the outputs are 'y' \[1, 3, 6, 6\]"):
        modeldbg.compare(square.model, {"stray": np.ones(5)})
    assert modeldbg.compare(square.model, square.inputs).verdict == "inconclusive"


def test_records_without_usable_names_are_matched_by_value(square):
    recorded = read_recorded({"a": square["y"], "b": square["inner"], "c": square["y"] + 9}, square.model, square)
    assert all(np.array_equal(recorded.values[key], square[key]) for key in ("y", "inner"))
    assert len(recorded.values) == 2 and "'c'" in recorded.problems[0]


def test_a_wrong_output_amid_timings_is_still_the_output(square, tmp_path):
    log = writers.text_file(tmp_path, "log", f"Arena: 4096\nResult: {writers.printed(square['y'] + 1, ' ')}\nTicks: 12")
    np.testing.assert_allclose(read_recorded(log, square.model, square).values["y"], square["y"] + 1, 1e-5)


def test_names_that_sanitise_alike_are_told_apart_by_value(tmp_path):
    net = onnx.Builder()
    net.op("Exp", net.op("Neg", net.op("Tanh", net.input("x", [20]), outputs="a/b"), outputs="a:b"), outputs="y")
    ours = modeldbg.run(net.save(tmp_path / "m.onnx"))
    recorded = read_recorded({"a_b": ours["a:b"], "y": ours["y"]}, ours.model, ours)
    assert set(recorded.values) == {"a:b", "y"}


@pytest.mark.parametrize("name", ["const_nan", "inf", "tinyseg_float", "tinyseg_int8"])
def test_real_armnn_logs_read_as_armnns_own_tensors(shared, name):
    files = shared / "cases/armnn"
    ours = modeldbg.run(files / f"{name}.tflite", files / f"{name}.input.npz")
    recorded = read_recorded(files / f"{name}.debug.txt", ours.model, ours)
    assert recorded.problems == []
    for key, value in np.load(files / f"{name}.armnn_all.npz").items():
        np.testing.assert_allclose(recorded.values[key], value, rtol=6e-6, strict=True)


def test_real_polygraphy_files(shared):
    files = shared / "cases/polygraphy"
    assert modeldbg.compare(files / "model.onnx", files / "outputs.json", files / "inputs.json").verdict == "agree"
