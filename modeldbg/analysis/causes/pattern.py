"""What an error looks like, for when no hypothesis says why it is there."""

import numpy as np

from modeldbg.analysis.judging import Gap
from modeldbg.graph import Array, Tensor
from modeldbg.text import ranges, shape_text


def describe(gap: Gap, tensor: Tensor, channel_axis: int | None) -> str:
    if gap.ours.shape != gap.theirs.shape:
        return f"Its shape is {shape_text(gap.theirs.shape)}, not {shape_text(gap.ours.shape)}."
    if gap.ours.dtype.kind in "OSUc":
        return "Its values differ."
    wrong = gap.allowance.breaches(gap.ours, gap.theirs)
    ours, theirs = (np.atleast_1d(tensor.real(x)).astype(np.float64) for x in (gap.ours, gap.theirs))
    wrong = np.atleast_1d(wrong if wrong.any() else gap.ours != gap.theirs)
    metrics, share = gap.metrics, wrong.mean()
    size = f"{metrics.max_abs:.3g}" if metrics.steps is None else f"{metrics.steps:.0f} steps"
    extent = f"{wrong.sum():,} of {wrong.size:,} values differ ({share:.1%})"
    if metrics.non_finite:
        return f"{extent}, {metrics.non_finite:,} of them by being NaN or infinite on one side."
    step = float(tensor.quantisation.scale.max()) if tensor.quantisation else 0.0
    with np.errstate(all="ignore"):
        close = max(1.5 * step, 1e-4 * metrics.peak)
        shape = _whole(ours, theirs, close, channel_axis) or _where(ours, wrong, channel_axis)
        shape = (
            shape or _displaced(ours, theirs, channel_axis) or ("all over the tensor" if share > 0.25 else "scattered")
        )
    return f"{extent}, by up to {size}{': ' + shape if shape else ''}."


def _whole(ours: Array, theirs: Array, close: float, channel_axis: int | None) -> str:
    """A simple map that turns our whole tensor into the suspect's."""

    def same(a: Array, b: Array) -> bool:
        glance = tuple(slice(None, None, 1 + size // 61) for size in a.shape)  # which rules most guesses out
        return bool(a.size) and all(np.all(np.abs(a[part] - b[part]) <= close) for part in (glance, ...))

    if ours.size < 3 or same(ours, theirs):
        return ""
    if np.ptp(theirs) == 0:
        return f"every value is {theirs.flat[0]:.6g}"
    for axis, size in enumerate(ours.shape):
        for by in (1, -1) if size > 3 else ():
            if same(np.moveaxis(ours, axis, 0)[1 - by : size - 1 - by], np.moveaxis(theirs, axis, 0)[1:-1]):
                return f"it is shifted by {by} along axis {axis}"
    offset = theirs.mean() - ours.mean()
    # Sorted values are close under any noise, so these must be all but equal.
    if abs(offset) <= close and np.allclose(np.sort(ours, None), np.sort(theirs, None), 1e-4, close / 100):
        return "the same values are in another order (a permutation)"
    if same(ours + offset, theirs):
        return f"it is offset by {offset:.4g}"
    scale = np.vdot(ours, theirs) / np.vdot(ours, ours)
    if same(ours * scale, theirs):
        return f"it is scaled by {scale:.4g}"
    for along in (None, -1 if channel_axis is None else channel_axis):
        a, b = (
            x.reshape(1, -1) if along is None else np.moveaxis(x, along, 0).reshape(x.shape[along], -1)
            for x in (ours, theirs)
        )
        a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
        slope = np.nan_to_num(np.vecdot(a, b) / np.vecdot(a, a))[:, None]
        if a.shape[1] > 3 and same(a * slope, b):
            if along is None:
                return f"it is scaled by {slope.item():.4g} and offset"
            return "each channel has its own offset" if same(a, b) else "each channel has its own scale and offset"
    return ""


def _where(ours: Array, wrong: Array, channel_axis: int | None) -> str:
    """Where the wrong values lie, if that is somewhere in particular."""
    if wrong.sum() == 1:
        return f"only at {[int(i) for i in np.argwhere(wrong)[0]]}"
    spatial = [axis for axis in range(1, ours.ndim) if axis != channel_axis and ours.shape[axis] > 4]
    if channel_axis is not None and spatial and ours.ndim > 2:
        margins = {axis: max(1, ours.shape[axis] // 8) for axis in spatial}
        inside = tuple(slice(margins[a], -margins[a]) if a in margins else slice(None) for a in range(ours.ndim))
        if not wrong[inside].any():
            return "only on the border"
    for axis in sorted(range(ours.ndim), key=lambda axis: axis != channel_axis):
        hit = np.flatnonzero(wrong.any(tuple(a for a in range(ours.ndim) if a != axis)))
        if len(hit) <= ours.shape[axis] // 4 + (ours.shape[axis] in (2, 3)) and wrong.sum() >= 4 * len(hit):
            where = f"channel{'s' if len(hit) > 1 else ''}" if axis == channel_axis else f"axis {axis} at index"
            return f"only in {where} {ranges(hit.tolist())}"
    first = int(wrong.argmax())
    if first > wrong.size / 10 and wrong.reshape(-1)[first:].mean() > 0.5 and wrong.sum() > 8:
        return f"the first {first / wrong.size:.0%} of it is right and the rest is wrong"
    for words, such in (("zero", ours == 0), ("negative", ours < 0), ("positive", ours > 0)):
        if wrong.sum() > 16 and such[wrong].all() and such.mean() < 0.8:
            return f"only where the right value is {words}"
    return ""


def _displaced(ours: Array, theirs: Array, channel_axis: int | None) -> str:
    """A picture that has moved by a little has an error that follows its slope."""
    axes = [axis for axis in range(1, ours.ndim) if axis != channel_axis and ours.shape[axis] > 8]
    if channel_axis is None or not axes:
        return ""
    ours, theirs = (x.take(range(min(x.shape[channel_axis], 4)), channel_axis) for x in (ours, theirs))
    slopes = np.stack([-np.gradient(ours + theirs, axis=axis).reshape(-1) / 2 for axis in axes], 1)
    error = (theirs - ours).reshape(-1)
    moves = np.linalg.lstsq(np.nan_to_num(slopes.T @ slopes), np.nan_to_num(slopes.T @ error))[0]
    if not np.sum((error - slopes @ moves) ** 2) < 0.5 * np.sum(error**2):
        return ""
    clear = [
        f"{by:+.2g} along axis {axis}" for axis, by in zip(axes, moves, strict=True) if abs(by) > abs(moves).max() / 5
    ]
    return f"it looks shifted by about {' and '.join(clear)}"
