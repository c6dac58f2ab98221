"""Reductions along axes, which are kept with size 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range


def reduce(x: Array, *, axes: Sequence[int], operation: np.ufunc, dtype: DTypeLike | None = None) -> Array:
    """Fold `axes` with `operation`, in `dtype` if one is given."""
    if dtype is None and _many_short_rows(x, axes):
        if operation is np.add:
            return np.einsum("...i->...", x)[..., None]
        if operation is np.maximum:
            rows = x.reshape(-1, x.shape[-1])
            return rows[np.arange(len(rows)), rows.argmax(1)].reshape(*x.shape[:-1], 1)
    start: dict[str, Any] = {} if x.size or operation.identity is not None else {"initial": _neutral(x, operation)}
    return np.asarray(operation.reduce(x, tuple(axes), dtype, keepdims=True, **start))


def total(x: Array, axes: Sequence[int]) -> Array:
    return reduce(x, axes=axes, operation=np.add)


def _many_short_rows(x: Array, axes: Sequence[int]) -> bool:
    """NumPy's `reduce` is slow to start each row, so other routes win there. A long row needs its pairwise sum."""
    if x.size < 8192 or x.dtype != np.float32 or not x.flags.c_contiguous:
        return False
    return len(axes) == 1 and axes[0] in (-1, x.ndim - 1) and x.shape[-1] <= 1024


def _neutral(x: Array, operation: np.ufunc) -> Any:
    """The maximum or minimum of nothing."""
    ends = (False, True) if x.dtype == bool else integer_range(x.dtype) if x.dtype.kind in "iu" else (-np.inf, np.inf)
    return ends[operation is np.minimum]
