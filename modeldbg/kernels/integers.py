"""Storing a float result in an integer tensor, where the format does not say how."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from modeldbg.graph import Array
from modeldbg.graph.quantisation import integer_range


def to_integers(x: Array, *, dtype: DTypeLike, rounding: Literal["even", "truncate"] = "even") -> Array:
    """`x` rounded and saturated."""
    return (np.rint if rounding == "even" else np.trunc)(x).clip(*integer_range(dtype)).astype(dtype)
