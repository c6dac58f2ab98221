"""Copies of a whole ONNX file that differ only in their declared shapes or IR version."""

from collections.abc import Mapping

from onnx import ModelProto, TensorProto, helper

from modeldbg.errors import InputError
from modeldbg.formats.onnx.inference import stored_graphs
from modeldbg.graph import Model

# The IR version that brought each element type, by the start of its NumPy name.
_TYPES_SINCE = {
    "bfloat16": 4,
    "float8_e8": 12,
    "float8": 9,
    "int4": 10,
    "uint4": 10,
    "float4": 11,
    "int2": 13,
    "uint2": 13,
}
_NEWEST_TYPES_SINCE = 14
PLAIN_CONSTANTS_SINCE = 4  # before it, every constant must also be listed as an input
_SPARSE_SINCE, _FUNCTIONS_SINCE, _DEFAULTS_SINCE, _NODE_METADATA_SINCE = 6, 8, 9, 10


def with_shapes(data: bytes, shapes: Mapping[str, tuple[int, ...]]) -> bytes:
    """Declare `shapes` for those tensors of the main graph that have a declared type."""
    stored = ModelProto.FromString(data)
    for info in (*stored.graph.input, *stored.graph.output, *stored.graph.value_info):
        if info.name in shapes and info.type.tensor_type.elem_type != TensorProto.UNDEFINED:
            info.type.CopyFrom(helper.make_tensor_type_proto(info.type.tensor_type.elem_type, shapes[info.name]))
    return stored.SerializeToString()


def at_ir_version(model: Model, data: bytes, version: int) -> bytes:
    """`data`, which holds `model`, marked with another IR version. Refused if it uses something newer than that."""
    stored = ModelProto.FromString(data)
    needed, reason = max(_needs(model, stored))
    if version > stored.ir_version:
        raise InputError(f"The model's IR version is {stored.ir_version} already. --ir-version can only lower it.")
    if version < min(needed, stored.ir_version):
        raise InputError(
            f"The model is not valid at IR version {version}: {reason} needs {needed}. "
            f"Ask for {needed}, or export it again without that."
        )
    stored.ir_version = version
    for _, graph in stored_graphs(model, stored.graph) if version < _NODE_METADATA_SINCE else ():
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            part.ClearField("metadata_props")
    return stored.SerializeToString()


def _needs(model: Model, stored: ModelProto) -> list[tuple[int, str]]:
    """The lowest IR version for each feature that the model uses."""
    used = {(node.domain, node.version) for graph in model.graphs for node in graph.nodes}
    needs = [(PLAIN_CONSTANTS_SINCE, "a constant that is not an input")]
    for domain, opset in used:
        known = helper.OP_SET_ID_VERSION_MAP.get((domain or "ai.onnx", opset))
        needs += [(known or stored.ir_version, f"opset {opset}")] if known or not domain else []
    tensors = [tensor for graph in model.graphs for tensor in graph.tensors.values()]
    for dtype in {tensor.dtype for tensor in tensors if tensor.dtype is not None}:
        if dtype.type.__module__ != "numpy":
            since = (version for start, version in _TYPES_SINCE.items() if dtype.name.startswith(start))
            needs.append((next(since, _NEWEST_TYPES_SINCE), f"the type {dtype}"))
    features = (
        (stored.graph.sparse_initializer, _SPARSE_SINCE, "a sparse constant"),
        (stored.functions, _FUNCTIONS_SINCE, "a local function"),
        (any(tensor.kind == "optional" for tensor in tensors), _FUNCTIONS_SINCE, "an optional type"),
        (any(function.attribute_proto for function in stored.functions), _DEFAULTS_SINCE, "a function's default"),
        (any(function.overload for function in stored.functions), _NODE_METADATA_SINCE, "an overloaded function"),
    )
    return needs + [(since, what) for present, since, what in features if present]
