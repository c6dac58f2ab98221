"""What a hybrid op, with float activations and quantised weights, does to its activations."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.quantised.fixed_point import round_away

OnTheFly: TypeAlias = Literal["symmetric", "asymmetric", "none"]


def quantise_on_the_fly(x: Array, *, axes: Sequence[int], rounding: OnTheFly) -> Array:
    """`x` after a round trip through int8, with a range measured over `axes` for each entry of the others."""
    if rounding == "none":
        return x
    low, high = x.min(tuple(axes), keepdims=True, initial=0), x.max(tuple(axes), keepdims=True, initial=0)
    if rounding == "symmetric":
        reach = np.where(low == high, 127, np.maximum(-low, high))
        return np.clip(round_away(x * (127 / reach)), -127, 127) * (reach / 127)
    exact = np.where(low == high, 1, (high.astype(np.float64) - low) / 255)
    zero, scale = np.clip(round_away(-128 - low / exact), -128, 127).astype(x.dtype), exact.astype(x.dtype)
    return (np.clip(round_away(zero + x * (1 / scale)), -128, 127) - zero) * scale
