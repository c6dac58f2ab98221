"""An input that we made from a picture is our guess at the app's, so the app is not blamed for choosing otherwise."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from modeldbg.analysis.causes import harness
from modeldbg.analysis.judging import gaps
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.metrics import as_array, measure_values
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Note
from modeldbg.graph import Array, Value
from modeldbg.interpreter import NodeError
from modeldbg.tensors import Picture
from modeldbg.text import shorten

_REACH = 2.0  # how far beyond the resizings that we know another may move a tensor


class Resizings:
    """Tries the usual ways to crop and resize each picture, and learns how far they move what was recorded."""

    def __init__(self, case: Investigation, pictures: Mapping[str, Picture], recorded: Mapping[str, Value]) -> None:
        self.case, self.recorded = case, recorded
        self.inputs: dict[str, Array] = {}  # those that fit the recording far better than ours
        self.notes: list[Note] = []
        self.spread: dict[str, float] = {}  # by recorded tensor
        self.nearer: set[str] = set()  # recorded tensors that another preparation comes nearer to, without a match
        for key, picture in pictures.items():
            if picture.resized:
                with suppress(NodeError):
                    self._try(key, picture)

    def _try(self, key: str, picture: Picture) -> None:
        case = self.case
        groups = [] if key in self.recorded else case.groups(self.recorded)
        regions = [region for nodes in groups if key in (region := case.region(nodes, self.recorded)).reads]
        regions = [region for region in regions if region.judgement.status != "agree"]

        def effects(value: Array) -> dict[str, Value]:
            made = (region.evaluate(given={key: value}) for region in regions)
            return {key: value} if key in self.recorded else {k: v for values in made for k, v in values.items()}

        if not (ours := effects(first := as_array(case.inputs[key]))):
            return
        misfit, choices = self._misfit(key, first, ours), []
        if not misfit:
            return
        for step, share in ((Picture.framings, 0.6), (Picture.resizings, 0.999 if key in self.recorded else 0.35)):
            bar, best = share * misfit, None
            for how, other in step(picture):
                theirs = effects(value := other.prepare()[0])
                for name in ours if step is Picture.resizings else ():
                    # The edges of a crop that we found are uncertain on top of that.
                    moved = self._distance(name, ours[name], theirs[name]) * (2 if picture.cropped else 1)
                    self.spread[name] = max(self.spread.get(name, 0.0), moved)
                if (found := self._misfit(key, value, theirs)) < bar:
                    bar, best = found, (how, other, value, theirs)
            if best:
                misfit, (how, picture, chosen, ours) = bar, best
                choices.append(how)
        # A small output can come nearer by luck, and a real cause could then no longer be proven.
        if choices and not all(gap.allowed for region in regions for gap in gaps(region, ours).values()):
            self.nearer.update(ours)
        elif choices:
            self.inputs[key] = chosen
            summary = f"The recording best fits {shorten(key)!r} {' and '.join(choices)}, so that was done here too."
            self.notes.append(Note("resizing", summary))

    def _misfit(self, key: str, value: Array, effects: Mapping[str, Value]) -> float:
        """How far the recording is from this input's effects. A recorded input may have a mistake on top."""
        if key not in self.recorded:
            return sum(self._distance(name, made, self.recorded[name]) for name, made in effects.items())
        return min(self._distance(key, fed, self.recorded[key]) for fed in self._with_mistakes(key, value))

    def _with_mistakes(self, key: str, value: Array) -> Iterator[Value]:
        yield value
        if self._distance(key, value, self.recorded[key]):
            yield from (theory.given[key] for theory in harness.theories(self.case.graph, {key: value}, [key], False))

    def _distance(self, key: str, first: Value, second: Value) -> float:
        metrics = measure_values(first, second, self.case.graph.tensors[key].quantisation)
        return metrics.rmse if metrics.measurable else np.inf

    def could_explain(self, region: Region) -> str:
        """Why a region that differs is not called a fault, if another resizing could move it that far."""
        judgement = region.judgement
        if not self.nearer.issuperset(judgement.differing) and not all(
            judgement.metrics[key].measurable and judgement.metrics[key].rmse <= _REACH * self.spread.get(key, -1.0)
            for key in judgement.differing
        ):
            return ""
        return (
            "the app may only crop or resize the picture in another way, which moves the result about as far. "
            "Record its input, or give that as an array"
        )


def pixel_level(value: Array) -> float:
    """One of a picture's 255 levels, at most: resizers round differently."""
    return float(np.ptp(value)) / 200 if np.isfinite(value).all() else 0.0


def is_resampled(case: Investigation, key: str, spread: float) -> bool:
    """Whether a recorded input lies amid the known resizings, and keeps each colour's mean and contrast."""
    tensor = case.graph.tensors[key]
    ours, theirs = (tensor.real(as_array(side[key])).astype(np.float64) for side in (case.inputs, case.observed))
    if ours.shape != theirs.shape or not np.sqrt(np.mean((theirs - ours) ** 2)) <= spread / 2:
        return False
    sides = tuple(axis for axis, size in enumerate(ours.shape) if size > 4)
    shifted = np.abs((theirs - ours).mean(sides)).max() > spread / 4
    return not shifted and bool(np.all(np.abs(theirs.std(sides) - ours.std(sides)) <= spread / 2))


def excuse_scaling(case: Investigation, pictures: Mapping[str, Picture]) -> None:
    """Where the file does not say how to scale pixels, the app's range may be the right one and ours the wrong."""
    guessed = {key for key, picture in pictures.items() if picture.guessed}
    scaled = [key for key in case.graph.inputs if as_array(case.inputs[key]).dtype.kind == "f" or key in pictures]
    for finding in [f for f in case.findings if f.cause == "input.range"]:
        if not guessed.issuperset([key for key in finding.tensors if key in scaled] or scaled):
            continue
        case.findings.remove(finding)
        summary = (
            f"{finding.summary} The file does not say how to scale pixels, so ours was only a guess and the app "
            "may be right. Say what the model needs with --image scale=... or mean=... and std=..., and compare again."
        )
        case.notes.insert(0, Note("inconclusive", summary))
        case.undecided = True
