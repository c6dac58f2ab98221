"""Limits on what a file may ask for. Each can be raised through the environment variable of its name."""

import math
import os
from collections.abc import Iterable

from modeldbg.errors import InputError

DEFAULTS = {
    "MODELDBG_MAX_TENSOR_BYTES": 4 << 30,
    "MODELDBG_MAX_ARCHIVE_BYTES": 8 << 30,
    "MODELDBG_MAX_ITERATIONS": 100_000,
    "MODELDBG_RUNTIME_SECONDS": 600,
    "MODELDBG_MEMORY_BYTES": 1 << 30,
}


def limit(name: str) -> int:
    """The value in force for one of `DEFAULTS`."""
    value = os.environ.get(name, DEFAULTS[name])
    try:
        return int(value)
    except ValueError:
        raise InputError(f"{name} is {value!r}; set it to a whole number.") from None


def check_size(shape: Iterable[int], itemsize: int, what: str) -> None:
    """Refuse an array before it is allocated if it would pass the tensor limit."""
    sizes = [int(size) for size in shape]
    needed, allowed = math.prod(sizes) * itemsize, limit("MODELDBG_MAX_TENSOR_BYTES")
    if needed > allowed:
        raise InputError(
            f"{what} of shape {sizes} would take {needed / 2**30:,.1f} GiB, past the limit of "
            f"{allowed / 2**30:,.3g} GiB. If that size is meant, raise MODELDBG_MAX_TENSOR_BYTES."
        )
