"""What happens inside an op on a device that has only 16-bit floats. It can overflow while all its tensors fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from modeldbg.analysis.precision.grids import Half
from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Call, Site
from modeldbg.graph import Array, Node, Value
from modeldbg.graph.structure import plain_name
from modeldbg.interpreter import Plan
from modeldbg.kernels import norm
from modeldbg.kernels.reduce import total

_RUNNING = "running sum"  # the one stage that is watched but not rounded
_MEANS = ("mean", "reducemean", "meanreduce", "globalaveragepool", "averagepool2d", "averagepool", "avgpool")
_STAGED = (*_MEANS, "reducel2", "squareddifference", "softplus", "mish", "moments")


def has_stages(node: Node) -> bool:
    """Whether the op holds results on the way that could be far larger or smaller than its tensors."""
    mean = plain_name(node) == "mean" and node.family != "reduce"  # ONNX's is a mean of tensors
    return node.family in ("norm", "recurrent") or (plain_name(node) in _STAGED and not mean)


@dataclass
class Internals:
    """An op that rounds each stage of another. Sums are added up in float32, as nearly all devices do it."""

    plan: Plan
    half: Half
    trouble: list[tuple[str, str, float]] = field(default_factory=list)  # kind, stage and the size that it reached
    largest_sum: float = 0.0
    watching: bool = False

    def __call__(self, site: Site, *inputs: Value) -> Any:
        step = self.plan.step(site.graph, site.node)
        if step.op is None:
            raise Unsupported(step.missing)
        result = step.op(replace(site, hook=self._kernel), *inputs)
        name, x, y = plain_name(site.node), inputs[0], result[0] if isinstance(result, tuple) else result
        if getattr(y, "dtype", None) != np.float32 or not y.size:
            return result
        # These reach no kernel that shows their stages.
        if name in _MEANS:
            self.stage(_RUNNING, y * np.float32(x.size / y.size))
        if name == "reducel2":
            return np.sqrt(self.stage("sum of squares", y * y))
        if name == "lpnormalization" and site.node.attributes.get("p", 2) == 2:
            return _l2_normalise(self.stage, x, axes=(site.node.attributes.get("axis", -1),), epsilon=1e-38)
        return result

    def stage(self, name: str, x: Value) -> Value:
        x = np.asarray(x) if isinstance(x, np.generic) else x
        if name == _RUNNING:
            self.largest_sum = max(self.largest_sum, float(np.abs(x).max(initial=0)))
            return x
        y = self.half.round(x)
        if self.watching and y is not x:
            if (over := np.isinf(y) & np.isfinite(x)).any():
                self.trouble.append(("overflow", name, float(np.abs(x[over]).max())))
            elif (under := (y == 0) & (x != 0)).any():
                self.trouble.append(("underflow", name, float(np.abs(x[under]).max())))
        return y

    def _kernel(self, call: Call) -> Any:
        if call.name in _KERNELS and call.args[0].dtype == np.float32:
            return _KERNELS[call.name](self.stage, *call.args, **call.params)
        return self.stage(_RUNNING if call.name == "reduce" else "partial results", call.run())


Stage = Callable[[str, Value], Value]


def _layer_norm(
    stage: Stage,
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    *,
    axes: Sequence[int],
    epsilon: float,
    centre: bool = True,
) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if centre:
        x = stage("deviations", x - stage("mean", stage(_RUNNING, total(x, axes)) / count))
    spread = stage(_RUNNING, total(stage("squares", np.square(x)), axes)) / count
    variance = stage("variance", spread + stage("epsilon", np.float32(epsilon)))
    y = stage("quotient", x / stage("deviation", np.sqrt(variance)))
    return y * (1 if scale is None else scale) + (0 if bias is None else bias)


def _l2_normalise(stage: Stage, x: Array, *, axes: Sequence[int], epsilon: float) -> Array:
    squared = stage("sum of squares", total(stage("squares", np.square(x)), axes))
    return x / np.maximum(stage("length", np.sqrt(squared)), np.float32(epsilon))


def _local_response_norm(stage: Stage, x: Array, **params: Any) -> Array:
    return np.where(np.isinf(stage("squares", np.square(x))), np.float32(0), norm.local_response_norm(x, **params))


def _exponentials(stage: Stage, x: Array, axes: Sequence[int]) -> tuple[Array, Array, Array]:
    shifted = stage("logits", norm.below_peak(x, axes))
    powers = stage("exponentials", np.exp(shifted))
    return shifted, powers, stage("sum of exponentials", total(powers, axes))


def _softmax(stage: Stage, x: Array, *, axes: Sequence[int], beta: float = 1.0) -> Array:
    _, powers, summed = _exponentials(stage, x * np.float32(beta), axes)
    return powers / summed


def _log_softmax(stage: Stage, x: Array, *, axes: Sequence[int]) -> Array:
    shifted, _, summed = _exponentials(stage, x, axes)
    return shifted - np.log(summed)


def _softplus(stage: Stage, x: Array) -> Array:
    return np.log1p(stage("exponential", np.exp(np.minimum(x, 88)))) + np.maximum(x - 88, 0)


_KERNELS: dict[str, Callable[..., Array]] = {
    kernel.__name__.lstrip("_"): kernel
    for kernel in (_layer_norm, _l2_normalise, _local_response_norm, _softmax, _log_softmax, _softplus)
}
