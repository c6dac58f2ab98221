"""Keeping what is worked out from a constant, such as its packed form, for as long as the constant lives."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from modeldbg.graph import Array

T = TypeVar("T")

_entries: dict[int, dict[Hashable, Any]] = {}


def prepared(array: Array, tag: Hashable, make: Callable[[], T]) -> T:
    """`make()`, remembered under `tag` if `array` is a constant: read-only, as is the array that it is a view of."""
    owner = _owner(array)
    if owner.flags.writeable:
        return make()
    # Ops take a fresh view of their weights on each run, so a view is known by where it points.
    key = tag if array is owner else (tag, array.ctypes.data, array.shape, array.strides, array.dtype)
    entries = _entries.get(id(owner))
    if entries is None:
        entries = _entries[id(owner)] = {}
        weakref.finalize(owner, _entries.pop, id(owner), None).atexit = False
    if key in entries:
        return entries[key]
    made = make()
    # A view costs nothing to take again, and keeping one would keep its owner alive for ever.
    if not any(_owner(part) is owner for part in (made if isinstance(made, tuple) else (made,))):
        entries[key] = made
    return made


def freeze(array: Array) -> Array:
    """Declare that `array` will never change, so that `prepared` treats it as a constant."""
    array.flags.writeable = _owner(array).flags.writeable = False
    return array


def _owner(array: Any) -> Any:
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array
