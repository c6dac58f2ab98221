"""A mapping of tensors that keeps to a memory budget."""

import mmap
import tempfile
import weakref
from collections import OrderedDict
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Value
from modeldbg.limits import limit

SEGMENT_BYTES = 256 << 20


class Store(MutableMapping[str, Value]):
    """Holds tensors in memory up to `budget` bytes (MODELDBG_MEMORY_BYTES by default), then moves the oldest to disk.

    A spilled tensor comes back as a read-only mapped array, whose pages are released when the array is.
    """

    def __init__(self, budget: int | None = None) -> None:
        self.budget = limit("MODELDBG_MEMORY_BYTES") if budget is None else budget
        self.resident = 0  # bytes held in memory
        self._values: dict[str, Value] = {}
        self._sizes: OrderedDict[str, int] = OrderedDict()  # of what could be spilled, oldest first
        self._segment: _Segment | None = None

    def __getitem__(self, key: str) -> Value:
        value = self._values[key]
        return value.array() if type(value) is _Spilled else value

    def __setitem__(self, key: str, value: Value) -> None:
        self.resident -= self._sizes.pop(key, 0)
        self._values[key] = value
        # Strings and sequences have no flat form, and less than a page is not worth a trip to disk.
        if isinstance(value, np.ndarray) and value.nbytes >= mmap.PAGESIZE and not value.dtype.hasobject:
            self._sizes[key] = value.nbytes
            self.resident += value.nbytes
            self._shrink(self.budget)

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self.resident -= self._sizes.pop(key, 0)

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def nested(self) -> "Store":
        """A store for a subgraph, with what this one leaves of the budget: at least half."""
        self._shrink(self.budget // 2)
        return Store(self.budget - self.resident)

    def _shrink(self, target: int) -> None:
        while self.resident > target and self._sizes:
            key, size = next(iter(self._sizes.items()))
            if type(self._values[key]) is not _Spilled:  # an interrupt may have left it half moved
                self._values[key] = self._spill(self._values[key])
            del self._sizes[key]
            self.resident -= size

    def _spill(self, array: Array) -> "_Spilled":
        # The order in memory is kept: that saves a copy, and later sums add up in the same order.
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        flat = np.ascontiguousarray(array.transpose(order))
        try:
            if self._segment is None or self._segment.free < flat.nbytes:
                self._segment = _Segment(max(flat.nbytes, SEGMENT_BYTES))
            offset = self._segment.append(flat)
        except OSError as error:
            raise InputError(
                f"Cannot move tensors to {tempfile.gettempdir()}: {error.strerror}. "
                "Point TMPDIR at a disk with more room, or raise MODELDBG_MEMORY_BYTES."
            ) from error
        return _Spilled(self._segment, offset, flat.dtype, flat.shape, tuple(np.argsort(order).tolist()))


class _Segment:
    """A nameless temporary file, mapped once because each mapping costs a descriptor. It goes with its last tensor."""

    def __init__(self, size: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(size)
        self.map = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
        self.free = size

    def append(self, array: Array) -> int:
        # Written through the file, where a full disk is an error; through the mapping it would be a crash.
        offset = len(self.map) - self.free
        self._file.seek(offset)
        self._file.write(array.reshape(-1).view(np.uint8).data)
        self._file.flush()
        self.free -= -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        return offset


@dataclass(frozen=True, slots=True)
class _Spilled:
    segment: _Segment
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    def array(self) -> Array:
        mapped = np.ndarray(self.shape, self.dtype, self.segment.map, self.offset)
        if hasattr(mmap, "MADV_DONTNEED"):
            weakref.finalize(mapped, self.segment.map.madvise, mmap.MADV_DONTNEED, self.offset, mapped.nbytes)
        return mapped.transpose(self.axes)
