"""Opening a model."""

from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from modeldbg import formats, graph
from modeldbg.api.shown import Shown, recast
from modeldbg.errors import InputError
from modeldbg.files import PathLike
from modeldbg.text import count

if TYPE_CHECKING:
    from modeldbg.interpreter import Plan

ModelLike: TypeAlias = graph.Model | PathLike


class Model(graph.Model, Shown):
    """A model as its file stores it. `graph.nodes` and `graph.tensors` describe it; a notebook shows its graph."""

    @cached_property
    def plan(self) -> "Plan":
        """Its nodes bound to our kernels, shared by all its runs."""
        from modeldbg.interpreter import Plan

        return Plan(self)

    def __repr__(self) -> str:
        return f"<{self.format} model {self.name!r}: {count(len(self.graph.nodes), 'node')}>"


def load(path: PathLike, signature: str | None = None) -> Model:
    """Open a TFLite or ONNX file, or an NNEF folder or archive. `signature` picks a TFLite entry point."""
    return recast(formats.load(path, signature), Model)


def as_model(model: ModelLike, signature: str | None = None) -> graph.Model:
    """What every public function does with its first argument."""
    if isinstance(model, graph.Model):
        return model if signature is None else load(model.path, signature)
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise InputError(f"Expected a model or the path of one, but got a {type(model).__name__}.")
    return load(model, signature)


def plan_of(model: graph.Model) -> "Plan":
    return (model if isinstance(model, Model) else recast(model, Model)).plan
