"""A builtin op's options table as attributes and subgraph roles, and back."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from modeldbg.errors import InputError
from modeldbg.formats.tflite.custom import read_map
from modeldbg.formats.tflite.slots import OperatorSlot
from modeldbg.formats.tflite.table import Table
from modeldbg.graph import Node

Options: TypeAlias = tuple[dict[str, Any], dict[str, int]]  # attributes, and subgraphs by role


@cache
def names(enum: type) -> dict[int, str]:
    """The members of one of the schema's enums, by value."""
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


# Every other op's table is named after it.
_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
}
_ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    "kernel_type": schema.LSTMKernelType,
    "combiner": schema.CombinerType,
    "mode": schema.MirrorPadMode,
    "type": schema.LSHProjectionType,
    "reduce_function": schema.ReduceWindowFunction,
    "comparison_direction": schema.StablehloComparisonDirection,
    "compare_type": schema.StablehloComparisonType,
    "algorithm": schema.RngAlgorithm,
    **dict.fromkeys(("quantized_bias_type", "output_type", "out_type", "idx_out_type"), schema.TensorType),
    **dict.fromkeys(("in_data_type", "out_data_type", "key_dtype", "value_dtype"), schema.TensorType),
}
_SUBGRAPH = "_subgraph_index"
_BRANCHES = "branch_subgraph_indices"


@dataclass(frozen=True)
class _Kind:
    """An options table: its class in the schema's object API, and its tag in the first or second union."""

    record: Any
    tag: int
    second: bool
    fields: Mapping[str, str]  # attribute -> the record's field
    plain: bool  # it holds only numbers


@cache
def _kind(op: str) -> _Kind | None:
    stem = next((table for table, ops in _TABLES.items() if op in ops.split()), op.replace("_", ""))
    for union in (schema.BuiltinOptions, schema.BuiltinOptions2):
        for tag, name in names(union).items():
            if name.lower() == f"{stem}options".lower():
                record = getattr(schema, name + "T")
                fields = {re.sub("(?=[A-Z])", "_", field).lower(): field for field in vars(record())}
                plain = None not in vars(record()).values()
                return _Kind(record, tag, union is schema.BuiltinOptions2, fields, plain) if fields else None
    return None


def read_options(op: str, operator: Table, seen: dict[Hashable, Options]) -> Options:
    """As in LiteRT, a table of the wrong kind counts as absent. `seen` is shared by the nodes of one op code."""
    kind = _kind(op)
    if kind is None:
        return {}, {}
    tag_slot = OperatorSlot.OPTIONS_2_TYPE if kind.second else OperatorSlot.OPTIONS_TYPE
    table = operator.table(tag_slot + 1) if operator.number(tag_slot, "B") == kind.tag else None
    if not kind.plain:
        return _decode(kind, table)
    # The generated accessors are slow, and a model has few distinct sets of options.
    key = table and table.content()
    attributes, subgraphs = seen.get(key) or seen.setdefault(key, _decode(kind, table))
    return dict(attributes), dict(subgraphs)


def _decode(kind: _Kind, table: Table | None) -> Options:
    record = kind.record.InitFromBuf(table.data, table.start) if table else kind.record()
    attributes, subgraphs = {}, {}
    for name, field in kind.fields.items():
        value = getattr(record, field)
        if value is None:
            continue
        if name.endswith(_SUBGRAPH):
            subgraphs[name.removesuffix(_SUBGRAPH)] = value
        elif name == _BRANCHES:
            subgraphs.update({f"branch {place}": int(index) for place, index in enumerate(value)})
        else:
            attributes[name] = _attribute(name, value)
    return attributes, subgraphs


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return (read_map(value.tobytes()) or {}) if name == "composite_attributes" else tuple(value.tolist())
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return names(_ENUMS[name]).get(value, value) if name in _ENUMS else value


def write_options(node: Node, attributes: Mapping[str, Any], subgraphs: Mapping[str, int], operator: Any) -> None:
    """Give `operator`, of the schema's object API, its options table."""
    kind = _kind(node.op)
    values: dict[str, Any] = {role + _SUBGRAPH: index for role, index in subgraphs.items()}
    if kind and _BRANCHES in kind.fields:
        values = {_BRANCHES: list(subgraphs.values())}
    values.update(attributes)
    unknown = [name for name in values if not kind or name not in kind.fields]
    if unknown:
        raise InputError(f"{node} has no option {unknown[0]!r}. It has: {', '.join(kind.fields) if kind else 'none'}.")
    if kind:
        record = kind.record(**{kind.fields[name]: _field(node, name, value) for name, value in values.items()})
        if kind.second:
            operator.builtinOptions2Type, operator.builtinOptions2 = kind.tag, record
        else:
            operator.builtinOptionsType, operator.builtinOptions = kind.tag, record


def _field(node: Node, name: str, value: Any) -> Any:
    if name == "composite_attributes":
        return list(flexbuffers.Dumps(dict(value)))
    if name in _ENUMS and isinstance(value, str):
        if not hasattr(_ENUMS[name], value):
            raise InputError(f"{node} cannot have {name} {value!r}. Use {', '.join(names(_ENUMS[name]).values())}.")
        return getattr(_ENUMS[name], value)
    return list(value) if isinstance(value, tuple) else value
