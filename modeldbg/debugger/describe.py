"""A line of text about a tensor."""

import numpy as np

from modeldbg.graph import Tensor, Value
from modeldbg.text import count, listing, shape_text, shorten

LARGE_WEIGHT = 1 << 22  # elements: to print a range, all of them would be read from disk


def describe(tensor: Tensor, value: Value) -> str:
    """'int8 [1, 10], -0.5 to 2.25', with the range in real units."""
    if not isinstance(value, np.ndarray):
        return f"a sequence of {count(len(value), 'tensor')}" if isinstance(value, list) else "empty"
    parts = [f"{value.dtype} {shape_text(value.shape)}"]
    if value.dtype.kind in "OSU":
        parts.append(listing([shorten(repr(item)) for item in value.flat[:3]] + ["…"] * (value.size > 3)) or "empty")
    elif value.dtype.kind != "c" and not (tensor.constant and value.size > LARGE_WEIGHT):
        real = tensor.real(value)
        finite = real[np.isfinite(real)]
        if finite.size:
            low, high = float(finite.min()), float(finite.max())
            parts.append(f"{low:.6g}" if low == high else f"{low:.4g} to {high:.4g}")
        if finite.size < real.size:
            parts.append(f"{real.size - finite.size:,} not finite")
    return ", ".join(parts)
