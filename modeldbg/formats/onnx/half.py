"""True float16 and bfloat16: an op computes in float32, and its result is rounded to the narrow type."""

from functools import cache
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import Op, Site
from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Array, Value
from modeldbg.kernels.arithmetic import narrow
from modeldbg.kernels.cache import prepared
from modeldbg.kernels.memory import blocks, contiguous, empty

_HALVES = frozenset((np.dtype(np.float16), dtype_of(16)))


def in_float32(op: Op) -> Op:
    """`op` for any float type. Its results take the type of its first input."""

    def run(site: Site, *inputs: Value) -> Any:
        for value in inputs:
            if value is not None and value.dtype in _HALVES:
                return _run_widened(op, site, inputs)
            if value is not None and value.dtype.kind == "c":
                raise InputError(f"it is fed {value.dtype}, and ONNX has no complex arithmetic. Export the model again")
        return op(site, *inputs)

    return run


def _run_widened(op: Op, site: Site, inputs: tuple[Value, ...]) -> tuple[Value, ...]:
    result = op(site, *(None if value is None else widen(value) for value in inputs))
    outputs = result if isinstance(result, tuple) else (result,)
    dtype = inputs[0].dtype
    if dtype not in _HALVES:
        return outputs
    return tuple(
        to_type(site, value, dtype) if _is_narrow(site, place, value) else value
        for place, value in enumerate(outputs[: len(site.outputs)])
    )


def _is_narrow(site: Site, place: int, value: Value) -> bool:
    """Whether an output has the type of the first input. Statistics and states may stay wide."""
    tensor = site.outputs[place]
    if tensor is None or value.dtype.kind != "f":
        return False
    return tensor.dtype in _HALVES if tensor.dtype is not None else not place or site.node.op != "LayerNormalization"


def widen(x: Array) -> Array:
    """`x` as float32 if it is of a 16-bit float type, otherwise unchanged."""
    return prepared(x, "float32", lambda: _as_float32(x)) if x.dtype in _HALVES else x


def _as_float32(x: Array) -> Array:
    """A table is several times faster than NumPy's conversion, which branches on every zero."""
    if x.size < 4096:
        return x.astype(np.float32)
    out = empty(x.shape, np.float32)
    for bits, target in blocks(contiguous(x).view(np.uint16), out):
        _every_value(x.dtype).take(bits, out=target, mode="wrap")
    return out


@cache
def _every_value(dtype: np.dtype[Any]) -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float32)


def to_type(site: Site, x: Array, dtype: np.dtype[Any]) -> Array:
    """`x` as another type. Rounding to 16 bits is a kernel call, which an analysis can skip."""
    if dtype in _HALVES and x.dtype != dtype:
        wide = x if x.dtype in (np.float32, np.float64) else x.astype(np.float32)
        return site.call(narrow, np.asarray(wide), dtype=dtype)
    return x.astype(dtype, copy=False)
