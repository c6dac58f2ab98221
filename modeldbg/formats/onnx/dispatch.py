"""Finding the implementation of a node: one of ours, or for a rare standard op, onnx.reference's."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Op
from modeldbg.formats.onnx import reference
from modeldbg.formats.onnx.families import schema_of
from modeldbg.formats.onnx.half import in_float32
from modeldbg.formats.onnx.ops import TABLES
from modeldbg.formats.onnx.ops.control import call_function
from modeldbg.formats.onnx.reader import FUNCTION
from modeldbg.formats.onnx.values import plain_value
from modeldbg.graph import Model, Node

OLDEST_OPSET = 7
# The standard says too little about the classical models for a second implementation to be a fair judge.
LEFT_TO_RUNTIME = ("Classifier", "Regressor")
_LEFT_TO_REFERENCE = ("tf_crop_and_resize", "mean")  # options of Resize and of the scatters
# The other families copy values, or choose the type of their result themselves.
_ARITHMETIC = (
    "conv",
    "matmul",
    "pool",
    "resize",
    "norm",
    "activation",
    "elementwise",
    "reduce",
    "recurrent",
    "selection",
)


def bind(model: Model, node: Node) -> Op | None:
    if FUNCTION in node.subgraphs:
        return call_function
    if not node.domain and node.version < OLDEST_OPSET and _changed_since(node):
        raise Unsupported(
            f"opset {node.version} is older than {OLDEST_OPSET}; convert the model with onnx.version_converter"
        )
    op = TABLES[node.domain].bind(node) if node.domain in TABLES else None
    if op is not None:
        op = _for_options(node, op)
    elif schema_of(node.op, node.version, node.domain) is not None and not node.op.endswith(LEFT_TO_RUNTIME):
        op = reference.evaluate
    return in_float32(op) if op and node.family in _ARITHMETIC else op


def _changed_since(node: Node) -> bool:
    later = schema_of(node.op, OLDEST_OPSET, "")
    return later is None or later.since_version > node.version


def _for_options(node: Node, op: Op) -> Op:
    """A named option that our op does not list must never pass for one that it does."""
    for name, value in node.attributes.items():
        if isinstance(value, str) and value and len(listed := choices(node).get(name, ())) > 1 and value not in listed:
            if value not in _LEFT_TO_REFERENCE:
                raise Unsupported(f"its {name} {value!r} is not implemented")
            return reference.evaluate
    return op


def choices(node: Node) -> Mapping[str, tuple[Any, ...]]:
    if FUNCTION in node.subgraphs:
        return {}
    if node.domain in TABLES and TABLES[node.domain].find(node):
        return TABLES[node.domain].choices(node)
    schema = schema_of(node.op, node.version, node.domain)
    attributes = schema.attributes.items() if schema else ()
    return {name: (plain_value(a.default_value),) if a.default_value.type else () for name, a in attributes}


def other_versions(node: Node) -> list[int]:
    """Only those meanings that take the node's inputs and attributes as they stand."""
    if node.domain not in TABLES or node.subgraphs:
        return []
    table = TABLES[node.domain]
    return [v for v in table.other_versions(node) if _accepts(table.find(replace(node, version=v)), node)]


def _accepts(op: Any, node: Node) -> bool:
    try:
        inspect.signature(op).bind(None, *node.inputs, **node.attributes)
    except TypeError:
        return False
    return True
