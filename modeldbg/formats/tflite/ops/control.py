"""Control flow, and the variables and tables that outlive a run. A resource's value is its name in `Site.state`."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import Control, Enter, OpTable, Site
from modeldbg.graph import Array, Value

op = OpTable()


@op("IF")
def if_(site: Site, condition: Array, *inputs: Value) -> Control:
    return tuple((yield Enter("then" if condition.item() else "else", inputs)))


@op("WHILE", "STABLEHLO_WHILE")
def while_(site: Site, *inputs: Value) -> Control:
    carried = list(inputs)
    for iteration in itertools.count():
        (condition,) = yield Enter("cond", carried, iteration)
        if not condition.item():
            break
        carried = yield Enter("body", carried, iteration)
    return tuple(carried)


@op("STABLEHLO_CASE")
def case(site: Site, index: Array, *inputs: Value) -> Control:
    """An index out of range picks the last branch."""
    roles = list(site.node.subgraphs)
    return tuple((yield Enter(roles[index.item() if 0 <= index.item() < len(roles) else -1], inputs)))


@op("STABLEHLO_COMPOSITE")
def composite(
    site: Site,
    *inputs: Value,
    name: str = "",
    version: int = 0,
    composite_attributes: Mapping[str, Any] | None = None,
    composite_attributes_format: int = 0,
) -> Control:
    """Its subgraph defines it. The attributes are only for runtimes that have a kernel of its name."""
    return tuple((yield Enter("decomposition", inputs)))


@op("CALL_ONCE")
def call_once(site: Site) -> Control:
    mark = f"initialised by graph {site.node.subgraphs['init']}"
    if mark not in site.state:
        yield Enter("init", ())
        site.state[mark] = np.array(True)
    return ()


@op("VAR_HANDLE")
def var_handle(site: Site, *, container: str = "", shared_name: str = "") -> Array:
    return np.array(f"variable {container}/{shared_name}", object)


@op("READ_VARIABLE")
def read_variable(site: Site, handle: Array) -> Value:
    if handle.item() not in site.state:
        raise InputError(f"{handle.item()} is read before anything is assigned to it")
    return site.state[handle.item()]


@op("ASSIGN_VARIABLE")
def assign_variable(site: Site, handle: Array, value: Array) -> tuple[()]:
    site.state[handle.item()] = value
    return ()


@op("HASHTABLE")
def hashtable(site: Site, *, table_id: int = 0, key_dtype: str = "INT64", value_dtype: str = "STRING") -> Array:
    return np.array(f"table {table_id}", object)


@op("HASHTABLE_IMPORT")
def hashtable_import(site: Site, handle: Array, keys: Array, values: Array) -> tuple[()]:
    """A table is filled once, and the first of equal keys wins."""
    site.state.setdefault(handle.item(), dict(zip(_keys(keys)[::-1], values.reshape(-1).tolist()[::-1], strict=True)))
    return ()


@op("HASHTABLE_FIND")
def hashtable_find(site: Site, handle: Array, keys: Array, default: Array) -> Array:
    table = read_variable(site, handle)
    return np.array([table.get(key, default.flat[0]) for key in _keys(keys)], default.dtype).reshape(keys.shape)


@op("HASHTABLE_SIZE")
def hashtable_size(site: Site, handle: Array) -> Array:
    return np.array([len(site.state.get(handle.item(), ()))], np.int64)


def _keys(keys: Array) -> list[Any]:
    return [key.encode() if isinstance(key, str) else key for key in keys.reshape(-1).tolist()]
