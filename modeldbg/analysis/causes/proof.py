"""When a replay counts as proof: it must give the whole of every observed tensor, and not by luck."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from modeldbg.analysis.causes.theory import Theory
from modeldbg.analysis.judging import Gap, gaps
from modeldbg.analysis.region import Region
from modeldbg.analysis.tolerance import stored_error
from modeldbg.graph import Array, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import is_softmax

EXACT, TO_A_STEP, IN_BAND = range(3)
FAINT = -2.0  # the likeness of a theory that moves the tensor far too little to be the cause
_BLANKING = ("precision.", "input.unset")  # causes whose usual sign is a blank tensor
_TIPPED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Outcome:
    theory: Theory
    close: bool  # it reproduces the tensors
    matched: bool  # and they say enough for that to be proof
    fit: int  # EXACT, to a quantisation step, or only within the region's noise band
    error: float  # the largest difference that is left
    remaining: float  # the share of the error's root mean square that is left
    likeness: float  # the cosine between how it moves the tensor and how the suspect's has moved
    replays: Mapping[str, Array] = field(repr=False)  # kept only for a match


def weigh(
    region: Region, theory: Theory, before: Mapping[str, Gap], values: Mapping[str, Value], needed_bits: float
) -> Outcome:
    after, differing = gaps(region, values), region.judgement.differing
    loose = [key for key, gap in after.items() if not gap.allowed and not _tipped(gap, theory.grain)]
    close = all(_far_better(before[k], after[k], k in loose) or _is_single(theory, after[k]) for k in differing)
    close = close and all(region.noise.complete()[key].holds(after[key].metrics) for key in loose)
    doubt = 1.2 if region.judgement.status == "fault" else 3  # an error near the noise is easily mimicked within it
    matched = close and _is_telling(region, theory, before, after, needed_bits * (doubt if loose else 1))
    fit = IN_BAND if loose else TO_A_STEP if any(after[key].metrics.steps for key in differing) else EXACT
    error = max(_error(after[key], after[key].metrics.max_abs) for key in differing)
    remaining = max(_remaining(before[key], after[key]) for key in differing)
    with np.errstate(all="ignore"):
        likeness = _likeness(before[differing[0]], after[differing[0]]) if len(theory.variants) > 1 else 0.0
    replays = {key: after[key].ours for key in differing if matched}
    return Outcome(theory, close, matched, fit, error, remaining, likeness, replays)


def _likeness(before: Gap, after: Gap) -> float:
    if before.ours.dtype.kind in "OSUc" or math.isinf(_error(before, 0) + _error(after, 0)):
        return -1.0
    base = np.atleast_1d(before.ours).astype(np.float32)
    wanted, moved = before.theirs.astype(np.float32) - base, after.ours.astype(np.float32) - base
    if not 0 < np.linalg.norm(wanted) < 3 * np.linalg.norm(moved):
        return FAINT
    # Any damage moves a network's output in much the same broad way. Only the fine detail tells causes apart.
    for axis in (axis for axis, size in enumerate(base.shape) if size > 32 and base.ndim > 2):
        wanted, moved = np.diff(wanted, axis=axis), np.diff(moved, axis=axis)
    return float(np.nan_to_num(np.vdot(wanted, moved) / (np.linalg.norm(wanted) * np.linalg.norm(moved)), nan=-1.0))


def _is_single(theory: Theory, gap: Gap) -> bool:
    """A float64 tensor that holds only float32 values shows that cause by itself, whatever the rounding inside."""
    return (
        theory.cause == "precision.float32"
        and np.array_equal(gap.theirs.astype(np.float32), gap.theirs)
        and gap.theirs.dtype == np.float64
    )


def _error(gap: Gap, size: float) -> float:
    return size if gap.metrics.measurable else math.inf


def _remaining(before: Gap, after: Gap) -> float:
    was, now = _error(before, before.metrics.rmse), _error(after, after.metrics.rmse)
    return math.inf if math.isinf(now) else now / was if was else float(now > 0)


def _tipped(gap: Gap, grain: float) -> bool:
    """Rounding to a coarse type turns a tiny difference in a sum into a whole grain, but only now and then."""
    if not grain or not gap.metrics.measurable or gap.metrics.relative > 2 * grain:
        return False
    if gap.ours.dtype == np.float64:
        return gap.metrics.relative <= grain  # float32 has rounding noise of its own
    wrong = gap.allowance.breaches(gap.ours, gap.theirs)
    ours, theirs = gap.ours[wrong], gap.theirs[wrong]
    return wrong.mean() <= _TIPPED_SHARE and bool(
        np.all(np.abs(ours - theirs) <= 1.01 * grain * np.abs(ours) + gap.allowance.absolute)
    )


def _far_better(before: Gap, after: Gap, loose: bool) -> bool:
    """A fault barely above the noise is "matched" by any small change, so most of the error must go."""
    if _remaining(before, after) <= (0.25 if loose else 0.35):
        return True
    return not loose and stored_error(before.metrics) >= 4 * max(stored_error(after.metrics), 1e-300)


def _is_telling(
    region: Region, theory: Theory, before: Mapping[str, Gap], after: Mapping[str, Gap], needed_bits: float
) -> bool:
    """Whether the tensors that were reproduced say enough for that not to be luck."""
    keys = region.judgement.differing
    if all(_is_blank(after[key].theirs, 2 if theory.arbitrary else 8) for key in keys):
        return theory.cause.startswith(_BLANKING)
    return not needed_bits or sum(_bits(region, key, before[key], after[key]) for key in keys) >= needed_bits


def _is_blank(value: Array, fewest: int) -> bool:
    """Much damage ends in a tensor of one value, or of NaN, so reproducing that says little."""
    flat = value.reshape(-1)
    alike = (np.mean((flat == flat[end]) | (flat != flat)) for end in (0, -1))
    return not flat.size or (flat.size >= fewest and max(alike) > 0.99)


def _bits(region: Region, key: str, before: Gap, after: Gap) -> float:
    """How much the replay had to get right: for each element, the error that it removed against that which it left."""
    theirs, quantisation = before.theirs, region.graph.tensors[key].quantisation
    if theirs.dtype.kind in "OSU":
        return math.inf
    if not before.metrics.comparable:
        return math.inf if theirs.dtype.kind not in "iub" else float(np.log2(1 + np.abs(theirs.astype(float))).sum())
    floats = after.ours.dtype.kind not in "iub"
    left = max(stored_error(after.metrics), after.allowance.absolute / 10 if floats else 0.5, 1e-300)
    if not region.is_direct(key):
        left = max(left, region.noise.complete()[key].rmse / (float(quantisation.scale.max()) if quantisation else 1))
    removed = np.nan_to_num(np.abs(before.ours.astype(np.complex128) - theirs), nan=2 * left, posinf=2 * left)
    bits = np.log2(np.maximum(removed / left, 1))
    # A saturated value, such as a sure softmax's 0 or 1, is where many wrong runs end up.
    ends = integer_range(theirs.dtype) if quantisation and not floats else (-1, 0, 1) if floats else ()
    for end in () if region.is_direct(key) else ends:
        bits = np.where(np.abs(theirs.astype(np.complex128) - end) <= 2 * left, np.minimum(bits, 1), bits)
    maker = region.graph.producer.get(key)
    implied = maker and is_softmax(maker) and not region.is_direct(key)  # one follows from the others
    return float(bits.sum() - (bits.max() if implied else 0))
