"""Binary records: ONNX TensorProto, TFLite Micro's layer_by_layer output, and raw bytes."""

import math
import re
import struct
from typing import Any

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.tensors.dtypes import dtype_named
from modeldbg.tensors.records.base import Record

_TRTEXEC_NAME = re.compile(r"(.+)\.(?:input|output)((?:\.\d+)*)\.(\w+)")
_TRTEXEC_TYPES = {"fp32": "float32", "float": "float32", "fp16": "float16", "half": "float16", "bf16": "bfloat16"}
_MICRO_TYPES = {0: "f4", 1: "f2", 2: "i4", 3: "u1", 4: "i8", 6: "?", 7: "i2", 9: "i1", 10: "f8", 15: "u4", 16: "u2"}


def read_tensor_proto(data: bytes, name: str) -> Record:
    """ONNX test data goes by position, which the file's name gives."""
    from onnx import TensorProto, numpy_helper

    proto = TensorProto.FromString(data)
    if proto.data_location == TensorProto.EXTERNAL or not proto.data_type:
        raise InputError("it is not an ONNX tensor that holds its own values")
    return Record(str(proto.name) or name, numpy_helper.to_array(proto), place=name)


def read_raw(data: Array, name: str) -> Record:
    """trtexec puts the shape and type in the file's name. Otherwise they are left for the model to give."""
    found = _TRTEXEC_NAME.fullmatch(name)
    if not found:
        return Record(name, data, "bytes", shaped=False)
    shape = [int(size) for size in found[2].split(".")[1:]]
    dtype = dtype_named(_TRTEXEC_TYPES.get(found[3].lower(), found[3].lower()))
    if data.size != math.prod(shape) * dtype.itemsize:
        raise InputError(f"it has {data.size:,} bytes, but its name promises {math.prod(shape) * dtype.itemsize:,}")
    return Record(found[1], data.view(dtype).reshape(shape))


def read_micro(data: Array) -> list[Record]:
    """The first subgraph's tensors, each named #<tensor index>, or nothing if this is not such a file.

    The flatbuffer has no identifier, so it is known by every table in it being consistent.
    """
    from flatbuffers.table import Table

    def items(table: Any, field: int) -> list[Any]:
        offset = table.Offset(4 + 2 * field)
        length = table.VectorLen(offset) if offset else 0
        if length > min(data.size // 4, 1 << 16):
            raise ValueError
        return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * place)) for place in range(length)]

    try:
        root = Table(memoryview(data), struct.unpack_from("<I", data)[0])  # type: ignore[arg-type]
        layers = [tensor for graph in items(root, 1)[:1] for tensor in items(graph, 0)]
        return [_micro_tensor(table) for table in (*items(root, 0), *layers)] if layers else []
    except (struct.error, ValueError, TypeError, KeyError, IndexError):
        return []


def _micro_tensor(table: Any) -> Record:
    from flatbuffers.number_types import Int8Flags, Int32Flags, Uint8Flags

    position, index = (table.GetSlot(offset, 0, Int32Flags) for offset in (4, 6))
    if not table.Offset(8) or not table.Offset(12):
        raise ValueError
    shape = table.GetVectorAsNumpy(Int32Flags, table.Offset(8))
    values = table.GetVectorAsNumpy(Uint8Flags, table.Offset(12)).view(_MICRO_TYPES[table.GetSlot(10, 0, Int8Flags)])
    return Record(f"#{index}" if index >= 0 else f"input_{position}", values.reshape(shape))
