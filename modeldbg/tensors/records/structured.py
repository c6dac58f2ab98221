"""JSON records: Polygraphy's inputs and results, trtexec's outputs, and a plain object of lists."""

import base64
import io
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.tensors.npz import read_npy
from modeldbg.tensors.records.base import Dump, Record
from modeldbg.tensors.records.printed import numbers_record


def read_json(text: str, name: str) -> Dump | None:
    """None if the text is not JSON with an object in it: bare lists are read as printed numbers."""
    # It may have been pasted with a comment above it, or in a Markdown fence.
    start = re.match(r'(?:\s*+(?://|```).*+)*+\s*+(?=\[?\s*\{\s*")', text)
    if not start:
        return None
    text = text[start.end() :].rstrip("` \n")
    # Numbers stay text, so that their printed digits can be counted. C++ prints nan and inf bare.
    if "polygraphy_class" not in text[-4096:] and ("nan" in text or "inf" in text):
        text = re.sub(r"(?<=[\s,\[])(-?(?:nan|inf))(?=\s*[,\]])", r'"\1"', text)
    content = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    dump = Dump()
    if isinstance(content, list) and "dimensions" in content[0]:
        dump.records = [_trtexec(entry) for entry in content]
        return dump
    if isinstance(content, dict) and "lst" in content:
        (runner, content), *others = content["lst"]
        if others:
            dump.remarks.append(f"Of {len(others) + 1} runners' results, those of {runner} were read.")
    if isinstance(content, list):
        if len(content) > 1:
            dump.remarks.append(f"Of {len(content)} iterations, the first was read.")
        content = content[0]
    if isinstance(content.get("outputs"), dict):
        content = content["outputs"]
    for key, value in ({name: content} if "array" in content else content).items():
        try:
            dump.records.append(_record(key, value))
        except (ValueError, KeyError, TypeError, AttributeError):
            dump.problems.append(f"{Record(key, None)} is not an array of numbers.")
    return dump


def _trtexec(entry: dict[str, Any]) -> Record:
    record = numbers_record(entry["name"], list(map(str, entry["values"])))
    shape = [int(size) for size in re.findall(r"\d+", str(entry["dimensions"]))]
    complete = record.data.size == np.prod(shape)
    return replace(record, data=record.data.reshape(shape), shaped=True) if complete else record


def _record(name: str, value: Any) -> Record:
    if isinstance(value, dict):
        encoded = value.get("values", value)["array"]
        data = encoded.encode("latin-1") if encoded.startswith("\x93") else base64.b64decode(encoded)
        if not data.startswith(b"\x93NUMPY"):
            raise InputError("its arrays are in an old Polygraphy encoding. Save them again with a current Polygraphy")
        return Record(name, read_npy(io.BytesIO(data), name))
    tokens = np.array(value, object)
    record = numbers_record(name, list(map(str, tokens.flat)))
    return replace(record, data=record.data.reshape(tokens.shape), shaped=tokens.ndim > 1)
