"""One step of an explanation, and how its numbers are spelt."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from modeldbg.formats.binding import Call, keywords

Index: TypeAlias = tuple[int, ...]
Rows: TypeAlias = list[tuple[str, str]]

MOST_ROWS = 32  # of a table


@dataclass(frozen=True)
class Stage:
    """Labelled values, and perhaps a table as (header, rows)."""

    title: str
    rows: Rows
    table: tuple[list[str], list[list[str]]] | None = None


def number(value: Any) -> str:
    """An integer in full, and a float to the digits that tell float32 values apart."""
    value = np.asarray(value).reshape(())
    if value.dtype.kind in "biuOSUc":
        return str(value.item())
    real = float(value)
    if real.is_integer() and abs(real) < 1e15:
        return str(int(real))
    return str(np.float32(real)) if 1e-37 < abs(real) < 1e38 else f"{real:.8g}"


def place(index: Iterable[int]) -> str:
    return str([int(part) for part in index])


def at(values: Any, index: Index, axis: int | None = None) -> Any:
    """The entry of `values` that meets element `index`: by broadcasting or, for a vector, along `axis`."""
    array = np.asarray(values)
    if array.size == 1:
        return array.reshape(-1)[0]
    if axis is not None and array.ndim == 1:
        return array[index[axis]]
    return array[tuple(part % size for part, size in zip(index[-array.ndim :], array.shape, strict=True))]


def params(call: Call, *names: str) -> dict[str, Any]:
    """The named parameters of a call, or all of them, with their defaults filled in."""
    return {name: call.get(name) for name in names or keywords(call.kernel)}


def argument(call: Call, position: int, name: str) -> Any:
    """An optional array, however it was passed."""
    return call.args[position] if position < len(call.args) else call.params.get(name)
