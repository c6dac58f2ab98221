"""Sparse constants: the tensor is cut into blocks, its axes are reordered, and each is stored whole or compressed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from modeldbg.formats.tflite import storage
from modeldbg.graph import Array
from modeldbg.limits import check_size


@dataclass(frozen=True)
class Sparsity:
    """`order` lists the tensor's axes and then its block axes, outermost first; `compressed` follows that order."""

    order: tuple[int, ...]
    compressed: tuple[bool, ...]
    blocks: tuple[tuple[int, int], ...] = ()  # (axis, block size)

    @classmethod
    def of(cls, stored: Any) -> "Sparsity":
        order = tuple(int(axis) for axis in stored.traversalOrder)
        blocked = [] if stored.blockMap is None else stored.blockMap.tolist()
        rank = len(order) - len(blocked)
        sizes = [stored.dimMetadata[order.index(rank + place)].denseSize for place in range(len(blocked))]
        compressed = tuple(level.format == schema.DimensionType.SPARSE_CSR for level in stored.dimMetadata)
        return cls(order, compressed, tuple(zip(blocked, sizes, strict=True)))

    def positions(self, shape: tuple[int, ...]) -> Array:
        """Each element's flat index in the dense tensor, arranged as the file walks through them."""
        sizes = dict(self.blocks)
        split = [part for axis, size in enumerate(shape) for part in (size // sizes.get(axis, 1), sizes.get(axis, 1))]
        axes = [2 * axis for axis in range(len(shape))] + [2 * axis + 1 for axis in sizes]
        walked = [axes[level] for level in self.order]
        spare = [axis for axis in range(len(split)) if axis not in walked]
        grid = np.arange(math.prod(shape)).reshape(split).transpose(walked + spare)
        return grid.reshape(grid.shape[: len(walked)])


def densify(buffer: memoryview, dtype: np.dtype[Any], shape: tuple[int, ...], stored: Any) -> Array:
    check_size(shape, 8, "A sparse constant")
    sparsity = Sparsity.of(stored)
    positions = sparsity.positions(shape)
    kept = np.zeros(1, np.int64)
    for size, compressed, level in zip(positions.shape, sparsity.compressed, stored.dimMetadata, strict=True):
        if compressed:
            lengths = np.diff(level.arraySegments.values.astype(np.int64))
            if lengths.max(initial=0) > size:
                raise ValueError("a row has more values than places")
            kept = np.repeat(kept, lengths) * size + np.asarray(level.arrayIndices.values, np.int64)
        else:
            kept = (kept[:, None] * size + np.arange(size)).reshape(-1)
    dense = np.zeros(positions.size, dtype)
    dense[positions.reshape(-1)[kept]] = storage.decode(buffer, dtype, kept.shape)
    return dense.reshape(shape)


def sparsify(dense: Array, sparsity: Sparsity) -> tuple[Array, Any]:
    """The values to store, and their SparsityParameters in the schema's object API."""
    walked = dense.reshape(-1)[sparsity.positions(dense.shape)]
    kept, levels = np.zeros(1, np.int64), []
    for depth, (size, compressed) in enumerate(zip(walked.shape, sparsity.compressed, strict=True)):
        children = kept[:, None] * size + np.arange(size)
        level = schema.DimensionMetadataT(denseSize=size)
        if compressed:
            used = (walked != 0).any(tuple(range(depth + 1, walked.ndim))).reshape(-1)[children]
            children = children[used]
            level = schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR)
            level.arraySegmentsType = level.arrayIndicesType = schema.SparseIndexVector.Int32Vector
            level.arraySegments = schema.Int32VectorT(np.cumsum([0, *used.sum(1)], dtype=np.int32))
            level.arrayIndices = schema.Int32VectorT(used.nonzero()[1].astype(np.int32))
        kept = children.reshape(-1)
        levels.append(level)
    blocked = [axis for axis, _ in sparsity.blocks]
    return walked.reshape(-1)[kept], schema.SparsityParametersT(list(sparsity.order), blocked, levels)
