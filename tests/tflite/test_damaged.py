"""A damaged file gets an error of ours, quickly and without a large allocation."""

import struct
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from modeldbg.errors import InputError, ModeldbgError
from modeldbg.formats import load, tflite
from modeldbg.formats.tflite.slots import GraphSlot, ModelSlot
from modeldbg.formats.tflite.sparse import Sparsity
from modeldbg.formats.tflite.table import Table
from modeldbg.interpreter import Execution, Plan
from tests.builders.tflite import Builder
from tests.tflite.test_files import SAMPLES, rewritten


def first(root):
    return root.subgraphs[0].operators[0]


def weights(root):
    return root.subgraphs[0].tensors[1]


DAMAGE = {
    "node 0: it refers to tensor 99": lambda root: setattr(first(root), "inputs", [0, 99]),
    "node 0: it refers to tensor -7": lambda root: setattr(first(root), "outputs", [-7]),
    "node 0: it refers to op code 50": lambda root: setattr(first(root), "opcodeIndex", 50),
    "has a cycle": lambda root: setattr(first(root), "inputs", [4, 1]),
    "'w': it refers to buffer 9": lambda root: setattr(weights(root), "buffer", 9),
    "'w': its 48 bytes are too few": lambda root: setattr(weights(root), "shape", [1 << 20, 1 << 20]),
    "'w' keeps its values in another file": lambda root: setattr(weights(root), "externalBuffer", 1),
    "weights run past the end": lambda root: root.buffers.append(schema.BufferT(offset=64, size=1 << 40)),
    "it has no graph": lambda root: root.subgraphs.clear(),
    "refers to subgraph 3": lambda root: setattr(root, "signatureDefs", [schema.SignatureDefT(subgraphIndex=3)]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_the_error_names_the_file_and_the_damage(message, tmp_path):
    with pytest.raises(InputError, match=f"broken.tflite.*{message}"):
        load(rewritten(tmp_path / "broken.tflite", DAMAGE[message]))


@pytest.mark.parametrize("path", SAMPLES[:3], ids=lambda path: path.stem)
def test_a_cut_off_file_is_refused(path, tmp_path):
    content = path.read_bytes()
    for length in np.linspace(8, len(content) - 64, 25, dtype=int):
        (tmp_path / f"{length}.tflite").write_bytes(content[:length])
        with pytest.raises(InputError, match="cut-off"):
            load(tmp_path / f"{length}.tflite")


def test_lists_that_repeat_one_table_are_refused(tmp_path):
    """A flatbuffer may point at a table many times, so a small file could stand for a billion tensors."""
    b = Builder()
    for _ in range(1000):
        b.subgraph("empty")
    for _ in range(1000):
        b.tensor()
    content = bytearray(tflite.write(b.model("t0")))
    root = Table(memoryview(bytes(content)))
    graphs, place = root.tables(ModelSlot.SUBGRAPHS), root.place(ModelSlot.SUBGRAPHS)
    assert len(graphs[0].tables(GraphSlot.TENSORS)) == 1000
    start = place + struct.unpack_from("<I", content, place)[0] + 4
    for pointer in range(start, start + 4 * len(graphs), 4):
        struct.pack_into("<I", content, pointer, graphs[0].start - pointer)
    (tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(InputError, match="more than it has room for"):
        load(tmp_path / "m.tflite")


def varied():
    """A file that is nearly all structure, so that most changes land on some of it."""
    rng, b = np.random.default_rng(0), Builder()
    inner = b.subgraph("inner")
    inner.outputs = [inner.op("NEG", inner.input("v", [1, 4]))]
    x = b.input("x", [1, 4, 4, 2], "int8", (0.1, 3))
    y = b.op("CONV_2D", x, b.constant(np.ones((2, 1, 1, 2), np.int8), q=([0.1, 0.2], 0, 0)), None, padding="SAME")
    y = b.op(
        "RESIZE_BILINEAR", b.op("PAD", b.op("MAX_POOL_2D", y, filter_width=2, filter_height=2), [[0, 1]] * 4), [2, 2]
    )
    y = b.op("RESHAPE", b.op("DEQUANTIZE", y, dtype="float32"), [-1, 8])
    sparse = b.constant(
        np.float32(rng.random((4, 8)) < 0.2), sparsity=Sparsity((0, 1, 2), (False, True, False), ((1, 2),))
    )
    y = b.op("FULLY_CONNECTED", y, b.op("DENSIFY", sparse), None)
    options = {"name": "a", "composite_attributes": {"k": [1, 2]}}
    b.op("STABLEHLO_COMPOSITE", y, subgraphs={"decomposition": inner}, options=options)
    return tflite.write(b.model(signatures={"main": b}))


def use(path):
    """Gives how far the file got: 0 refused, 1 opened, 2 ran."""
    stage = 0
    try:
        model, stage = load(path), 1
        tflite.expose(model, list(model.graph.tensors)[:1])
        plan = Plan(model)
        if all(plan.step(graph, node).op for graph in model.graphs for node in graph.nodes):
            Execution(plan, {"x": np.ones((1, 4, 4, 2), np.int8)}).run()
            return 2
    except ModeldbgError:
        pass
    return stage


def refuse(*_):
    raise InputError("starting a runtime for each mutant would take too long")


def test_seeded_mutants(tmp_path, monkeypatch, count=600):
    monkeypatch.setenv("MODELDBG_MAX_TENSOR_BYTES", str(1 << 22))
    monkeypatch.setenv("MODELDBG_MAX_ITERATIONS", "50")
    monkeypatch.setattr("modeldbg.runtimes.borrow", refuse)
    rng, content, stages = np.random.default_rng(0), varied(), set()
    tracemalloc.start()
    try:
        for number in range(count):
            mutant = np.frombuffer(content, np.uint8).copy()
            mutant[rng.integers(8, len(mutant), 2)] = rng.choice(
                [0, 1, 2, 8, 127, 128, 255, *rng.integers(0, 256, 3)], 2
            )
            (tmp_path / f"{number}.tflite").write_bytes(mutant)
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            stages.add(use(tmp_path / f"{number}.tflite"))
            assert tracemalloc.get_traced_memory()[1] - before < 1 << 27, number
    finally:
        tracemalloc.stop()
    assert stages == {0, 1, 2}


@pytest.mark.parametrize(("dtype", "q", "weight_scale"), [("int8", (0.0, 0), 0.1), ("float32", None, 0.0)])
def test_a_scale_of_zero_stops_the_run(dtype, q, weight_scale, tmp_path):
    b = Builder()
    b.op("FULLY_CONNECTED", b.input("x", [1, 2], dtype, q), b.constant(np.int8([[1, 2]]), q=(weight_scale, 0)), None)
    with pytest.raises(ModeldbgError, match=r"node 0 FULLY_CONNECTED.*a scale of zero"):
        Execution(Plan(b.load(tmp_path / "m.tflite")), {"x": np.ones((1, 2), dtype)}).run()
