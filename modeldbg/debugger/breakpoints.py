"""Where a run pauses: before a chosen node, or after a node that made a value of interest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from modeldbg.analysis.metrics import measure
from modeldbg.analysis.results import Comparison
from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Node, Tensor
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import is_float
from modeldbg.interpreter import Execution, Frame
from modeldbg.text import count, quoted

SATURATED_SHARE = 0.01


@dataclass(frozen=True)
class Output:
    """An array that a node has just made."""

    execution: Execution
    frame: Frame
    node: Node
    tensor: Tensor
    stored: Array
    against: Comparison | None  # None inside a subgraph, where no suspect can be observed

    def __str__(self) -> str:
        return quoted(self.tensor.key)


# Says what is remarkable about an output, or gives "" if nothing is.
Condition: TypeAlias = Callable[[Output], str]


@dataclass(frozen=True, eq=False)
class Breakpoint:
    """Without `conditions`, pauses before each of `nodes`. With them, pauses after one whose output meets them all."""

    description: str
    nodes: frozenset[Node] | None = field(default=None, repr=False)  # None for every node
    conditions: Sequence[Condition] = field(default=(), repr=False)

    def before(self, node: Node) -> str:
        """Why to pause before `node`, or ""."""
        return f"Breakpoint: {self.description}." if not self.conditions and self._covers(node) else ""

    def after(self, output: Output) -> str:
        """Why to pause now that `output` is made, or ""."""
        if not self.conditions or not self._covers(output.node):
            return ""
        remarks = []
        for condition in self.conditions:
            if not (remark := condition(output)):
                return ""
            remarks.append(remark)
        return f"Breakpoint: {output.node} made {output}, which {' and '.join(remarks)}."

    def _covers(self, node: Node) -> bool:
        return self.nodes is None or node in self.nodes


def conditions(
    model: Model, nan: bool, saturation: float, divergence: float, when: Callable[[Node, Array], Any] | None
) -> dict[str, Condition]:
    """The tests that `Debugger.break_at` was asked for, by description."""
    found: dict[str, Condition] = {}
    if nan:
        found["NaN or infinity"] = non_finite
    if saturation is not False:
        if not any(tensor.quantisation for graph in model.graphs for tensor in graph.tensors.values()):
            raise InputError(f"{model.name} has no quantised tensor to saturate. For float overflow, use nan=True.")
        share = SATURATED_SHARE if saturation is True else saturation
        found[f"over {share * 100:g}% saturated"] = saturated(share)
    if divergence is True:
        found["a fault in the suspect"] = blamed
    elif divergence is not False:
        found[f"over {divergence:g} from the suspect"] = further_than(divergence)
    if when is not None:
        found["a condition"] = satisfying(when)
    return found


def non_finite(output: Output) -> str:
    """NaN or infinity where it is first made, and not at each node that hands it on."""
    graph, plan = output.frame.graph, output.execution.plan
    if (
        not is_float(output.stored.dtype)
        or np.isfinite(output.stored).all()
        or plan.is_constant(graph, output.tensor.key)
    ):
        return ""
    computed = [key for key in output.node.reads if key in graph.producer and not plan.is_constant(graph, key)]
    values = (output.execution.read(output.frame, key) for key in computed)
    inputs = [value for value in values if isinstance(value, np.ndarray) and is_float(value.dtype)]
    for noun, test in (("NaN", np.isnan), ("infinite value", np.isinf)):
        if (found := np.count_nonzero(test(output.stored))) and not any(test(value).any() for value in inputs):
            return f"has {count(int(found), noun)}"
    return ""


def saturated(share: float) -> Condition:
    """More than `share` of a quantised tensor lies on the limits of its type."""

    def condition(output: Output) -> str:
        stored, quantisation = output.stored, output.tensor.quantisation
        if quantisation is None or is_float(stored.dtype):
            return ""
        low, high = integer_range(stored.dtype)
        # After a ReLU the lowest level stands for zero, and is no sign of clipping.
        zero = quantisation.spread(quantisation.zero_point, stored.shape)
        found = np.count_nonzero(((stored == low) | (stored == high)) & (stored != zero))
        if found <= share * stored.size:
            return ""
        return f"has {found:,} of its {stored.size:,} values on the limits of {stored.dtype}"

    return condition


def blamed(output: Output) -> str:
    """The comparison found a fault in this very node, as opposed to an error handed down to it."""
    against, index = output.against, output.node.index
    if against is None:
        return ""
    if against.checks[index].status != "fault" and not any(index in finding.nodes for finding in against.findings):
        return ""
    return f"{against.suspect_name} gets wrong"


def further_than(distance: float) -> Condition:
    """The tensor, edits included, is more than `distance` in real units from the suspect's."""

    def condition(output: Output) -> str:
        against, tensor = output.against, output.tensor
        if against is None or tensor.key not in against.suspect:
            return ""
        metrics = measure(tensor.real(output.stored), tensor.real(against.suspect[tensor.key]))
        if metrics.non_finite or not metrics.comparable:
            return f"is of another shape or finiteness in {against.suspect_name}"
        return f"is {metrics.max_abs:.3g} from that of {against.suspect_name}" if metrics.max_abs > distance else ""

    return condition


def satisfying(predicate: Callable[[Node, Array], Any]) -> Condition:
    """A test of the user's, given the node and the real values."""
    return lambda output: "meets the condition" if predicate(output.node, output.tensor.real(output.stored)) else ""
