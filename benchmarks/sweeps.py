"""`modeldbg sweep` beside its peers in fresh processes, and its memory at 100 and 1,000 inputs.

python -m benchmarks.sweeps

The models are MobileNetV2 with seeded weights, each quantised by the peer's own tool. ai-edge-quantizer pins another
LiteRT, so `uv` makes it an environment in the user's cache. qdq_loss_debug holds every tensor of every input, which
for 200 takes many gigabytes. So it is timed on a batch at a time, and its memory for all at once is extrapolated from
that of one input and of one batch.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import print_table, whole_process  # isort: skip

import numpy as np

from benchmarks.models import CACHE
from modeldbg.graph import Array
from tests.builders import onnx, tflite

MODELDBG = Path(sys.executable).parent / "modeldbg"
INPUTS, SMALL = 200, 48
CORES = str(len(os.sched_getaffinity(0)))
BLOCKS = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))

# Each peer's script takes the float model, the int8 model and the folder of inputs.
QUANTIZER = """
import sys, pathlib, numpy
data = ({"image": numpy.load(file)} for file in sorted(pathlib.Path(sys.argv[3]).iterdir()))
"""
QUANTISE_TFLITE = """
from ai_edge_quantizer import quantizer, recipe
tool = quantizer.Quantizer(sys.argv[1], recipe.static_wi8_ai8())
tool.quantize(tool.calibrate({"main": list(data)}, num_threads=1)).export_model(sys.argv[2])
"""
VALIDATE_TFLITE = """
from ai_edge_quantizer import model_validator
models = [pathlib.Path(name).read_bytes() for name in sys.argv[1:3]]
found = model_validator.compare_model(*models, {"main": data}, num_threads=int(sys.argv[4]))
assert found.get_all_tensor_results()
"""
ONNXRUNTIME = """
import sys, pathlib, numpy
from onnxruntime import quantization
files = sorted(pathlib.Path(sys.argv[3]).iterdir())
class Reader(quantization.CalibrationDataReader):
    def __init__(self, files):
        self.files = iter(files)
    def get_next(self):
        return next(({"image": numpy.load(file)} for file in self.files), None)
"""
QUANTISE_ONNX = "quantization.quantize_static(sys.argv[1], sys.argv[2], Reader(files), per_channel=True)"
DEBUG_ONNX = """
import onnxruntime
from onnxruntime.quantization import qdq_loss_debug as debug
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, batch = map(int, sys.argv[4:6])
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
debug.modify_model_output_intermediate_tensors(sys.argv[1], "float.onnx")
debug.modify_model_output_intermediate_tensors(sys.argv[2], "qdq.onnx")
def errors(files):
    found = [debug.collect_activations(copy, Reader(files), options) for copy in ("qdq.onnx", "float.onnx")]
    return debug.compute_activation_error(debug.create_activation_matching(*found))
