import io
import sys
import tarfile

import numpy as np
import pytest

from modeldbg.errors import InputError
from modeldbg.formats import load
from modeldbg.formats.nnef import cut, expose
from modeldbg.formats.nnef.container import pack
from modeldbg.formats.nnef.dat import read_dat, write_dat
from modeldbg.interpreter import NodeError
from tests.nnef.build import build, run, run_on_tract

nnef = pytest.importorskip("nnef")

X = np.array([[-2, 0.5, 9]], np.float32)
W = np.array([[1, 2, 3]], np.float32)
FRAGMENTS = """
# A comment that mentions a graph, and an extension tract_registry;
fragment capped(x: tensor<scalar>, top: scalar = 6.0) -> (y: tensor<scalar>) { y = min(relu(x), top); }
fragment both(x: tensor<scalar>[]) -> (y: tensor<scalar>, z: tensor<scalar>) { y = capped(x[0]) * x[1]; z = x[0]; }
fragment power(x: tensor<scalar>, n: integer) -> (y: tensor<scalar>) { y = x * power(x, n = n - 1) if n > 1 else x; }
"""


def quantised(name, scale, zero_point=0, bits=8):
    arguments = f"zero_point = {zero_point}, scale = {scale}, bits = {bits}, signed = true, symmetric = false"
    return f'"{name}": zero_point_linear_quantize({arguments});\n'


@pytest.fixture
def folder(tmp_path):
    return build(tmp_path / "model", "u = mul(x, w); v = sub(1.0, u); y = relu(v);", {"x": X}, {"w": W})


@pytest.mark.parametrize(("mode", "inner"), [("w", "."), ("w:gz", "model"), ("w:bz2", "a/b"), ("w:xz", "")])
def test_an_archive_reads_as_its_folder_however_it_was_packed(folder, tmp_path, mode, inner):
    with tarfile.open(tmp_path / "packed", mode) as archive:
        archive.add(folder, inner)
    for path in (tmp_path / "packed", folder, folder / "graph.nnef"):
        assert [node.op for node in load(path).graph.nodes] == ["mul", "sub", "relu"]
        assert run(path, {"x": X})["y"].tolist() == [[3, 0, 0]]


def test_a_graph_saved_on_windows_reads_the_same(folder):
    graph = folder / "graph.nnef"
    graph.write_bytes(graph.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert run(folder, {"x": X})["y"].tolist() == [[3, 0, 0]]


def test_neither_labels_nor_links_reach_outside(folder, tmp_path):
    text = (folder / "graph.nnef").read_text()
    with tarfile.open(tmp_path / "linked.tar", "w") as archive:
        archive.add(folder / "graph.nnef", "graph.nnef")
        link, escape = tarfile.TarInfo("w.dat"), tarfile.TarInfo(str(tmp_path / "escaped"))
        link.type, link.linkname = tarfile.SYMTYPE, str(folder / "w.dat")
        archive.addfile(link)
        archive.addfile(escape, io.BytesIO())
    assert load(tmp_path / "linked.tar").metadata["absent_weights"] == ["w.dat"]
    assert not (tmp_path / "escaped").exists()
    (folder / "graph.nnef").write_text(text.replace("'w'", "'a/../../w'"))
    with pytest.raises(InputError, match="outside its own folder"):
        load(folder)


def test_an_archive_past_the_limit_or_cut_short_is_refused(folder, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).bytes(50_000)
    (tmp_path / "big.tar").write_bytes(pack({"graph.nnef": (folder / "graph.nnef").read_bytes(), "w.dat": noise}))
    (tmp_path / "short.tar").write_bytes((tmp_path / "big.tar").read_bytes()[:20_000])
    with pytest.raises(InputError, match=r"Cannot unpack .*short\.tar"):
        load(tmp_path / "short.tar")
    monkeypatch.setenv("MODELDBG_MAX_ARCHIVE_BYTES", "10000")
    with pytest.raises(InputError, match="MODELDBG_MAX_ARCHIVE_BYTES"):
        load(tmp_path / "big.tar")


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is missing"), (write_dat(W)[:-1], "holds 11 bytes"), (write_dat(W.T), "has shape"), (b"x", "is not an")],
)
def test_bad_weights_are_named_only_when_they_are_needed(folder, content, message):
    (folder / "w.dat").unlink() if content is None else (folder / "w.dat").write_bytes(content)
    assert load(folder).graph.tensors["y"].shape == (1, 3)
    with pytest.raises(NodeError, match=rf"w\.dat of .*model {message}"):
        run(folder, {"x": X})


