"""Other ways to evaluate nodes that are just as correct as ours. Rerunning under them measures rounding noise."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modeldbg.analysis.tolerance import EXACT_FAMILIES, NARROW_FLOATS, is_rounded_to_steps
from modeldbg.formats.binding import Call, Site, choices
from modeldbg.graph import Array, Graph, Node, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.interpreter import Plan, Variant, Vary
from modeldbg.kernels.memory import blocks
from modeldbg.kernels.norm import moments

CARRIES_WIDE = "it carries float32 between nodes, where the file has a narrower type"
# A few units in the last place of each type.
_WOBBLE = {"float64": 2.0**-50, "float32": 2.0**-21, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_SUMMING = ("conv", "matmul", "reduce", "pool", "recurrent", "custom", "other")
_UNROUNDED = (*EXACT_FAMILIES, "control", "selection", "random")
_FEW_VALUES = 32
_LONG_SUM = 1000
_PICKING = re.compile("max|min", re.IGNORECASE)  # reductions and pools that add nothing up
_TIPPED_SHARE = 0.03  # of quantised values; real kernel sets differ on 0.1% to 9%


def everywhere(variant: Variant) -> Vary:
    return lambda graph, node: None if node.family == "constant" else variant


def skip_narrowing(call: Call) -> Any:
    return call.args[0] if call.name == "narrow" else call.run()


def carry_wide() -> Vary:
    """Keep float32 results where the file says float16 or bfloat16."""
    return everywhere(Variant(hook=skip_narrowing))


def rounding_by(rule: str) -> Vary:
    """Requantise by another rule, in each kernel that has it."""
    return everywhere(Variant(hook=partial(_round_by, rule)))


def legal_evaluations(plan: Plan, calls: Sequence[Call], quantised: bool) -> Iterator[tuple[str, Vary]]:
    """Each named way to differ that applies to nodes which made `calls`."""
    if any(call.name == "narrow" for call in calls):
        yield CARRIES_WIDE, carry_wide()
    rules = {rule: None for call in calls for rule in _rounding_rules(call)}
    for rule in rules:
        yield f"it uses the rounding rule {rule!r}", rounding_by(rule)
    for call in calls:
        if call.name == "resize" and call.get("method") != "nearest":
            for kind in choices(call.kernel)["coordinate_type"][1:]:
                yield "it computes coordinates in float32", everywhere(Variant(hook=partial(_coordinates_in, kind)))
            break
    if quantised and plan.model.format != "onnx":  # ONNX spells its quantisation out as ops
        variant = in_float(plan)
        yield "it computes quantised ops in float", lambda graph, node: None if node.family in _UNROUNDED else variant


def _rounding_rules(call: Call) -> tuple[Any, ...]:
    return tuple(rule for rule in choices(call.kernel).get("rounding", ()) if rule != call.get("rounding"))


def _round_by(rule: str, call: Call) -> Any:
    return (call.with_params(rounding=rule) if rule in _rounding_rules(call) else call).run()


def _coordinates_in(kind: str, call: Call) -> Any:
    # For nearest, rounding that picks another pixel is a fault.
    smooth = call.name == "resize" and call.get("method") != "nearest"
    return (call.with_params(coordinate_type=kind) if smooth else call).run()


def in_float(plan: Plan, requantise: bool = True) -> Variant:
    """Dequantise a node's inputs, run its float form, and quantise its outputs or leave them real."""

    def plain(tensors: Sequence[Tensor | None]) -> tuple[Tensor | None, ...]:
        float32 = np.dtype(np.float32)
        return tuple(replace(t, dtype=float32, quantisation=None) if t and t.quantisation else t for t in tensors)

    def op(site: Site, *inputs: Value) -> tuple[Value, ...]:
        bound = plan.step(site.graph, site.node).op
        assert bound is not None
        real = [t.real(x) if t and x is not None else x for t, x in zip(site.inputs, inputs, strict=True)]
        result = bound(replace(site, inputs=plain(site.inputs), outputs=plain(site.outputs)), *real)
        pairs = zip(site.outputs, result if isinstance(result, tuple) else (result,), strict=False)
        return tuple(
            t.quantisation.quantise(y, t.dtype) if requantise and t and t.quantisation else y for t, y in pairs
        )

    return Variant(op=op)


