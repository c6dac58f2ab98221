"""Finding the tensor that a record's name stands for."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from modeldbg.graph import Model
from modeldbg.tensors.records import Record
from modeldbg.tensors.records.armnn import OWN_LAYERS

_POSITION = re.compile(r"(input|output)s?(?:[ _]?tensor)?[ _\[]*(\d+)\]?", re.IGNORECASE)
_SERVED = re.compile(r"serving_default_(.+):0")
_TRTEXEC_LONGEST = 150


def squashed(name: str) -> str:
    """What is left of a name however a tool has sanitised it."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


# Each forgets more of a name than the last.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda name: re.sub(r"\W", "_", name),
    squashed,
    lambda name: squashed(name).replace("_", ""),
)


class Names:
    """The names by which a model's tensors may be known, from the surest to the loosest."""

    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, model.graph

    def find(self, record: Record) -> str | None:
        if record.name in self.graph.tensors:
            return record.name
        if record.layer:
            return self._of_layer(record)
        return self._named(record.name) or self._named(record.name.removesuffix("_native"))

    def by_position(self, record: Record) -> str | None:
        """The tensor that a name such as output_1 or #17 points at."""
        if re.fullmatch(r"#\d+", record.name):
            return self._by_index.get(int(record.name[1:]))
        found = _POSITION.fullmatch(record.place or record.name.removesuffix("_native"))
        if not found:
            return None
        keys = self.graph.inputs if found[1].lower() == "input" else self.graph.outputs
        return keys[int(found[2])] if int(found[2]) < len(keys) else None

    def is_extra(self, record: Record) -> bool:
        """Whether it is one of Arm NN's own layers, which no tensor of the model stands for."""
        if record.name.startswith(OWN_LAYERS):
            return True
        return record.layer is not None and not record.layer[2] and self._fused(record.layer[1])

    def _named(self, name: str) -> str | None:
        if name in self._aliases:
            return self._aliases[name]
        if len(name) == _TRTEXEC_LONGEST:
            cut = [key for key in self.graph.tensors if squashed(key).startswith(squashed(name))]
            return cut[0] if len(cut) == 1 else None
        found = (table.get(spell(name)) for table, spell in zip(self._loose, _SPELLINGS, strict=True))
        return next(filter(None, found), None)

    def _of_layer(self, record: Record) -> str | None:
        assert record.layer is not None
        graph, index, _ = record.layer
        if self.model.format != "tflite" or graph != self.model.entry or index >= len(self.graph.nodes):
            return None
        outputs = self.graph.nodes[index].outputs
        return outputs[record.slot] if record.slot < len(outputs) and not self.is_extra(record) else None

    def _fused(self, index: int) -> bool:
        attributes = self.graph.nodes[index].attributes if index < len(self.graph.nodes) else {}
        return attributes.get("fused_activation_function", "NONE") != "NONE"

    def _other_names(self) -> Iterator[tuple[str, str]]:
        if self.model.signature:
            yield from (*self.model.signature.inputs.items(), *self.model.signature.outputs.items())
        for node in (node for node in self.graph.nodes if node.name):
            yield from ((f"{node.name}:{slot}" if slot else node.name, key) for slot, key in enumerate(node.writes))
        yield from ((key[:-2], key) for key in self.graph.tensors if key.endswith(":0"))
        # A converter drops the signature, but its argument names live on inside those of the inputs.
        yield from ((found[1], key) for key in self.graph.inputs if (found := _SERVED.fullmatch(key)))
        yield from ((f"{key}:0", key) for key in (*self.graph.inputs, *self.graph.outputs))

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return _unique(self._other_names())

    @cached_property
    def _loose(self) -> list[dict[str, str]]:
        live = [(key, key) for key, tensor in self.graph.tensors.items() if not tensor.constant]
        return [
            _unique((spell(name), key) for name, key in self._aliases.items())
            | _unique((spell(name), key) for name, key in live)
            for spell in _SPELLINGS
        ]

    @cached_property
    def _by_index(self) -> dict[int, str]:
        return {tensor.index: key for key, tensor in self.graph.tensors.items()}


def _unique(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each name with its key, leaving out names that could mean two tensors."""
    found: dict[str, set[str]] = {}
    for name, key in pairs:
        found.setdefault(name, set()).add(key)
    return {name: keys.pop() for name, keys in found.items() if name and len(keys) == 1}