def test_a_graph_whose_shapes_do_not_fit_still_opens(tmp_path):
    model = load(build(tmp_path, "u = matmul(x, x); y = relu(u); z = relu(x);", {"x": X}))
    assert [model.graph.tensors[key].shape for key in "uyz"] == [None, None, (1, 3)]
    assert model.metadata["invalid"][0].startswith("u = matmul")


@pytest.mark.parametrize(
    ("body", "fragments", "message"),
    [
        ("y = relu(z);", "", "line 6 of the graph: undeclared identifier 'z'"),
        ("y = relu(x);", "extension tract_registry tract_core;", "tract's dialect.*'tract_registry tract_core'"),
        ("y = f(x);", "fragment f(x: tensor<scalar>) -> (y: tensor<scalar>) { y = f(x); }", "calls itself without end"),
    ],
)
def test_a_graph_that_cannot_be_read_says_why(tmp_path, body, fragments, message):
    with pytest.raises(InputError, match=message):
        load(build(tmp_path, body, {"x": X}, fragments=fragments))


def test_a_missing_parser_gets_the_install_command(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "nnef", None)
    with pytest.raises(InputError, match="pip install nnef"):
        load(folder)


def test_a_call_to_a_fragment_is_one_node_and_is_written_flat(tmp_path):
    body = "a = capped(x, top = 4.0); b, c = both([x, 2.0]); d = power(c, n = 3); y = add_n([a, b, d]);"
    path = build(tmp_path / "model", body, {"x": X}, fragments=FRAGMENTS)
    model = load(path)
    assert [node.op for node in model.graph.nodes] == ["capped", "both", "power", "add_n"]
    assert model.graph.tensors["y"].shape == (1, 3)
    (tmp_path / "flat.tar").write_bytes(*expose(model, ["b"]))
    assert load(tmp_path / "flat.tar").graph.outputs == ("y", "b")
    for copy in (path, tmp_path / "flat.tar"):
        assert run(copy, {"x": X})["y"].tolist() == [[-8, 1.625, 745]]


def test_tract_runs_a_cut(folder, tmp_path):
    pytest.importorskip("tract")
    model = load(folder)
    (tmp_path / "cut.nnef.tar").write_bytes(cut(model, model.graph, model.graph.nodes[1:], ["v", "y"], {"u": X.T}))
    assert [y.ravel().tolist() for y in run_on_tract(tmp_path / "cut.nnef.tar", [X.T])] == [[3, 0.5, -8], [3, 0.5, 0]]


def test_an_updated_variable_changes_only_between_runs(tmp_path):
    path, state = build(tmp_path, "s = add(w, x); u = update(w, s); y = mul(w, 1.0);", {"x": X}, {"w": W}), {}
    for turn in range(3):
        np.testing.assert_array_equal(run(path, {"x": X}, state)["y"], W + turn * X)


def test_quantised_tensors_hold_their_integers(tmp_path):
    entries = quantised("x", 0.5, 1) + quantised("w", [[1.0, 0.5, 2.0]]) + quantised("y", 1.0, -1, bits=4)
    x = np.array([[3, 7, 100]], np.int8)
    path = build(tmp_path / "model", "y = mul(x, w);", {"x": x}, {"w": np.int8([[2, 4, 1]])}, quantisation=entries)
    (tmp_path / "copy.tar").write_bytes(*expose(load(path), []))
    for copy in (path, tmp_path / "copy.tar"):
        assert load(copy).graph.tensors["w"].quantisation.axis == 1
        np.testing.assert_array_equal(run(copy, {"x": x})["y"], np.int8([[1, 5, 7]]), strict=True)


def test_a_range_with_no_whole_zero_point_stays_float(tmp_path):
    entries = "".join(f'"{name}": linear_quantize(min = -0.5, max = 2.5, bits = 2);\n' for name in "wy")
    path = build(tmp_path, "y = mul(x, w);", {"x": X}, {"w": np.uint8([[0, 3, 2]])}, quantisation=entries)
    np.testing.assert_allclose(run(path, {"x": X * 0.6})["y"], [[0.5, 0.5, 2.5]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint16", "int64", "bool"])
def test_tensor_files_are_those_of_the_khronos_library(tmp_path, dtype):
    array = (np.arange(30).reshape(2, 3, 5) % 4).astype(dtype)
    with (tmp_path / "t.dat").open("wb") as file:
        nnef.write_tensor(file, array)
    assert write_dat(array) == (tmp_path / "t.dat").read_bytes()
    np.testing.assert_array_equal(read_dat(write_dat(array), "t.dat"), array, strict=True)
