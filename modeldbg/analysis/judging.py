"""Whether a region agrees: that is, whether some legal evaluation of it could have given what the suspect got."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from modeldbg.analysis import ties
from modeldbg.analysis.metrics import Metrics, as_array, measure
from modeldbg.analysis.results import Verdict
from modeldbg.analysis.tolerance import EXACT_FAMILIES, NARROW_FLOATS, RELATIVE, Allowance, allowance, stored_error
from modeldbg.graph import Array, Node, Value

if TYPE_CHECKING:
    from modeldbg.analysis.region import Region

BEYOND_DOUBT = 8.0  # times the noise band
_APPROXIMATED = ("activation", "norm", "resize", "recurrent")


@dataclass(frozen=True)
class Judgement:
    status: Verdict
    expected: Mapping[str, Value] = field(repr=False)
    metrics: Mapping[str, Metrics] = field(repr=False)
    reason: str = ""  # why a visible difference is harmless, or why it cannot be told
    differing: tuple[str, ...] = ()  # the tensors at fault or in doubt; if it agrees, those worth a look for a cause


@dataclass(frozen=True, eq=False)
class Gap:
    """One of our values against the suspect's."""

    ours: Array
    theirs: Array
    metrics: Metrics
    allowance: Allowance

    @property
    def allowed(self) -> bool:
        return self.within(1)

    def within(self, factor: float) -> bool:
        return self.allowance.times(factor).holds(self.ours, self.theirs, self.metrics)


def gaps(region: "Region", values: Mapping[str, Value]) -> dict[str, Gap]:
    """How `values` stand to each observed tensor."""
    return {key: _gap(region, key, as_array(values[key]), as_array(theirs)) for key, theirs in region.observed.items()}


def _gap(region: "Region", key: str, ours: Array, theirs: Array) -> Gap:
    if ours.dtype == np.float32 and theirs.dtype.name in NARROW_FLOATS:
        with np.errstate(over="ignore"):
            ours = ours.astype(theirs.dtype)  # carried wide, but stored narrow
    quantisation = region.graph.tensors[key].quantisation
    if quantisation and ours.dtype.kind == "f" and theirs.dtype.kind != "f":
        ours = quantisation.quantise(ours, theirs.dtype)
    metrics = measure(ours, theirs, quantisation)
    allowed = allowance(region.graph, key, ours, metrics, direct=region.is_direct(key))
    if key in region.printed:
        allowed += region.printed[key].times(2)  # once for this tensor, and once for a value that it copies
    if key in region.slack:
        allowed += Allowance(region.slack[key] / (float(quantisation.scale.min()) if quantisation else 1.0))
    if not quantisation and region.hidden:
        allowed += Allowance(1.001 * _hidden_step(region, key))
    return Gap(ours, theirs, metrics, allowed)


def _hidden_step(region: "Region", key: str) -> float:
    """Real numbers that only spell out an unobserved quantised tensor may be off by its step, as it may."""
    while (node := region.graph.producer.get(key)) and node.family in ("quantise", "movement") and node.reads:
        key = node.reads[0]
        if key not in region.hidden:
            break
        if quantisation := region.graph.tensors[key].quantisation:
            return float(quantisation.scale.max())
    return 0.0


def judge(region: "Region") -> Judgement:
    found = gaps(region, region.expected)
    metrics = {key: gap.metrics for key, gap in found.items()}

    def verdict(status: Verdict, reason: str = "", differing: list[str] | None = None) -> Judgement:
        return Judgement(status, region.expected, metrics, reason, tuple(differing or ()))

    failing = [key for key, gap in found.items() if not gap.allowed]
    if not failing:
        return verdict("agree", differing=[key for key, gap in found.items() if _often_a_step_off(region, key, gap)])
    excuses = {key: _excuse(region, key, found[key]) for key in failing}
    failing = [key for key in failing if not excuses[key]]
    if not failing:
        return verdict("agree", next(iter(excuses.values())))

    noise = region.noise
    while run := noise.next_run():
        name, other = run
        if (
            name
            and not region.authority
            and all(gap.allowed for key, gap in gaps(region, other).items() if key in failing)
        ):
            return verdict("agree", name)
        if not name and all(noise.bands[key].holds(metrics[key]) for key in failing):
            break
    outside = [key for key in failing if not noise.bands[key].holds(metrics[key])]
    if not outside:
        if any(_drowned(region, key, found[key]) for key in failing):
            return verdict("inconclusive", "rounding alone changes it as much as a fault would", failing)
        return verdict("agree", "" if region.printed else "it is within the rounding noise measured for these nodes")
    if all(_slight(region, key, found[key]) for key in outside):
        return verdict("agree", "it is a little above usual rounding, as a fast approximation is", outside)
    if any(_certain(region, key, found[key]) for key in outside):
        return verdict("fault", differing=outside)
    return verdict("inconclusive", "it differs by more than the measured rounding noise, but not by far", outside)


