"""What a hybrid op, with float activations and quantised weights, does to its activations."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from modeldbg.graph import Array
from modeldbg.kernels.quantised.fixed_point import round_away

OnTheFly: TypeAlias = Literal["symmetric", "asymmetric", "none"]
_LOW, _HIGH = np.float32(-128), np.float32(127)


def quantise_on_the_fly(x: Array, *, axes: Sequence[int], rounding: OnTheFly) -> Array:
    """`x` after a round trip through int8, with a range measured over `axes` for each entry of the others."""
    if rounding == "none":
        return x
    over = tuple(axes)
    low, high = (bound.reduce(x, over, keepdims=True, initial=0) for bound in (np.minimum, np.maximum))
    if rounding == "symmetric":
        reach = np.maximum(-low, high)
        reach[reach == 0] = 127
        return round_away(x * (127 / reach)) * (reach / 127)
    exact = np.subtract(high, low, dtype=np.float64) / 255
    exact[exact == 0] = 1
    zero, scale = round_away(-128 - low / exact).astype(x.dtype), exact.astype(x.dtype)
    return (round_away(zero + x * (1 / scale)).clip(_LOW, _HIGH) - zero) * scale
