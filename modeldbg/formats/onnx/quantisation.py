"""ONNX gives scales and zero points to nodes. This finds the integer tensors that they describe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Array, Node, Quantisation, Tensor

# The places of an op's quantised inputs, each followed by its scale and zero point, and of its output's scale.
_LAYOUTS: dict[str, tuple[Sequence[int], int | None]] = {
    "QuantizeLinear": ((), 1),
    "DequantizeLinear": ((0,), None),
    "QLinearConcat": (range(2, 3000, 3), 0),
    "QGemm": ((0, 3), 7),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), ((0, 3), 6)),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), ((0,), 3)),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), ((0,), 3)),
}
_BIAS_PLACES = {"QLinearConv": 8, "QGemm": 6}
# Their outputs hold values of their first input, and nothing else.
_MOVERS = frozenset(
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Gather GatherElements GatherND Expand Tile "  # noqa: SIM905
    "DepthToSpace SpaceToDepth MaxPool Resize".split()
)


def annotate(tensors: dict[str, Tensor], nodes: Sequence[Node], constants: Mapping[str, Tensor]) -> None:
    """Set `quantisation` on the entries of `tensors`. What a tensor's maker says comes before what its readers say."""
    quantised = [node for node in nodes if node.op in _LAYOUTS and not node.subgraphs]
    if not quantised:
        return
    for operands in (_made, _read):
        for node in quantised:
            for key, place in operands(node):
                if key is not None and tensors[key].quantisation is None:
                    tensors[key] = _described(tensors[key], node, place, constants)
    for node in quantised:
        _describe_bias(tensors, node)
    moves = [move for node in nodes for move in _moves(node)]
    for sources, target in moves:
        _carry(tensors, sources, target)
    for sources, target in reversed(moves):
        for source in sources:
            _carry(tensors, [target], source)


def _made(node: Node) -> Iterator[tuple[str | None, int]]:
    place = _LAYOUTS[node.op][1]
    if place is not None and node.outputs:
        yield node.outputs[0], place


def _read(node: Node) -> Iterator[tuple[str | None, int]]:
    return ((key, place + 1) for place, key in enumerate(node.inputs) if place in _LAYOUTS[node.op][0])


def _described(tensor: Tensor, node: Node, place: int, constants: Mapping[str, Tensor]) -> Tensor:
    """`tensor` with the scale and zero point that are the node's inputs from `place` on, if those are usable."""
    scale_key, zero_key = (*node.inputs[place : place + 2], None, None)[:2]
    scale = _small_constant(constants, scale_key)
    zero = _small_constant(constants, zero_key) if zero_key else np.zeros((), np.int64)
    if scale is None or zero is None or not scale.size or zero.size not in (1, scale.size):
        return tensor
    dtype = zero.dtype if zero_key else tensor.dtype
    if dtype is None and node.op == "QuantizeLinear":
        dtype = dtype_of(node.attributes["output_dtype"]) if node.attributes.get("output_dtype") else np.dtype(np.uint8)
    if dtype is not None and "int" not in dtype.name:
        return tensor
    axis, block = _axis(node, place), node.attributes.get("block_size", 0)
    if not isinstance(axis, int) or not isinstance(block, int):
        return tensor
    if tensor.shape and axis < 0:
        axis += len(tensor.shape)
    found = Quantisation.of(scale, zero, axis)
    if block:
        found = Quantisation(found.scale.reshape(scale.shape), found.zero_point.reshape(scale.shape), axis, block)
    elif scale.size > 1 and scale.ndim > 1:
        return tensor
    return replace(tensor, dtype=dtype, quantisation=found)


def _axis(node: Node, place: int) -> Any:
    if node.op == "QLinearConv" or (node.op == "QGemm" and node.attributes.get("transB")):
        return 0
    if node.op in ("QLinearMatMul", "QGemm"):
        return -1 if place == 4 else -2
    return node.attributes.get("axis", 1)


def _small_constant(constants: Mapping[str, Tensor], key: str | None) -> Array | None:
    tensor = constants.get(key or "")
    # Scales for each block are a good part of a big model, which must open without its weights being read.
    if tensor is None or ("external" in tensor.details and len(tensor.shape or ()) > 1):
        return None
    try:
        return tensor.data
    except InputError:  # running the node says what is wrong
        return None


def _describe_bias(tensors: dict[str, Tensor], node: Node) -> None:
    """A bias is on the accumulator's scale."""
    place = _BIAS_PLACES.get(node.op, len(node.inputs))
    if place >= len(node.inputs) or None in (keys := [node.inputs[0], node.inputs[3], node.inputs[place]]):
        return
    x, weights, bias = (tensors[str(key)] for key in keys)
    if x.quantisation and x.quantisation.per_tensor and weights.quantisation and not bias.quantisation:
        scale = x.quantisation.scale * weights.quantisation.scale * node.attributes.get("alpha", 1)
        tensors[bias.key] = replace(bias, quantisation=Quantisation.of(scale, axis=len(bias.shape or [0]) - 1))


def _moves(node: Node) -> Iterator[tuple[Sequence[str], str]]:
    """Each output that only holds values of some inputs, with those inputs."""
    if node.domain or not node.reads:
        return
    if node.op == "Concat" or node.op in _MOVERS:
        sources = node.reads if node.op == "Concat" else node.reads[:1]
        for key in node.writes if node.op == "Split" else node.writes[:1]:
            yield sources, key


def _carry(tensors: dict[str, Tensor], sources: Sequence[str], target: str) -> None:
    found = [tensors[key].quantisation for key in sources]
    if tensors[target].quantisation or not all(q and q.per_tensor for q in found):
        return
    if len({(q.scale.item(), q.zero_point.item()) for q in found if q}) == 1:
        dtype = tensors[target].dtype or tensors[sources[0]].dtype
        tensors[target] = replace(tensors[target], dtype=dtype, quantisation=found[0])
