"""Hypotheses in the format's own terms: an attribute ignored or misread, or another version's meaning."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis, with_input
from modeldbg.interpreter import Variant

ADVICE = "Export the model so that it does not rely on this attribute, or use a runtime or converter that honours it."


def values(case: Case) -> Iterator[Hypothesis]:
    """Each attribute at its default and at its other listed values; for an axis, each other axis."""
    choices = case.plan.format.choices(case.node)
    rank = np.ndim(case.inputs[0]) if case.inputs and isinstance(case.inputs[0], np.ndarray) else 0
    for name, listed in choices.items():
        current = case.node.attributes.get(name, listed[0] if listed else None)
        if isinstance(current, np.ndarray):
            continue
        others = list(listed)
        if "axis" in name:
            others += range(rank)
        elif type(current) is int and current in (0, 1):
            others.append(1 - current)
        for value in dict.fromkeys(v for v in others if not isinstance(v, list | np.ndarray) and v != current):
            ignored = bool(listed) and value == listed[0]
            description = f"ignores {name}" if ignored else f"behaves as if {name} were {spoken(value)}"
            yield Hypothesis(f"attribute.{name}", description, Variant({name: value}), ADVICE)


def spoken(value: Any) -> str:
    return ("off", "on")[value] if isinstance(value, bool) else "left out" if value is None else str(value)


def lists(case: Case) -> Iterator[Hypothesis]:
    """Lists in another order, whether they are attributes or small constant inputs."""
    node = case.node
    for name, value in node.attributes.items():
        if isinstance(value, list | tuple) and all(isinstance(item, int) for item in value):
            for how, other in _reordered(np.array(value, np.int64)):
                variant = Variant({name: type(value)(other.tolist())})
                yield Hypothesis(f"attribute.{name}", f"reads {name} {how}", variant, ADVICE)
    for place, (key, value) in enumerate(zip(node.inputs, case.inputs, strict=True)):
        if not place or key is None or not isinstance(value, np.ndarray) or value.dtype.name not in ("int32", "int64"):
            continue
        if value.size > 16 or case.graph.tensors[key].quantisation:
            continue
        axes = [(f"as {axis}", np.full_like(value, axis)) for axis in range(np.ndim(case.inputs[0]))]
        for how, other in axes if value.size == 1 else _reordered(value):
            variant = with_input(place, lambda _, other=other: other)  # type: ignore[misc]
            yield Hypothesis("input.list", f"reads its input {place} {how}", variant, rare=value.size == 1)


def _reordered(items: np.ndarray[Any, Any]) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    if items.size < 2:
        return
    yield "in reverse order", items[::-1]
    if items.ndim == 1 and sorted(items.tolist()) == list(range(items.size)):
        yield "as the inverse permutation", np.argsort(items).astype(items.dtype)
    if items.size % 2 == 0 and items.size >= 4:
        ends = items[:, ::-1] if items.ndim == 2 else np.roll(items, items.size // 2)
        yield "with starts and ends exchanged", ends
        yield "as (start, end) pairs", items.reshape(-1, 2).T.reshape(items.shape)
        yield "as all starts, then all ends", items.reshape(2, -1).T.reshape(items.shape)


def versions(case: Case) -> Iterator[Hypothesis]:
    for version in case.plan.format.other_versions(case.node):
        era = f"opset {version}" if version > 1 else "an older opset"
        advice = "Convert the model to an opset in which the op has the meaning that the runtime gives it."
        yield Hypothesis("opset", f"has the meaning it has in {era}", Variant(version=version), advice)
