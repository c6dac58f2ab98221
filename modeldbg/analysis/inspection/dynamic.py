"""Dynamic sizes: which there are, whether the chosen ones work, and whether the file's formulas hold for them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from modeldbg.analysis.inspection.formulas import evaluate, is_formula
from modeldbg.analysis.inspection.shapes import misdeclared, misfit
from modeldbg.analysis.inspection.size_search import Remedy, SizeSearch
from modeldbg.analysis.issues import Issue, around
from modeldbg.analysis.survey import Survey, Visit
from modeldbg.errors import InputError
from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.graph.structure import sized_by_data
from modeldbg.interpreter import Plan
from modeldbg.tensors import Inputs, prepare_inputs
from modeldbg.tensors.sizes import dynamic_axes
from modeldbg.text import count, listing, quoted, shape_text, shorten

Shapes = dict[str, tuple[int, ...]]


@dataclass
class Attempt:
    """A run at one choice of sizes, up to the first node that they do not suit."""

    graph: Graph
    shapes: Shapes
    failure: Visit | None = None
    collapse: Visit | None = None  # the node that first left a tensor with no elements, if that is behind the failure
    _emptied: dict[tuple[int, str], Visit] = field(default_factory=dict)

    def watch(self, visit: Visit) -> bool:
        if not visit.real:
            return False
        earlier = (self._emptied.get((visit.graph.index, key)) for key in visit.given)
        cause = next(filter(None, earlier), None)
        if visit.error is not None:
            if visit.rejected:
                self.failure, self.collapse = visit, cause
            return visit.rejected
        shapes = _shapes(visit.made)
        self.shapes.update(shapes if visit.graph is self.graph else {})
        empty = [key for key, shape in shapes.items() if 0 in shape]
        if empty and (cause or all(0 not in shape for shape in _shapes(visit.given).values())):
            self._emptied.update({(visit.graph.index, key): cause or visit for key in empty})
            # An empty slice or selection can be meant, but a window that fits nowhere is not.
            if visit.node.family in ("conv", "pool", "resize") and not cause:
                self.failure = self.collapse = visit
        return self.failure is not None


@dataclass(frozen=True)
class Sized:
    """What a run showed. `inputs` work, if any that do were found; `shapes` are those at the sizes in `sizes`."""

    inputs: Inputs
    sizes: Mapping[str, int]
    shapes: Shapes
    issues: list[Issue]


def try_sizes(plan: Plan, inputs: Inputs, dims: Mapping[str, int]) -> Sized:
    """Run the model on `inputs`. Sizes that the user did not choose may be changed to make it work."""
    model = plan.model
    sizes, chosen, batches = _sizes(model, inputs, dims)
    result = _attempt(plan, inputs.values)
    # Made-up values may give a shape that real ones never would.
    unsettled = sized_by_data(model.graph) if inputs.random else set()
    issues: list[Issue] = []
    if result.failure is not None:
        search = SizeSearch(lambda other: _failure_at(plan, other), sizes, chosen, batches)
        remedy = search.run() if sizes else None
        working = inputs if remedy is None else prepare_inputs(model, dims=remedy.sizes)
        if remedy is not None and not remedy.culprits:
            sizes, result = dict(remedy.sizes), _attempt(plan, working.values)
        else:
            issues.append(_failure(result, sizes, remedy, bool(chosen), unsettled))
        inputs = working
    if guessed := {name: size for name, size in sizes.items() if name not in chosen}:
        summary = (
            f"No size was given for {listing([*map(shorten, guessed)])}, so the shapes are for {_as_dims(guessed)}."
        )
        issues.append(Issue("size.guessed", summary, blocking=False))
    unknown = [node for key, node in model.graph.producer.items() if key not in result.shapes]
    unknown = [node for node in unknown if any(model.graph.tensors[key].kind == "tensor" for key in node.writes)]
    if unknown and result.failure is None and sizes:
        summary = f"The real shapes of {count(len(set(unknown)), 'node')} are unchecked: modeldbg could not run them."
        issues.append(Issue("size.unchecked", summary, "", model.graph, unknown, blocking=False))
    settled = {key: shape for key, shape in result.shapes.items() if key not in unsettled}
    return Sized(inputs, sizes, result.shapes, [*issues, *_declarations(model.graph, settled)])


def _shapes(values: Mapping[str, Value]) -> Shapes:
    return {key: value.shape for key, value in values.items() if isinstance(value, np.ndarray)}


def _attempt(plan: Plan, values: Mapping[str, Value]) -> Attempt:
    result = Attempt(plan.model.graph, _shapes(values))
    Survey(plan, result.watch).run(values)
    return result


def _failure_at(plan: Plan, sizes: Mapping[str, int]) -> str:
    try:
        failure = _attempt(plan, prepare_inputs(plan.model, dims=sizes).values).failure
    except InputError as error:  # past the limit on a tensor's size
        return str(error)
    return "" if failure is None else str(failure.error or f"{failure.node} is empty at {sizes}")


def _sizes(model: Model, inputs: Inputs, dims: Mapping[str, int]) -> tuple[dict[str, int], set[str], set[str]]:
    """The dynamic sizes by the name that --dim takes, those that the user chose, and those that are batches."""
    sizes: dict[str, int] = {}
    chosen, batches = set(), set()
    for axis in dynamic_axes(model):
        size = np.shape(inputs.values[axis.key])[axis.position]
        given = axis.key not in inputs.random or any(name in dims for name in axis.names)
        if axis.role == "total" and not given:  # it follows from the others
            continue
        name = axis.name if sizes.get(axis.name, size) == size else axis.names[0]
        sizes[name] = size
        chosen |= {name} if given else set()
        batches |= {name} if axis.role in ("batch", "past", "channels") else set()
    return sizes, chosen, batches


def _as_dims(sizes: Mapping[str, int]) -> str:
    return " ".join(f"--dim {shorten(name)}={size}" for name, size in sizes.items())


def _failure(
    result: Attempt, sizes: Mapping[str, int], remedy: Remedy | None, asked: bool, unsettled: set[str]
) -> Issue:
    visit = result.collapse or result.failure
    assert visit is not None and result.failure is not None
    node, fed = visit.node, list(_shapes(visit.given).values())
    reason = f"it makes {shape_text(next(iter(_shapes(visit.made).values()), None))}"
    if visit.error is not None:
        reason = visit.error.reason.rstrip(".")
    certain = _judges_by_shape(node) and (visit.graph is result.graph or not unsettled)
    certain = certain and unsettled.isdisjoint((*node.reads, *node.writes))
    if remedy is None and not sizes and certain:
        return misfit(visit.graph, node, fed, reason)
    shown = {name: sizes[name] for name in remedy.culprits} if remedy else sizes
    at = f"With {listing([f'{shorten(name)}={size}' for name, size in shown.items()])}, the" if shown else "The"
    given = " and ".join(map(shape_text, fed[:3]))
    if remedy is None and not (asked and certain):
        summary = f"{at} run on made-up inputs stops at {node}, fed {given}: {reason}. Later shapes are unchecked."
        return Issue("size.unchecked", summary, "Give real data with --input.", visit.graph, [node], blocking=False)
    summary = f"{at} shape collapses at {node}, which is fed {given}: {reason}."
    advice = remedy.advice() if remedy else "No size that works was found; the model may have been traced for one size."
    return Issue("size.collapse", summary, advice, visit.graph, [node])


def _judges_by_shape(node: Node) -> bool:
    """Whether a failure of this node must be due to shapes, and not to a made-up index."""
    if node.family == "movement":
        return not any(word in node.op.lower() for word in ("gather", "scatter", "lookup", "update"))
    return node.family in ("conv", "matmul", "pool", "norm", "elementwise", "activation")


def _declarations(graph: Graph, shapes: Shapes) -> Iterator[Issue]:
    """Check the declared shapes, and the names and formulas in them, against the real ones."""
    names: dict[str, int] = {}
    for key in graph.inputs:
        pairs = zip(graph.tensors[key].shape or (), shapes.get(key, ()), strict=False)
        names |= {name: size for name, size in pairs if isinstance(name, str) and not is_formula(name)}
    for key, real in shapes.items():
        if issue := misdeclared(graph, key, real):
            yield issue
        elif len(graph.tensors[key].shape or ()) == len(real):
            for name, size in zip(graph.tensors[key].shape or (), real, strict=True):
                if isinstance(name, str):
                    yield from _formula(graph, key, name, size, names)


def _formula(graph: Graph, key: str, formula: str, size: int, names: Mapping[str, int]) -> Iterator[Issue]:
    value, nodes, text = evaluate(formula, names), around(graph, key), repr(shorten(formula, 100))
    if value is None:
        if is_formula(formula):
            summary = f"The size {text} of {quoted(key)} is unchecked: it is not arithmetic on the inputs' sizes."
            yield Issue("size.formula", summary, "", graph, nodes, key, blocking=False)
    elif size not in (math.floor(value), math.ceil(value)):
        what = "formula" if is_formula(formula) else "name"
        summary = (
            f"The {what} {text} in the shape of {quoted(key)} gives {math.floor(value)}, but the real size is {size}."
        )
        advice = "Correct it or leave the size unnamed: tools that plan memory by it will go wrong."
        # Exporters often reuse an input's name for an output's size, and runtimes put up with that.
        yield Issue(f"size.wrong_{what}", summary, advice, graph, nodes, key, formula, is_formula(formula))
