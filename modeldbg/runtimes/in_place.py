"""An ONNX file without its large weights, which it instead names as external data in the original file.

ONNX Runtime then maps them, where a whole copy would have to be written, read and parsed. The protobuf library cannot
say where in a file a field lies, so the three levels down to the weights are walked here.
"""

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, TensorProto

_PATH = (ModelProto.GRAPH_FIELD_NUMBER, GraphProto.INITIALIZER_FIELD_NUMBER, TensorProto.RAW_DATA_FIELD_NUMBER)
# Smaller tensors stay, since shape inference must be able to read sizes and axes.
_LARGE = 1 << 16


def without_weights(content: bytes | memoryview, location: str) -> bytes:
    """`content` is the whole of the file that is called `location`."""

    def rewrite(start: int, end: int, path: tuple[int, ...]) -> Iterator[bytes | memoryview]:
        while start < end:
            tag, body = _read_varint(content, start)
            if tag & 7 in (0, 2):
                size, body = _read_varint(content, body)
                stop = body + (size if tag & 7 else 0)
            else:
                stop = body + {1: 8, 5: 4}[tag & 7]
            if tag >> 3 != path[0] or stop - body < _LARGE:
                yield content[start:stop]
            elif path[1:]:
                inner = b"".join(rewrite(body, stop, path[1:]))
                yield from (_varint(tag), _varint(len(inner)), inner)
            else:
                pointer = TensorProto(data_location=TensorProto.EXTERNAL)
                for key, value in {"location": location, "offset": body, "length": stop - body}.items():
                    pointer.external_data.add(key=key, value=str(value))
                yield pointer.SerializeToString()
            start = stop

    return b"".join(rewrite(0, len(content), _PATH))


def _read_varint(content: bytes | memoryview, place: int) -> tuple[int, int]:
    """A number, and where it ends."""
    number = shift = 0
    while content[place] & 0x80:
        number, shift, place = number | (content[place] & 0x7F) << shift, shift + 7, place + 1
    return number | content[place] << shift, place + 1


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
