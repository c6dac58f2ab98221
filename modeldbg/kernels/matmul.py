"""Matrix products, with NumPy's rules for batches and vectors."""

import math

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.kernels.accumulate import (
    NO_CLAMP,
    Clamp,
    ZeroPoints,
    add_along_rows,
    centred,
    clamp_in_place,
    exact_type,
    float_type,
    tag_of,
)
from modeldbg.kernels.cache import prepared
from modeldbg.kernels.memory import contiguous, empty


def matmul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    clamp: Clamp = NO_CLAMP,
    zero_points: ZeroPoints | None = None,
) -> Array:
    """`a @ b + bias`, clamped.

    With `zero_points`, the exact sum over the centred integers, held as `conv` holds it. A zero point that is a vector
    has an entry for each row (for `a`) or column (for `b`) of the result.
    """
    out = _product(*operands(a, b, transpose_a, transpose_b, zero_points))
    if bias is not None:
        add_along_rows(out, bias)
    return clamp_in_place(out, clamp)


def operands(
    a: Array, b: Array, transpose_a: bool, transpose_b: bool, zero_points: ZeroPoints | None
) -> tuple[Array, Array]:
    """The two factors as they are multiplied: transposed, centred, and in the type of the sum."""
    a = a.mT if transpose_a and a.ndim > 1 else a
    b = b.mT if transpose_b and b.ndim > 1 else b
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise InputError(f"matrices of shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    if zero_points is None:
        dtype = np.result_type(a, b) if a.dtype.kind in "iuc" and b.dtype.kind in "iuc" else float_type(a, b)
        return a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    a_zero, b_zero = np.asarray(zero_points[0]), np.asarray(zero_points[1])
    a_zero = a_zero[:, None] if a_zero.ndim == 1 and a.ndim > 1 else a_zero
    dtype = exact_type(a, a_zero, b, b_zero, (-min(b.ndim, 2),))
    return centred(a, a_zero, dtype), prepared(b, ("matmul", dtype, tag_of(b_zero)), lambda: centred(b, b_zero, dtype))


def _product(a: Array, b: Array) -> Array:
    if a.ndim == 1 or b.ndim == 1:
        return np.asarray(a @ b)
    if b.ndim == 2:
        # One tall product is faster than a batch of short ones.
        rows, out = math.prod(a.shape[:-1]), empty((*a.shape[:-1], b.shape[1]), a.dtype)
        np.matmul(a if a.ndim == 2 else contiguous(a).reshape(rows, len(b)), b, out=out.reshape(rows, b.shape[1]))
        return out
    batch = a.shape[:-2] if a.shape[:-2] == b.shape[:-2] else np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return np.matmul(_for_blas(a), _for_blas(b), out=empty((*batch, a.shape[-2], b.shape[-1]), a.dtype))


def _for_blas(x: Array) -> Array:
    """BLAS needs one of a matrix's axes to be a run in memory."""
    return x if x.itemsize in x.strides[-2:] else contiguous(x)
