"""Every tensor of one run, and its file."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from modeldbg.files import PathLike, user_path, writing
from modeldbg.graph import Array, Graph, Model, Quantisation, Tensor, Value
from modeldbg.tensors.npz import FORMAT_VERSION, Facts, read_npz, write_npz
from modeldbg.tensors.records.base import reading
from modeldbg.text import count, listing, shorten

# A zip comment holds 64 KB, so long lists are cut to these lengths.
_MOST_LINES, _MOST_NUMBERS = 40, 1000


class Trace(Mapping[str, Value]):
    """A mapping from tensor name to the array as stored: raw integers, if it is quantised.

    `borrowed` has the indices of nodes that an outside runtime ran for our interpreter.
    """

    def __init__(
        self,
        model: Model,
        values: Mapping[str, Value],
        runtime: str,
        borrowed: Iterable[int] = (),
        preparation: Iterable[str] = (),
        sources: Iterable[Path] = (),
    ) -> None:
        self.model, self.runtime = model, runtime
        self.borrowed, self.preparation = tuple(borrowed), tuple(preparation)
        self._values, self.sources = values, tuple(sources)

    def __getitem__(self, name: str) -> Value:
        return self._values[self._key(name)]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Trace of {self.model.name} on {self.runtime}: {count(len(self), 'tensor')}>"

    @property
    def inputs(self) -> dict[str, Value]:
        return {key: self[key] for key in self.model.graph.inputs if key in self}

    @property
    def outputs(self) -> dict[str, Value]:
        return {key: self[key] for key in self.model.graph.outputs if key in self}

    def real(self, name: str) -> Array:
        """A tensor as real numbers: dequantised, if it is quantised."""
        return self.model.graph.tensors[self._key(name)].real(self[name])

    def save(self, path: PathLike) -> None:
        """Write a plain .npz, but never over the model or the files that its inputs came from."""
        header = {
            "format_version": FORMAT_VERSION,
            "model": self.model.name,
            "format": self.model.format,
            "runtime": self.runtime,
            "borrowed": [int(getattr(node, "index", node)) for node in self.borrowed[:_MOST_NUMBERS]],
            "preparation": [shorten(line, 200) for line in self.preparation[:_MOST_LINES]],
        }
        with writing(path, [*self.model.files, *self.sources]) as file:
            write_npz(file, self, header, {key: _facts(self.model.graph, key) for key in self})

    def _key(self, name: str) -> str:
        if name in self._values:
            return name
        signature = self.model.signature
        key = {**signature.inputs, **signature.outputs}.get(name) if signature else None
        if key is not None and key in self._values:
            return key
        from difflib import get_close_matches

        close = listing([repr(shorten(other)) for other in get_close_matches(str(name), list(self))])
        raise KeyError(f"This trace has no tensor {name!r}." + (f" The closest names are {close}." if close else ""))


def _facts(graph: Graph, key: str) -> Facts:
    roles = (("input", graph.inputs), ("output", graph.outputs))
    facts: dict[str, Any] = {role: keys.index(key) for role, keys in roles if key in keys}
    found = graph.tensors[key].quantisation if key in graph.tensors else None
    if found and not found.block_size and found.scale.size <= _MOST_NUMBERS:
        facts["quantisation"] = [found.scale.tolist(), found.zero_point.tolist(), found.axis]
    return facts


def load_trace(path: PathLike, model: Model | None = None) -> Trace:
    """Read a saved trace. Without `model`, it knows its inputs, outputs and scales, but has no nodes."""
    file = user_path(path)
    with reading(file):
        values, header, facts = read_npz(file)
        model = model or Model(header.get("format", "onnx"), Path(header.get("model", file)), (_outline(facts),))
        runtime = header.get("runtime", file.name)
        return Trace(model, values, runtime, header.get("borrowed", ()), header.get("preparation", ()))


def _outline(facts: Mapping[str, Facts]) -> Graph:
    scales = {key: Quantisation.of(*known["quantisation"]) for key, known in facts.items() if "quantisation" in known}
    tensors = {key: Tensor(key, key, index, quantisation=scales.get(key)) for index, key in enumerate(facts)}
    inputs, outputs = (
        tuple(key for _, key in sorted((known[role], key) for key, known in facts.items() if role in known))
        for role in ("input", "output")
    )
    return Graph(0, "", (), tensors, inputs, outputs)
