"""Opening a model."""

from dataclasses import fields
from typing import TypeAlias

from modeldbg import formats, graph
from modeldbg.api.shown import Shown
from modeldbg.errors import InputError
from modeldbg.files import PathLike
from modeldbg.text import count

ModelLike: TypeAlias = graph.Model | PathLike


class Model(graph.Model, Shown):
    """A model as its file stores it. `graph.nodes` and `graph.tensors` describe it; in a notebook it shows its graph."""

    def __repr__(self) -> str:
        return f"<{self.format} model {self.name!r}: {count(len(self.graph.nodes), 'node')}>"


def load(path: PathLike, signature: str | None = None) -> Model:
    """Open a TFLite or ONNX file, or an NNEF folder or archive. `signature` picks a TFLite entry point."""
    stored = formats.load(path, signature)
    return Model(**{field.name: getattr(stored, field.name) for field in fields(stored)})


def as_model(model: ModelLike, signature: str | None = None) -> graph.Model:
    """What every public function does with its first argument."""
    if isinstance(model, graph.Model):
        return model if signature is None else load(model.path, signature)
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise InputError(f"Expected a model or the path of one, but got a {type(model).__name__}.")
    return load(model, signature)
