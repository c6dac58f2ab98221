"""Keeping what is worked out from a constant, such as its packed form, for as long as the constant lives."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from modeldbg.graph import Array
from modeldbg.limits import limit

T = TypeVar("T")

_entries: dict[int, dict[Hashable, Any]] = {}
_bytes: dict[int, int] = {}  # kept for each constant
_total = 0


def prepared(array: Array, tag: Hashable, make: Callable[[], T]) -> T:
    """`make()`, remembered under `tag` if `array` is a constant: read-only, as is the array that it is a view of.

    At most half of MODELDBG_MEMORY_BYTES is kept, since the float copy of int4 weights is eight times their size.
    """
    global _total
    owner = _owner(array)
    if owner.flags.writeable:
        return make()
    # Ops take a fresh view of their weights on each run, so a view is known by where it points.
    key = tag if array is owner else (tag, array.ctypes.data, array.shape, array.strides, array.dtype)
    entries = _entries.get(id(owner))
    if entries is None:
        entries = _entries[id(owner)] = {}
        weakref.finalize(owner, _forget, id(owner)).atexit = False
    if key in entries:
        return entries[key]
    made = make()
    arrays = [part for part in (made if isinstance(made, tuple) else (made,)) if isinstance(part, np.ndarray)]
    # A view costs nothing to take again, and keeping one would keep its owner alive for ever.
    if any(_owner(part) is owner for part in arrays):
        return made
    size = sum(part.nbytes for part in arrays)
    if size < 4096 or _total + size <= limit("MODELDBG_MEMORY_BYTES") // 2:
        entries[key], _bytes[id(owner)] = made, _bytes.get(id(owner), 0) + size
        _total += size
    return made


def _forget(owner: int) -> None:
    global _total
    _total -= _bytes.pop(owner, 0)
    del _entries[owner]


def freeze(array: Array) -> Array:
    """Declare that `array` will never change, so that `prepared` treats it as a constant."""
    array.flags.writeable = _owner(array).flags.writeable = False
    return array


def _owner(array: Any) -> Any:
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array
