"""A file without its large weights, which it names instead as external data that lies in the original file.

A runtime can then map them, where a whole copy would have to be written, read and parsed.
"""

import math
import mmap

from onnx import ModelProto, TensorProto

from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Model

_LARGE = 1 << 16  # bytes; smaller tensors stay, since shape inference must be able to read sizes and axes


def take_outline(stored: ModelProto, file_bytes: int) -> bytes | None:
    """Strip `stored` of its large weights, if they are most of the file."""
    plain = (t for t in stored.graph.initializer if t.HasField("raw_data") and dtype_of(t.data_type).kind in "fiu")
    sizes = ((tensor, math.prod(tensor.dims[:]) * dtype_of(tensor.data_type).itemsize) for tensor in plain)
    large = [(tensor, size) for tensor, size in sizes if size >= _LARGE]
    if sum(size for _, size in large) < file_bytes / 2:
        return None
    for tensor, _ in large:
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
    return stored.SerializeToString()


def referring_to_file(model: Model) -> bytes | None:
    """The model's outline, with the place of each weight. Protobuf does not say where a field lies, so we look."""
    if model.source is None:
        return None
    stored, file, end = ModelProto.FromString(model.source), model.path.resolve(), 0
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for tensor in (t for t in stored.graph.initializer if t.data_location == TensorProto.EXTERNAL):
            data = model.graph.tensors[tensor.name].data.reshape(-1).view("u1").data
            if (start := _find(content, data, end)) < 0:
                return None
            end = start + len(data)
            for key, value in {"location": file.name, "offset": start, "length": len(data)}.items():
                tensor.external_data.add(key=key, value=str(value))
    return stored.SerializeToString()


def _find(content: mmap.mmap, data: memoryview, start: int) -> int:
    """Searching for all of a long string is slow, so a place is found by its start and then checked."""
    start = content.find(data[:256], start)
    whole = start >= 0 and content.find(data, start, start + len(data)) == start
    return start if whole else -1
