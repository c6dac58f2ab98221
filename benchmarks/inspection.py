"""`modeldbg inspect` in a fresh process, against loading the file with its format's own library; and its growth.

python -m benchmarks.inspection
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table, side_by_side, whole_process  # isort: skip

import numpy as np

import modeldbg
from benchmarks import models
from tests.builders.tflite import Builder

LOADERS = {
    "onnx": ("onnx.load", "import sys, onnx; onnx.load(sys.argv[1])"),
    "tflite": (
        "flatbuffer_utils.read_model",
        "import sys; from ai_edge_litert.tools import flatbuffer_utils; flatbuffer_utils.read_model(sys.argv[1])",
    ),
    "nnef": ("nnef.load_graph", "import sys, nnef; nnef.infer_shapes(nnef.load_graph(sys.argv[1]))"),
}
PUBLISHED = (
    "tflite/kws_int8.tflite",
    "tflite/deeplabv3_257_mv_gpu.tflite",
    "tflite/face_landmark_with_attention.tflite",
    "onnx/mnist_opset7.onnx",
    "onnx/ppocr_v4_rec.onnx",
    "onnx/gtcrn_stream.onnx",
    "nnef/mnist",
)
SIZES = (1_250, 2_500, 5_000, 10_000)


def residual_chain(nodes: int, folder: Path) -> Path:
    net = Builder()
    x = net.input("x", [1, 8, 8, 4])
    weights, bias = np.ones((4, 1, 1, 4), np.float32), np.zeros(4, np.float32)
    for _ in range(nodes // 2):
        x = net.op("ADD", x, net.op("CONV_2D", x, weights, bias, shape=[1, 8, 8, 4]), shape=[1, 8, 8, 4])
    return net.save(folder / f"chain_{nodes}.tflite", x)


def fresh(path: Path) -> list[object]:
    model = modeldbg.load(path)
    name, code = LOADERS[model.format]
    ours = whole_process([sys.executable, "-m", "modeldbg", "inspect", path], runs=3, statuses=(0, 1))
    theirs = whole_process([sys.executable, "-c", code, path], runs=3)
    ratios = ours.seconds / theirs.seconds, ours.cpu_seconds / theirs.cpu_seconds
    return [path.name, len(model.graph.nodes), ours.seconds, name, theirs.seconds, *ratios]


def growth(paths: list[Path]) -> list[object]:
    times = side_by_side(*(lambda path=path: modeldbg.inspect(path) for path in paths))
    each = [1e6 * time / len(modeldbg.load(path).graph.nodes) for path, time in zip(paths, times, strict=True)]
    return [paths[0].suffix, *each, each[-1] / each[0]]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        chains = [residual_chain(nodes, Path(folder)) for nodes in SIZES]
        blocks = [models.attention(nodes).path for nodes in SIZES]
        paths = [*map(models.published, PUBLISHED), models.minilm().path, chains[-1], blocks[-1]]
        print_table(("model", "nodes", "inspect, s", "peer", "peer, s", "ratio", "CPU ratio"), map(fresh, paths))
        header = ("format", *(f"µs a node at {nodes:,}" for nodes in SIZES), "last / first")
        print_table(header, map(growth, (chains, blocks)))


if __name__ == "__main__":
    main()
