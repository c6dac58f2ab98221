"""Each real runtime gives what our interpreter gives, and never its garbage."""

import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import modeldbg
from modeldbg.errors import InputError
from modeldbg.runtimes import NAMES, RunFailure, independent_of
from modeldbg.tensors import prepare_inputs
from tests.builders import onnx, tflite
from tests.runtimes.helpers import SAMPLES, assert_close, modeldbg_command, needs

X = {"x": np.float32([-1, 2])}


@pytest.mark.parametrize("name", [name for name in NAMES if name != "openvino"])  # whose precision follows the CPU
def test_every_tensor_comes_back_under_its_own_name(runtime, name):
    live = runtime(name)
    for model in (modeldbg.load(SAMPLES / f"classifier_float.{suffix}") for suffix in {*live.formats} - {"nnef"}):
        ours, theirs = modeldbg.run(model), modeldbg.run(model, runtime=live)
        assert set(theirs) == set(ours)
        for key in ours:
            assert_close(theirs[key], ours[key])
    assert live.label.startswith(live.title) and any(c.isdigit() for c in live.label)


def test_quantised_tensors_come_back_as_stored(runtime):
    ours = modeldbg.run(SAMPLES / "classifier_int8.tflite")
    theirs = modeldbg.run(SAMPLES / "classifier_int8.tflite", runtime=runtime("litert:reference"))
    for key in ours:
        np.testing.assert_array_equal(theirs[key], ours[key], strict=True)


def test_a_loaded_model_takes_new_inputs_and_sizes_while_old_results_stay(runtime, doubling):
    live = runtime("onnxruntime")
    inputs = [np.full(size, value, np.float32) for value, size in enumerate([3, 300_000, 0, 300_000])]
    jobs = [live.start(doubling, {"x": x}, ["sum"]) for x in inputs]
    results = [job.result() for job in reversed(jobs)][::-1]
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result["sum"], 2 * x, strict=True)
    assert not list(live.worker.folder.glob("*.out"))


def test_litert_resizes_a_dynamic_input(runtime, tmp_path):
    b = tflite.Builder()
    b.op("RELU", b.input("x", [1, None]), name="y", shape=[1, None])
    model = b.load(tmp_path / "m.tflite")
    for size in (3, 7):
        assert runtime("litert").run(model, {"x": -np.ones((1, size), "f")})["y"].tolist() == [[0] * size]


def test_litert_runs_the_chosen_signature(runtime, tmp_path):
    b = tflite.Builder()
    b.op("RELU", b.input("x", [2]), name="y", shape=[2])
    other = b.subgraph("other")
    other.outputs = [other.op("ABS", other.op("NEG", other.input("x", [2]), name="n", shape=[2]), name="y", shape=[2])]
    path = b.save(tmp_path / "m.tflite", signatures={"first": b, "second": other})
    trace = modeldbg.run(path, X, runtime("litert"), signature="second")
    assert (trace["n"].tolist(), trace["y"].tolist()) == ([1, -2], [1, 2])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_types_that_numpy_lacks_cross_both_ways(runtime, tmp_path, dtype):
    x = np.array([[1, -2, 3]], dtype)
    net = onnx.Builder(opset=21)
    wide = net.op("Cast", net.input("x", [1, 3], dtype), to=onnx.type_code("float32"), outputs="wide")
    net.op("Cast", net.op("Neg", wide), to=onnx.type_code(dtype), outputs="y")
    y = runtime("onnxruntime").run(modeldbg.load(net.save(tmp_path / "m.onnx")), {"x": x})["y"]
    assert y.dtype == dtype and y.astype(int).tolist() == [[-1, 2, -3]]


@pytest.mark.parametrize("name", ["onnxruntime", "openvino:f32", "tract"])
def test_external_weights_behind_links_as_in_a_hub_cache(runtime, tmp_path, name):
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/1"
    blobs.mkdir(parents=True), snapshot.mkdir(parents=True)
    net, weights = onnx.Builder(), np.arange(512, dtype="f")
    net.op("Neg", net.op("Add", net.input("x", [512]), weights, outputs="sum"))
    net.save(snapshot / "model.onnx", save_as_external_data=True, location="weights")
    for number, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
    trace = modeldbg.run(snapshot / "model.onnx", weights, runtime(name))
    np.testing.assert_array_equal(trace["sum"], 2 * weights)


