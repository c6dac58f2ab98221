"""One subpackage for each file format: read it, bind its ops to kernels, and write an exposed or cut copy."""

from dataclasses import replace
from importlib import import_module
from typing import cast

from modeldbg.errors import InputError
from modeldbg.files import PathLike, user_path
from modeldbg.formats.base import Format
from modeldbg.formats.detect import detect
from modeldbg.graph import Model
from modeldbg.text import listing

_USUAL_RUNTIMES = {"tflite": "litert", "onnx": "onnxruntime", "nnef": "tract"}


def format_named(name: str) -> Format:
    """Imported on first use: each format's library takes a noticeable time to load."""
    return cast(Format, import_module(f"modeldbg.formats.{name}"))


def usual_runtime(model: Model | PathLike) -> str:
    return _USUAL_RUNTIMES[model.format if isinstance(model, Model) else detect(user_path(model))]


def load(path: PathLike, signature: str | None = None) -> Model:
    """Read a model, telling its format by content. `signature` picks a TFLite entry point."""
    file = user_path(path)
    model = format_named(detect(file)).read(file)
    try:
        for graph in model.graphs:
            _ = graph.order
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if signature is None:
        return model
    for candidate in model.signatures:
        if candidate.name == signature:
            return replace(model, entry=candidate.graph)
    names = listing([repr(candidate.name) for candidate in model.signatures]) or "none, so leave it out"
    raise InputError(f"{file} has no signature {signature!r}. It has {names}.")