def _often_a_step_off(region: "Region", key: str, gap: Gap) -> bool:
    """Rounding rules disagree on a few values in a hundred. Truncation or a small lost bias moves far more."""
    metrics = gap.metrics
    return metrics.steps == 1 and region.is_direct(key) and (metrics.rmse / metrics.max_abs) ** 2 > 0.15


def _slight(region: "Region", key: str, gap: Gap) -> bool:
    node = region.graph.producer.get(key)
    if node is None or (node.family in EXACT_FAMILIES and region.is_direct(key)):
        return False
    if gap.metrics.steps is None:
        return gap.within(4)
    return node.family in _APPROXIMATED and (gap.within(2) or gap.metrics.relative < 2e-3)


def _certain(region: "Region", key: str, gap: Gap) -> bool:
    band = region.noise.bands[key]
    if band.unstable:
        return False
    return region.is_direct(key) or not band.holds(gap.metrics, BEYOND_DOUBT)


def _drowned(region: "Region", key: str, gap: Gap) -> bool:
    """Whether the suspect is so far off that a blank tensor would have been as close."""
    real = region.graph.tensors[key].real(gap.ours).astype(np.float64)
    return gap.metrics.rmse > float(np.sqrt(np.nanmean(np.square(real)))) > 0 and stored_error(gap.metrics) > 2


def _excuse(region: "Region", key: str, gap: Gap) -> str:
    """Why a difference is harmless whatever its size, if it is."""
    node = region.graph.producer.get(key)
    if node is None or not gap.metrics.comparable:
        return ""
    # ONNX says which of two equal values comes first in TopK.
    exact = node.op == "TopK" and node.inputs[0] not in region.hidden and node.inputs[0] not in region.printed
    if node.family == "selection" and not exact and is_tie(region, node):
        return "it breaks a tie between equal scores another way"
    if gap.metrics.non_finite and gap.ours.dtype.name in RELATIVE and _only_undefined(region, gap):
        return "it differs only where NaN or infinity arises, which runtimes treat differently"
    return ""


def _only_undefined(region: "Region", gap: Gap) -> bool:
    wrong = gap.allowance.breaches(gap.ours, gap.theirs)
    ours, theirs = gap.ours[wrong].astype(np.complex128), gap.theirs[wrong].astype(np.complex128)
    # A fused activation of "none" is a clamp to the largest float in some kernels.
    if np.all(np.isinf(ours) & (np.where(ours.real > 0, theirs.real, -theirs.real) > 3e38)):
        return True
    fed = (as_array(region.given[key]) for key in region.reads)
    poisoned = any(x.dtype.name in RELATIVE and np.isnan(x).any() for x in fed)
    return poisoned and bool(np.all(np.isnan(ours) | np.isnan(theirs)))


def is_tie(region: "Region", node: Node) -> bool:
    """Whether a selection node differs only in its choice among scores that cannot be told apart."""
    from modeldbg.analysis.region import Region

    graph, key = region.graph, ties.score_input(node)
    if key is None:
        return False
    made = region.evaluate(keep=True)
    inputs: list[Value] = [k and (made[k] if k in region.hidden else region.read(k)) for k in node.inputs]
    scores = graph.tensors[key].real(inputs[node.inputs.index(key)])
    printed = region.printed.get(key, Allowance())
    margin = 2 * (printed.absolute + printed.relative * float(np.abs(scores).max()))
    if key in region.hidden:
        upstream = Region(
            region.plan, graph.ancestors([key], region.reads.__contains__), region.given, {key: made[key]}
        )
        margin = 2 * upstream.noise.complete()[key].max_abs
    return ties.is_tie(graph, node, inputs, made, region.observed, margin)
