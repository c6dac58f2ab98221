"""The files that a runtime loads: the model itself, an exposed copy, or a cut."""

import shutil
import tempfile
import weakref
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeldbg.formats import format_named
from modeldbg.graph import Array, Graph, Model, Node, Value
from modeldbg.graph.structure import read_from_outside
from modeldbg.runtimes.failures import temporary_space
from modeldbg.runtimes.memory import check_declared


class Scratch:
    """A folder that goes when the last thing that needs it does."""

    def __init__(self, parent: Path) -> None:
        with temporary_space():
            self.path = Path(tempfile.mkdtemp(dir=parent))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True).atexit = False

    def write(self, name: str, pieces: Iterable[bytes | memoryview]) -> Path:
        with temporary_space(), (self.path / name).open("wb") as file:
            file.writelines(pieces)
        return self.path / name


class Staged:
    """A model with some tensors exposed, and its description for the worker."""

    def __init__(
        self,
        parent: Path,
        model: Model,
        extra: Sequence[str],
        options: Mapping[str, Any],
        finds_weights: bool,
        maps_weights: bool,
    ) -> None:
        """`finds_weights` if the runtime reads `Spec.external`; `maps_weights` if that may name the model itself."""
        check_declared(model)
        self.model, self.keys = model, (*model.graph.outputs, *extra)
        self.stateful = any(_has_state(graph) for graph in model.graphs)
        file_format = format_named(model.format)
        external = _external_files(model)
        path = model.path.parent if model.path.name == "graph.nnef" else model.path
        folder = model.path.absolute().parent
        beside = {} if finds_weights else external
        # Runtimes refuse weights behind links, as in a Hugging Face cache, and OpenVINO tells a format by its suffix.
        linked = any((path.parent / location).is_symlink() for location in beside)
        # Their bindings take only paths that are valid Unicode.
        legible = str(path.absolute()).isprintable()
        if extra or linked or not legible or (model.format != "nnef" and path.suffix != file_format.SUFFIX):
            self._scratch = Scratch(parent)
            pieces, real = list(file_format.expose(model, extra)), model.path.resolve()
            # The untouched run gets the weights as the file has them.
            if extra and maps_weights and model.format == "onnx" and not external and str(real).isprintable():
                from modeldbg.formats.onnx.outline import referring_to_file

                if outline := referring_to_file(model):
                    pieces[0], folder, external = outline, real.parent, {real.name: real}
            path = self._scratch.write(f"model{file_format.SUFFIX}", pieces)
            for location, real in beside.items():
                _link(real, self._scratch.path / location)
        signature = model.signature
        self.spec = {
            "path": str(path.absolute()),
            "format": model.format,
            "inputs": _ports(model.graph, model.graph.inputs, signature.inputs if signature else {}),
            "outputs": _ports(model.graph, self.keys, signature.outputs if signature else {}),
            "options": dict(options),
            "folder": str(folder),
            "external": {location: str(real) for location, real in external.items()},
            "graph": model.entry,
            "signature": signature and signature.name,
        }


def _external_files(model: Model) -> dict[str, Path]:
    """Where each weights file really is. No runtime is left to open one that our reader would refuse."""
    for location in model.metadata.get("unusable_files", ()):
        from modeldbg.formats.onnx.external import ExternalData

        ExternalData(model.path).find(location)  # raises the error that says why
    return {name: (model.path.parent / name).resolve() for name in model.metadata.get("external_files", ())}


def _has_state(graph: Graph) -> bool:
    changing = any(node.family in ("state", "random") for node in graph.nodes)
    return changing or any(tensor.variable for tensor in graph.tensors.values())


def _ports(graph: Graph, keys: Sequence[str], arguments: Mapping[str, str]) -> list[tuple[Any, ...]]:
    named = {key: name for name, key in arguments.items()}
    tensors = (graph.tensors[key] for key in keys)
    return [(t.name, t.index, None if t.dtype is None else t.dtype.name, named.get(t.key)) for t in tensors]


def _link(real: Path, place: Path) -> None:
    with temporary_space():
        place.parent.mkdir(parents=True, exist_ok=True)
        try:
            place.hardlink_to(real)
        except OSError:  # on another disk, or another user's
            shutil.copyfile(real, place)


def cut_model(
    parent: Path, model: Model, graph: Graph, nodes: Sequence[Node], given: Mapping[str, Value], outputs: Sequence[str]
) -> Model:
    """`nodes` as a model of their own, whose file lasts as long as the result does."""
    file_format, scratch = format_named(model.format), Scratch(parent)
    examples = {key: given[key] for key in read_from_outside(nodes) if key in given}
    # Weights must stay weights, unpacked or edited: runtimes choose other kernels, or none, if they are inputs.
    weights = {
        key: replace(graph.tensors[key], load=value.view, dtype=value.dtype, shape=value.shape, details={})
        for key, value in examples.items()
        if hasattr(value, "dtype") and _is_weight(graph, key, value)
    }
    frozen = replace(graph, tensors=ChainMap(weights, graph.tensors)) if weights else graph  # type: ignore[arg-type]
    content = file_format.cut(model, frozen, nodes, outputs, examples)
    cut = file_format.read(scratch.write(f"cut{file_format.SUFFIX}", [content]))
    weakref.finalize(cut, lambda scratch: None, scratch).atexit = False
    return cut


def _is_weight(graph: Graph, key: str, value: Array) -> bool:
    """Whether a value replaces a stored tensor, or is one that a few nodes have unpacked."""
    tensor = graph.tensors[key]
    if tensor.constant or tensor.variable:
        return not tensor.variable and value is not tensor.data
    for _ in range(4):
        node = graph.producer.get(key)
        # An ONNX runtime takes DequantizeLinear's output as it would any input.
        if node is None or node.op not in ("DEQUANTIZE", "DENSIFY", "Constant"):
            break
        if all(graph.tensors[read].constant for read in node.reads):
            return True
        key = node.reads[0]
    return False
