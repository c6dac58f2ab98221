"""Reading a data set one input at a time."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count as count_from
from pathlib import Path
from typing import Any

import numpy as np

from modeldbg.analysis.sweep.sample import Case
from modeldbg.errors import InputError, ModeldbgError
from modeldbg.files import user_path
from modeldbg.graph import Model
from modeldbg.tensors import open_recording, prepare_inputs
from modeldbg.tensors.npz import read_npz
from modeldbg.tensors.records.base import reading
from modeldbg.text import count, listing

# Labels, licences and our own results lie among the inputs. They are inputs only where there is nothing else.
_PAPERWORK = (".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".html", ".ini", ".db", ".sqlite")
_ONE_INPUT = "test_data_set_"  # ONNX's test folders hold a file for each tensor
_MOST_STUMBLES = 100  # an iterator that raises this often in a row is taken never to end


@dataclass(frozen=True)
class Failure:
    """An input that could not be checked."""

    index: int
    name: str
    reason: str


def reason_for(error: BaseException) -> str:
    return str(error) if isinstance(error, ModeldbgError) else f"{type(error).__name__}: {error}"


class Dataset:
    """`preparing` goes to `prepare_inputs`. `recordings` has one for each input: in a folder by name, or in order."""

    def __init__(self, model: Model, source: Any, recordings: Any, preparing: Mapping[str, Any]) -> None:
        self.model, self.preparing = model, preparing
        self.files: list[Path] = []
        self.left_out: list[str] = []
        self._names: Sequence[str] = ()
        self._recordings = self._list_recordings(recordings)
        self._random = isinstance(source, int)
        if source is None and isinstance(self._recordings, Sized):  # each recording holds its own inputs
            self._items: Any = [None] * len(self._recordings)
            self._names = list(self._recordings) if isinstance(self._recordings, Mapping) else ()
        else:
            self._items = self._list_items(source)
        self.total = len(self._items) if isinstance(self._items, Sized) else None
        self._indexed = self.total is not None and hasattr(self._items, "__getitem__")
        if self.total == 0:
            raise InputError("The data set is empty. Give at least one input.")
        if isinstance(self._recordings, Sequence) and self.total not in (None, len(self._recordings)):
            raise InputError(
                f"There are {self.total} inputs but {len(self._recordings)} recordings. Give one for each."
            )

    def __iter__(self) -> Iterator[Case | Failure]:
        items, stumbles = None if self._indexed else iter(self._items), 0
        for index in range(len(self._items)) if items is None else count_from():
            try:
                item = self._items[index] if items is None else next(items)
                stumbles = 0
            except StopIteration:
                return
            except Exception as error:  # the user's own code
                yield Failure(index, self._name(index, None), f"The data set raised {reason_for(error)}")
                if items and (stumbles := stumbles + 1) == _MOST_STUMBLES:
                    return
                continue
            try:
                yield self._case(index, item)
            except (ModeldbgError, OSError, TypeError, ValueError) as error:
                yield Failure(index, self._name(index, item), reason_for(error))

    def again(self, index: int) -> Case:
        if not self._indexed:
            raise InputError("Only the worst inputs of an iterator are kept. Give that input to modeldbg.compare.")
        return self._case(index, self._items[index])

    def _case(self, index: int, item: Any) -> Case:
        name, preparing = self._name(index, item), dict(self.preparing)
        if self._random:
            item, preparing["seed"] = None, preparing["seed"] + index
        elif item is None and self._recordings is None:
            raise InputError("It is None.")
        inputs = prepare_inputs(self.model, item, **preparing)
        # A loader may fill the same buffer again for its next input.
        inputs = replace(inputs, values=deepcopy(dict(inputs.values)))
        if self._recordings is None:  # a whole photograph is needed only to tell how an app resized it
            return Case(index, name, replace(inputs, pictures={}))
        return Case(index, name, inputs, self._recording(index, name))

    def _name(self, index: int, item: Any) -> str:
        if self._names:
            return self._names[index]
        return Path(item).name if isinstance(item, str | os.PathLike) else f"input {index}"

    def _recording(self, index: int, name: str) -> Any:
        if not isinstance(self._recordings, Mapping):
            if index >= len(self._recordings):
                raise InputError("There are fewer recordings than inputs.")
            return open_recording(self._recordings[index])
        stem = Path(name).stem
        found = [self._recordings[name]] if name in self._recordings else self._by_stem.get(stem, [])
        if len(found) != 1:
            raise InputError(f"{count(len(found), 'recording')} are named after it. Keep one, such as {stem}.npz.")
        return open_recording(found[0])

    def _list_recordings(self, recordings: Any) -> Any:
        if not isinstance(recordings, str | os.PathLike):
            if recordings is None or isinstance(recordings, Sequence):
                return recordings
        elif (folder := user_path(recordings)).is_dir():
            entries = _visible(folder)
            self.files += entries
            self._by_stem: dict[str, list[Path]] = {}
            for entry in entries:
                self._by_stem.setdefault(entry.stem, []).append(entry)
            return {entry.name: entry for entry in entries}
        raise InputError("A sweep needs a recording for each input: give a folder of them, or a list.")

    def _list_items(self, source: Any) -> Any:
        if isinstance(source, int):
            return range(source)
        if isinstance(source, str | os.PathLike):
            return self._open(user_path(source))
        if isinstance(source, Mapping):
            return _Columns(source)
        if getattr(source, "ndim", 1) and (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
            if isinstance(source, list | tuple):
                self.files += [Path(item) for item in source if isinstance(item, str | os.PathLike)]
            return source
        raise InputError("A sweep needs a data set: a folder, a stacked array, an iterable, or a number of inputs.")

    def _open(self, path: Path) -> Any:
        with reading(path):
            if path.is_dir():
                return self._list_folder(path)
            self.files.append(path)
            if path.suffix.lower() == ".npz":
                return _Columns(read_npz(path)[0])
            if path.suffix.lower() == ".npy":
                return np.atleast_1d(np.lib.format.open_memmap(path, "r"))
            path.stat()
            return [path]

    def _list_folder(self, folder: Path) -> list[Path]:
        found = list(_walk(folder, set()))
        proper = [path for path in found if path.suffix.lower() not in _PAPERWORK and path != self.model.path]
        self.left_out = [path.name for path in found if path.suffix.lower() in _PAPERWORK] if proper else []
        if not (files := proper or found):
            raise InputError("it holds no files. Give a folder of images, .npy or .npz files")
        self.files += [folder, *files]
        self._names = [path.relative_to(folder).as_posix() for path in files]
        return files


class _Columns:
    """An array for each of the model's inputs, each stacked along its first axis."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = columns
        lengths = {name: np.shape(c)[:1] if hasattr(c, "shape") else (len(c),) for name, c in columns.items()}
        if len(set(lengths.values())) != 1 or () in lengths.values():
            told = listing([f"{name!r} has {length[0] if length else 'no axis'}" for name, length in lengths.items()])
            raise InputError(f"Each array of a data set needs one entry for each input, but {told or 'there is none'}.")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, index: int) -> Any:
        if list(self.columns) == ["arr_0"]:  # NumPy's name for an array that was given none
            return self.columns["arr_0"][index]
        return {name: column[index] for name, column in self.columns.items()}


def _visible(folder: Path) -> list[Path]:
    """In the order that people count: 2.png before 10.png."""
    entries = (entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "__MACOSX")))
    return sorted(entries, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    for entry in _visible(folder):
        if not entry.is_dir() or entry.name.startswith(_ONE_INPUT):
            yield entry
        elif entry.resolve() not in seen:  # links can lead round in a circle
            yield from _walk(entry, seen)
