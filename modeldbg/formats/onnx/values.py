"""Turning stored tensors, types and attributes into records.

Nothing made here refers to the parsed file, which holds a copy of every weight and is freed only as a whole.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from modeldbg.errors import InputError
from modeldbg.formats.onnx.external import ExternalData
from modeldbg.graph import Array, Dim, Tensor
from modeldbg.kernels.cache import freeze
from modeldbg.limits import check_size
from modeldbg.text import shorten

_KINDS: dict[str, Literal["sequence", "optional"]] = {"sequence_type": "sequence", "optional_type": "optional"}
# The types that are stored several to a byte, with the bits of each.
_PACKED_BITS = {
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "int2": 2,
    "uint2": 2,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
}


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    """The NumPy type for one of ONNX's type numbers."""
    try:
        return helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise InputError(f"data type {code} is unknown to the installed onnx package; try upgrading it") from None


def declared(name: str, index: int, stored: TypeProto | None) -> Tensor:
    """A tensor that is not a constant."""
    kind = stored.WhichOneof("value") if stored else None
    if stored is None or kind is None:
        return Tensor(name, name, index)
    if kind != "tensor_type":
        return Tensor(name, name, index, kind=_KINDS.get(kind, "other"), details={"type": stored.SerializeToString()})
    code, shape = stored.tensor_type.elem_type, None
    if stored.tensor_type.HasField("shape"):
        shape = tuple(_dim(dim) for dim in stored.tensor_type.shape.dim)
    return Tensor(name, name, index, dtype_of(code) if code else None, shape)


def _dim(dim: Any) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    # Exporters write these for any unknown size, so two of them need not be equal.
    return None if dim.dim_param in ("", "?", "None", "-1") else str(dim.dim_param)


def constant(stored: TensorProto, index: int, external: ExternalData) -> Tensor:
    """A constant that is decoded on first use."""
    name, code, shape = stored.name, stored.data_type, tuple(stored.dims[:])
    dtype, details = dtype_of(code), {}
    if min(shape, default=0) < 0:
        raise InputError(f"tensor {shorten(name)!r} has the impossible shape {list(shape)}")
    decode: Callable[[], Array]
    if stored.data_location == TensorProto.EXTERNAL:
        place = {entry.key: entry.value for entry in stored.external_data}
        location = details["external"] = str(place.get("location", ""))
        external.locations.add(location)
        length = -(-math.prod(shape) * _PACKED_BITS.get(dtype.name, 8 * dtype.itemsize) // 8)
        decode = lambda: _from_bytes(external.read(name, location, int(place.get("offset", 0)), length), code, shape)  # noqa: E731
    elif stored.HasField("raw_data"):
        raw = stored.raw_data
        decode = lambda: _from_bytes(raw, code, shape)  # noqa: E731
    else:
        message = stored.SerializeToString()
        decode = lambda: numpy_helper.to_array(TensorProto.FromString(message))  # noqa: E731

    def load() -> Array:
        try:
            return freeze(decode())
        except ValueError as error:
            raise InputError(
                f"{external.model}: the data of tensor {shorten(name)!r} is damaged ({error}). Export the model again."
            ) from None

    return Tensor(name, name, index, dtype, shape, load=load, details=details)


def _from_bytes(data: bytes | memoryview, code: int, shape: tuple[int, ...]) -> Array:
    dtype = dtype_of(code)
    if dtype.kind not in "iub" and dtype.itemsize == 1:  # may be packed
        return numpy_helper.to_array(TensorProto(data_type=code, dims=shape, raw_data=bytes(data)))
    array = np.frombuffer(data, dtype).reshape(shape)
    # BLAS would copy a misaligned array on every use.
    return array if array.flags.aligned else array.copy()


def sparse_constant(stored: SparseTensorProto, index: int, external: ExternalData) -> Tensor:
    """A constant that is stored as indices and values, and loads as a dense array."""
    values, indices = constant(stored.values, index, external), constant(stored.indices, index, external)
    shape = tuple(stored.dims)

    def load() -> Array:
        what = f"tensor {shorten(values.name)!r}"
        check_size(shape, values.data.itemsize, what)
        dense = np.zeros(shape, values.data.dtype)
        try:
            flat = indices.data if indices.data.ndim == 1 else np.ravel_multi_index(tuple(indices.data.T), shape)
            dense.reshape(-1)[flat] = values.data
        except (IndexError, ValueError) as error:
            raise InputError(f"{external.model}: sparse {what} is damaged ({error}). Export the model again.") from None
        return dense

    return replace(values, shape=shape, load=load)


def attribute_value(stored: AttributeProto, external: ExternalData) -> Any:
    """Lists become tuples and tensors become arrays, though one in an external file stays a lazy `Tensor`."""
    if stored.type == AttributeProto.TENSOR:
        tensor = constant(stored.t, 0, external)
        return tensor if "external" in tensor.details else tensor.data
    if stored.type == AttributeProto.SPARSE_TENSOR:
        return sparse_constant(stored.sparse_tensor, 0, external).data
    if stored.type == AttributeProto.TENSORS:
        return tuple(constant(tensor, 0, external).data for tensor in stored.tensors)
    return plain_value(stored)


def plain_value(stored: AttributeProto) -> Any:
    """An attribute that holds no tensor or graph."""
    if stored.type == AttributeProto.INT:
        return stored.i
    if stored.type == AttributeProto.INTS:
        return tuple(stored.ints[:])
    value = helper.get_attribute_value(stored)
    return tuple(map(_detached, value)) if isinstance(value, list) else _detached(value)


def _detached(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return TypeProto.FromString(value.SerializeToString()) if isinstance(value, TypeProto) else value