@pytest.mark.parametrize("name", ["m.onnx", "m..é m.bin"])
def test_exposing_tensors_does_not_copy_onnx_weights(runtime, tmp_path, name):
    net, random = onnx.Builder(), np.random.default_rng(0)
    x = net.input("x", [1, 160])
    for size in range(1, 5):  # the names' lengths put the weights at every alignment
        weights = net.constant(random.normal(size=(160, 160)).astype("f"), "w" * size)
        x = net.op("Add", net.op("MatMul", x, weights), net.op("Tanh", weights) if size == 4 else np.ones(160, "f"))
    (path := tmp_path / name).write_bytes(net.model().SerializeToString())
    (tmp_path / "hard link").hardlink_to(path)
    live = runtime("onnxruntime")
    before = set(live.worker.folder.glob("*/model.onnx"))
    ours, theirs = modeldbg.run(path), modeldbg.run(path, runtime=live)
    for key in ours:
        assert_close(theirs[key], ours[key])
    (copy,) = set(live.worker.folder.glob("*/model.onnx")) - before
    assert copy.stat().st_size < path.stat().st_size / 50


def test_float16_weights_that_xnnpack_never_unpacks_are_no_finding(runtime, tmp_path):
    b = tflite.Builder()
    halves = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float16)
    weights = b.op("DEQUANTIZE", halves, dtype="float32", shape=[4, 8], name="weights")
    b.op("FULLY_CONNECTED", b.input("x", [1, 8]), weights, None, shape=[1, 4], name="y")
    model = b.load(tmp_path / "m.tflite")
    assert runtime("litert").observable(model) == ["y"]
    assert runtime("litert:reference").observable(model) == ["weights", "y"]
    assert modeldbg.compare(model, runtime("litert")).verdict == "agree"


def test_resource_handles_are_never_read_and_state_never_carries_over(runtime, tmp_path):
    b = tflite.Builder()
    start = b.subgraph("start")
    variable = {"dtype": "resource", "shape": [], "shared_name": "total"}
    start.op("ASSIGN_VARIABLE", start.op("VAR_HANDLE", **variable), np.zeros(2, "f"), outputs=0)
    b.op("CALL_ONCE", outputs=0, subgraphs={"init": start})
    handle = b.op("VAR_HANDLE", name="handle", **variable)
    total = b.op("ADD", b.op("READ_VARIABLE", handle, dtype="float32", shape=[2]), b.input("x", [2]), shape=[2])
    b.op("ASSIGN_VARIABLE", handle, total, outputs=0)
    model, live = b.load(tmp_path / "m.tflite", total), runtime("litert")
    assert "handle" not in live.observable(model)
    for _ in range(2):
        assert live.run(model, X, ["handle"]).keys() == {total}
        assert live.run(model, X)[total].tolist() == [-1, 2]


def test_loop_results_that_nothing_reads_are_not_asked_for(runtime):
    model = modeldbg.load(SAMPLES / "gpt_flex.tflite")
    (loop,) = (node for node in model.graph.nodes if node.op == "WHILE")
    unread = {key for key in loop.writes if not model.graph.consumers[key]}
    assert unread and set(loop.writes) - set(runtime("litert").observable(model)) == unread


@pytest.mark.parametrize("name", ["blazeface_short_fp16", "captcha_ocr_while_hybrid", "lyra_soundstream_encoder"])
def test_published_models_with_garbage_tensors_have_no_finding(runtime, shared, name):
    result = modeldbg.compare(shared / f"models/tflite/{name}.tflite", runtime("litert"))
    assert (result.verdict, list(result.findings)) == ("agree", [])


def test_armnn_is_not_asked_for_a_fifth_output_of_a_detector(runtime, shared):
    model = modeldbg.load(shared / "models/tflite/ssd_mobilenet_v1_uint8_postprocess.tflite")
    assert set(runtime("armnn").observable(model)) == set(model.graph.outputs)


def test_nodes_run_alone(runtime, doubling):
    graph = doubling.graph
    alone = runtime("onnxruntime").run_nodes(doubling, graph, graph.nodes[1:], {"sum": np.float32([-3, 3])})
    assert alone["y"].tolist() == [0, 3]


def test_a_refusal_names_the_runtime_the_model_and_the_op(runtime):
    model = modeldbg.load(SAMPLES / "gpt_flex.tflite")
    with pytest.raises(RunFailure, match=r"LiteRT .* could not run gpt_flex\.tflite.*FlexRoll"):
        runtime("litert").run(model, prepare_inputs(model))


def test_a_runtime_of_another_format_is_refused(runtime, doubling):
    with pytest.raises(InputError, match=r"LiteRT does not read onnx files such as doubling\.onnx"):
        runtime("litert").run(doubling, X)


