"""The order of the checks. Those that run the model are imported only when asked for: the rest must start fast."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from modeldbg.analysis.inspection.contents import content_issues, count_issues
from modeldbg.analysis.inspection.custom import custom_issues
from modeldbg.analysis.inspection.facts import Facts, gather_facts
from modeldbg.analysis.inspection.hazards import dynamic_sizes, hazard_issues
from modeldbg.analysis.inspection.quantisation import quantisation_issues
from modeldbg.analysis.inspection.result import Inspection, Target
from modeldbg.analysis.inspection.shapes import shape_issues
from modeldbg.analysis.inspection.summary import summarise
from modeldbg.analysis.inspection.transposes import layout_issues
from modeldbg.analysis.inspection.types import type_issues
from modeldbg.analysis.issues import Issue, group
from modeldbg.analysis.layout import trace_layout
from modeldbg.analysis.results import Progress, silent
from modeldbg.graph import Model
from modeldbg.interpreter import Plan

if TYPE_CHECKING:
    from modeldbg.analysis.inspection.dynamic import Sized
    from modeldbg.analysis.inspection.target import Trial
    from modeldbg.runtimes import Runtime
    from modeldbg.tensors import Inputs

# Obstacles that do not explain why a runtime refuses a model.
_TOLERATED = ("weights.nan", "weights.infinite", "quantisation.bias_overflow", "size.wrong_formula")


def inspect_model(
    model: Model,
    inputs: "Inputs | None" = None,
    dims: Mapping[str, int] | None = None,
    runtime: "Runtime | None" = None,
    progress: Progress = silent,
) -> Inspection:
    """Check the file; with `inputs`, run it for its real shapes; with a `runtime` too, try it there."""
    facts = gather_facts(model)
    issues = [issue for one in facts for issue in _file_issues(one)]
    shapes = dict(facts[model.entry].shapes)
    plan, dynamic, sized, trial = Plan(model), dynamic_sizes(model), None, None
    if inputs is not None:
        # A target alone needs no run of ours, unless there are sizes to settle.
        if runtime is None or dynamic or len(inputs.random) < len(inputs.values):
            sized = _run(plan, inputs, dims or {}, issues, progress)
            shapes |= sized.shapes
        if runtime is not None:
            trial = _try(plan, runtime, sized.inputs if sized else inputs, issues, progress)
    layouts = [trace_layout(model, one.graph, shapes if one.graph is model.graph else one.shapes) for one in facts]
    for one, layout in zip(facts, layouts, strict=True):
        issues += layout_issues(model, one.graph, layout, one.shapes)
    issues += custom_issues(model, trial.runs, trial.refused) if trial else custom_issues(model)
    if trial and trial.error and not any(issue.blocking and issue.cause not in _TOLERATED for issue in issues):
        summary = f"{trial.label} refuses the whole model, though no node that was tried fails alone: {trial.error}"
        issue = Issue("target.model", f"{summary}.", "Narrow it down with `modeldbg cut --nodes`.")
        if trial.guessed or not trial.fed or any(other.cause == "target.inputs" for other in issues):
            issue = Issue("target.model", f"{trial.label} says: {trial.error}.", blocking=False)
        issues.append(issue)
    obstacles, notes = group(model, [*issues, *hazard_issues(model, sized is not None)])
    about: dict[str, Any] = {**summarise(model, facts), "dynamic_sizes": dynamic}
    target = Target(trial.label, not trial.error, trial.error, trial.kinds, trial.fed) if trial else None
    sizes = sized.sizes if sized else {}
    return Inspection(model, obstacles, notes, about, target, sizes, shapes, layouts[model.entry].axes)


def _file_issues(facts: Facts) -> Iterator[Issue]:
    yield from content_issues(facts.model, facts.graph)
    yield from count_issues(facts.model, facts.graph)
    yield from quantisation_issues(facts.graph)
    yield from type_issues(facts)
    yield from shape_issues(facts)


def _run(plan: Plan, inputs: "Inputs", dims: Mapping[str, int], issues: list[Issue], progress: Progress) -> "Sized":
    from modeldbg.analysis.inspection.dynamic import try_sizes

    progress("Working out shapes", 0, 0)
    sized = try_sizes(plan, inputs, dims)
    known = {node for issue in issues if issue.blocking for node in issue.nodes}
    issues += [issue for issue in sized.issues if not issue.blocking or known.isdisjoint(issue.nodes)]
    return sized


def _try(plan: Plan, runtime: "Runtime", inputs: "Inputs", issues: list[Issue], progress: Progress) -> "Trial":
    from modeldbg.analysis.inspection.target import try_target

    # These stop a node on any runtime, whereas NaN weights or a bad size say nothing about support for it.
    stopping = ("type.", "shape.contradiction", "weights.missing", "weights.empty", "quantisation.")
    fatal = (issue for issue in issues if issue.cause.startswith(stopping) and issue.cause not in _TOLERATED)
    known = {node for issue in fatal for node in issue.nodes}
    trial = try_target(plan, runtime, inputs, known, progress)
    issues += trial.issues
    return trial
