"""NNEF's standard ops. They are defined on real numbers, so quantised tensors are converted around each of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Control, Enter, Op, OpTable, Site
from modeldbg.formats.nnef.ops import elementwise, layers, reductions, shapes, windows
from modeldbg.formats.nnef.ops.families import FAMILIES
from modeldbg.formats.nnef.quantisation import LEVELS, RULE
from modeldbg.graph import Array, Model, Node, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.quantised.requantise import dequantise, quantise

__all__ = ["BODY", "FAMILIES", "OPS", "UPDATED_BY", "bind"]

BODY = "fragment"  # the role of a fragment's graph in the `subgraphs` of a node that calls it
UPDATED_BY = "updated by node"  # in `Tensor.details`
OPS = OpTable(elementwise.ops, layers.ops, reductions.ops, shapes.ops, windows.ops)


@OPS("update")
def update(site: Site, variable: Array, value: Array) -> Array:
    """The new value counts from the next run on, so the nodes after this one still need the old one."""
    site.state["nnef", site.node.inputs[0]] = (variable, value)
    return value


def bind(model: Model, node: Node) -> Op | None:
    if BODY in node.subgraphs:
        return _call_fragment
    op = OPS.bind(node)
    return op and partial(_on_real_numbers, op)


def _on_real_numbers(op: Op, site: Site, *inputs: Array | None) -> tuple[Array, ...]:
    if _only_moves_levels(site):
        return op(site, *inputs)
    result = op(site, *_real_inputs(site, inputs))
    return _stored_outputs(site, result if isinstance(result, tuple) else (result,))


def _call_fragment(site: Site, *inputs: Array) -> Control:
    return _stored_outputs(site, (yield Enter(BODY, _real_inputs(site, inputs))))


def _only_moves_levels(site: Site) -> bool:
    """Whether the op copies values between tensors that are quantised alike, and so can copy the integers."""
    if site.node.family != "movement" or site.node.op == "pad":
        return False
    kinds = set()
    for tensor in (*site.inputs, *site.outputs):
        if not tensor or not tensor.quantisation or not tensor.quantisation.per_tensor or tensor.variable:
            return False
        scale, zero_point = tensor.quantisation.scale.item(), tensor.quantisation.zero_point.item()
        kinds.add((scale, zero_point, tensor.dtype, tensor.details.get(LEVELS)))
    return len(kinds) == 1


def _real_inputs(site: Site, inputs: Sequence[Array | None]) -> list[Array | None]:
    return [
        x if tensor is None or x is None else _real(site, tensor, x)
        for tensor, x in zip(site.inputs, inputs, strict=True)
    ]


def _real(site: Site, tensor: Tensor, x: Array) -> Array:
    if tensor.variable and ("nnef", tensor.key) in site.state:
        before, after = site.state["nnef", tensor.key]
        return after if site.node.index <= tensor.details[UPDATED_BY] else before
    if tensor.quantisation and x.dtype.kind != "f":
        scale, zero_point = _spread(tensor, x)
        return site.call(dequantise, x, scale=scale, zero_point=zero_point)
    return _by_rule(site, tensor, x) if RULE in tensor.details and tensor.key not in site.graph.producer else x


def _stored_outputs(site: Site, outputs: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(
        _stored(site, tensor, np.asarray(y)) for tensor, y in zip(site.outputs, outputs, strict=True) if tensor
    )


def _stored(site: Site, tensor: Tensor, y: Array) -> Array:
    if not tensor.quantisation:
        return _by_rule(site, tensor, y) if RULE in tensor.details else y
    assert tensor.dtype is not None
    scale, zero_point = _spread(tensor, y)
    stored = site.call(quantise, y, scale=scale, zero_point=zero_point, dtype=tensor.dtype, rounding="away")
    whole = integer_range(tensor.dtype)
    levels = tensor.details.get(LEVELS, whole)
    return stored if levels == whole else stored.clip(*levels)


def _spread(tensor: Tensor, x: Array) -> tuple[Array, Array]:
    quantisation = tensor.quantisation
    assert quantisation is not None
    return quantisation.spread(quantisation.scale, x.shape), quantisation.spread(quantisation.zero_point, x.shape)


def _by_rule(site: Site, tensor: Tensor, x: Array) -> Array:
    name, arguments = tensor.details[RULE]
    if FAMILIES.get(name) != "quantise":
        raise Unsupported(f"graph.quant gives {tensor.key!r} the rule {name}, which is not a standard one")
    ends = [np.asarray(arguments[end], np.float32) for end in ("min", "max") if end in arguments]
    return OPS.meanings[name][0](site, x, *ends, **{k: v for k, v in arguments.items() if k not in ("min", "max")})
