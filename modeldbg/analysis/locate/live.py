"""Comparing with a runtime that we can run: watched, with its tensors exposed, and untouched, as an app gets it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from modeldbg.analysis.causes import Inquiry
from modeldbg.analysis.judging import gaps
from modeldbg.analysis.locate import doubts
from modeldbg.analysis.locate.authority import defer_to
from modeldbg.analysis.locate.hidden import check_untouched
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.locate.misreported import find_misreported
from modeldbg.analysis.locate.passes import blame_passes, blame_precision
from modeldbg.analysis.metrics import as_array
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Comparison, Finding, Note
from modeldbg.errors import ModeldbgError, RuntimeFailure
from modeldbg.graph import Node, Value, overlay
from modeldbg.interpreter import Plan
from modeldbg.interpreter.store import Store
from modeldbg.limits import limit
from modeldbg.runtimes import Runtime, independent_of
from modeldbg.text import quoted_list


def compare_live(
    plan: Plan,
    inputs: Mapping[str, Value],
    runtime: Runtime,
    inquiry: Inquiry | None = None,
    reference: Runtime | None = None,
    keep: bool = False,
) -> Comparison:
    """Check every node of `plan`'s model on `runtime`. `reference` says what is right in our interpreter's place.

    `keep` leaves the runtime's sessions loaded, for a next input.
    """
    model, graph = plan.model, plan.model.graph
    # A stored constant is checked through the nodes that use it; exposing it would only copy the weights.
    keys = [key for key in runtime.observable(model) if graph.producer[key].family != "constant"]
    seen = dict.fromkeys([*keys, *graph.outputs])
    # Only our own run tells whether all those tensors fit in memory, so until then the worker just loads.
    if not keep:
        runtime.preload(model, [key for key in seen if key not in graph.outputs])
    case = Investigation(plan, inputs, inquiry or Inquiry())
    case.inquiry.suspect = runtime.label
    if reference:
        defer_to(case, reference)
    batches = list(_batches(case, case.groups(seen), seen))
    if len(batches) > 1:
        runtime.release()
    watched = runtime.start(model, inputs, batches[0][1], keep=keep)
    untouched = runtime.start(model, inputs, keep=keep) if batches[0][1] or len(batches) > 1 else watched
    try:
        if len(batches) == 1:
            case.inquiry.progress(f"Waiting for {runtime.label}", 0, 0)
            case.observed = watched.result()
            case.survey(batches[0][0] if len(case.observed) == len(seen) else case.groups(case.observed))
        else:
            case.observed = store = Store(0)
            for number, (groups, expose) in enumerate(batches):
                observed = runtime.run(model, inputs, expose, keep=False) if number else watched.result()
                case.survey(groups, observed)
                store.update((key, value) for key, value in observed.items() if key not in store)
    except RuntimeFailure as failure:
        case.observed = untouched.result()  # if this fails too, the model does not run there at all
        case.notes.append(Note("unwatched", f"Only the outputs were checked. With inner tensors exposed: {failure}"))
        case.survey(case.groups(case.observed))
    misread, bypassed = find_misreported(case)
    case.notes += [Note("misreported", f"Only when it is watched, {f.summary}", f.nodes) for f in bypassed]
    if misread:
        summary = f"{runtime.label} did not hand back {quoted_list(misread, 3)} intact."
        case.notes.append(Note("misreported", summary))
    with ExitStack() as stack:
        doubts.settle(case, None if reference else _Witnesses(runtime, stack), _Experiments(case, runtime))
    check_untouched(case, runtime, untouched.result(), keys)
    return case.conclude(reference.label if reference else "modeldbg")


def _batches(
    case: Investigation, groups: Sequence[Sequence[Node]], seen: Mapping[str, None]
) -> Iterator[tuple[list[Sequence[Node]], list[str]]]:
    """Groups of nodes with the tensors to expose for them, few enough at a time to stay within the memory budget.

    Each batch exposes its nodes' inputs too, since another run need not give the very same values.
    """
    sizes = {key: as_array(case.reference[key]).nbytes if key in case.reference else 0 for key in seen}
    budget = limit("MODELDBG_MEMORY_BYTES") // 4
    if sum(sizes.values()) <= 2 * budget:
        yield list(groups), [key for key in seen if key not in case.graph.outputs]
        return
    batch: list[Sequence[Node]] = []
    expose, total = dict[str, None](), 0
    for nodes in groups:
        batch.append(nodes)
        for key in (key for node in nodes for key in (*node.reads, *node.writes)):
            if key in seen and key not in expose and key not in case.graph.outputs:
                expose[key], total = None, total + sizes[key]
        if total >= budget or nodes is groups[-1]:
            yield batch, list(expose)
            batch, expose, total = [], {}, 0


class _Experiments:
    """Looks for a cause that no replay gives, by running the suspect with other settings."""

    def __init__(self, case: Investigation, runtime: Runtime) -> None:
        self.case, self.runtime = case, runtime

    def __call__(self, region: Region, finding: Finding) -> Finding:
        if self._in_float32 is not None and self._is_right(region, self._in_float32):
            return blame_precision(finding, self.runtime)
        if time.monotonic() > self.case.inquiry.deadline:
            return finding
        return blame_passes(finding, self.runtime, lambda options: self._is_right(region, self._watch(options)))

    @cached_property
    def _in_float32(self) -> Mapping[str, Value] | None:
        if "precision" in (self.runtime.adapter.OPTIONS or ()) and self.runtime.options.get("precision") != "f32":
            with suppress(RuntimeFailure):
                return self._watch({"precision": "f32"})
        return None

    def _watch(self, options: Any) -> Mapping[str, Value]:
        case = self.case
        expose = [key for key in case.observed if key not in case.graph.outputs]
        return self.runtime.run(case.plan.model, case.inputs, expose, options, keep=False)

    def _is_right(self, region: Region, observed: Mapping[str, Value]) -> bool:
        return self.case.region(region.nodes, observed).judgement.status == "agree"


class _Witnesses:
    """Asks independent runtimes for a third opinion, starting them only when one is needed."""

    def __init__(self, suspect: Runtime, stack: ExitStack) -> None:
        self.suspect, self.stack = suspect, stack
        self.runtime: Runtime | None = None

    def __call__(self, region: Region) -> str | None:
        model, differing = region.plan.model, list(region.judgement.differing)
        if self.runtime is None:
            names = independent_of(self.suspect.name, model)
            if not names:
                return None
            self.runtime = self.stack.enter_context(Runtime(names[0]))
        try:
            theirs = self.runtime.run_nodes(model, region.graph, region.behind(differing), region.given, differing)
        except ModeldbgError:
            return None
        found = gaps(region, overlay(theirs, dict(region.expected)))
        return self.runtime.label if all(found[key].allowed for key in differing) else None
