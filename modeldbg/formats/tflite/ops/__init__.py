"""TFLite's ops, bound to kernels. An op is quantised, hybrid or float according to the tensors at its site."""

from functools import partial

from modeldbg.formats.binding import Op, OpTable
from modeldbg.formats.tflite.ops import (
    activations,
    control,
    conversion,
    detection,
    elementwise,
    indexing,
    linear,
    lstm,
    movement,
    recurrent,
    reductions,
    spatial,
)
from modeldbg.formats.tflite.ops.common import widened
from modeldbg.graph import Node

_PARTS = (
    activations,
    control,
    conversion,
    detection,
    elementwise,
    indexing,
    linear,
    lstm,
    movement,
    recurrent,
    reductions,
    spatial,
)
BUILTIN = OpTable(*(part.op for part in _PARTS))
CUSTOM = OpTable(detection.custom, linear.custom)
_COMPUTING = ("conv", "matmul", "pool", "resize", "norm", "activation", "elementwise", "reduce")


def table_for(node: Node) -> OpTable:
    return CUSTOM if node.domain else BUILTIN


def bind(node: Node) -> Op | None:
    op = table_for(node).bind(node)
    return partial(widened, op) if op and node.family in _COMPUTING else op
