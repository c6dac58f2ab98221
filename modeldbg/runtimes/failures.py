"""Turning what a runtime said or printed into one error."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from modeldbg.errors import InputError, ModeldbgError, RuntimeFailure
from modeldbg.graph import Model
from modeldbg.runtimes import memory

if TYPE_CHECKING:
    from modeldbg.runtimes.runtime import Runtime

_LONGEST = 900


class MissingRuntime(RuntimeFailure):
    """The runtime is not installed."""


class RunFailure(RuntimeFailure):
    """The runtime refused a model, crashed or hung. `reason` is its own account, without the model's name."""

    def __init__(self, message: str, reason: str = "", crashed: bool = False, unsupported: bool = False) -> None:
        super().__init__(message)
        self.reason, self.crashed = reason, crashed
        self.unsupported = unsupported  # it refused the file itself, whatever the inputs


class Unfed(RunFailure):
    """The runtime's Python binding cannot take the inputs, so whether the model would run is not known."""


@contextmanager
def temporary_space() -> Iterator[None]:
    """Around anything that writes a temporary file."""
    try:
        yield
    except OSError as error:
        raise _full_disk(error.strerror) from error


def _full_disk(reason: str | None) -> InputError:
    where = tempfile.tempdir or "the temporary folder"
    return InputError(f"Cannot write to {where}: {reason}. Free some space, or set TMPDIR.")


def failure(runtime: "Runtime", answer: Mapping[str, Any], model: Model | None) -> ModeldbgError:
    if answer.get("disk"):  # no fault of the runtime's
        return _full_disk(answer["error"])
    reason = _tidied(answer["error"], runtime)
    printed = [line for line in (_tidied(line, runtime) for line in answer.get("log", ())) if line[-60:] not in reason]
    if answer.get("missing") or any("No module named 'numpy'" in line for line in printed):
        where = f" for {runtime.python}" if runtime.python else ""
        install = f" Install it with: {runtime.adapter.INSTALL}" if runtime.adapter.INSTALL else ""
        why = reason if answer.get("missing") else "it has no NumPy"
        return MissingRuntime(f"{runtime.title} is not installed{where} ({why}).{install}")
    if printed:
        reason = _tidied(f"{reason}. It printed: {' '.join(printed)}", runtime)
    doing = f"could not run {model.name}" if model else "failed"
    message = f"{runtime.describe(answer.get('version', ''))} {doing}: {reason}.{memory.advice(reason)}"
    kind = Unfed if answer.get("unfed") else RunFailure
    # LiteRT misses a kernel only once it is given the inputs' shapes.
    if lacking := bool(model and _names_foreign_op(model, reason)):
        message += f" `modeldbg inspect --target {runtime.name}` lists every obstacle, with its remedy."
    return kind(message, reason, bool(answer.get("crashed")), unsupported=lacking or not answer.get("loaded", True))


def _names_foreign_op(model: Model, reason: str) -> bool:
    nodes = (node for graph in model.graphs for node in graph.nodes if node.domain in ("flex", "custom"))
    return any(f"({node.op}) failed to prepare" in reason for node in nodes)


def _tidied(text: str, runtime: "Runtime") -> str:
    """On one line, with each sentence once, and no word of our temporary folder."""
    text = re.sub(re.escape(str(runtime.worker.folder)) + r"[/\\]\w+[/\\]", "", text)
    sentences = (sentence.strip() for sentence in re.split(r"\n|(?<=\.) |(?<=[a-z\d]\.)(?=[A-Z][a-z]+ )", text))
    joined = " ".join(dict.fromkeys(filter(None, sentences))).rstrip(". ")
    return joined if len(joined) <= _LONGEST else f"{joined[: _LONGEST // 2]} … {joined[-_LONGEST // 2 :]}"
