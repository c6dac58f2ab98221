"""`modeldbg compare` beside its peers, in fresh processes.

python -m benchmarks.comparing
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Usage, print_table, whole_process  # isort: skip

import numpy as np
import onnx

from benchmarks.models import Work, minilm, published, resnet50
from tests.builders.onnx import Builder

BIN = Path(sys.executable).parent
MODELDBG, POLYGRAPHY = BIN / "modeldbg", BIN / "polygraphy"
Row = tuple[object, ...]

POLYGRAPHY_API = """
import sys, numpy
from polygraphy import constants
from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator, CompareFunc
marked = BytesFromOnnx(ModifyOutputs(OnnxFromPath(sys.argv[1]), outputs=constants.MARK_ALL))
runners = [OnnxrtRunner(SessionFromOnnx(marked), name=name) for name in "ab"]
results = Comparator.run(runners, data_loader=[dict(numpy.load(sys.argv[2]))])
assert Comparator.compare_accuracy(results)
"""
BARE_LITERT = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter, OpResolverType
runner = Interpreter(sys.argv[1], experimental_op_resolver_type=OpResolverType.BUILTIN_REF, num_threads=1)
runner.allocate_tensors()
port = runner.get_input_details()[0]
runner.set_tensor(port["index"], numpy.random.default_rng(0).uniform(-1, 1, port["shape"]).astype("float32"))
runner.invoke()
"""


def row(work: str, ours: Usage, peer: str, theirs: Usage) -> Row:
    return work, peer, ours.seconds, theirs.seconds, theirs.seconds / ours.seconds, ours.peak_mib, theirs.peak_mib


def polygraphy_inputs(work: Work, folder: Path) -> Path:
    from polygraphy.json import save_json

    save_json([work.inputs], str(path := folder / "inputs.json"))
    return path


def every_layer(name: str, work: Work, folder: Path) -> Iterator[Row]:
    inputs, outputs = work.saved_inputs(folder), folder / "outputs.json"
    ours = whole_process([MODELDBG, "compare", work.path, "onnxruntime", "--input", inputs], runs=5)
    api = whole_process([sys.executable, "-c", POLYGRAPHY_API, work.path, inputs], runs=2)
    yield row(f"compare, {name}", ours, "Polygraphy's API", api)
    run = [POLYGRAPHY, "run", work.path, "--onnxrt", "--onnx-outputs", "mark", "all"]
    run += ["--load-inputs", polygraphy_inputs(work, folder)]
    line = whole_process([*run, "--save-outputs", outputs], [*run, "--load-outputs", outputs], runs=2)
    yield row(f"compare, {name}", ours, "Polygraphy's command line", line)


def one_bad_node(folder: Path) -> Row:
    """One bias in MiniLM is lost. Polygraphy gets the easier task of finding a NaN that is put in the same place."""
    work = minilm()
    inputs = work.saved_inputs(folder)
    for name, value in (("lost", 0.0), ("nan", np.nan)):
        model = onnx.load(work.path)
        bias = next(t for t in model.graph.initializer if t.name.endswith("layer.3.intermediate.dense.bias"))
        bias.CopyFrom(onnx.numpy_helper.from_array(np.full(bias.dims, value, np.float32), bias.name))
        onnx.save(model, folder / f"{name}.onnx")
    ours = whole_process([MODELDBG, "compare", work.path, folder / "lost.onnx", "--input", inputs], statuses=[1])
    shapes = [f"{name}:{list(value.shape)}".replace(" ", "") for name, value in work.inputs.items()]
    sanitise = [POLYGRAPHY, "surgeon", "sanitize", "nan.onnx", "-o", "folded.onnx", "--fold-constants"]
    reduce = [POLYGRAPHY, "debug", "reduce", "folded.onnx", "-o", "reduced.onnx", "--mode", "bisect"]
    check = ["--check", POLYGRAPHY, "run", "polygraphy_debug.onnx", "--onnxrt", "--validate"]
    theirs = whole_process([*sanitise, "--override-input-shapes", *shapes], [*reduce, *check], runs=1, cwd=folder)
    return row("one bad node in MiniLM", ours, "Polygraphy's sanitize and reduce", theirs)


def start_up() -> Iterator[Row]:
    deeplab = published("tflite/deeplabv3_257_mv_gpu.tflite")
    ours = whole_process([MODELDBG, "compare", deeplab, "litert"], runs=5)
    bare = whole_process([sys.executable, "-c", BARE_LITERT, deeplab], runs=5)
    yield row("compare, DeepLab on LiteRT", ours, "one run on LiteRT's reference kernels", bare)
    numpy = whole_process([sys.executable, "-c", "import numpy"], runs=9)
    yield row(
        "import modeldbg", whole_process([sys.executable, "-c", "import modeldbg"], runs=9), "import numpy", numpy
    )
    yield row("modeldbg --help", whole_process([MODELDBG, "--help"], runs=9), "import numpy", numpy)


def eight_gigabytes(folder: Path) -> Row:
    net = Builder()
    x = net.input("x", [1, 32, 512, 512])  # 32 MiB, as is each tensor after it
    for _ in range(80):
        x = net.op("Tanh", net.op("Add", net.op("Mul", x, np.float32(1.1)), np.float32(0.01)))
    ours = whole_process([MODELDBG, "compare", net.save(folder / "large.onnx")], runs=1)
    return "compare, 8 GB of tensors", "", ours.seconds, "", "", ours.peak_mib, ""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [*every_layer("MiniLM", minilm(), folder), *every_layer("ResNet-50", resnet50(), folder)]
        rows += [one_bad_node(folder), *start_up(), eight_gigabytes(folder)]
    print_table(("Work", "Peer", "Ours, s", "Peer, s", "Times faster", "Ours, MiB", "Peer, MiB"), rows)


if __name__ == "__main__":
    main()
