"""How values cross between processes: their bytes in a file that the reader maps, and a description in JSON."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

# Below this, reading is quicker than mapping and holds no file descriptor.
_MAP_FROM = 1 << 20
_LARGE = 1 << 16
_MAPPED: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


@dataclass(frozen=True)
class Foreign:
    """Values of a type that NumPy lacks, such as bfloat16 or int4: the bits of each in one unsigned integer."""

    dtype: str
    bits: Any


def write_values(path: Path, values: Iterable[Any]) -> list[Any]:
    """Write arrays, lists of them and Nones, and give their description."""
    with path.open("wb") as file:
        return [_write(file, value) for value in values]


def _write(file: BinaryIO, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, (list, tuple)):
        return [_write(file, item) for item in value]
    array = np.asarray(value.bits if isinstance(value, Foreign) else value, order="C")
    if array.dtype.kind in "OSU":
        binary = any(isinstance(item, bytes) for item in array.flat)
        texts = [item.decode("latin-1") if isinstance(item, bytes) else str(item) for item in array.flat]
        return {"shape": array.shape, "texts": texts, "binary": binary}
    # A large array gets pages of its own, so that they can be given back without its neighbours'.
    offset = file.seek(file.tell() + -file.tell() % (mmap.PAGESIZE if array.nbytes >= _LARGE else 64))
    file.write(array.reshape(-1).view(np.uint8).data)
    dtype = value.dtype if isinstance(value, Foreign) else array.dtype.name
    native = not isinstance(value, Foreign) and array.dtype.type.__module__ == "numpy"
    return {"shape": array.shape, "dtype": dtype, "offset": offset, "bits": None if native else f"u{array.itemsize}"}


def read_values(path: Path, described: Sequence[Any], foreign: Callable[[str, Any], Any] = Foreign) -> list[Any]:
    """Read-only values over the file, which may be deleted at once. `foreign` builds those of a type NumPy lacks."""
    with path.open("rb") as file:
        large = path.stat().st_size >= _MAP_FROM
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else _aligned(file.read())
    if isinstance(content, mmap.mmap):
        _MAPPED.add(content)
    return [_read(content, entry, foreign) for entry in described]


def _aligned(data: bytes) -> Any:
    spare = np.empty(len(data) + 64, np.uint8)
    start = -spare.ctypes.data % 64
    spare[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return spare[start : start + len(data)].data.toreadonly()


def _read(content: Any, entry: Any, foreign: Callable[[str, Any], Any]) -> Any:
    if not isinstance(entry, dict):
        return entry and [_read(content, item, foreign) for item in entry]
    if "texts" in entry:
        texts = [text.encode("latin-1") if entry["binary"] else text for text in entry["texts"]]
        return np.array(texts, object).reshape(entry["shape"])
    dtype, size = entry["bits"] or entry["dtype"], int(np.prod(entry["shape"], dtype=np.int64))
    flat = np.frombuffer(content, dtype, size, entry["offset"]) if size else np.empty(0, dtype)
    if isinstance(content, mmap.mmap) and flat.nbytes >= _LARGE:
        weakref.finalize(flat, _give_back, content, entry["offset"], flat.nbytes).atexit = False
    array = flat.reshape(entry["shape"])
    return foreign(entry["dtype"], array) if entry["bits"] else array


def page_out() -> None:
    """Stop the values read so far from counting as resident memory. They stay valid, and are read again when used."""
    for content in list(_MAPPED):
        _give_back(content, 0, len(content))


def _give_back(content: mmap.mmap, offset: int, size: int) -> None:
    if hasattr(mmap, "MADV_DONTNEED") and not offset % mmap.PAGESIZE:
        content.madvise(mmap.MADV_DONTNEED, offset, size)
