"""Keeping an outside runtime within the limit on sizes. It allocates for itself, so this is done from outside."""

import math
import re
from contextlib import suppress

from modeldbg.graph import Model
from modeldbg.limits import check_size, limit
from modeldbg.text import shorten

_TENSORS = 4  # how many of the largest allowed it may hold
_LEAST = 2 << 30  # what a runtime's own code and threads may need
_NO_ROOM = re.compile(r"(?i)bad_alloc|(failed|unable) to allocate|memory allocation of|MemoryError")


def check_declared(model: Model) -> None:
    """Refuse a model that says itself that it makes too large a tensor."""
    allowed = limit("MODELDBG_MAX_TENSOR_BYTES")
    for tensor in (tensor for graph in model.graphs for tensor in graph.tensors.values()):
        if tensor.shape and tensor.dtype and not tensor.constant:
            sizes = [size for size in tensor.shape if isinstance(size, int)]
            if math.prod(sizes) * tensor.dtype.itemsize > allowed:
                check_size(sizes, tensor.dtype.itemsize, f"{model.name}: tensor {shorten(tensor.key)!r}")


def cap(pid: int) -> None:
    """For the sizes that show only as the model runs. Only Linux has the means."""
    with suppress(ImportError, AttributeError, OSError, ValueError, OverflowError):
        import resource

        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.prlimit(pid, resource.RLIMIT_DATA, (_most(), hard))


def advice(reason: str) -> str:
    """A sentence for a failure that was for want of memory, and otherwise nothing."""
    words = f" It may use {_most() / 2**30:,.0f} GiB at most. If more is meant, raise MODELDBG_MAX_TENSOR_BYTES."
    return words if _NO_ROOM.search(reason) else ""


def _most() -> int:
    return max(_TENSORS * limit("MODELDBG_MAX_TENSOR_BYTES"), _LEAST)
