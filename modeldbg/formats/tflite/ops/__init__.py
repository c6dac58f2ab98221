"""TFLite's ops, bound to kernels."""

from modeldbg.formats.binding import OpTable
from modeldbg.graph import Node


def table_for(node: Node) -> OpTable:
    return OpTable()
