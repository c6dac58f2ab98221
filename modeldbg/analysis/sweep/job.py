"""What a sweep compares, as plain data from which any process can set it up."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeldbg import __version__, formats
from modeldbg.formats.binding import Op
from modeldbg.graph import Model
from modeldbg.runtimes import Runtime

if TYPE_CHECKING:
    from modeldbg.analysis.sweep.pair import Guide

Contents = Mapping[str, bytes]  # files by their digests


@dataclass(frozen=True)
class Source:
    """A model's files."""

    folder: Path
    name: str
    entry: int
    digests: Mapping[str, str]  # by path from `folder`
    size: int

    @classmethod
    def of(cls, model: Model) -> "Source":
        path = model.path.resolve() if model.path.is_dir() else model.path.absolute()
        files = [file.absolute() for file in model.files]
        if model.format == "nnef" and model.beside:  # which lists where links lead, and not the names that it uses
            used = {file.resolve() for file in files}
            files = [file for file in (path if path.is_dir() else path.parent).rglob("*") if file.resolve() in used]
        digests = {str(file.relative_to(path.parent)): file_digest(file) for file in sorted(files)}
        return cls(path.parent, path.name, model.entry, digests, sum(file.stat().st_size for file in files))

    def is_here(self) -> bool:
        """Whether this machine has the very same files in the same place."""
        files = {self.folder / name: digest for name, digest in self.digests.items()}
        return all(path.is_file() and file_digest(path) == digest for path, digest in files.items())

    def contents(self) -> Contents:
        return {digest: (self.folder / name).read_bytes() for name, digest in self.digests.items()}

    def unpacked(self, contents: Contents, folder: Path) -> "Source":
        for name, digest in self.digests.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents[digest])
        return replace(self, folder=folder)

    def load(self) -> Model:
        return replace(formats.load(self.folder / self.name), entry=self.entry)


@dataclass(frozen=True)
class Engine:
    """How to start a runtime, and the name and version that it must turn out to have."""

    runtime: str | Callable[..., Any]
    python: str | None
    options: Mapping[str, Any]
    label: str


@dataclass(frozen=True)
class Job:
    """With `other`, `runtime` runs that second model. With neither, the suspect is each case's recording."""

    model: Source
    other: Source | None
    runtime: Engine | None
    reference: Engine | None
    pins: Mapping[str, str]
    registered: Mapping[str, Op]
    wants_outputs: bool
    guide: "Guide | None" = None
    version: str = __version__
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def sources(self) -> list[Source]:
        return [source for source in (self.model, self.other) if source]

    @property
    def has_functions(self) -> bool:
        """A user's function may hold a device, which only one process can use and whose state we cannot see."""
        return bool(self.registered) or any(
            e and not isinstance(e.runtime, str) for e in (self.runtime, self.reference)
        )

    def start(self, stack: ExitStack) -> Iterator[Runtime | None]:
        """`runtime` and `reference`, which close with `stack`."""
        for e in (self.runtime, self.reference):
            yield stack.enter_context(Runtime(e.runtime, python=e.python, options=e.options)) if e else None

    def contents(self) -> Contents:
        return {digest: data for source in self.sources for digest, data in source.contents().items()}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
