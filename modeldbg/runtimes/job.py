"""One request to a worker: its files, and its answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeldbg.errors import InputError
from modeldbg.graph import Value
from modeldbg.runtimes.adapters.transport import read_values, write_values
from modeldbg.runtimes.failures import failure, temporary_space
from modeldbg.runtimes.staging import Staged
from modeldbg.runtimes.worker import Answer, InProcess, Worker
from modeldbg.text import shorten

if TYPE_CHECKING:
    from modeldbg.runtimes.runtime import Runtime


class Job:
    """A request that the worker has been given."""

    def __init__(self, runtime: "Runtime", worker: Worker | InProcess, path: Path, staged: Staged | None) -> None:
        self._runtime, self._worker, self._path, self._staged = runtime, worker, path, staged
        self._answer: Answer | None = None

    def answer(self) -> Answer:
        if self._answer is None:
            self._answer = self._collect()
        if "error" in self._answer:
            model = self._staged.model if self._staged else None
            raise failure(self._runtime, self._answer, model)
        return self._answer

    def result(self) -> dict[str, Value]:
        """The outputs and exposed tensors, read-only. One that the runtime turns out not to give is left out."""
        return dict(self.answer()["values"])

    def _collect(self) -> Answer:
        answer = self._worker.wait(self._path)
        if "outputs" in answer and self._staged:
            tensors = self._staged.model.graph.tensors
            values = read_values(self._path.with_suffix(".out"), answer.pop("outputs"), _foreign)
            pairs = zip(self._staged.keys, values, strict=True)
            answer["values"] = {k: value for k, value in pairs if value is not None or tensors[k].kind == "optional"}
            self._staged = None
        for suffix in (".json", ".in", ".out"):
            with suppress(OSError):  # Windows keeps a mapped file until the folder goes
                self._path.with_suffix(suffix).unlink()
        return answer


def _foreign(name: str, bits: Any) -> Any:
    from modeldbg.tensors.dtypes import dtype_named

    return bits.view(dtype_named(name))


def write_request(path: Path, fields: dict[str, Any], staged: Staged | None, inputs: Any) -> None:
    with temporary_space():
        if staged:
            fields |= {"spec": staged.spec, "inputs": write_values(path.with_suffix(".in"), _ordered(staged, inputs))}
        path.write_text(json.dumps(fields, default=_listed), "utf-8")


def _ordered(staged: Staged, inputs: Any) -> list[Value]:
    values = inputs if isinstance(inputs, Mapping) else inputs.values
    for key in staged.model.graph.inputs:
        if key not in values:
            raise InputError(f"No value was given for input {shorten(key)!r} of {staged.model.name}.")
    return [values[key] for key in staged.model.graph.inputs]


def _listed(option: Any) -> Any:
    """An option that JSON has no form for: a set of names, or a path."""
    return sorted(option) if isinstance(option, set | frozenset) else str(option)
