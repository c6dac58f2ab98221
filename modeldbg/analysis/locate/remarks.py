"""Notes on a comparison: what was harmless, what overflowed, and whether the answer changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.metrics import as_array, measure
from modeldbg.analysis.results import Check, Note
from modeldbg.analysis.tolerance import NARROW_FLOATS, RELATIVE
from modeldbg.graph import Array, Model, Value
from modeldbg.graph.structure import is_softmax
from modeldbg.interpreter import Plan
from modeldbg.text import count, listing, node_list, shorten

_MOST_OUTPUTS = 4
_APART_DB = 10


def on_checks(plan: Plan, checks: Sequence[Check]) -> Iterator[Note]:
    reasons: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, check in enumerate(checks):
        if check.status == "borrowed":
            reasons["borrowed", "run for us by the format's own runtime, so not independently checked"].append(index)
        elif check.reason and check.status == "agree":
            reasons["harmless", check.reason].append(index)
        elif check.status == "unchecked" and check.reason != "its output was not observed":
            reasons["unchecked", check.reason].append(index)
    for (kind, reason), nodes in reasons.items():
        ops = listing(list(dict.fromkeys(shorten(plan.model.graph.nodes[index].op) for index in nodes)), 3)
        lead = {"harmless": "Harmless difference at", "unchecked": "Not checked:", "borrowed": "Borrowed:"}[kind]
        each = "for each, " if len(nodes) > 1 and kind != "borrowed" and re.search(r"\bits?\b", reason) else ""
        yield Note(kind, f"{lead} {node_list(nodes)} ({ops}): {each}{reason.rstrip('.')}.", tuple(nodes))


def on_overflow(model: Model, reference: Mapping[str, Value], suspect: Mapping[str, Value]) -> Iterator[Note]:
    """The first node at which the model, run as its file says, leaves the finite numbers."""
    graph = model.graph

    def broken(key: str, types: Sequence[str]) -> bool:
        value = as_array(
            reference[key] if key in reference else graph.tensors[key].constant and graph.tensors[key].data
        )
        return value.dtype.name in types and not np.isfinite(value).all()

    # An overflow in float16 often ends as zeros, so it is looked for even when the outputs are finite.
    spoilt = any(broken(key, list(RELATIVE)) for key in graph.outputs)
    types = list(RELATIVE) if spoilt else NARROW_FLOATS
    for node in graph.order:
        key = next((key for key in node.writes if key in reference and broken(key, types)), None)
        if key is None or (
            not spoilt and (node.family in ("constant", "movement") or any(broken(k, types) for k in node.reads))
        ):
            continue
        value = as_array(reference[key])
        what = "gives NaN" if np.isnan(value).any() else f"overflows {value.dtype.name} and gives infinity"
        summary = f"Run as the file says, {node} {what}."
        for output in (output for output in graph.outputs if output in reference):
            if not spoilt and not as_array(reference[output]).any():
                rescued = output in suspect and as_array(suspect[output]).any()
                summary += f" In true {value.dtype.name}, output {shorten(output)!r} is then all zeros"
                summary += (
                    "; the suspect escapes that only by computing in a wider type." if rescued else " on both sides."
                )
        yield Note("overflow", summary, (node.index,))
        return


def on_answers(model: Model, reference: Mapping[str, Value], suspect: Mapping[str, Value]) -> Iterator[Note]:
    """How far apart the outputs end up, and whether a classifier or segmenter would answer differently."""
    graph = model.graph
    for key in [key for key in graph.outputs if key in reference and key in suspect][:_MOST_OUTPUTS]:
        ours, theirs = as_array(reference[key]), as_array(suspect[key])
        metrics = measure(ours, theirs, graph.tensors[key].quantisation)
        if metrics.identical or not metrics.measurable:
            continue
        size = f"{metrics.max_abs:.2g} (its values reach {metrics.peak:.3g})"
        size = size if metrics.steps is None else count(round(metrics.steps), "quantisation step")
        yield Note("answer", f"Output {shorten(key)!r} differs by up to {size}{_answer(model, key, ours, theirs)}.")


def on_sensitivity(model: Model, checks: Sequence[Check]) -> Iterator[Note]:
    """Why outputs that agree can be far apart, and where they part."""
    graph = model.graph
    errors = {node: error for node in graph.order if (error := checks[node.index].accumulated)}
    apart = [node for node, error in errors.items() if error.comparable and error.sqnr < _APART_DB]
    if outputs := [key for key in graph.outputs if graph.producer.get(key) in apart]:
        behind = set(graph.ancestors(outputs))
        first = next(node for node in apart if node in behind)
        summary = (
            f"The model magnifies rounding on this input, so correct runs end far apart. It first shows at {first}."
        )
        yield Note("sensitive", summary, (first.index,))


def _answer(model: Model, key: str, ours: Array, theirs: Array) -> str:
    maker = model.graph.producer.get(key)
    if ours.dtype.kind in "iu" and not model.graph.tensors[key].quantisation and maker and maker.family == "selection":
        return f"; {np.mean(ours != theirs):.2%} of its labels change"
    if (ours.dtype.kind in "iub" and not model.graph.tensors[key].quantisation) or (
        maker and maker.family == "selection"
    ):
        return ""
    if ours.size in ours.shape and ours.size > 1:
        declared = model.graph.tensors[key].shape or ()
        if len(declared) == ours.ndim and ours.size not in declared and not (maker and is_softmax(maker)):
            return ""  # a length that varies is a waveform's or a sequence's, not a count of classes
        first, second = int(ours.argmax()), int(theirs.argmax())
        tied = ours.flat[second] == ours.flat[first]
        return f"; its top-1 stays {first}" if tied else f"; its top-1 changes from {first} to {second}"
    axis = channel_axes(model, model.graph).get(key) if ours.ndim == 4 else None
    if axis is None and maker and is_softmax(maker):
        axis = -1
    if axis is not None and ours.shape[axis] > 1 and not _is_picture(model, ours.shape, axis):
        changed = np.mean(ours.argmax(axis) != theirs.argmax(axis))
        return (
            f"; {changed:.2%} of its labels (the top channel at each place) change" if changed else "; no label changes"
        )
    return ""


def _is_picture(model: Model, shape: tuple[int, ...], axis: int) -> bool:
    """Three channels are taken for colours if the model is fed a picture of the same size."""
    fed = (model.graph.tensors[key].shape or () for key in model.graph.inputs)
    return shape[axis] == 3 and any(tuple(other[1:]) == shape[1:] for other in fed)
