"""The element types that NumPy lacks, such as bfloat16 and int4, and strings."""

from typing import Any

import numpy as np

from modeldbg.graph import Array
from modeldbg.graph.structure import is_float


def dtype_named(name: str) -> np.dtype[Any]:
    """A NumPy or ml_dtypes type."""
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 - importing it registers its names
    return np.dtype(name)


def is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy"


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith(("int", "uint"))


def is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "OSUT"


def plain(array: Array) -> Array:
    """The same values in a type that any NumPy reads without pickle."""
    if array.dtype.kind == "O":
        return np.array(array.tolist()) if array.size else np.empty(array.shape, "U1")
    if is_native(array.dtype):
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)
