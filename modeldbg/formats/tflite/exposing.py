"""A copy of a file with more outputs, made without touching its weights."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace

from modeldbg.formats.tflite.slots import BufferSlot, GraphSlot, ModelSlot, OperatorSlot
from modeldbg.formats.tflite.table import Table
from modeldbg.formats.tflite.writer import write
from modeldbg.graph import Model

_PAGE = 4096


def expose(model: Model, keys: Sequence[str]) -> Sequence[bytes | memoryview]:
    """See `Format.expose`. A longer list of outputs goes after the flatbuffer, and the graph is pointed at it."""
    graph, outputs = model.graph, (*model.graph.outputs, *keys)
    # A model whose records were built or edited has no file that says the same.
    root = Table(model.source.data) if model.source and model.source.graphs is model.graphs else None
    pointer = root and root.tables(ModelSlot.SUBGRAPHS)[model.entry].place(GraphSlot.OUTPUTS)
    if not root or not pointer:
        graphs = tuple(replace(other, outputs=outputs) if other is graph else other for other in model.graphs)
        return [write(replace(model, graphs=graphs))]

    offsets = dict(_offsets(root))
    end = min(offsets.values(), default=len(root.data))
    padding = -end % 4
    added = struct.pack(f"<{padding}xI{len(outputs)}i", len(outputs), *(graph.tensors[key].index for key in outputs))
    added += bytes(-len(added) % _PAGE)  # so that weights stored by offset stay aligned
    patches = {place: struct.pack("<Q", offset + len(added)) for place, offset in offsets.items()}
    patches[pointer] = struct.pack("<I", end + padding - pointer)
    pieces: list[bytes | memoryview] = []
    done = 0
    for place, patch in sorted(patches.items()):
        pieces += [root.data[done:place], patch]
        done = place + len(patch)
    return [*pieces, root.data[done:end], added, root.data[end:]]


def _offsets(root: Table) -> Iterator[tuple[int, int]]:
    """Where the file stores an offset to data after the flatbuffer, and that offset."""
    holders = [(buffer, BufferSlot.OFFSET) for buffer in root.tables(ModelSlot.BUFFERS)]
    for graph in root.tables(ModelSlot.SUBGRAPHS):
        holders += [(operator, OperatorSlot.CUSTOM_OFFSET) for operator in graph.tables(GraphSlot.OPERATORS)]
    for table, slot in holders:
        if (offset := table.number(slot, "Q")) > 1:
            yield table.place(slot), offset
