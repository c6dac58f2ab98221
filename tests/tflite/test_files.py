"""Reading, exposing and cutting files."""

from dataclasses import replace

import flatbuffers
import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from modeldbg.formats import load, tflite
from modeldbg.formats.tflite.sparse import Sparsity
from modeldbg.graph import Quantisation
from tests.builders.tflite import Builder
from tests.conftest import ROOT
from tests.tflite.oracle import LiteRT, assert_same, ours, random_values

X = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)
SAMPLES = sorted((ROOT / "sample_models").glob("*.tflite"))


def small():
    b = Builder()
    y = b.op("FULLY_CONNECTED", b.input("x", [2, 4]), b.constant(WEIGHTS, "w"), None, name="y", shape=[2, 3])
    b.op("NEG", b.op("RELU", y, name="r", shape=[2, 3]), name="z", shape=[2, 3])
    return b


def rewritten(path, edit, builder=None):
    """Save a model after `edit` has changed it through the schema's object API. What `edit` gives is appended."""
    root = schema.ModelT.InitFromPackedBuf(tflite.write((builder or small()).model()))
    tail = edit(root)
    packer = flatbuffers.Builder()
    packer.Finish(root.Pack(packer), b"TFL3")
    path.write_bytes(bytes(packer.Output()).ljust(4096, b"\0") + tail if isinstance(tail, bytes) else packer.Output())
    return path


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_the_reader_agrees_with_the_generated_schema(path):
    model, root = load(path), schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for graph, stored in zip(model.graphs, root.subgraphs, strict=True):
        for node, operator in zip(graph.nodes, stored.operators, strict=True):
            assert [graph.tensors[key].index if key else -1 for key in node.inputs] == list(operator.inputs)
            code = root.operatorCodes[operator.opcodeIndex].builtinCode
            assert getattr(schema.BuiltinOperator, "CUSTOM" if node.domain else node.op) == code
        for tensor, record in zip(graph.tensors.values(), stored.tensors, strict=True):
            assert tensor.name == record.name.decode()
            if tensor.constant and tensor.data.size:
                assert tensor.data.tobytes() == root.buffers[record.buffer].data.tobytes()
            if tensor.quantisation:
                assert_same(tensor.quantisation.scale, record.quantization.scale, tolerance=0)


def test_a_file_with_only_the_old_op_codes(tmp_path):
    def edit(root):
        for code in root.operatorCodes:
            code.builtinCode = 0

    model = load(rewritten(tmp_path / "m.lite", edit))
    assert [node.op for node in model.graph.nodes] == ["FULLY_CONNECTED", "RELU", "NEG"]


def test_missing_and_repeated_names_get_their_index(tmp_path):
    def edit(root):
        for tensor, name in zip(root.subgraphs[0].tensors, ["a", None, "a", b"\xff", "z"], strict=True):
            tensor.name = name

    model = load(rewritten(tmp_path / "m.tflite", edit))
    assert list(model.graph.tensors) == ["a#0", "#1", "a#2", "\ufffd", "z"]
    assert_same(ours(model, {"a#0": X})["a#2"], X @ WEIGHTS.T)


def test_weights_stored_after_the_flatbuffer(tmp_path):
    def edit(root):
        root.buffers[1] = schema.BufferT(offset=4096, size=WEIGHTS.nbytes)
        return WEIGHTS.tobytes()

    model = load(rewritten(tmp_path / "m.tflite", edit))
    assert_same(model.graph.tensors["w"].data, WEIGHTS)
    assert_same(LiteRT(model, ["y"])({"x": X})["y"], X @ WEIGHTS.T)


def test_weights_are_a_view_of_the_file(tmp_path):
    weights = small().load(tmp_path / "m.tflite").graph.tensors["w"]
    assert "data" not in vars(weights)
    assert not weights.data.flags.owndata and not weights.data.flags.writeable


def test_a_quantised_axis_out_of_range_is_noted_and_repaired(tmp_path):
    b = Builder()
    b.op("DEQUANTIZE", b.constant(np.int8([1, 2, 3]), "c", q=([1, 2, 3], 0, 3)), dtype="float32", name="y")
    model = b.load(tmp_path / "m.tflite")
    assert model.graph.tensors["c"].details["quantized_dimension"] == 3
    assert ours(model, {})["y"].tolist() == [1, 4, 9]


