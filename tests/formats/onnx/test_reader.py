import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from modeldbg.errors import InputError, ModeldbgError
from modeldbg.formats import load
from tests.builders.onnx import Builder
from tests.formats.onnx.running import assert_agrees, run

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)
X = np.ones((2, 3), np.float32)


def product():
    net = Builder(opset=13, ir_version=8)
    net.op("MatMul", net.input("x", ["batch", 3]), net.constant(WEIGHTS, "w"), outputs="y")
    return net


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def with_external(path, location, shape=WEIGHTS.shape, offset=0):
    model = product().model()
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value=location)
    weights.external_data.add(key="offset", value=str(offset))
    model.graph.initializer[0].CopyFrom(weights)
    path.parent.mkdir(parents=True, exist_ok=True)
    return saved(model, path)


def test_inputs_constants_dims_and_metadata(tmp_path):
    net = product()
    net.input("w", [3, 4])
    net.input("odd", [-1, "?", 0])
    model = load(net.save(tmp_path / "m.onnx"))
    tensors = model.graph.tensors
    assert model.graph.inputs == ("x", "odd")
    assert (tensors["x"].shape, tensors["odd"].shape) == (("batch", 3), (None, None, 0))
    assert np.array_equal(tensors["w"].data, WEIGHTS)
    assert (model.metadata["ir_version"], model.metadata["opsets"]) == (8, {"": 13})
    assert (model.graph.nodes[0].family, model.graph.nodes[0].version) == ("matmul", 13)


def test_nodes_out_of_order_keep_their_places_and_run(tmp_path):
    net = product()
    net.op("Neg", "y", outputs="z")
    model = net.model()
    model.graph.node.reverse()
    path = saved(model, tmp_path / "m.onnx")
    assert [node.op for node in load(path).graph.nodes] == ["Neg", "MatMul"]
    assert np.array_equal(run(path, {"x": X})["z"], -X @ WEIGHTS)


def test_sparse_weights(tmp_path):
    model = product().model()
    del model.graph.initializer[:]
    values, places = (
        numpy_helper.from_array(np.float32([5, 7]), "w"),
        numpy_helper.from_array(np.int64([[0, 1], [2, 3]])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [3, 4]))
    assert run(saved(model, tmp_path / "m.onnx"), {"x": X})["y"].tolist() == [[0, 5, 0, 7]] * 2


@pytest.mark.parametrize("offset", [0, 3])
def test_external_data(tmp_path, offset):
    path = with_external(tmp_path / "m.onnx", "weights/w.bin", offset=offset)
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/w.bin").write_bytes(bytes(offset) + WEIGHTS.tobytes())
    assert_agrees(path, {"x": X})
    assert load(path).metadata["external_files"] == ["weights/w.bin"]


def test_external_packed_weights_and_constant_nodes(tmp_path):
    net = Builder(opset=21)
    packed = np.array([-8, 7, 3], helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    net.op("Add", net.op("DequantizeLinear", packed, np.float32(0.5)), net.op("Constant", value=X), outputs="y")
    path = net.save(tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    assert run(path, {})["y"].tolist() == [[-3, 4.5, 2.5]] * 2


def test_a_hugging_face_cache_is_followed(tmp_path):
    blob = with_external(tmp_path / "blobs/aaaa", "model.onnx_data")
    (tmp_path / "blobs/bbbb").write_bytes(WEIGHTS.tobytes())
    folder = tmp_path / "snapshots/main/onnx"
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to(os.path.relpath(blob, folder))
    (folder / "model.onnx_data").symlink_to("../../../blobs/bbbb")
    assert np.array_equal(load(folder / "model.onnx").graph.tensors["w"].data, WEIGHTS)


@pytest.mark.parametrize("location", ["../private.bin", "{root}/private.bin", "link.bin", "up/private.bin"])
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    (tmp_path / "private.bin").write_bytes(WEIGHTS.tobytes())
    path = with_external(tmp_path / "model/m.onnx", location.format(root=tmp_path))
    (path.parent / "link.bin").symlink_to(tmp_path / "private.bin")
    (path.parent / "up").symlink_to(tmp_path)
    model = load(path)
    assert model.metadata["external_files"] == []
    with pytest.raises(InputError, match="outside the model's folder"):
        _ = model.graph.tensors["w"].data


def test_a_missing_or_short_data_file_opens_and_is_named_when_needed(tmp_path):
    path = with_external(tmp_path / "m.onnx", "w.bin")
    weights = load(path).graph.tensors["w"]
    assert weights.shape == (3, 4)
    with pytest.raises(InputError, match=r"'w\.bin', which is missing"):
        _ = weights.data
    (tmp_path / "w.bin").write_bytes(bytes(20))
    with pytest.raises(InputError, match=r"w\.bin has 20 bytes, but tensor 'w' needs 48"):
        _ = weights.data


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_2_gb_of_external_weights_open_in_under_300_mb(tmp_path):
    path = with_external(tmp_path / "m.onnx", "w.bin", shape=(2**15, 2**14))
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(2**31)
    script = (
        "import sys; from modeldbg.formats import load; w = load(sys.argv[1]).graph.tensors['w'].data\n"
        "print(w.nbytes, w[-1, -1], *[line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line])"
    )
    size, last, peak_kb = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert (int(size), float(last)) == (2**31, 0)
    assert int(peak_kb) < 300_000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.node[0].input.append("ghost"), "node 0 MatMul needs tensor 'ghost'"),
        (lambda graph: graph.output.add(name="ghost"), "needs tensor 'ghost'"),
        (lambda graph: graph.node.add(op_type="Neg", input=["x"], output=["y"]), "'y' is defined twice"),
        (lambda graph: graph.node[0].input.append("y"), "cycle"),
        (lambda graph: setattr(graph.initializer[0], "data_type", 99), "data type 99"),
        (lambda graph: setattr(graph.initializer[0], "raw_data", b"1234"), "tensor 'w' is damaged"),
    ],
)
def test_a_malformed_graph_is_named(tmp_path, damage, message):
    model = product().model()
    damage(model.graph)
    with pytest.raises(InputError, match=rf"m\.onnx.*{message}"):
        _ = load(saved(model, tmp_path / "m.onnx")).graph.tensors["w"].data


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    whole = product().model().SerializeToString()
    for length in range(1, len(whole)):
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"m\.onnx"):
            load(tmp_path / "m.onnx")


