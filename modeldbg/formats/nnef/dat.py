"""NNEF's tensor file: a 128-byte header, then the values."""

import math
import struct

import numpy as np

from modeldbg.errors import InputError, Unsupported
from modeldbg.graph import Array

MAGIC = b"\x4e\xef"
_MOST_AXES = 8
# Magic, version, bytes of data, rank, extents, bits per item, item type, its vendor, and an old flag for "signed".
_HEADER = struct.Struct(f"<2s2BII{_MOST_AXES}IIHHI72x")
_FLOAT, _UNSIGNED, _QUANTISED_UNSIGNED, _QUANTISED_SIGNED, _SIGNED, _LOGICAL = range(6)
_KINDS = {_FLOAT: "f", _UNSIGNED: "u", _QUANTISED_UNSIGNED: "u", _QUANTISED_SIGNED: "i", _SIGNED: "i", _LOGICAL: "b"}
_BITS = {"f": (16, 32, 64), "u": (8, 16, 32, 64), "i": (8, 16, 32, 64), "b": (1, 8)}


def read_dat(data: bytes | memoryview, name: str) -> Array:
    """The tensor as stored: a quantised one as its integers. `name` is for errors."""
    if len(data) < _HEADER.size or data[:2] != MAGIC:
        raise InputError(f"{name} is not an NNEF tensor file. Download or export it again.")
    _, major, minor, _, rank, *extents, bits, code, vendor, signed = _HEADER.unpack_from(data)
    kind = "i" if code == _UNSIGNED and signed else _KINDS.get(code)
    if major != 1 or vendor or rank > _MOST_AXES or kind is None or bits not in _BITS[kind]:
        raise InputError(
            f"{name} has version {major}.{minor}, rank {rank} and {bits}-bit items of type {code} from vendor "
            f"{vendor}, which modeldbg does not read. Export it as standard NNEF 1.0, with 8, 16 or 32-bit items."
        )
    shape, body = extents[:rank], memoryview(data)[_HEADER.size :]
    count = math.prod(shape)
    if len(body) != (count * bits + 7) // 8:
        raise InputError(
            f"{name} holds {len(body):,} bytes, but its shape {shape} needs {(count * bits + 7) // 8:,}. "
            "Download or export it again."
        )
    if kind == "b":
        stored = np.frombuffer(body, np.uint8)
        return (np.unpackbits(stored, count=count) if bits == 1 else stored).reshape(shape).astype(bool)
    return np.frombuffer(body, f"<{kind}{bits // 8}").reshape(shape)


def write_dat(array: Array, quantised: bool = False) -> bytes:
    if array.ndim > _MOST_AXES:
        raise Unsupported(f"an NNEF tensor file holds at most {_MOST_AXES} axes")
    codes = {"u": _QUANTISED_UNSIGNED, "i": _QUANTISED_SIGNED} if quantised else {"u": _UNSIGNED, "i": _SIGNED}
    code = {"f": _FLOAT, "b": _LOGICAL, **codes}[array.dtype.kind]
    body, bits = (np.packbits(array), 1) if code == _LOGICAL else (array, array.itemsize * 8)
    extents = (*array.shape, *[0] * (_MOST_AXES - array.ndim))
    return _HEADER.pack(MAGIC, 1, 0, body.nbytes, array.ndim, *extents, bits, code, 0, 0) + body.tobytes()
