"""A subgraph's tensors as records.

Besides `stored_shape` and `sparsity`, `Tensor.details` notes the flaws that do not stop a file from opening:
`empty_buffer`, `zero_scale`, and `quantized_dimension` where that is out of range.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from modeldbg.errors import InputError
from modeldbg.formats.tflite import storage
from modeldbg.formats.tflite.options import names
from modeldbg.formats.tflite.slots import BlockwiseSlot, QuantisationSlot, TensorSlot
from modeldbg.formats.tflite.sparse import Sparsity, densify
from modeldbg.formats.tflite.table import Table
from modeldbg.graph import Array, Dim, Quantisation, Tensor
from modeldbg.text import shorten

_KINDS: dict[str, Literal["resource", "other"]] = {"RESOURCE": "resource", "VARIANT": "other"}


def pick(items: Sequence[Any], index: int, what: str) -> Any:
    """An item that the file refers to by number."""
    if not 0 <= index < len(items):
        raise ValueError(f"it refers to {what} {index}, of {len(items)}")
    return items[index]


@dataclass(frozen=True)
class TensorReader:
    path: Path
    tables: Sequence[Table]
    buffers: Sequence[memoryview]
    supplied: Collection[str]  # the graph's inputs
    made: Collection[str]  # the nodes' outputs
    used: Collection[str]  # the nodes' inputs

    def read(self, index: int, key: str, name: str) -> Tensor:
        table, details = self.tables[index], dict[str, Any]()
        type_name = names(schema.TensorType).get(table.number(TensorSlot.TYPE, "b"), "VARIANT")
        dtype, shape = storage.dtype_named(type_name), table.integers(TensorSlot.SHAPE)
        variable = bool(table.number(TensorSlot.VARIABLE, "B"))
        load = quantisation = None
        try:
            if dtype is not None:
                if not (variable or key in self.supplied or key in self.made):
                    load = self._loader(table, key, dtype, shape, details)
                quantisation = self._quantisation(table, shape, details) if "INT" in type_name else None
        except ValueError as error:
            raise ValueError(f"tensor {shorten(key)!r}: {error}") from None
        declared = shape if load else self._declared(table, key, shape, details)
        return Tensor(
            key, name, index, dtype, declared, quantisation, _KINDS.get(type_name, "tensor"), variable, load, details
        )

    def _declared(
        self, table: Table, key: str, shape: tuple[int, ...], details: dict[str, Any]
    ) -> tuple[Dim, ...] | None:
        signature = table.integers(TensorSlot.SHAPE_SIGNATURE)
        sizes = signature if len(signature) == len(shape) else shape
        if min(sizes, default=0) < 0:
            details["stored_shape"] = tuple(size if size >= 0 else 1 for size in shape)
            return tuple(None if dynamic < 0 else size for dynamic, size in zip(sizes, shape, strict=True))
        # Older converters write the same for a scalar and for a shape that they do not know.
        unknown = not shape and key in self.made and not table.number(TensorSlot.HAS_RANK, "B")
        return None if unknown else shape

    def _loader(
        self, table: Table, key: str, dtype: np.dtype[Any], shape: tuple[int, ...], details: dict[str, Any]
    ) -> Callable[[], Array] | None:
        if table.number(TensorSlot.EXTERNAL, "I"):
            raise InputError(
                f"{self.path}: tensor {shorten(key)!r} keeps its values in another file, which is not supported. "
                "Export the model with its weights inside."
            )
        buffer, count = self._buffer(table), math.prod(shape)
        if sparse := table.table(TensorSlot.SPARSITY):
            stored = schema.SparsityParametersT.InitFromBuf(sparse.data, sparse.start)
            details["sparsity"] = Sparsity.of(stored)
            return partial(self._load, key, densify, buffer, dtype, shape, stored)
        if not buffer and count:
            if key in self.used:
                details["empty_buffer"] = True
            return None
        if min(shape, default=0) < 0 or (count and len(buffer) < storage.stored_bytes(dtype, count)):
            raise ValueError(f"its {len(buffer)} bytes are too few for {dtype} of shape {list(shape)}")
        return partial(self._load, key, storage.decode, buffer, dtype, shape)

    def _load(self, key: str, decode: Callable[..., Array], *stored: Any) -> Array:
        try:
            return decode(*stored)
        except (ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError) as error:
            raise InputError(f"{self.path}: tensor {shorten(key)!r} is damaged. Export the model again.") from error

    def _buffer(self, table: Table) -> memoryview:
        index = table.number(TensorSlot.BUFFER, "I")
        return pick(self.buffers, index, "buffer") if index else memoryview(b"")

    def _quantisation(self, table: Table, shape: tuple[int, ...], details: dict[str, Any]) -> Quantisation | None:
        stored = table.table(TensorSlot.QUANTISATION)
        if stored is None:
            return None
        if extra := stored.table(QuantisationSlot.DETAILS):
            kind = stored.number(QuantisationSlot.DETAILS_TYPE, "B")
            if kind == schema.QuantizationDetails.BlockwiseQuantization:
                return self._blockwise(extra, shape)
            details["unknown_quantisation"] = names(schema.QuantizationDetails).get(kind, kind)
            return None
        scale = stored.array(QuantisationSlot.SCALE, np.float32)
        if not np.count_nonzero(scale):
            if scale.size:
                details["zero_scale"] = True
            return None
        zero_point = stored.array(QuantisationSlot.ZERO_POINT, np.int64)
        if zero_point.size != scale.size:
            zero_point = np.broadcast_to(zero_point if zero_point.size else np.int64(0), scale.shape)
        axis = stored.number(QuantisationSlot.AXIS, "i")
        if not 0 <= axis < len(shape) and (shape or axis < 0):
            details["quantized_dimension"] = axis
            axis = shape.index(scale.size) if scale.size in shape else 0
        if scale.size > 1 and shape and shape[axis] != scale.size:
            raise ValueError(f"it has {scale.size} scales for {shape[axis]} channels")
        return Quantisation(scale, zero_point, axis)

    def _blockwise(self, stored: Table, shape: tuple[int, ...]) -> Quantisation:
        """Blocks run along the last axis. Their scales and zero points are tensors of their own."""
        size, zero_index = stored.number(BlockwiseSlot.BLOCK_SIZE, "i"), stored.number(BlockwiseSlot.ZERO_POINTS, "i")
        if size <= 0 or not shape:
            raise ValueError(f"its block size is {size}")
        blocks = (*shape[:-1], -(-shape[-1] // size))
        scale = self._values(stored.number(BlockwiseSlot.SCALES, "i"), blocks).astype(np.float32)
        zero_point = self._values(zero_index, blocks).astype(np.int64) if zero_index >= 0 else np.int64(0)
        return Quantisation(scale, np.broadcast_to(zero_point, blocks), len(shape) - 1, size)

    def _values(self, index: int, shape: tuple[int, ...]) -> Array:
        table = pick(self.tables, index, "tensor")
        dtype = storage.dtype_named(names(schema.TensorType)[table.number(TensorSlot.TYPE, "b")])
        return storage.decode(self._buffer(table), np.dtype(dtype), shape)