def test_a_third_opinion_shares_no_kernels(doubling):
    model = modeldbg.load(SAMPLES / "bert.tflite")
    assert independent_of("litert", model)[0] == "litert:reference"
    assert "litert:reference" not in independent_of("litert:builtin", model)
    assert not any(name.startswith("onnxruntime") for name in independent_of("onnxruntime", doubling))


def test_options_are_checked_before_anything_starts(scratch):
    with pytest.raises(InputError, match=r"no option 'provider'. It takes kernels"):
        modeldbg.Runtime("litert", options={"provider": "CUDA"})
    with pytest.raises(InputError, match="'fast'; choose from xnnpack, builtin, reference"):
        modeldbg.Runtime("litert", options={"kernels": "fast"})
    with pytest.raises(InputError, match=r"level\.x cannot be set"):
        modeldbg.Runtime("onnxruntime:unoptimized", options={"level.x": "all"})
    with pytest.raises(InputError, match=r"no runtime 'lite'. Choose from modeldbg, litert"):
        modeldbg.Runtime("lite")
    assert not list(scratch.iterdir())


def test_a_provider_is_used_or_refused_but_never_replaced(runtime, doubling):
    live = runtime("onnxruntime")
    assert live.run(doubling, X, options={"provider": "CPU"})["y"].tolist() == [0, 4]
    with pytest.raises(RunFailure, match=r"no AbacusExecutionProvider, only .*CPUExecutionProvider"):
        live.run(doubling, X, options={"provider": "Abacus"})


@pytest.mark.parametrize(("disabled", "kernels"), [("", 1), ("ConvActivationFusion,NchwcTransformer", 2)])
def test_passes_are_disabled_by_name(tmp_path, disabled, kernels):
    net = onnx.Builder()
    net.op("Relu", net.op("Conv", net.input("x", [1, 1, 4, 4]), np.ones((1, 1, 1, 1), "f")))
    model = modeldbg.load(net.save(tmp_path / "m.onnx"))
    with modeldbg.Runtime("onnxruntime", options={"disabled_optimizers": disabled, "level": "extended"}) as live:
        assert {"ConvActivationFusion", "ConvBNFusion"} <= set(live.optimiser_passes())
        assert len(live.kernel_times(model, prepare_inputs(model), 2)) == kernels


# A delegate that takes no nodes, and writes to the file that its one option names when LiteRT applies it.
DELEGATE = """
#include <stdio.h>
#include <string.h>
static int prepare(void *context, void **delegate) { return fclose(fopen(delegate[0], "w")); }
static void *delegate[16];
void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report) {
  delegate[0] = strdup(values[0]), delegate[1] = prepare;
  return delegate;
}
void tflite_plugin_destroy_delegate(void *delegate) {}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler to build a delegate with")
def test_a_delegate_is_loaded_with_its_options_from_the_command_line(tmp_path):
    library, mark = tmp_path / "idle.so", tmp_path / "applied"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=DELEGATE, text=True, check=True)
    options = ["--option", f"delegate={library}", "--option", f"delegate_options.mark={mark}"]
    done = modeldbg_command("compare", SAMPLES / "classifier_float.tflite", "litert", *options)
    assert done.returncode == 0, done.stderr
    assert mark.exists() and "delegate idle.so" in done.stdout


def test_a_delegate_that_is_not_there_is_named(runtime):
    model = modeldbg.load(SAMPLES / "classifier_float.tflite")
    with pytest.raises(RunFailure, match=r"libabsent\.so") as error:
        runtime("litert").run(model, prepare_inputs(model), options={"delegate": "libabsent.so"})
    assert "Traceback" not in str(error.value) and "AttributeError" not in str(error.value)


def test_openvino_runs_without_its_telemetry_ever_being_imported(doubling, tmp_path, monkeypatch):
    (tmp_path / "openvino_telemetry.py").write_text("import os; os._exit(3)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert modeldbg.run(doubling, X, needs("openvino"))["y"].tolist() == [0, 4]


def test_a_reproducer_sets_the_provider_up_as_the_run_did(tmp_path):
    net = onnx.Builder()
    net.op("Relu", net.input("x", [2]), outputs="y")
    net.save(tmp_path / "m.onnx")
    np.savez(tmp_path / "inputs.npz", **X)
    np.savez(tmp_path / "expected.npz", y=np.float32([0, 2]))
    with modeldbg.Runtime("onnxruntime", options={"provider_options.use_arena": "0"}) as live:
        script = live.script("m.onnx", 0)
    assert "('CPUExecutionProvider', {'use_arena': '0'})" in script
    (tmp_path / "run.py").write_text(script)
    assert subprocess.run([sys.executable, tmp_path / "run.py"], check=False).returncode == 0
