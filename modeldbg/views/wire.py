"""The one encoding of what Python sends to the page, in a notebook and in a report. js/src/wire.ts reads it.

A message is the length of its JSON (4 bytes), the JSON, and the arrays that the JSON points to, each 8-byte aligned.
"""

import json
import math
import sys
from typing import Any, TypeAlias

import numpy as np

Json: TypeAlias = dict[str, Any]


def pack(message: Any) -> bytes:
    body = bytearray()

    def place(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        pointer = {"$array": value.dtype.name, "offset": len(body), "length": value.size}
        body.extend(value.tobytes() + bytes(-value.nbytes % 8))
        return pointer

    head = json.dumps(message, default=place, separators=(",", ":"), allow_nan=False).encode()
    head += b" " * (-(len(head) + 4) % 8)
    return len(head).to_bytes(4, "little") + head + body


def number(value: float | None) -> float | None:
    """A float that JSON can hold: NaN becomes null, and an infinity the largest float, which the page prints as ∞."""
    if value is None or math.isnan(value):
        return None
    return math.copysign(sys.float_info.max, value) if math.isinf(value) else float(value)