assert all(errors(files[start : start + batch]) for start in range(0, len(files), batch))
"""

# Adds a convolution, given its input, weights as [out, in, side, side], bias, stride and whether ReLU6 follows.
Conv = Callable[[str, Array, Array, int, bool], str]


def mobilenet_features(x: str, conv: Conv, add: Callable[[str, str], str]) -> str:
    random = np.random.default_rng(0)

    def layer(x: str, before: int, after: int, side: int = 1, stride: int = 1, relu: bool = True) -> str:
        weights = random.normal(0, ((2 if relu else 0.6) / (before * side**2)) ** 0.5, (after, before, side, side))
        return conv(x, weights.astype(np.float32), random.normal(0, 0.1, after).astype(np.float32), stride, relu)

    x, channels = layer(x, 3, 32, 3, 2), 32
    for expansion, width, repeats, stride in BLOCKS:
        for repeat in range(repeats):
            wide = channels * expansion
            y = layer(x, channels, wide) if expansion > 1 else x
            y = layer(layer(y, 1, wide, 3, 1 if repeat else stride), wide, width, relu=False)
            x, channels = add(x, y) if repeat else y, width
    return layer(x, channels, 1280)


def classifier_weights() -> Array:
    return np.random.default_rng(1).normal(0, 0.05, (1000, 1280)).astype(np.float32)


def tflite_mobilenet(path: Path, size: int) -> None:
    net = tflite.Builder()

    def conv(x: str, weights: Array, bias: Array, stride: int, relu: bool) -> str:
        side, depthwise = -(-net.tensors[x].shape[1] // stride), weights.shape[1] == 1
        return net.op(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            x,
            np.ascontiguousarray(weights.transpose((1, 2, 3, 0) if depthwise else (0, 2, 3, 1))),
            bias,
            shape=[1, side, side, len(bias)],
            padding="SAME",
            stride_h=stride,
            stride_w=stride,
            fused_activation_function="RELU6" if relu else "NONE",
        )

    x = net.input("image", [1, size, size, 3])
    x = mobilenet_features(x, conv, lambda a, b: net.op("ADD", a, b, shape=net.tensors[a].shape))
    x = net.op("MEAN", x, [1, 2], shape=[1, 1280])
    x = net.op("FULLY_CONNECTED", x, classifier_weights(), np.zeros(1000, np.float32), shape=[1, 1000])
    net.save(path, net.op("SOFTMAX", x, shape=[1, 1000], name="probabilities"), signatures={"main": net})


def onnx_mobilenet(path: Path, size: int) -> None:
    net = onnx.Builder()

    def conv(x: str, weights: Array, bias: Array, stride: int, relu: bool) -> str:
        side, groups = weights.shape[-1], len(bias) if weights.shape[1] == 1 else 1
        y = net.op("Conv", x, weights, bias, strides=[stride] * 2, pads=[side // 2] * 4, group=groups)
        return net.op("Clip", y, np.float32(0), np.float32(6)) if relu else y

    x = mobilenet_features(net.input("image", [1, 3, size, size]), conv, lambda a, b: net.op("Add", a, b))
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    net.op("Softmax", net.op("Gemm", x, classifier_weights(), transB=1), outputs="probabilities")
    net.save(path)


def saved_inputs(folder: Path, shape: tuple[int, ...], number: int) -> Path:
    folder.mkdir()
    for seed in range(number):
        np.save(folder / f"{seed:04}.npy", np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32))
    return folder


def quantizer_python() -> Path:
    home = CACHE / "quantizer"
    if not list(home.glob("lib/*/site-packages/ai_edge_quantizer")):
        subprocess.run(["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, home], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", home, "ai-edge-quantizer==0.10.0"], check=True)
    return home / "bin" / "python"


def model_pair(kind: str, size: int, folder: Path) -> tuple[Path, Path]:
    pair = CACHE / f"mobilenet_{size}.{kind}", CACHE / f"mobilenet_{size}_int8.{kind}"
    if not pair[1].exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        (tflite_mobilenet if kind == "tflite" else onnx_mobilenet)(pair[0], size)
        calibration = saved_inputs(folder / f"calibration_{kind}{size}", input_shape(kind, size), 16)
        python = quantizer_python() if kind == "tflite" else sys.executable
        script = QUANTIZER + QUANTISE_TFLITE if kind == "tflite" else ONNXRUNTIME + QUANTISE_ONNX
        subprocess.run([python, "-c", script, *pair, calibration], check=True, cwd=folder)
    return pair


def input_shape(kind: str, size: int) -> tuple[int, ...]:
    return (1, size, size, 3) if kind == "tflite" else (1, 3, size, size)


def against_peers(folder: Path) -> Iterator[tuple[object, ...]]:
    for kind, size, batch, peer in (
        ("tflite", 224, 1, "ai-edge-quantizer's validator"),
        ("onnx", SMALL, 100, "qdq_loss_debug, 100 inputs at a time"),
        ("onnx", 224, 10, "qdq_loss_debug, 10 inputs at a time"),
    ):
        pair = model_pair(kind, size, folder)
        inputs = saved_inputs(folder / f"{kind}{size}", input_shape(kind, size), INPUTS)
        python = quantizer_python() if kind == "tflite" else sys.executable
        script = QUANTIZER + VALIDATE_TFLITE if kind == "tflite" else ONNXRUNTIME + DEBUG_ONNX
        ours = whole_process([MODELDBG, "sweep", *pair, "--inputs", inputs], runs=1)
        theirs = whole_process([python, "-c", script, *pair, inputs, CORES, str(batch)], runs=1, cwd=folder)
        work = f"{INPUTS} inputs of {size} x {size}, float against int8 {kind}"
        at_once = theirs.peak_mib
        if batch > 1:
            one = saved_inputs(folder / f"one{size}", input_shape(kind, size), 1)
            least = whole_process([python, "-c", script, *pair, one, CORES, "1"], runs=1, cwd=folder).peak_mib
            at_once = least + (theirs.peak_mib - least) * (INPUTS - 1) / (batch - 1)
        ratio = theirs.seconds / ours.seconds
        yield work, peer, ours.seconds, theirs.seconds, ratio, ours.peak_mib, theirs.peak_mib, at_once


def memory(folder: Path) -> Iterator[tuple[object, ...]]:
    pair = model_pair("onnx", SMALL, folder)
    for number in (100, 1000):
        inputs = saved_inputs(folder / str(number), input_shape("onnx", SMALL), number)
        ours = whole_process([MODELDBG, "sweep", *pair, "--inputs", inputs], runs=1)
        yield number, ours.seconds, ours.peak_mib


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        header = ("Work", "Peer", "Ours, s", "Peer, s", "Times faster", "Ours, MiB", "Peer, MiB", "All at once")
        print_table(header, against_peers(Path(name)))
        print_table(("Inputs", "Seconds", "MiB, workers included"), memory(Path(name)))


if __name__ == "__main__":
    main()
