"""The ops that are hot, carry a convention, or changed meaning between opsets.

Where a later opset turned an attribute into an input, one function takes either.
"""

from modeldbg.formats.binding import OpTable
from modeldbg.formats.onnx.families import MICROSOFT
from modeldbg.formats.onnx.ops import (
    activation,
    control,
    elementwise,
    experimental,
    indexing,
    layers,
    microsoft,
    norm,
    quantised,
    random,
    recurrent,
    reduce,
    resize,
    selection,
    shape,
)

_STANDARD = (
    activation, control, elementwise, experimental, indexing, layers, norm, quantised, random, recurrent, reduce,
    resize, selection, shape,
)  # fmt: skip

# By domain.
TABLES = {"": OpTable(*(module.op for module in _STANDARD)), MICROSOFT: microsoft.op}
