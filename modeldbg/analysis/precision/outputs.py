"""How far a run's outputs are from the float run's."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from modeldbg.analysis.metrics import measure
from modeldbg.analysis.precision.onnx_forms import data_inputs
from modeldbg.analysis.precision.sources import Source
from modeldbg.analysis.precision.study import Study
from modeldbg.graph import Array, Node, Value
from modeldbg.graph.structure import WEIGHTED, plain_name
from modeldbg.interpreter import NodeError
from modeldbg.text import quoted, shorten

Index = tuple[slice, ...]
Run = Callable[[Iterable[Source]], Mapping[str, Value]]
_MOST_PARTS = 32
_ENOUGH = 10  # values that share an error
_FILTERS = ("compress", "nonzero", "unique", "nonmaxsuppression")
_FAINTEST = 0.1  # probabilities that are all near zero are as good as zero, and are measured against this length
_RUINED = 10.0  # an error past which one is no worse than another


def joined_parts(study: Study, node: Node | None) -> list[tuple[str, Index]]:
    """If a node joins tensors, each of its inputs with its place in the result."""
    name = plain_name(node) if node else ""
    if node is None or not ("concat" in name or name in ("pack", "stack")) or node.writes[0] not in study.floats:
        return []
    keys, whole = data_inputs(node), study.exact[node.writes[0]]
    axis = node.attributes.get("axis", 0) % whole.ndim
    values = [study.exact[key] if key in study.exact else study.constant(key) for key in keys]
    sizes = [x.shape[axis] if getattr(x, "ndim", -1) == whole.ndim else 1 for x in values]
    if not 1 < len(keys) <= _MOST_PARTS or sum(sizes) != whole.shape[axis]:
        return []
    places = zip(keys, sizes, accumulate(sizes), strict=True)
    return [(key, (*[slice(None)] * axis, slice(end - size, end))) for key, size, end in places if size]


def relative_error(exact: Array, value: Value, least: float = 0.0) -> float:
    """The root mean square of the error, over that of the float values, whose length is taken to be at `least` that."""
    metrics = measure(exact, np.asarray(value))
    if not metrics.measurable:
        return math.inf
    error = 10 ** (-metrics.sqnr / 20)
    return min(error, metrics.rmse * math.sqrt(exact.size) / least) if least else error


def squasher(study: Study, key: str) -> Node | None:
    """The softmax or sigmoid whose results a tensor holds, if it holds nothing else."""
    while node := study.graph.producer.get(study.wiring.chain(key)[-1]):
        if plain_name(node).removeprefix("qlinear") in ("softmax", "sigmoid", "logistic"):
            return node
        sources = [read for read in node.reads if read in study.floats]
        if node.family != "movement" or len(sources) != 1:
            break
        key = sources[0]
    return None


@dataclass(frozen=True)
class End:
    """An output, or a part of one."""

    label: str
    key: str
    index: Index = ()
    squasher: Node | None = None


class Outputs:
    """Each output counts alike, and so does each part of a joined one: boxes would drown the scores beside them."""

    def __init__(self, study: Study) -> None:
        self.study = study
        found = {(end.key, str(end.index)): end for end in self._ends()}.values()
        # Nothing can be said of an error relative to zero.
        self.ends = [end for end in found if np.nan_to_num(study.exact[end.key][(*end.index, ...)]).any()]
        # A softmax that is sure of its answer hides any error, and one that is not magnifies it.
        logits = (End("", end.squasher.reads[0]) if end.squasher else end for end in self.ends)
        self.linear = [end for end in logits if end.key in study.floats]

    def errors(self, values: Mapping[str, Value], ends: Sequence[End] | None = None) -> list[float]:
        def error(end: End) -> float:
            exact, value, where = self.study.exact[end.key], values[end.key], (*end.index, ...)
            least = _FAINTEST if end.squasher else 0.0
            return relative_error(exact[where], value[where], least) if value.shape == exact.shape else math.inf

        return [error(end) for end in (self.ends if ends is None else ends)]

    def replayed(self, run: Run, sources: Iterable[Source], ends: Sequence[End] | None = None) -> list[float]:
        """The errors of `Study.only` or `Study.without`. Rounding can also ruin an index or a size."""
        try:
            return self.errors(run(sources), ends)
        except NodeError:
            return [math.inf] * len(self.ends if ends is None else ends)

    @cached_property
    def chancy(self) -> bool:
        """Whether so few values make up the worst output's error that its size is largely luck."""
        errors = self.errors(self.study.narrow)
        if not errors or not 0 < max(errors) < math.inf or self.study.half:
            return False
        end = self.ends[errors.index(max(errors))]
        squares = np.square((self.study.narrow[end.key] - self.study.exact[end.key])[(*end.index, ...)], dtype=float)
        return bool(squares.sum() ** 2 < _ENOUGH * np.square(squares).sum())

    def _ends(self) -> Iterator[End]:
        study, graph = self.study, self.study.graph
        # A label or a list of detections has no small errors, so the numbers that it was picked from stand in for it.
        picked = self._picked()
        for output in graph.outputs:
            stack, seen = [output], set()
            while stack:
                key = stack.pop()
                if key in seen or key not in study.exact:
                    continue
                seen.add(key)
                if key in study.floats and key not in picked:
                    name = quoted(output)
                    yield from self._with_parts(key, name if key == output else f"{shorten(key)!r} (behind {name})")
                elif key in graph.producer and plain_name(graph.producer[key]) not in ("shape", "size"):
                    stack += graph.producer[key].reads

    def _picked(self) -> set[str]:
        """The tensors that follow a choice with no layer since, and all whose size depends on real numbers."""
        study, picked, resized = self.study, set[str](), set[str]()
        swayed = set(study.floats)
        for node in (node for node in study.nodes if not swayed.isdisjoint(node.reads)):
            if (name := plain_name(node)) in ("shape", "size") and resized.isdisjoint(node.reads):
                continue
            swayed.update(node.writes)
            if name in _FILTERS or (name == "where" and len(node.inputs) == 1) or not resized.isdisjoint(node.reads):
                resized.update(node.writes)
            elif node.family == "selection" or (node.family not in WEIGHTED and not picked.isdisjoint(node.reads)):
                picked.update(node.writes)
        return picked | resized

    def _with_parts(self, key: str, label: str) -> Iterator[End]:
        study = self.study
        yield End(label, key, (), squasher(study, key))
        while node := study.graph.producer.get(study.wiring.chain(key)[-1]):
            if parts := joined_parts(study, node):
                for number, (part, index) in enumerate(parts):
                    yield End(f"part {number} of {label}", key, index, squasher(study, part))
            if parts or node.family != "movement" or node.reads[0] not in study.floats:
                return
            if study.exact[node.reads[0]].size != study.exact[key].size:
                return
            key = node.reads[0]


def worst(errors: list[float]) -> float:
    return max(errors, default=0.0)


def pooled(errors: list[float]) -> float:
    """One figure that moves when any output gets better."""
    return math.sqrt(sum(min(error, _RUINED) ** 2 for error in errors))


def percent(share: float) -> str:
    return f"{share:.0%}" if abs(share) >= 0.0995 else f"{100 * share:.2g}%"


def error_text(error: float) -> str:
    """'2.1% (34 dB)'."""
    if not math.isfinite(error):
        return "NaN or infinite"
    return f"{percent(error)} ({round(-20 * math.log10(error))} dB)" if error else "0"
