"""Cutting part or all of a model out, to hand to someone else."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modeldbg.analysis.cutting.bundle import EXPECTED, INPUTS, SCRIPT, Bundle, bundling
from modeldbg.analysis.cutting.confirming import Confirmation, Outcome, confirm
from modeldbg.analysis.cutting.excerpt import Excerpt, around_finding, chosen_nodes, excerpt, values_around
from modeldbg.analysis.cutting.whole import whole_copy, working_inputs
from modeldbg.analysis.results import Comparison, Finding
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.suspects import RuntimeLike
from modeldbg.errors import InputError
from modeldbg.files import PathLike, user_path
from modeldbg.formats import usual_runtime
from modeldbg.graph import Node
from modeldbg.interpreter import Plan
from modeldbg.runtimes import Runtime
from modeldbg.tensors import ImageOptions, Inputs, prepare_inputs
from modeldbg.text import node_list, printable, quoted_list

_SEEDS = 3  # how many draws of random weights get a chance to show a fault


@dataclass(frozen=True)
class Cut:
    """A folder with a `model`, its inputs and expected outputs, and a `script` that needs only the runtime.

    `outcome` is what that script did on `runtime`: "agrees", "wrong", "refused" or "unchecked". `detail` says more.
    """

    folder: Path
    model: Path
    nodes: tuple[int, ...]  # positions in the original, and empty for all of it
    runtime: str
    outcome: Outcome
    detail: str
    notes: Sequence[str]

    @property
    def script(self) -> Path:
        return self.folder / SCRIPT

    @property
    def fails(self) -> bool:
        """Whether it was seen to give wrong outputs, or not to run."""
        return self.outcome in ("wrong", "refused")

    def __repr__(self) -> str:
        what = node_list(self.nodes) if self.nodes else "the whole model"
        outcome = {
            "agrees": f"On {self.runtime} it gives the expected outputs.",
            "wrong": f"On {self.runtime} it gives wrong outputs:",
            "refused": f"On {self.runtime} it does not run:",
            "unchecked": f"On {self.runtime} it is unchecked:",
        }[self.outcome]
        details = self.detail.splitlines()[:8] if self.outcome != "agrees" else []
        lines = [f"Wrote {what} to {self.model}, with {INPUTS}, {EXPECTED} and {SCRIPT}.", outcome]
        return printable("\n".join([*lines, *(f"  {line}" for line in details), *self.notes]))


def cut(
    model: ModelLike,
    nodes: str | int | Iterable[int] | None = None,
    output: PathLike = "cut",
    inputs: Any = None,
    *,
    runtime: RuntimeLike | None = None,
    dims: Mapping[str, int] | None = None,
    expose: Sequence[str] = (),
    ir_version: int | None = None,
    random_weights: bool = False,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
) -> Cut:
    """Write `nodes`, such as "60-69", as a model of their own in the folder `output`, and try it on `runtime`.

    `inputs` are those of the whole model. Without `nodes` all of it is copied, with fixed shapes if `dims` are given.
    `expose` adds outputs, `ir_version` lowers an ONNX model's, and `random_weights` is for one that cannot be shared.
    """
    with ExitStack() as stack:
        live = _open(runtime or usual_runtime(model), stack)
        plan = plan_of(as_model(model, signature))
        if ir_version is not None and plan.model.format != "onnx":
            raise InputError(f"--ir-version is for ONNX, and {plan.model.name} is not. Leave it out.")
        chosen = None if nodes is None else chosen_nodes(plan.model.graph, nodes)
        given = prepare_inputs(plan.model, inputs, dims=dims, seed=seed, image=image)
        folder = user_path(output)
        bundle = stack.enter_context(bundling(folder, plan.model, given.sources))
        shapes: dict[str, tuple[int, ...]] = {}
        notes: list[str] = []
        if dims or not all(_is_fixed(plan, key) for key in given.random):
            given, shapes, notes = working_inputs(plan, given, dims or {})
        if chosen is None and not random_weights:
            part = whole_copy(plan, given, shapes if dims else {}, expose)
        else:
            part = _part(plan, chosen or plan.model.graph.order, given, expose)
        part = bundle.randomised(part, abs(seed)) if random_weights else part
        if ir_version is not None:
            from modeldbg.formats.onnx.copying import at_ir_version

            bundle.put_model(part)
            part = replace(part, data=at_ir_version(bundle.model, part.data, ir_version))
        return _result(folder, bundle, part, confirm(bundle, part, live), notes)


def reproducer(
    comparison: Comparison,
    finding: Finding,
    folder: PathLike,
    *,
    runtime: RuntimeLike | None = None,
    random_weights: bool = False,
) -> Cut:
    """The smallest cut around a finding that still goes wrong on `runtime`, fed what the suspect fed those nodes."""
    if not finding.nodes:
        raise InputError("This fault is in the model's inputs or outputs, so there are no nodes to cut out.")
    model, place = comparison.model, user_path(folder)
    # The runtime of a second model says nothing about the first.
    rerun = runtime is not None and runtime != "modeldbg" and comparison.other is None
    with ExitStack() as stack:
        live = _open(runtime if runtime and rerun else usual_runtime(model), stack)
        bundle = stack.enter_context(bundling(place, model, getattr(comparison, "sources", ())))
        plain = None
        for part in around_finding(comparison, finding):
            for seed in range(_SEEDS if random_weights else 1):
                tried = bundle.randomised(part, seed) if random_weights else part
                if plain is None or (not set(plain.nodes) >= set(finding.nodes) and not seed):
                    plain = tried
                if rerun and (found := confirm(bundle, tried, live, strict=True)).outcome == "wrong":
                    return _result(place, bundle, tried, found, [])
        if plain is None:
            raise InputError(f"The inputs of {node_list(finding.nodes)} are unknown. Use `modeldbg cut --nodes`.")
        if rerun:
            needs = "the real weights, or more of the model" if random_weights else "more of the model"
            note = f"The fault is NOT reproduced: it may need {needs}."
        elif comparison.other:
            note = "The fault is not confirmed, as it is the converter's: convert this model and compare the two."
        else:
            note = f"The fault is not confirmed, as {comparison.suspect_name} cannot be rerun. Give a runtime= to try."
        return _result(place, bundle, plain, confirm(bundle, plain, live), [note])


def _open(runtime: RuntimeLike, stack: ExitStack) -> Runtime:
    """A comparison's runtime may have been closed since."""
    if runtime == "modeldbg":
        raise InputError("A cut's script runs without modeldbg, so name another runtime or leave it out.")
    if not isinstance(runtime, Runtime):
        return stack.enter_context(Runtime(runtime))
    if not runtime.setup.target and not runtime.worker.close.alive:
        return stack.enter_context(Runtime(runtime.adapter))
    if not runtime.worker.close.alive:
        return stack.enter_context(Runtime(runtime.name, python=runtime.python, options=runtime.options))
    return runtime


def _is_fixed(plan: Plan, key: str) -> bool:
    return all(isinstance(size, int) for size in plan.model.graph.tensors[key].shape or ())


def _part(plan: Plan, nodes: Sequence[Node], given: Inputs, expose: Sequence[str]) -> Excerpt:
    values, invented = values_around(plan, nodes, given.values)
    part = excerpt(plan, nodes, values, expose)
    if names := quoted_list((key for key in part.inputs if key in invented), 3):
        return replace(part, notes=(f"modeldbg cannot run what comes before, so these inputs are made up: {names}.",))
    return part


def _result(folder: Path, bundle: Bundle, part: Excerpt, found: Confirmation, notes: Sequence[str]) -> Cut:
    model = folder / bundle.model_name
    return Cut(folder, model, part.nodes, found.runtime, found.outcome, found.detail, (*notes, *part.notes))
