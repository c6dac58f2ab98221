"""The interpreter beside its peers: one thread, warm, with every tensor kept.

python -m benchmarks.interpreter [targets] [growth] [published]
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import print_table, side_by_side

# isort: split
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx.reference import ReferenceEvaluator
from threadpoolctl import threadpool_info

import modeldbg
from benchmarks import models
from benchmarks.models import Work
from modeldbg.formats.onnx import expose
from modeldbg.tensors import prepare_inputs
from tests.formats.onnx.test_published_models import inputs_for

Job = Callable[[], object]


def ours(work: Work) -> Job:
    model = modeldbg.load(work.path)
    return lambda: modeldbg.run(model, work.inputs)


def litert_reference(work: Work) -> Job:
    """Its tensors stay in its arena: copying them out is not counted."""
    interpreter = Interpreter(
        str(work.path),
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    tensors = modeldbg.load(work.path).graph.tensors
    inputs = {tensors[key].index: value for key, value in work.inputs.items()}
    for index, value in inputs.items():
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()

    def run() -> None:
        for index, value in inputs.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()

    return run


def onnx_runtime(work: Work) -> Job:
    """With every tensor as an output."""
    model, options = modeldbg.load(work.path), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(work.path.parent))
    session = onnxruntime.InferenceSession(b"".join(expose(model, list(model.graph.producer))), options)
    return lambda: session.run(None, work.inputs)


def onnx_reference(work: Work) -> Job:
    evaluator = ReferenceEvaluator(onnx.load(work.path))
    return lambda: evaluator.run(None, work.inputs, intermediate=True)


PEERS = {litert_reference: "LiteRT reference kernels", onnx_runtime: "ONNX Runtime", onnx_reference: "onnx.reference"}


def published(path: Path) -> Work:
    model = modeldbg.load(path)
    return Work(path, dict(inputs_for(model) if model.format == "onnx" else prepare_inputs(model).values))


def row(name: str, work: Work, peer: Callable[[Work], Job], seconds: float) -> list[object]:
    theirs, mine = side_by_side(peer(work), ours(work), seconds=seconds)
    return [name, PEERS[peer], theirs * 1e3, mine * 1e3, theirs / mine]


def targets() -> None:
    deeplab = published(models.published("tflite/deeplabv3_257_mv_gpu.tflite"))
    mobilenet = published(models.published("tflite/mobilenet_v2_224_int8.tflite"))
    cases = [("DeepLab float", deeplab, litert_reference, 10), ("MobileNetV2 int8", mobilenet, litert_reference, 5)]
    for name, work in (("MiniLM, 128 tokens", models.minilm()), ("ResNet-50", models.resnet50())):
        cases += [(name, work, onnx_reference, 5), (name, work, onnx_runtime, 1 / 1.5)]
    rows = [[*row(name, work, peer, 3), target] for name, work, peer, target in cases]
    print_table(["Model", "Peer", "Peer, ms", "modeldbg, ms", "Speed-up", "Target"], rows)


def growth() -> None:
    rows = []
    for nodes in (100, 1000, 10_000):
        work = models.attention(nodes)
        times = side_by_side(lambda work=work: ours(work)(), ours(work), onnx_runtime(work), onnx_reference(work))
        rows.append([f"{nodes:,}", *(seconds / nodes * 1e6 for seconds in times)])
    print_table(["Nodes; µs a node", "Open and first run", "Warm run", "ONNX Runtime", "onnx.reference"], rows)


def every_published_model() -> None:
    def rows(paths: list[Path], peer: Callable[[Work], Job]) -> Iterator[list[object]]:
        for path in paths:
            try:
                work = published(path)
                peer(work)()
            except Exception:  # each runtime has errors of its own
                print(f"{path.name}: not run by {PEERS[peer]}")
                continue
            yield row(str(path.relative_to(models.SHARED / "models")), work, peer, 0.3)

    for kind, peer in (("tflite", litert_reference), ("onnx", onnx_runtime)):
        timed = sorted(rows(sorted(models.published(kind).rglob(f"*.{kind}")), peer), key=lambda cells: cells[-1])
        print_table(["Model", "Peer", "Peer, ms", "modeldbg, ms", "Speed-up"], timed)


if __name__ == "__main__":
    # OPENBLAS_CORETYPE, if it is set, can halve the speed of every matrix product.
    print("BLAS:", *(f"{pool['internal_api']} {pool.get('architecture', '')}" for pool in threadpool_info()), "\n")
    parts = {"targets": targets, "growth": growth, "published": every_published_model}
    for name in sys.argv[1:] or parts:
        parts[name]()
