"""Checking what went into and came out of a recorded run, before any node is blamed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import permutations

import numpy as np

from modeldbg.analysis.causes import harness, pattern
from modeldbg.analysis.causes.slips import mixups
from modeldbg.analysis.judging import Gap
from modeldbg.analysis.locate.investigation import Investigation
from modeldbg.analysis.locate.pictures import is_resampled, pixel_level
from modeldbg.analysis.metrics import as_array, measure
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding, Note, Trial
from modeldbg.analysis.tolerance import Allowance
from modeldbg.graph import Array, overlay
from modeldbg.graph.quantisation import integer_range
from modeldbg.text import shorten


def check_inputs(case: Investigation, resized: Mapping[str, float]) -> None:
    """Compare the inputs that the suspect recorded with those that it should have had.

    `resized` has those that we resized from a picture, with how far other resizings move them.
    """
    settled = set[str]()
    for key in (key for key in case.graph.inputs if key in case.observed):
        gap = _input_gap(case, key, as_array(case.inputs[key]), key in resized)
        if gap.allowed or key in settled:
            continue
        name, trials, finding = f"Input {shorten(key)!r}", [], None
        theories = (each for rare in (False, True) for each in harness.theories(case.graph, case.inputs, [key], rare))
        for theory in theories if gap.metrics.comparable else ():
            found = [
                _input_gap(case, k, value, k in resized) for k, value in theory.given.items() if k in case.observed
            ]
            trials.append(
                Trial(theory.cause, theory.description, all(g.allowed for g in found), found[0].metrics.max_abs)
            )
            if trials[-1].matched and finding is None:
                settled.update(theory.given)
                summary = f"{theory.description}. That reproduces the recorded input."
                finding = Finding((), theory.cause, True, summary, theory.advice, replays=theory.given)
        finding = finding or next(_fitted(name, gap), None)
        if finding is None and key in resized and is_resampled(case, key, resized[key]):
            summary = f"{name} differs from ours only as another way of resizing would. Nodes are judged on the app's."
            case.notes.append(Note("resizing", summary))
            continue
        finding = finding or Finding(
            (), "input.unexplained", False, f"{name} is not what the model should have been fed.", _PREPARE
        )
        looks = pattern.describe(gap, case.graph.tensors[key], None)
        trials.sort(key=lambda trial: (not trial.matched, trial.error))
        case.blame(replace(finding, pattern=looks, tensors=(key,), trials=tuple(trials)))


_PREPARE = "Compare how the app and this run prepare the input: decoding, resizing, cropping and scaling."


def _input_gap(case: Investigation, key: str, ours: Array, resized: bool) -> Gap:
    theirs, quantisation = as_array(case.observed[key]), case.graph.tensors[key].quantisation
    metrics = measure(ours, theirs, quantisation)
    if ours.dtype.kind != "f":
        return Gap(ours, theirs, metrics, Allowance(1.0 if quantisation or resized else 0.0))
    rounding = Allowance(4 * float(np.finfo(ours.dtype).eps) * metrics.peak + resized * pixel_level(ours))
    return Gap(ours, theirs, metrics, rounding + case.printed.get(key, Allowance()).times(2))


def _fitted(name: str, gap: Gap) -> Iterator[Finding]:
    """Causes whose numbers are read off the recorded input itself."""
    if not gap.metrics.comparable or gap.ours.dtype.kind not in "iuf":
        return
    if share := _copied_share(gap):
        summary = f"{name} is only partly copied: the first {share:.1%} of it is right, and the rest is not."
        yield Finding((), "input.partial_copy", True, summary, "Copy the number of bytes, not the number of elements.")
    axis = harness.colour_axis(gap.ours.shape)
    ours, theirs = (
        x.astype(np.float64).reshape(1, -1)
        if axis is None
        else np.moveaxis(x, axis, 0).reshape(3, -1).astype(np.float64)
        for x in (gap.ours, gap.theirs)
    )
    close = gap.allowance.absolute + 1e-5 * np.abs(theirs).max()
    for order in permutations(range(len(ours))) if ours.shape[1] > 8 and np.isfinite(theirs).all() else ():
        x, y = (rows - rows.mean(1, keepdims=True) for rows in (ours[list(order)], theirs))
        scale = (x * y).sum(1, keepdims=True) / np.maximum((x * x).sum(1, keepdims=True), 1e-300)
        if np.abs(x * scale - y).max() <= close and np.abs(y).max() > 8 * close:
            offset = theirs.mean(1) - scale[:, 0] * ours[list(order)].mean(1)
            swapped = (
                ""
                if list(order) == sorted(order)
                else f" with its channels in the order {''.join('RGB'[c] for c in order)}"
            )
            numbers = f"{np.round(scale[:, 0], 5).tolist()} plus {np.round(offset, 5).tolist()}"
            summary = f"{name} has another range or normalisation: it is the right input{swapped}, times {numbers}."
            yield Finding((), "input.range", True, summary, _PREPARE)


def _copied_share(gap: Gap) -> float:
    """How much of a tensor is right, if that is a start of it and hardly anything after."""
    wrong = gap.allowance.breaches(gap.ours, gap.theirs).reshape(-1)
    first, tail = int(wrong.argmax()), gap.theirs.reshape(-1)[int(wrong.argmax()) + 1 :]
    blank = tail.size >= 4 and bool(np.all(tail == tail[0]))
    return first / wrong.size if first >= 4 and (blank or (tail.size >= 16 and wrong[first:].mean() > 0.9)) else 0.0


def check_outputs(case: Investigation) -> None:
    """Outputs that were read wrongly. Each is put right, so that no node is blamed for it."""
    outputs = {
        key: as_array(case.observed[key])
        for key in case.graph.outputs
        if key in case.observed and key in case.reference
    }
    errors = {key: _distance(case, key, value) for key, value in outputs.items()}
    repairs: dict[str, tuple[str, str, Array]] = {}
    for key in (key for key in outputs if errors[key] > 0.05):
        for cause, claim, value in _misreadings(case, key, outputs):
            if _distance(case, key, value) < min(errors[key] / 4, 0.5) and _agrees(case, key, value):
                repairs[key] = cause, claim, value
                break
    for cause in dict.fromkeys(cause for cause, _, _ in repairs.values()):
        keys = tuple(key for key in repairs if repairs[key][0] == cause)
        summary = " ".join(f"Output {shorten(key)!r} {repairs[key][1]}." for key in keys)
        advice = _READ.get(cause, "Look outputs up by name, and read each with its own shape and layout.")
        case.blame(Finding((), cause, True, f"{summary} Put right, it agrees.", advice, tensors=keys))
    case.observed = overlay({key: value for key, (_, _, value) in repairs.items()}, case.observed)


_READ = {
    "output.partial_copy": "Copy the number of bytes, not the number of elements.",
    "output.dtype": "Read it in its own type and byte order. A quantised value is scale * (stored - zero point).",
}


def _misreadings(case: Investigation, key: str, outputs: dict[str, Array]) -> Iterator[tuple[str, str, Array]]:
    mine = outputs[key]
    for other, value in outputs.items():
        if other != key and value.size == mine.size and value.dtype == mine.dtype:
            yield "output.order", f"is swapped: its values were read as {shorten(other)!r}", value.reshape(mine.shape)
    for how, change in mixups(mine.shape):
        undone = np.empty(mine.size, mine.dtype)
        undone[change(np.arange(mine.size).reshape(mine.shape)).reshape(-1)] = mine.reshape(-1)
        yield "output.layout", f"was read with {how}", undone.reshape(mine.shape)
    ours, quantisation = as_array(case.reference[key]), case.graph.tensors[key].quantisation
    if ours.shape != mine.shape or mine.dtype.kind not in "iuf":
        return
    if mine.itemsize > 1:
        yield "output.dtype", "was read with its bytes in the other order", mine.byteswap()
    # Below, what the mistake destroyed is filled in with our own values, so enough must be left to go by.
    copied = np.arange(mine.size).reshape(mine.shape) < mine.size // mine.itemsize
    if mine.itemsize > 2 and mine[copied].any() and copied.sum() >= 4 and not mine[~copied].any():
        claim = f"is only partly copied: its first {mine.size:,} bytes are there, and the rest is zero"
        yield "output.partial_copy", claim, np.where(copied, mine, ours)
    if quantisation and np.size(quantisation.zero_point) == 1 and mine.dtype.kind != "f":
        zero_point, limits = int(np.ravel(quantisation.zero_point)[0]), integer_range(mine.dtype)
        # Real numbers past the tensor's range were clipped as the recording was read.
        clipped = np.isin(mine, limits) & (mine == (ours.astype(np.int64) + zero_point).clip(*limits))
        if abs(zero_point) > 8 and (~clipped).sum() >= max(8, mine.size / 10):
            undone = np.where(clipped, ours, (mine.astype(np.int64) - zero_point).clip(*limits)).astype(mine.dtype)
            yield "output.dtype", f"was dequantised without subtracting its zero point, {zero_point}", undone


def _distance(case: Investigation, key: str, value: Array) -> float:
    """The error's size against the signal's."""
    metrics = measure(as_array(case.reference[key]), value, case.graph.tensors[key].quantisation)
    return 10 ** (-metrics.sqnr / 20) if metrics.measurable else np.inf


def _agrees(case: Investigation, key: str, value: Array) -> bool:
    region = Region(case.plan, case.graph.ancestors([key]), case.inputs, {key: value}, printed=case.printed)
    return region.judgement.status == "agree"
