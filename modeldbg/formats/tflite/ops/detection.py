"""Non-maximum suppression, alone or as the end of an SSD detector. Slots with no detection are zero."""

from typing import Any

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.graph import Array
from modeldbg.kernels.detection import non_max_suppression, top_k
from modeldbg.limits import check_size

op = OpTable()
custom = OpTable()


def _just_below(threshold: float) -> float:
    """Turns the kernel's "more than" into "at least"."""
    return float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))


def _filled(values: Array, slots: int, dtype: type[np.generic] = np.float32) -> Array:
    check_size((slots, *values.shape[1:]), 4, "A list of detections")
    out = np.zeros((slots, *values.shape[1:]), dtype)
    out[: len(values)] = values
    return out


@op("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    site: Site, boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, sigma: Array | None = None
) -> tuple[Array, ...]:
    if sigma is not None and sigma.item():
        raise Unsupported("soft suppression is not implemented")
    slots, iou = most.item(), _just_below(overlap.item())
    kept = site.call(non_max_suppression, boxes, scores, most=slots, iou_threshold=iou, score_threshold=least.item())
    indices, count = _filled(kept, slots, np.int32), np.array(len(kept), np.int32)
    return (indices, count) if sigma is None else (indices, _filled(scores[kept], slots), count)


@custom("TFLite_Detection_PostProcess")
def detection_post_process(
    site: Site,
    *inputs: Array,
    max_detections: int,
    num_classes: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    max_classes_per_detection: int = 1,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
    **converter_hints: Any,
) -> tuple[Array, ...]:
    """Gives boxes, classes, scores and their count. Regular suppression works class by class; fast, on all at once."""
    offsets, scores, anchors = (tensor.real(x) if tensor else x for tensor, x in zip(site.inputs, inputs, strict=True))
    boxes = _decode(offsets[0, :, :4], anchors, np.array([y_scale, x_scale, h_scale, w_scale], np.float32))
    scores = scores[0, :, -num_classes:]  # without the background, if there is one

    def survivors(ranked_by: Array, most: int) -> Array:
        iou, least = float(np.float32(nms_iou_threshold)), _just_below(nms_score_threshold)
        return site.call(non_max_suppression, boxes, ranked_by, most=most, iou_threshold=iou, score_threshold=least)

    if use_regular_nms:
        by_class = [survivors(column, min(detections_per_class, max_detections)) for column in scores.T]
        rows, classes = np.concatenate(by_class), np.repeat(np.arange(num_classes), [len(kept) for kept in by_class])
        best = site.call(top_k, scores[rows, classes], k=min(max_detections, len(rows)))[1]
        rows, classes, count = rows[best], classes[best], len(best)
    elif max_classes_per_detection > num_classes:
        raise Unsupported("max_classes_per_detection is more than the number of classes")
    else:
        kept = survivors(scores.max(1), max_detections)
        classes = site.call(top_k, scores[kept], k=max_classes_per_detection)[1].reshape(-1)
        rows, count = np.repeat(kept, max_classes_per_detection), len(kept)
    slots = max_detections * max_classes_per_detection
    found = (_filled(part, slots)[None] for part in (boxes[rows], classes, scores[rows, classes]))
    return *found, np.array([count], np.float32)


def _decode(offsets: Array, anchors: Array, scales: Array) -> Array:
    """From (y, x, height, width) relative to each anchor, to (top, left, bottom, right)."""
    relative = offsets.astype(np.float64) / scales
    centre = (relative[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    half = (0.5 * np.exp(relative[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.concatenate([centre - half, centre + half], 1)
