"""The healthy files that mutants are made from: the sample models, and what is built or recorded from them."""

import tarfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx

import modeldbg
from tests.builders.onnx import Builder
from tests.nnef.build import build
from tests.tensors import writers
from tests.tflite import arithmetic_cases, movement_cases, recurrent_cases  # noqa: F401  (they fill CASES)
from tests.tflite.cases import CASES, Case

SAMPLES = Path(__file__).parents[2] / "sample_models"


@dataclass(frozen=True)
class Original:
    path: Path  # a file, or a folder of which one file is damaged
    role: str  # "model", "input" or "recording"
    model: Path  # the healthy model that it is, or belongs to
    weight: float = 1


def originals(folder):
    """Build them in `folder`."""
    models = [*sorted(SAMPLES.glob("*.tflite")), *sorted(SAMPLES.glob("*.onnx"))]
    # The transformers take many times longer to run.
    found = [Original(path, "model", path, 4 if path.stat().st_size < 30_000 else 0.5) for path in models]
    found += [Original(path, "model", path, 3) for path in (*nnef_models(folder), external_model(folder))]
    found += [Original(path, "model", path, 0.08) for path in one_op_models(folder)]
    found.append(Original(path := control_model(folder), "model", path, 4))
    for name, model in (("segmenter_armnn.log", "small"), ("segmenter_armnn.npz", "float")):
        found.append(Original(SAMPLES / name, "recording", SAMPLES / f"segmenter_{model}.tflite", 0.3))
    for name in ("classifier_int8.tflite", "classifier_float.onnx"):
        model, trace = SAMPLES / name, modeldbg.run(SAMPLES / name)
        trace.save(folder / f"{name}.npz")
        np.save(folder / f"{name}.npy", *trace.inputs.values())
        found += [Original(path, "input", model, 2) for path in (SAMPLES / "triangle.png", folder / f"{name}.npy")]
        found.append(Original(folder / f"{name}.npz", "recording", model, 2))
    model = SAMPLES / "classifier_float.tflite"
    trace = modeldbg.run(model)
    values = {key: trace[key] for key in trace if trace[key].size < 1000}
    for write in writers.WRITERS:
        (place := folder / write.__name__).mkdir()
        found.append(Original(write(place, values, trace.model), "recording", model, 0.7))
    return found


def one_op_models(folder):
    """The samples use few of TFLite's ops, so each of the others comes alone."""
    for number, (op, dtype, build_case) in enumerate(CASES):
        if dtype in ("float32", "int8", "hybrid", "int32"):
            build_case(case := Case(op, dtype, 0))
            yield case.builder.save(folder / f"{op}_{dtype}_{number}.tflite")


def control_model(folder):
    """A loop with a branch in it, since no sample has subgraphs."""
    net = Builder()
    x, body = net.input("x", [2, 3]), net.child()
    ends = body.input("turn", [], np.int64), body.input("go", [], bool), body.input("total", [2, 3])
    then, otherwise = body.child(), body.child()
    branches = then.graph(then.op("Add", ends[2], x)), otherwise.graph(otherwise.op("Neg", ends[2]))
    chosen = body.op("If", body.op("Less", ends[0], np.int64(2)), then_branch=branches[0], else_branch=branches[1])
    total = net.op("Loop", np.int64(3), np.True_, x, body=body.graph(body.op("Identity", ends[1]), chosen))
    return net.save(folder / "control.onnx", *net.op("TopK", total, np.int64([2]), outputs=2))


def external_model(folder):
    """An ONNX file with its weights beside it."""
    (place := folder / "external").mkdir()
    model = onnx.load(SAMPLES / "classifier_float.onnx")
    onnx.save(model, place / "model.onnx", save_as_external_data=True, location="weights.data")
    return place / "model.onnx"


def nnef_models(folder):
    """A float folder, its archive, and a quantised folder. None of them where the parser is not installed."""
    if not find_spec("nnef"):
        return []
    random = np.random.default_rng(0)
    x, w = np.zeros((1, 3, 8, 8), np.float32), random.normal(size=(4, 3, 3, 3)).astype(np.float32)
    body = """c = conv(x, w, b, stride = [2, 2], padding = [(1, 1), (1, 1)]);
        r = twice(c);
        p = max_pool(r, size = [1, 1, 2, 2], stride = [1, 1, 2, 2], padding = [(0, 0), (0, 0), (0, 0), (0, 0)]);
        t = transpose(p, axes = [0, 2, 3, 1]);
        j = concat([t, t], axis = 3);
        m = mean_reduce(j, axes = [1, 2]);
        s = reshape(m, shape = [1, 8]);
        y = softmax(s, axes = [1]);"""
    fragment = "fragment twice(a: tensor<scalar>) -> (b: tensor<scalar>) { b = relu(a) * 2.0; }"
    plain = build(folder / "plain", body, {"x": x}, {"w": w, "b": w[None, :, 0, 0, 0].copy()}, fragment)
    with tarfile.open(folder / "plain.tgz", "w:gz") as archive:
        archive.add(plain, ".")
    grid = '"{}": zero_point_linear_quantize(zero_point = 0, scale = 0.05, bits = 8, signed = true, symmetric = false);'
    grids = "\n".join(map(grid.format, "xwy"))
    narrow = build(folder / "narrow", "y = conv(x, w);", {"x": x}, {"w": (w * 20).astype(np.int8)}, "", grids)
    return [plain, folder / "plain.tgz", narrow]
