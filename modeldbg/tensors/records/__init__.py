"""Reading the files in which tools and devices record tensors. The format is told by content."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Value
from modeldbg.limits import check_size
from modeldbg.tensors.npz import read_npy, read_npz
from modeldbg.tensors.records import armnn, binary, printed, structured
from modeldbg.tensors.records.base import Dump, Record, reading, refuse_failed_download
from modeldbg.text import count, listing

__all__ = ["Dump", "Record", "from_mapping", "read_dump"]

_NOT_TENSORS = (".onnx", ".tflite", ".nnef", ".quant", ".md", ".yaml", ".yml", ".py", ".sh", ".png", ".jpg", ".jpeg")
_NNEF_START = b"\x4e\xef\x01\x00"
_RUN_FOLDER = re.compile(r"(test_data_set|result|iteration)_?\d+", re.IGNORECASE)


def from_mapping(values: Mapping[str, Value]) -> Dump:
    return Dump([Record(str(name), _as_array(name, value)) for name, value in values.items()])


def _as_array(name: str, value: Value) -> Value:
    """A sequence of arrays and an empty optional stay as they are."""
    if value is None or (isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)):
        return value
    try:
        return np.asarray(value)
    except (ValueError, TypeError):
        raise InputError(f"{Record(str(name), None)} is not a regular array of numbers.") from None


def read_dump(path: Path) -> Dump:
    """Every record of a file or folder. Where a name comes again, as it does in several runs, the first is kept."""
    dump = _read_folder(path) if path.is_dir() else _read_file(path)
    first: dict[tuple[str, int], Record] = {}
    for place, record in enumerate(dump.records):
        first.setdefault((record.name, record.slot if record.name else place), record)
    if len(first) < len(dump.records):
        dump.remarks.append(f"{path.name} holds more than one run; the first was read.")
        dump.records = list(first.values())
    if not dump.records:
        why = " ".join(dump.problems[:3]) or "See docs/device-tensors.md for the formats that are read."
        raise InputError(f"{path} holds no tensors that can be read. {why}")
    return dump


def _read_folder(folder: Path) -> Dump:
    dump = Dump()
    with reading(folder):
        runs = sorted(
            (child for child in folder.iterdir() if child.is_dir() and _RUN_FOLDER.fullmatch(child.name)),
            key=lambda child: (len(child.name), child.name),
        )
        if len(runs) > 1:
            dump.remarks.append(f"{folder.name} holds {count(len(runs), 'run')}; {runs[0].name} was read.")
        root = runs[0] if runs else folder
        files = sorted(file for file in root.rglob("*") if file.is_file())
    for file in files:
        relative = file.relative_to(root)
        if file.suffix.lower() in _NOT_TENSORS or any(part.startswith(".") for part in relative.parts):
            continue
        try:
            # A tensor name with slashes becomes nested folders.
            part = _read_file(file, relative.as_posix())
        except InputError as error:
            part = Dump(problems=[str(error).replace(str(file), relative.as_posix())])
        dump.records += part.records
        dump.remarks += part.remarks
        dump.problems += part.problems or ([] if part.records else [f"{relative.as_posix()} holds no tensor."])
    return dump


def _read_file(path: Path, relative: str | None = None) -> Dump:
    suffix = path.suffix.lower()
    name = relative or path.name
    name = name[: -len(suffix)] if suffix[1:].isalpha() else name
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or device. Save the tensors to a file, and give that.")
    with reading(path), path.open("rb") as file:
        head = file.read(4096)
        file.seek(0)
        if not head:
            raise InputError("it is empty")
        refuse_failed_download(head)
        if head.startswith(b"\x93NUMPY"):
            return Dump([Record(name, read_npy(file, path.name))])
        if head.startswith(b"PK\x03\x04") or suffix == ".npz":
            return _first_turn(read_npz(path)[0])
        if suffix == ".npy":
            raise InputError("it does not start as an .npy file does. If it holds raw bytes, name it .raw")
        check_size([path.stat().st_size], 1, "its content")
        if head.startswith(_NNEF_START):
            from modeldbg.formats.nnef.dat import read_dat

            return Dump([Record(name, read_dat(file.read(), "it"))])
        if suffix == ".pb":
            return Dump([binary.read_tensor_proto(file.read(), name)])
        if suffix not in (".raw", ".bin") and _is_text(head):
            return _read_text(path.read_text(json.detect_encoding(head), "replace"), name)
        data = np.fromfile(file, np.uint8)
        return Dump(binary.read_micro(data) or [binary.read_raw(data, name)])


def _is_text(head: bytes) -> bool:
    text = head.decode(json.detect_encoding(head), "replace")
    legible = sum(character.isascii() and (character.isprintable() or character.isspace()) for character in text)
    return legible >= 0.9 * len(text) - 1 and "\0" not in text and any(c.isalnum() and c.isascii() for c in text)


def _read_text(text: str, name: str) -> Dump:
    text = printed.without_log_prefixes(text)
    return armnn.read_armnn(text) or structured.read_json(text, name) or printed.read_numbers(text, name)


def _first_turn(values: Mapping[str, Value]) -> Dump:
    """tract puts turn_<n>/ before each name when it has run several times."""
    turns = {name.partition("/")[0] for name in values}
    if not values or not all(re.fullmatch(r"turn_\d+", turn) for turn in turns):
        return from_mapping(values)
    first = min(turns, key=lambda turn: int(turn[5:])) + "/"
    dump = from_mapping({name.removeprefix(first): value for name, value in values.items() if name.startswith(first)})
    dump.remarks.append(f"Of {listing(sorted(turns))}, the first was read.")
    return dump
