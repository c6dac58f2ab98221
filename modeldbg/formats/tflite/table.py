"""Reading a flatbuffer table by slot number.

The generated accessors are several times slower, do not say where a field lies, and do not cover the metadata schema.
"""

from struct import Struct, unpack_from
from typing import Any

import numpy as np

from modeldbg.graph import Array

_unsigned = Struct("<I").unpack_from
_signed = Struct("<i").unpack_from
_short = Struct("<H").unpack_from


class Table:
    """Anything that points outside the data raises struct.error or ValueError."""

    __slots__ = ("allowance", "data", "fields", "start")

    def __init__(self, data: memoryview, pointer: int = 0, allowance: list[int] | None = None) -> None:
        """The table that the offset stored at `pointer` leads to."""
        self.data = data
        # Many tables may point at one list, so a small file could take for ever. All share these bytes to read.
        self.allowance = allowance or [4 * len(data)]
        self.start = pointer + _unsigned(data, pointer)[0]
        layout = self.start - _signed(data, self.start)[0]
        if layout < 0:
            raise ValueError("a table's layout lies before the start")
        self.fields = unpack_from(f"<{_short(data, layout)[0] // 2 - 2}H", data, layout + 4)

    def place(self, slot: int) -> int:
        """Where a field is stored, or 0 if it is absent."""
        return self.start + self.fields[slot] if slot < len(self.fields) and self.fields[slot] else 0

    def number(self, slot: int, code: str, default: int = 0) -> Any:
        place = self.place(slot)
        return unpack_from("<" + code, self.data, place)[0] if place else default

    def content(self) -> tuple[tuple[int, ...], bytes]:
        """What tells this table from another, if it holds only numbers."""
        size = _short(self.data, self.start - _signed(self.data, self.start)[0] + 2)[0]
        if max(self.fields, default=0) >= size:
            raise ValueError("a field lies outside its table")
        return self.fields, bytes(self.data[self.start + 4 : self.start + size])

    def table(self, slot: int) -> "Table | None":
        place = self.place(slot)
        return Table(self.data, place, self.allowance) if place else None

    def tables(self, slot: int) -> list["Table"]:
        start, length = self._vector(slot, 4)
        return [Table(self.data, pointer, self.allowance) for pointer in range(start, start + 4 * length, 4)]

    def integers(self, slot: int) -> tuple[int, ...]:
        start, length = self._vector(slot, 4)
        return unpack_from(f"<{length}i", self.data, start)

    def array(self, slot: int, dtype: type[np.generic]) -> Array:
        start, length = self._vector(slot, 1)
        return np.frombuffer(self.data, dtype, length, start)

    def blob(self, slot: int) -> memoryview:
        start, length = self._vector(slot, 1)
        return self.data[start : start + length]

    def text(self, slot: int) -> str:
        return str(self.blob(slot), "utf-8", "replace")

    def _vector(self, slot: int, itemsize: int) -> tuple[int, int]:
        place = self.place(slot)
        if not place:
            return 0, 0
        start = place + _unsigned(self.data, place)[0] + 4
        length = _unsigned(self.data, start - 4)[0]
        if start + length * itemsize > len(self.data):
            raise ValueError("a list runs past the end")
        self.allowance[0] -= length * itemsize
        if self.allowance[0] < 0:
            raise ValueError("it lists more than it has room for")
        return start, length
