"""Comparing with tensors that were recorded elsewhere, where the app that ran the model is a suspect too."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from modeldbg.analysis.causes import Inquiry
from modeldbg.analysis.locate import app, doubts
from modeldbg.analysis.locate.authority import defer_to
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.locate.misreported import find_misreported
from modeldbg.analysis.locate.pictures import Resizings, excuse_scaling
from modeldbg.analysis.results import Comparison, Finding, Note
from modeldbg.analysis.tolerance import printing
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter import Execution, NodeError, Plan
from modeldbg.runtimes import Runtime
from modeldbg.tensors import Picture, Recorded
from modeldbg.text import quoted_list

_NEXT_TENSORS = 8


def compare_recorded(
    plan: Plan,
    inputs: Mapping[str, Value],
    read: Callable[[Mapping[str, Value]], Recorded],
    inquiry: Inquiry | None = None,
    reference: Runtime | None = None,
    guessed: frozenset[str] = frozenset(),
    pictures: Mapping[str, Picture] | None = None,
) -> Comparison:
    """`read` gives the recording, using our own tensors to match it up.

    `guessed` are inputs that the user left out, and `pictures` those that we made from an image.
    """
    pictures = pictures or {}
    case = Investigation(plan, inputs, inquiry or Inquiry())
    recorded = read(case.reference)
    if found := {key: recorded.values[key] for key in guessed if key in recorded.values}:
        inputs, guessed = {**inputs, **found}, guessed.difference(found)
        case = Investigation(plan, inputs, case.inquiry)
        recorded = read(case.reference)
    case.printed = printed = {k: printing(digits, recorded.decimals.get(k)) for k, digits in recorded.digits.items()}
    resizings = Resizings(case, pictures, recorded.values)
    if resizings.inputs:
        inputs = {**inputs, **resizings.inputs}
        case = Investigation(plan, inputs, case.inquiry)
        recorded = read(case.reference)
    if reference:
        defer_to(case, reference)
    case.inquiry.suspect, case.observed = recorded.name, recorded.values
    case.printed = printed
    case.notes += resizings.notes
    case.inquiry.unverified = {key: value for key, value in inputs.items() if key not in recorded.values}
    case.inquiry.earlier_states = lambda: _earlier_states(plan, inputs)
    case.notes += [Note("unread", problem) for problem in recorded.problems]
    case.notes += [Note("matching", remark) for remark in recorded.remarks]
    if recorded.halved:
        summary = (
            "The recording is stored as float16, so that rounding is not held against it. "
            "To see whether the device also computes in float16, record float32."
        )
        case.notes.append(Note("printed", summary))
    elif case.printed:
        case.notes.append(
            Note("printed", "The numbers were read from text, so their last digit is not held against them.")
        )
    app.check_inputs(case, resizings.spread)
    app.check_outputs(case)
    case.survey(case.groups(case.observed))
    if guessed:
        _drop_guesswork(case, guessed)
    misread, bypassed = find_misreported(case)
    for finding in [*bypassed, *([_overwritten(case.graph, misread)] if misread else [])]:
        case.blame(finding)
    doubts.settle(case, excuse=resizings.could_explain)
    excuse_scaling(case, pictures)
    _suggest_tensors(case)
    return case.conclude(reference.label if reference else "modeldbg")


def _earlier_states(plan: Plan, inputs: Mapping[str, Value]) -> Iterator[Mapping[Any, Value]]:
    state: dict[Any, Value] = {}
    for _ in range(3):
        try:
            Execution(plan, inputs, state=state).run()
        except NodeError:
            return
        yield dict(state)


def _drop_guesswork(case: Investigation, guessed: frozenset[str]) -> None:
    """A recording was seldom made with our made-up inputs, so a difference that follows from them means nothing."""
    blind = [
        region for region in case.doubts if region.judgement.status != "agree" and guessed.intersection(region.reads)
    ]
    case.doubts = [region for region in case.doubts if region not in blind]
    for region in blind:
        reason = "the recording lacks the input that it was made with; give it with --input"
        case.mark((case.graph.producer[key] for key in region.observed), "unchecked", reason)


def _overwritten(graph: Graph, keys: list[str]) -> Finding:
    nodes = tuple(sorted({graph.producer[key].index for key in keys}))
    summary = (
        f"The recorded {quoted_list(keys, 3)} cannot be what the next nodes were fed: their results follow from the "
        "right values. It was overwritten, or recorded after its memory was reused."
    )
    advice = "Record each tensor as soon as it is made (LiteRT: experimental_preserve_all_tensors=True)."
    return Finding(nodes, "recording.overwritten", False, summary, advice, tensors=tuple(keys))


def _suggest_tensors(case: Investigation) -> None:
    """Where the evidence is too thin to name a node, say which tensors would narrow it down."""
    vague = [f.nodes for f in case.findings if not f.proven] + [n.nodes for n in case.notes if n.kind == "inconclusive"]
    keys = [key for nodes in vague for key in _cut_points(case, [case.graph.nodes[index] for index in nodes])]
    if keys:
        case.details["record_next"] = keys
        summary = f"To narrow it down, record {quoted_list(keys, _NEXT_TENSORS)}."
        case.notes.insert(0, Note("record_next", f"{summary} --expose-next FILE writes a model that outputs them."))


def _cut_points(case: Investigation, nodes: list[Node]) -> list[str]:
    """Unobserved tensors, evenly spread over `nodes`, where as few others as possible are in flight."""
    graph = case.graph
    nodes = graph.in_order(nodes)
    last_use = {key: place for place, node in enumerate(nodes) for key in node.reads}
    cuts, flying = [], set[str]()
    for place, node in enumerate(nodes[:-1]):
        flying = {key for key in (*flying, *node.writes) if last_use.get(key, 0) > place and key not in case.observed}
        cuts.append(sorted(flying))
    stride = -(-len(cuts) // _NEXT_TENSORS) or 1
    chosen = (min(reversed(cuts[start : start + stride]), key=len) for start in range(0, len(cuts), stride))
    return list(dict.fromkeys(key for cut in chosen for key in cut))