def quantised():
    net = Builder(opset=21)
    first, second = (np.float32(0.5), np.int8(3)), (net.op("Constant", value=np.array(0.25, np.float32)), np.int8(-1))
    stored = net.op(
        "Transpose",
        net.op("QuantizeLinear", net.input("x", [1, 2, 4, 4]), *first, outputs="q"),
        perm=[0, 1, 3, 2],
        outputs="moved",
    )
    weights, bias = net.constant(np.ones((3, 2, 1, 1), np.int8), "w"), net.constant(np.ones(3, np.int32), "b")
    conv = net.op(
        "QLinearConv", stored, *first, weights, np.float32([1, 2, 4]), np.int8([0, 0, 0]), *second, bias, outputs="conv"
    )
    net.op("Shape", conv, outputs="shape")
    table = net.op("Gather", net.constant(np.ones((4, 4), np.uint8), "table"), np.int64([1]), outputs="row")
    net.op("DequantizeLinear", table, np.float32(2))
    net.op(
        "DequantizeLinear", net.constant(np.int8([[1, 2, 3]]), "blocks"), np.float32([[1, 10]]), block_size=2, axis=-1
    )
    return net


@settings(max_examples=400)
@given(st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_bytes_give_a_model_or_a_clear_error(tmp_path_factory, changes):
    data = bytearray(quantised().model().SerializeToString())
    for where, value in changes:
        data[int(where * len(data))] = value
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.write_bytes(data)
    try:
        model = load(path)
    except ModeldbgError as error:
        assert "damaged.onnx" in str(error)
    else:
        assert all(isinstance(key, str) for key in model.graph.tensors)


def test_integer_tensors_get_the_scales_of_the_nodes_around_them(tmp_path):
    tensors = load(quantised().save(tmp_path / "m.onnx")).graph.tensors
    found = {key: (q.scale.tolist(), q.zero_point.tolist()) for key, t in tensors.items() if (q := t.quantisation)}
    assert found == {
        **dict.fromkeys(["q", "moved"], ([0.5], [3])),
        **dict.fromkeys(["table", "row"], ([2], [0])),
        "w": ([1, 2, 4], [0, 0, 0]),
        "b": ([0.5, 1, 2], [0, 0, 0]),
        "conv": ([0.25], [-1]),
        "blocks": ([[1, 10]], [[0, 0]]),
    }
    assert (tensors["moved"].dtype, tensors["w"].quantisation.axis) == (np.int8, 0)
    assert tensors["blocks"].real(tensors["blocks"].data).tolist() == [[1, 2, 30]]


def test_10000_nodes_in_a_chain(tmp_path):
    nodes = [helper.make_node("Neg", [f"t{n}"], [f"t{n + 1}"]) for n in range(10_001)]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3])] for name in ("t0", "t10001")]
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", *ends)), tmp_path / "m.onnx")
    assert np.array_equal(run(tmp_path / "m.onnx", {"t0": X})["t10001"], -X)
