"""Each input's result, saved as it comes in, under a digest of all that it depends on."""

import hashlib
import inspect
import json
import os
import pickle
import sqlite3
import sys
import time
import types
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from modeldbg.analysis.sweep.job import Job, file_digest
from modeldbg.analysis.sweep.sample import MEASURES, Case, Sample
from modeldbg.errors import InputError
from modeldbg.files import user_path

_APPLICATION = 0x6D646267  # "mdbg" in the database's header
_KEPT_SECONDS = 30 * 24 * 3600
_SCHEMA = "CREATE TABLE IF NOT EXISTS samples (key TEXT PRIMARY KEY, levels BLOB, figures BLOB, scores TEXT)"


class Checkpoint:
    """With no database, nothing is saved."""

    def __init__(self, database: sqlite3.Connection | None = None, sweep: str = "") -> None:
        self._database, self._sweep = database, sweep
        self._keys: dict[int, str] = {}  # of the inputs under way
        self.resumed = 0

    def recall(self, case: Case) -> Sample | None:
        if self._database is None:
            return None
        key = digest(self._sweep, case.index, case.name, identity(case))
        found = self._database.execute("SELECT levels, figures, scores FROM samples WHERE key = ?", [key]).fetchone()
        if found is None:
            self._keys[case.index] = key
            return None
        self.resumed += 1
        figures = np.frombuffer(found[1], "<f4").reshape(len(MEASURES), -1)
        return Sample(np.frombuffer(found[0], np.int8), figures, *json.loads(found[2]))

    def save(self, case: Case, sample: Sample | None) -> None:
        """An input that failed has no `sample`, and is tried again by the next run."""
        key = self._keys.pop(case.index, None)
        if self._database and sample:
            figures, scores = sample.figures.astype("<f4").tobytes(), json.dumps([sample.error, sample.scores])
            row = key, sample.levels.tobytes(), figures, scores
            self._database.execute("INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?)", row)


@contextmanager
def checkpointing(where: Any, job: Job, probe: Case | None, metric: Any) -> Iterator[Checkpoint]:
    """`where` is a file to keep, False for none, or True for one in the user's cache that goes once the sweep ends."""
    if where is False or (where is True and job.has_functions):
        yield Checkpoint()
        return
    sweep = digest(*_essentials(job), probe and identity(probe), metric)
    path = _cache() / f"{sweep[:32]}.sqlite" if where is True else user_path(where)
    try:
        database = _connect(path, where is True)
    except (OSError, sqlite3.Error) as error:
        if where is not True:
            raise InputError(f"Cannot use {path} as a checkpoint: {error}. Choose another file.") from None
        yield Checkpoint()  # a read-only home must not stop a sweep
        return
    try:
        with closing(database):
            yield Checkpoint(database, sweep)
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the checkpoint {path}: {error}. Free some space, or delete it.") from None
    if where is True:
        path.unlink(missing_ok=True)


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "modeldbg", "sweeps")


def _connect(path: Path, ours: bool) -> sqlite3.Connection:
    if ours:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        for old in path.parent.iterdir():  # of sweeps that were given up
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    old.unlink()
    used = path.exists() and path.stat().st_size
    database = sqlite3.connect(path, timeout=30, isolation_level=None)
    try:
        if used and database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
            raise sqlite3.DatabaseError("it is another program's database")
        # Each result is written at once, which outlasts a killed process; only a power cut could undo it.
        database.executescript(
            f"PRAGMA application_id = {_APPLICATION}; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {_SCHEMA}"
        )
    except sqlite3.Error:
        database.close()
        raise
    return database


def _essentials(job: Job) -> list[Any]:
    """Files count by their contents: a delegate that was built again is another suspect."""
    engines = [
        engine and (engine.runtime, engine.python, engine.label, [(k, _content(v)) for k, v in engine.options.items()])
        for engine in (job.runtime, job.reference)
    ]
    sources = [(list(source.digests.values()), source.entry) for source in job.sources]
    return [job.version, sources, engines, dict(job.pins), dict(job.registered)]


def _content(option: Any) -> Any:
    with suppress(OSError, TypeError, ValueError):
        return file_digest(Path(option))
    return option


def identity(case: Case) -> tuple[Any, ...]:
    return dict(case.inputs.values), case.inputs.random, dict(case.inputs.pictures), case.recording


class _Describer(pickle.Pickler):
    """Spells objects out for a digest, and is never read back. A function is its code and all that the code names."""

    def __init__(self, hasher: Any) -> None:
        super().__init__(types.SimpleNamespace(write=hasher.update), 5)
        self.fast = True  # equal values give equal bytes, whether or not they are one object
        self._seen: set[int] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, np.ndarray):
            data = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
            return tuple, ([str(thing.dtype), thing.shape, data],)
        if isinstance(thing, types.CodeType):
            return tuple, ([thing.co_code, thing.co_names, thing.co_consts],)
        if not isinstance(thing, types.FunctionType | types.ModuleType | type):
            return NotImplemented
        module = thing if isinstance(thing, types.ModuleType) else sys.modules.get(thing.__module__)
        parts: list[Any] = [getattr(module, "__name__", ""), getattr(thing, "__qualname__", "")]
        if isinstance(thing, type) and _is_installed(module):
            return NotImplemented
        if id(thing) not in self._seen:
            self._seen.add(id(thing))
            parts += _makings(thing, own=not _is_installed(module))
        return tuple, (parts,)


def _makings(thing: types.FunctionType | types.ModuleType | type, own: bool) -> list[Any]:
    """A library is taken to stay as it is, but its wrappers hold the user's functions and values."""
    if isinstance(thing, types.ModuleType):
        return [_content(thing.__file__)] if own else []
    if isinstance(thing, type):
        members = ((k, getattr(v, "__func__", getattr(v, "fget", v))) for k, v in vars(thing).items())
        return [thing.__bases__, [(k, v) for k, v in members if not k.startswith("__") or inspect.isfunction(v)]]
    named = [(name, thing.__globals__[name]) for name in _names(thing.__code__) if own and name in thing.__globals__]
    cells = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, named]


def _is_installed(module: types.ModuleType | None) -> bool:
    package = getattr(module, "__name__", "").partition(".")[0]
    return package in (*sys.stdlib_module_names, "modeldbg") or "-packages" in str(getattr(module, "__file__", ""))


def _names(code: types.CodeType) -> list[str]:
    inner = (name for const in code.co_consts if isinstance(const, types.CodeType) for name in _names(const))
    return [*code.co_names, *inner]


def digest(*things: Any) -> str:
    """What cannot be spelled out gets a digest that matches nothing."""
    hasher = hashlib.sha256()
    try:
        _Describer(hasher).dump(things)
    except Exception:
        return uuid.uuid4().hex
    return hasher.hexdigest()
