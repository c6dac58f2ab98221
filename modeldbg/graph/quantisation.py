"""How a tensor's stored integers stand for real numbers."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeldbg.errors import InputError


@dataclass(frozen=True, eq=False)
class Quantisation:
    """real = (stored - zero_point) * scale.

    `scale` (float32) and `zero_point` (int64) are one-dimensional: a single entry, or one for each slice along `axis`.
    With a `block_size` they have the tensor's rank, and one entry serves that many neighbours along `axis`.
    """

    scale: NDArray[np.float32]
    zero_point: NDArray[np.int64]
    axis: int = 0
    block_size: int = 0

    @classmethod
    def of(cls, scale: Any, zero_point: Any = 0, axis: int = 0) -> "Quantisation":
        """From numbers or lists."""
        scales = np.asarray(scale, np.float32).reshape(-1)
        return cls(scales, np.broadcast_to(np.asarray(zero_point).astype(np.int64).reshape(-1), scales.shape), axis)

    @property
    def per_tensor(self) -> bool:
        return self.scale.size == 1

    def spread(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """Arrange `scale` or `zero_point` so that it broadcasts against a tensor of `shape`."""
        if values.size == 1:
            return values.reshape(())
        # Some files give a bias the axis of its weights; a vector has only one to choose.
        axis = self.axis % len(shape) if len(shape) > 1 else 0
        blocks = tuple(
            -(-size // (self.block_size or 1)) if place == axis else size for place, size in enumerate(shape)
        )
        if (values.shape != blocks) if self.block_size else (values.size,) != blocks[axis : axis + 1]:
            raise InputError(
                f"a tensor of shape {list(shape)} has scales of shape {list(values.shape)} for its axis {axis}, which "
                "do not fit. `modeldbg inspect` looks for the cause."
            )
        if self.block_size:
            return values.take(np.arange(shape[axis]) // self.block_size, axis)
        return values.reshape((-1,) + (1,) * (len(shape) - axis - 1))

    def dequantise(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """The real values, as float32."""
        work = np.float32 if stored.itemsize <= 2 else np.float64
        real: NDArray[Any] = stored.astype(work)
        real -= self.spread(self.zero_point, stored.shape).astype(work)
        real *= self.spread(self.scale, stored.shape)
        return real.astype(np.float32, copy=False)

    def quantise(self, real: NDArray[Any], dtype: Any) -> NDArray[Any]:
        """The nearest stored values, saturating. For the rounding of a particular runtime, see `kernels`."""
        levels = np.rint(real / self.spread(self.scale, real.shape).astype(np.float64))
        levels = levels + self.spread(self.zero_point, real.shape)
        return np.asarray(np.clip(np.nan_to_num(levels), *integer_range(dtype))).astype(dtype)


def integer_range(dtype: Any) -> tuple[int, int]:
    """The lowest and highest value of an integer type, the sub-byte ones included."""
    return _range_of(dtype)


@cache
def _range_of(dtype: Any) -> tuple[int, int]:
    if np.dtype(dtype).kind in "iu":
        info = np.iinfo(np.dtype(dtype).name)
        return int(info.min), int(info.max)
    import ml_dtypes

    narrow = ml_dtypes.iinfo(dtype)
    return int(narrow.min), int(narrow.max)