@pytest.mark.parametrize(
    "sparsity",
    [
        Sparsity((0, 1), (False, True)),
        Sparsity((0, 1), (True, True)),
        Sparsity((0, 1, 2), (False, True, False), ((1, 4),)),
        Sparsity((0, 1, 2, 3), (False, True, False, False), ((0, 2), (1, 2))),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_sparse_constants(sparsity, dtype, tmp_path):
    rng, b = np.random.default_rng(0), Builder()
    dense = random_values(rng, (6, 8), dtype) * (rng.random((6, 8)) < 0.2)
    y = b.op("DENSIFY", b.constant(dense, sparsity=sparsity))
    model = b.load(tmp_path / "m.tflite")
    assert_same(LiteRT(model)({})[y], dense, tolerance=0)
    assert_same(ours(model, {})[y], dense, tolerance=0)


def test_int4_weights_in_blocks(tmp_path):
    rng, b = np.random.default_rng(0), Builder()
    values, scales = rng.integers(-8, 8, (4, 64)), rng.integers(1, 9, (4, 2)).astype(np.float32) / 16
    blocks = Quantisation(scales, np.zeros((4, 2), np.int64), 1, 32)
    weights = b.constant(values.astype(ml_dtypes.int4), "w", q=blocks)
    y = b.op("FULLY_CONNECTED", b.input("x", [2, 64]), weights, None, shape=[2, 4], asymmetric_quantize_inputs=True)
    model, inputs = b.load(tmp_path / "m.tflite"), {"x": random_values(rng, (2, 64), "float32")}
    stored = model.graph.tensors["w"]
    assert_same(stored.real(stored.data), np.float32(values * scales.repeat(32, 1)), tolerance=0)
    assert_same(ours(model, inputs)[y], LiteRT(model, kernels="xnnpack")(inputs)[y], tolerance=2e-2)


def test_exposing_adds_outputs_after_the_models_own(tmp_path):
    model = small().load(tmp_path / "m.tflite")
    for source in (model, small().model()):  # read from a file, and built from records
        (tmp_path / "exposed.tflite").write_bytes(b"".join(tflite.expose(source, ["r", "y"])))
        assert load(tmp_path / "exposed.tflite").graph.outputs == ("z", "r", "y")
        assert_same(LiteRT(source, ["r", "y"])({"x": X})["y"], X @ WEIGHTS.T)


@pytest.mark.parametrize("path", [path for path in SAMPLES if "int8" in path.stem], ids=lambda path: path.stem)
def test_any_run_of_nodes_can_be_cut_out(path, tmp_path):
    rng, model = np.random.default_rng(0), load(path)
    graph = model.graph
    values = {key: random_values(rng, graph.tensors[key].shape, graph.tensors[key].dtype) for key in graph.inputs}
    values |= ours(model, values)
    for start in range(len(graph.nodes)):
        nodes, piece = graph.nodes[start : start + rng.integers(1, 4)], tmp_path / f"{start}.tflite"
        piece.write_bytes(tflite.cut(model, graph, nodes, nodes[-1].writes, values))
        part = load(piece)
        assert [node.attributes for node in part.graph.nodes] == [node.attributes for node in nodes]
        for key, value in LiteRT(part)({key: values[key] for key in part.graph.inputs}).items():
            assert_same(value, values[key])


def test_a_cut_honours_edits_and_brings_its_subgraphs(tmp_path):
    b = Builder()
    unused, inner = b.subgraph("unused"), b.subgraph("inner")
    unused.outputs, inner.outputs = [unused.input("v", [2, 4])], [inner.op("NEG", inner.input("v", [2, 4]))]
    total = b.op("ADD", b.input("x", [2, 4]), "x")
    y = b.op("STABLEHLO_COMPOSITE", total, subgraphs={"decomposition": inner}, options={"name": "a.b"})
    model = b.load(tmp_path / "m.tflite")
    add, call = model.graph.nodes
    nodes = [replace(add, attributes={"fused_activation_function": "RELU"}), call]
    (tmp_path / "cut.tflite").write_bytes(tflite.cut(model, model.graph, nodes, [y], {total: X}))
    part = load(tmp_path / "cut.tflite")
    assert [graph.name for graph in part.graphs] == ["main", "inner"]
    assert_same(ours(part, {"x": X})[y], -np.maximum(2 * X, 0))
