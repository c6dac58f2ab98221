"""Telling what kind of thing a user named as the suspect, and starting runtimes."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg import graph, runtimes
from modeldbg.api.model import ModelLike
from modeldbg.errors import InputError, RuntimeFailure
from modeldbg.files import user_path
from modeldbg.formats import usual_runtime
from modeldbg.formats.detect import detect
from modeldbg.interpreter import NodeError
from modeldbg.runtimes import Runtime
from modeldbg.tensors import Inputs

RuntimeLike: TypeAlias = str | Runtime | Callable[..., Any]
Kind: TypeAlias = Literal["runtime", "model", "recorded"]


def suspect_of(model: ModelLike, suspect: Any, runtime: RuntimeLike | None, pins: Any) -> tuple[Kind, Any, Any]:
    """The suspect's kind, the suspect, and the runtime of a second model. Left out, the suspect is a runtime."""
    if suspect is None:
        suspect, runtime = runtime or usual_runtime(model), None
    kind = _kind_of(suspect)
    if kind != "model" and (runtime is not None or pins):
        raise InputError("--runtime and --pin apply to a second model, but the suspect is not one.")
    return kind, suspect, runtime


def _kind_of(suspect: Any) -> Kind:
    """A runtime's name wins over a file or folder of the same name; write ./NAME for that."""
    if isinstance(suspect, Runtime) or callable(suspect):
        return "runtime"
    if isinstance(suspect, str) and (suspect == "modeldbg" or runtimes.is_runtime(suspect)):
        return "runtime"
    if isinstance(suspect, str | os.PathLike):
        path = user_path(suspect)
        if not path.exists():
            names = ", ".join(("modeldbg", *runtimes.NAMES))
            raise InputError(f"{suspect} is neither a file nor a runtime. The runtimes are {names}.")
        return "model" if _is_model(path) else "recorded"
    return "model" if isinstance(suspect, graph.Model) else "recorded"


def _is_model(path: Path) -> bool:
    try:
        return bool(detect(path))
    except InputError:
        # A damaged model should get the error for a model, not that for a recording.
        if (path / "saved_model.pb").is_file():
            return True
        return path.suffix.lower() in (".tflite", ".lite", ".onnx", ".nnef", ".tgz", ".pt", ".pth", ".h5", ".keras")


def open_runtime(runtime: RuntimeLike | None, stack: ExitStack) -> Runtime | None:
    """The outside runtime that is meant, started now and closed with `stack`; None for our own interpreter."""
    if runtime is None or runtime == "modeldbg":
        return None
    return runtime if isinstance(runtime, Runtime) else stack.enter_context(Runtime(runtime))


@contextmanager
def advising(inputs: Inputs) -> Iterator[None]:
    """When a model does not run on inputs that we made up, say so. Overflow and NaN are results, not warnings."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (NodeError, RuntimeFailure) as error:
        if inputs.advice and not getattr(error, "unsupported", False):
            error.args = (f"{str(error).rstrip('.')}. {inputs.advice}",)
        raise
