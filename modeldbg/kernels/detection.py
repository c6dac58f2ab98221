"""The kernels of detection heads: picking the best scores and boxes, and pooling over regions."""

import math
from typing import Literal

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array
from modeldbg.limits import check_size


def top_k(
    x: Array, *, k: int, axis: int = -1, largest: bool = True, ties: Literal["first", "last"] = "first"
) -> tuple[Array, Array]:
    """The `k` best values along `axis`, best first, and their int64 indices. `ties` says which equal value wins."""
    rows = np.moveaxis(x, axis, -1)
    if not 0 <= k <= rows.shape[-1]:
        raise InputError(f"it cannot pick {k} of {rows.shape[-1]} values")
    # A stable ascending sort leaves the later of equals nearer the end.
    if largest == (ties == "first"):
        ascending = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")
    else:
        ascending = np.argsort(rows, kind="stable")
    indices = (ascending[..., ::-1] if largest else ascending)[..., :k].astype(np.int64)
    return np.moveaxis(np.take_along_axis(rows, indices, -1), -1, axis), np.moveaxis(indices, -1, axis)


def non_max_suppression(
    boxes: Array, scores: Array, *, most: int, iou_threshold: float, score_threshold: float = -math.inf
) -> Array:
    """The indices of up to `most` boxes, best first, none overlapping a better one by more than `iou_threshold`.

    A box is two opposite corners. Only those that score more than `score_threshold` take part.
    """
    corners = boxes.reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas = (high - low).prod(1)
    waiting = np.flatnonzero(scores > score_threshold)
    waiting = waiting[np.argsort(-scores[waiting], kind="stable")]
    kept: list[int] = []
    while len(waiting) and len(kept) < most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        shared = (np.minimum(high[waiting], high[best]) - np.maximum(low[waiting], low[best])).clip(0).prod(1)
        union = areas[waiting] + areas[best] - shared
        waiting = waiting[~(shared / np.where(union > 0, union, 1) > iou_threshold)]
    return np.array(kept, np.int64)


def roi_align(
    x: Array,
    boxes: Array,
    images: Array,
    *,
    size: tuple[int, int],
    samples: int = 0,
    half_pixel: bool,
    at_least_one_pixel: bool,
    pooling: Literal["average", "max", "max_of_corners"],
) -> Array:
    """Pool each box (left, top, right, bottom) of an NCHW image into `size` bins of bilinear samples.

    A bin has `samples` of them each way, or with 0, about one for each pixel. "max_of_corners" takes the largest of
    the four weighted terms of any sample, without adding them up.
    """
    check_size((len(boxes), x.shape[1], *size), x.itemsize, "The pooled regions")
    out = np.zeros((len(boxes), x.shape[1], *size), x.dtype)
    for pooled, image, box in zip(out, images.tolist(), boxes - 0.5 if half_pixel else boxes, strict=True):
        starts, spans = box[1::-1], (box[2:] - box[:2])[::-1]
        spans = np.maximum(spans, 1) if at_least_one_pixel else spans
        counts = [samples or max(math.ceil(span / bins), 0) for span, bins in zip(spans, size, strict=True)]
        if not all(counts):
            continue
        check_size((x.shape[1], *size, *counts, 4), x.itemsize, "The samples of a region")
        (rows, row_weights), (columns, column_weights) = map(_taps, starts, spans, size, counts, x.shape[2:])
        # [channel, bin, sample, corner] for the rows, then [bin, sample, corner] for the columns.
        terms = x[image][:, rows][..., columns] * np.multiply.outer(row_weights, column_weights)
        if pooling == "max_of_corners":
            pooled[:] = terms.max((2, 3, 5, 6))
        else:
            pooled[:] = (np.mean if pooling == "average" else np.max)(terms.sum((3, 6)), (2, 4))
    return out


def _taps(start: Array, span: Array, bins: int, count: int, cells: int) -> tuple[Array, Array]:
    """The two cells on either side of each sample of each bin along one axis, and their weights."""
    width, dtype = span / bins, span.dtype
    places = (
        start + np.arange(bins, dtype=dtype)[:, None] * width + (np.arange(count, dtype=dtype) + 0.5) * width / count
    )
    inside = (places >= -1) & (places <= cells)
    places = places.clip(0, cells - 1)
    below = np.floor(places)
    weights = np.stack([1 - (places - below), places - below], -1) * inside[..., None]
    return np.stack([below, np.minimum(below + 1, cells - 1)], -1).astype(np.int64), weights
