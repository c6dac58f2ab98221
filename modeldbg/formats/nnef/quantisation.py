"""The entries of graph.quant.

`zero_point_linear_quantize` makes a tensor of integers with a `Quantisation`. The other rules have no whole zero point,
so their tensors stay float32, and are rounded to the rule's levels wherever they are made or read.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.nnef.syntax import spell
from modeldbg.graph import Array, Quantisation, Tensor
from modeldbg.graph.quantisation import integer_range

RULE = "quantisation rule"  # in `Tensor.details`: the name and arguments of a rule that leaves it float32
LEVELS = "levels"  # in `Tensor.details`: the lowest and highest integer
_ZERO_POINT = "zero_point_linear_quantize"


def levels(bits: int, signed: bool, symmetric: bool) -> tuple[int, int]:
    if not 0 < bits <= 64:
        raise InputError(f"a quantised value cannot have {bits} bits")
    return (-(2 ** (bits - 1)) + symmetric, 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)


def annotate(tensor: Tensor, entry: Mapping[str, Any]) -> Tensor:
    """`tensor` as the parser's entry for it describes it."""
    arguments = dict(entry)
    rule = arguments.pop("op-name")
    if rule != _ZERO_POINT:
        return replace(tensor, details={**tensor.details, RULE: (rule, arguments)})
    bits, signed = arguments["bits"], arguments["signed"]
    details = {**tensor.details, LEVELS: levels(bits, signed, arguments["symmetric"])}
    dtype = np.dtype(f"{'' if signed else 'u'}int{next(width for width in (8, 16, 32, 64) if width >= bits)}")
    scale, zero_point = np.asarray(arguments["scale"]), np.asarray(arguments["zero_point"])
    widest = scale if scale.size >= zero_point.size else zero_point
    if min(scale.size, zero_point.size) not in (1, widest.size) or not widest.size:
        raise InputError(f"tensor {tensor.key!r} has {scale.size} scales but {zero_point.size} zero points")
    scales = np.broadcast_to(scale.reshape(-1), widest.size)
    quantisation = Quantisation.of(scales, zero_point, _axis(widest, tensor))
    return replace(tensor, dtype=dtype, quantisation=quantisation, details=details)


def _axis(values: Array, tensor: Tensor) -> int:
    """Shapes line up from the front. Converters also write a flat list for whichever axis has its length."""
    if values.size == 1:
        return 0
    if values.size in values.shape:
        axis = values.shape.index(values.size)
        if tensor.shape is None or tensor.shape[axis : axis + 1] == (values.size,):
            return axis
        if tensor.shape.count(values.size) == 1:
            return tensor.shape.index(values.size)
    raise InputError(
        f"tensor {tensor.key!r} of shape {list(tensor.shape or ())} has scales of shape {list(values.shape)}, which "
        "do not single out one of its axes"
    )


def decode(stored: Array, tensor: Tensor, name: str) -> Array:
    """The content of a variable's file, `name`, in the type that the graph gives the tensor."""
    assert tensor.dtype is not None
    if tensor.quantisation and stored.dtype.kind == "f":
        return tensor.quantisation.quantise(stored, tensor.dtype).clip(*tensor.details[LEVELS])
    rule, arguments = tensor.details.get(RULE, ("", {}))
    if stored.dtype.kind in "iu" and rule in ("linear_quantize", "min_max_linear_quantize"):
        first, last = levels(arguments["bits"], arguments.get("signed", False), arguments.get("symmetric", False))
        low, high = (lined_up(np.asarray(arguments[end]), stored.ndim) for end in ("min", "max"))
        return ((stored.astype(np.float64) - first) / (last - first) * (high - low) + low).astype(np.float32)
    if stored.dtype.kind in "iu" and tensor.dtype.kind in "iu":
        if not tensor.quantisation:  # such as an index that means "to the end"
            return stored.clip(*integer_range(tensor.dtype)).astype(tensor.dtype, copy=False)
        if stored.dtype == tensor.dtype or np.array_equal(stored.astype(tensor.dtype), stored):
            return stored.astype(tensor.dtype, copy=False)
    elif stored.dtype.kind == tensor.dtype.kind:
        return stored.astype(tensor.dtype, copy=False)
    raise InputError(
        f"{name} holds {stored.dtype}, but the graph needs {tensor.dtype}. Check that graph.quant is whole."
    )


def lined_up(x: Array, rank: int) -> Array:
    """NNEF broadcasts from the front: the axes that a tensor lacks are at its end."""
    return x.reshape(x.shape + (1,) * (rank - x.ndim)) if 0 < x.ndim < rank else x


def entry_text(name: str, tensor: Tensor) -> str:
    """The tensor's line of graph.quant, or nothing."""
    if quantisation := tensor.quantisation:
        assert tensor.dtype is not None
        low, high = tensor.details.get(LEVELS) or integer_range(tensor.dtype)
        shape = () if quantisation.per_tensor else (*[1] * quantisation.axis, -1)
        arguments = {"zero_point": quantisation.zero_point.reshape(shape), "scale": quantisation.scale.reshape(shape)}
        widths = {"bits": (high - low).bit_length(), "signed": low < 0, "symmetric": low == -high}
        rule, given = _ZERO_POINT, {**arguments, **widths}
    elif RULE in tensor.details:
        rule, given = tensor.details[RULE]
    else:
        return ""
    return f'"{name}": {rule}({", ".join(f"{key} = {spell(value)}" for key, value in given.items())});\n'
