"""Named values in a plain .npz. What the format has no room for goes into the zip's comments, which np.load ignores."""

import io
import json
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Value
from modeldbg.limits import check_size, limit
from modeldbg.tensors.dtypes import dtype_named, plain
from modeldbg.text import printable, shorten

Facts = Mapping[str, Any]
FORMAT_VERSION = 1  # of what the comments hold


def write_npz(
    file: IO[bytes], values: Mapping[str, Value], header: Facts | None = None, facts: Mapping[str, Facts] | None = None
) -> None:
    """Write one array at a time. `header` describes the whole file, and `facts` each value."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = json.dumps(header).encode() if header else b""
        for key, value in values.items():
            for name, array, own in _members(key, value):
                member = zipfile.ZipInfo(f"{name}.npy")
                comment = {**own, **(facts or {}).get(key, {})}
                member.comment = json.dumps(comment).encode() if comment else b""
                with archive.open(member, "w", force_zip64=True) as stream:
                    np.lib.format.write_array(stream, array, allow_pickle=False)


def _members(key: str, value: Value) -> Iterator[tuple[str, Array, Facts]]:
    # A zip cuts a name at a NUL, and cannot hold a lone surrogate.
    name = printable(key) if re.search("[\0\ud800-\udfff]", key) else key
    if value is None or (isinstance(value, list) and not value):
        yield name, np.empty(0), {"key": key, "empty": value}
        return
    sequence = isinstance(value, list)
    for place, item in enumerate(map(np.asarray, value if sequence else [value])):
        stored = plain(item)
        facts: dict[str, Any] = {} if stored.dtype == item.dtype else {"dtype": item.dtype.name}
        if sequence or name != key:
            facts |= {"key": key, "sequence": sequence}
        yield f"{name}[{place}]" if sequence else name, stored, facts


def read_npz(path: Path) -> tuple[dict[str, Value], Facts, dict[str, Facts]]:
    """The values, header and facts of any .npz."""
    values: dict[str, Value] = {}
    described: dict[str, Facts] = {}
    with zipfile.ZipFile(path) as archive:
        header = _comment(archive.comment)
        if (version := header.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise InputError(f"it is a trace of format {version}, from a newer modeldbg. Upgrade modeldbg")
        if sum(member.file_size for member in archive.infolist()) > limit("MODELDBG_MAX_ARCHIVE_BYTES"):
            raise InputError("it unpacks to more than the limit. If that is meant, raise MODELDBG_MAX_ARCHIVE_BYTES")
        for member in archive.infolist():
            facts = _comment(member.comment)
            key = str(facts.get("key", member.filename.removesuffix(".npy")))
            if not member.filename.endswith(".npy"):
                raise InputError(
                    f"it is a zip that holds {shorten(key)!r}, not an .npz. Unpack it, and give the folder"
                )
            with archive.open(member) as stream:
                array = read_npy(stream, key)
            if "dtype" in facts:
                array = array.astype(dtype_named(facts["dtype"]))
            if facts.get("sequence"):
                values.setdefault(key, []).append(array)
            else:
                values[key] = facts.get("empty", array)
            described[key] = facts
        return values, header, described


def read_npy(stream: IO[bytes], name: str) -> Array:
    """One array, refused before it is allocated if it is too large, or is pickled."""
    npy = np.lib.format
    head = io.BytesIO(stream.read(1 << 16))  # NumPy would make room for any length that the header claims
    read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(head)
    if dtype.hasobject:
        raise InputError(f"{shorten(name)!r} holds pickled objects, which are never loaded. Save each array by itself")
    check_size(shape, max(dtype.itemsize, 1), repr(shorten(name)))
    stream.seek(0)
    try:
        array = npy.read_array(stream, allow_pickle=False)
    except ValueError:
        raise InputError(
            f"{shorten(name)!r} ends before its {math.prod(shape):,} values. Copy the file again"
        ) from None
    return array if dtype.isnative else array.astype(dtype.newbyteorder())


def _comment(text: bytes) -> Facts:
    return json.loads(text) if text.startswith(b'{"') else {}
