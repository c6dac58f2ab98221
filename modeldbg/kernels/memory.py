"""Recycling big buffers, because touching fresh pages costs more than most kernels' arithmetic."""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from modeldbg.graph import Array
from modeldbg.limits import check_size

SMALLEST = 1 << 16  # bytes; malloc keeps the pages of anything smaller
CAPACITY = 256 << 20  # the most bytes that wait unused
BLOCK = 1 << 16  # elements that stay in cache over several passes
_ALIGNMENT = 64


class _Pool:
    """Lends buffers as arrays. Every view of such an array keeps it alive, so its end means that nobody is left."""

    def __init__(self) -> None:
        self.idle: dict[int, list[memoryview]] = {}
        self.idle_bytes = 0
        self.capacity = CAPACITY  # buffers still come back at exit, when the module's own names are gone
        self.lent: dict[int, tuple[weakref.ref[Array], memoryview]] = {}
        self.lock = threading.RLock()  # re-entrant: a collection can return a buffer at any moment

    def lend(self, nbytes: int, dtype: np.dtype[Any]) -> Array:
        step = 1 << (nbytes.bit_length() - 4)  # few distinct sizes, wasting an eighth at most
        size = -(-nbytes // step) * step
        with self.lock:
            waiting = self.idle.get(size)
            buffer = waiting.pop() if waiting else None
            self.idle_bytes -= 0 if buffer is None else size
        if buffer is None:
            raw = np.empty(size + _ALIGNMENT, np.uint8)
            buffer = raw.data[-raw.ctypes.data % _ALIGNMENT :][:size]
        array = np.frombuffer(buffer, dtype, nbytes // dtype.itemsize)
        watcher = weakref.ref(array, self._take_back)
        self.lent[id(watcher)] = (watcher, buffer)
        return array

    def _take_back(self, watcher: weakref.ref[Array]) -> None:
        _, buffer = self.lent.pop(id(watcher))
        with self.lock:
            if self.idle_bytes + len(buffer) > self.capacity:
                # Starting afresh stops the sizes of an earlier model from filling the pool for good.
                self.idle, self.idle_bytes = {}, 0
            self.idle.setdefault(len(buffer), []).append(buffer)
            self.idle_bytes += len(buffer)


_pool = _Pool()


def empty(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Like `np.empty`, but it reuses a big buffer that nobody holds any longer, and obeys the tensor limit."""
    dtype = np.dtype(dtype)
    nbytes = int(math.prod(shape)) * dtype.itemsize
    if nbytes < SMALLEST:
        return np.empty(shape, dtype)
    if nbytes > 1 << 20:
        check_size(shape, dtype.itemsize, "A tensor")
    if nbytes > CAPACITY // 4 or dtype.hasobject:
        return np.empty(shape, dtype)
    return _pool.lend(nbytes, dtype).reshape(shape)


def contiguous(x: Array, dtype: DTypeLike | None = None) -> Array:
    """`x` in C order, copied into a recycled buffer only if its order or type has to change."""
    dtype = x.dtype if dtype is None else dtype
    if x.flags.c_contiguous and x.flags.aligned and x.dtype == dtype:
        return x
    out = empty(x.shape, dtype)
    np.copyto(out, x, casting="unsafe")
    return out


def blocks(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Matching flat pieces of C-ordered arrays, each small enough to stay in cache."""
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, flat[0].size, BLOCK):
        yield tuple(array[start : start + BLOCK] for array in flat)
