"""Ops that pick by comparing."""

import math
from typing import Any

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.graph import Array
from modeldbg.kernels import detection

op = OpTable()


@op("ArgMax", "ArgMin")
def arg_extreme(
    site: Site, x: Array, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Array:
    find = np.argmax if site.node.op == "ArgMax" else np.argmin
    if select_last_index:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims))
    return find(x, axis, keepdims=bool(keepdims))


@op("TopK")
def top_k(
    site: Site,
    x: Array,
    count: Array | None = None,
    *,
    axis: int = -1,
    k: int = 1,
    largest: bool = True,
    sorted: bool = True,
) -> tuple[Array, Array]:
    """Where the order is left open, it is sorted all the same."""
    wanted = k if count is None else count.item()
    return site.call(detection.top_k, x, k=wanted, axis=axis, largest=bool(largest), ties="first")


@op("NonMaxSuppression")
def non_max_suppression(
    site: Site,
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: bool = False,
) -> Array:
    if center_point_box:
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = np.concatenate([centres - halves, centres + halves], axis=-1)
    limits = {
        "most": _number(most, 0),
        "iou_threshold": _number(iou_threshold, 0.0),
        "score_threshold": _number(score_threshold, -math.inf),
    }
    kept = [
        (image, label, box)
        for image, label in np.ndindex(scores.shape[:2])
        for box in site.call(detection.non_max_suppression, boxes[image], scores[image, label], **limits).tolist()
    ]
    return np.array(kept, np.int64).reshape(-1, 3)


def _number(given: Array | None, default: float) -> Any:
    return default if given is None or not given.size else given.item()
