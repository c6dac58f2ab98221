"""The options of ops outside the standard: a flexbuffer map, a TensorFlow NodeDef for a Flex op, or anything at all."""

import struct
from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers

# The attribute that keeps the stored bytes whenever the other attributes could not bring them back.
RAW = "custom_options"

_TENSORFLOW_TYPES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64",
    9: "int64", 10: "bool", 14: "bfloat16", 17: "uint16", 19: "float16", 20: "resource", 21: "variant",
}  # fmt: skip


def read_custom(op: str, stored: bytes) -> dict[str, Any]:
    if not stored:
        return {}
    if op.startswith("Flex"):
        return {**_node_def(stored), RAW: stored}
    return read_map(stored) or {RAW: stored}


def write_custom(attributes: Mapping[str, Any]) -> bytes:
    if RAW in attributes:
        return bytes(attributes[RAW])
    return bytes(flexbuffers.Dumps(dict(attributes))) if attributes else b""


def read_map(stored: bytes) -> dict[str, Any] | None:
    """A flexbuffer map, or None if the bytes are something else."""
    try:
        root = flexbuffers.GetRoot(stored)
        return dict(root.Value) if root.IsMap else None
    except Exception:  # the library has no error of its own for foreign bytes
        return None


def _node_def(stored: bytes) -> dict[str, Any]:
    """A Flex op's options are the list [op name, serialised NodeDef], whose field 5 maps names to values."""
    try:
        node = flexbuffers.GetRoot(stored).AsVector[1].AsStringBytes
        entries = (dict(_fields(entry)) for number, entry in _fields(bytes(node)) if number == 5)
        return {entry[1].decode(): _attr_value(entry.get(2, b"")) for entry in entries}
    except Exception:  # the op keeps its stored bytes, and cannot be run either way
        return {}


def _fields(message: bytes) -> list[tuple[int, Any]]:
    """The fields of a protobuf message, read without its schema."""
    from google.protobuf import empty_pb2, unknown_fields

    return [(f.field_number, f.data) for f in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))]


def _attr_value(message: bytes) -> Any:
    """A scalar AttrValue. Lists, shapes and tensors stay as bytes."""
    match _fields(message):
        case [(2, text)]:
            return text.decode(errors="replace")
        case [(3, integer)]:
            return integer - (integer >> 63 << 64)
        case [(4, bits)]:
            return struct.unpack("<f", struct.pack("<I", bits))[0]
        case [(5, flag)]:
            return bool(flag)
        case [(6, code)]:
            return _TENSORFLOW_TYPES.get(code, code)
    return message