class Jitter:
    """Stands in for every summation order and approximation at once, by nudging values as far as those would."""

    def __init__(self, plan: Plan, seed: int, spared: Sequence[str]) -> None:
        self.plan, self.random, self.spared = plan, np.random.default_rng(seed), frozenset(spared)
        self._fed = 0  # the size of the running node's first input

    def __call__(self, graph: Graph, node: Node) -> Variant | None:
        if node.family in _UNROUNDED or node in self.plan.constant_nodes(graph):
            return None
        # Nudged operands show how much an op amplifies its own inner rounding, as in a sum that cancels.
        amplifies = node.family not in ("quantise", "elementwise")
        return Variant(
            hook=self._normalised if node.family == "norm" else None,
            before=self._operands if amplifies else None,
            after=partial(self._results, graph, node),
        )

    def nudge(self, value: Value, relative: float = 0.0, absolute: float = 0.0) -> Value:
        """Move each element of a float array at random. Whole numbers stay: they are often sizes or exact zeros."""
        if not isinstance(value, np.ndarray) or (kind := value.dtype.name) not in _WOBBLE or not value.size:
            return value
        work = np.float64 if value.itemsize == 8 else np.float32
        moved = np.empty(value.shape, value.dtype)
        with np.errstate(all="ignore"):
            for part, out in blocks(value, moved):
                x: Array = part.astype(work, copy=False)
                reach = np.minimum(np.abs(x) * (relative or _WOBBLE[kind]) + absolute, np.finfo(work).max)
                # Past 2,048 every float16 is whole, and none of them is a size.
                reach *= x != (0 if kind in NARROW_FLOATS else np.rint(x))
                reach *= 1 - 2 * self.random.random(x.size, np.float32)
                out[:] = x - (reach + 0)  # adding zero keeps the sign of a zero in `x`
        return moved

    def _operands(self, inputs: list[Value]) -> list[Value]:
        self._fed = np.size(inputs[0]) if inputs and isinstance(inputs[0], np.ndarray) else 0
        return [self.nudge(inputs[0]), *inputs[1:]] if inputs else inputs

    def _normalised(self, call: Call) -> Any:
        result, terms = call.run(), math.prod(call.args[0].shape[axis] for axis in call.params.get("axes", ()))
        if terms >= _LONG_SUM and call.name == "layer_norm" and call.get("centre"):
            # The mean drifts too, which counts for much if it is large beside the spread.
            _, mean, variance = moments(call.args[0], call.get("axes"))
            gain = 1 if len(call.args) < 2 or call.args[1] is None else call.args[1]
            result = result + (self._drifted(mean, terms) - mean) / np.sqrt(variance + call.get("epsilon")) * gain
        return self._drifted(result, terms)

    def _drifted(self, value: Value, terms: float) -> Value:
        """Like terms, added one by one, round the same way each time, so the error grows with their number."""
        if terms < _LONG_SUM or not isinstance(value, np.ndarray) or value.dtype != np.float32:
            return value
        return self.nudge(value, terms * 2.0**-26)

    def _results(self, graph: Graph, node: Node, outputs: list[Value]) -> list[Value]:
        for place, (key, value) in enumerate(zip(node.outputs, outputs, strict=False)):
            if key is None or not isinstance(value, np.ndarray) or not value.size:
                continue
            if graph is self.plan.model.graph and key in self.spared:
                continue
            if is_rounded_to_steps(graph, node, key, value):
                outputs[place] = self._tip(value) if value.size > 1 else value
            elif wobble := _WOBBLE.get(value.dtype.name):
                if node.family in ("reduce", "pool") and not _PICKING.search(node.op):
                    value = self._drifted(value, self._fed / value.size)
                outputs[place] = self.nudge(value, absolute=wobble * _floor(node, value))
        return outputs

    def _tip(self, value: Array) -> Array:
        """Move a few quantised values by one step. Saturated ones stay, unless they may be all that there is."""
        low, high = integer_range(value.dtype)
        flat = value.astype(np.int64).reshape(-1)
        places = self.random.integers(0, flat.size, 1 + int(flat.size * _TIPPED_SHARE))
        if flat.size >= _FEW_VALUES:
            places = places[(flat[places] > low) & (flat[places] < high)]
        flat[places] += self.random.choice((-1, 1), places.size)
        return flat.clip(low, high).reshape(value.shape).astype(value.dtype)


def _floor(node: Node, value: Array) -> float:
    """The magnitude that a node's absolute rounding error scales with."""
    if node.family in _SUMMING:
        sizes = np.fmax(np.abs(value.reshape(-1)[:: 1 + value.size // 4096].astype(np.float64)), 0)  # NaN counts as 0
        return 2 * float(sizes.sum()) / sizes.size
    return 0.25 if node.family == "activation" else 0.0
