"""Whether the answers agree: the top class, the mask, or whatever the user measures."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.metrics import as_array, measure
from modeldbg.analysis.sweep.sample import Case, Sample, relative_rms
from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Value
from modeldbg.graph.structure import is_softmax

TOP_1, MASK_IOU = "top-1 agreement", "mask IoU"
Metric = Callable[..., Any]


class Task:
    """Scores a model's outputs by what their shapes and makers suggest."""

    def __init__(self, model: Model) -> None:
        self.graph, self.channels = model.graph, channel_axes(model, model.graph)

    def score(self, sample: Sample, reference: Mapping[str, Value], suspect: Mapping[str, Value]) -> None:
        """Both hold values as the model stores them."""
        graph = self.graph
        keys = [key for key in graph.outputs if key in reference and key in suspect]
        ours, theirs = ({k: graph.tensors[k].real(as_array(side[k])) for k in keys} for side in (reference, suspect))
        sample.outputs = ours, theirs
        sample.error = max((relative_rms(measure(ours[key], theirs[key])) for key in keys), default=math.nan)
        for key in keys:
            if kind := self._kind(key, ours[key]):
                name, answer = kind
                same_shape = ours[key].shape == theirs[key].shape
                # argmax would take NaN for a confident answer.
                spoilt = not same_shape or (np.isnan(theirs[key]).any() and not np.isnan(ours[key]).any())
                score = 0.0 if spoilt else (_share if name == TOP_1 else _iou)(answer(ours[key]), answer(theirs[key]))
                sample.scores[name if len(graph.outputs) == 1 else f"{name} of {key}"] = score

    def _kind(self, key: str, value: Array) -> tuple[str, Callable[[Array], Any]] | None:
        """The score that suits an output, and how to get the answer from it."""
        maker = self.graph.producer.get(key)
        wide = sum(size > 1 for size in value.shape)
        if maker is None or not value.size or value.dtype.kind in "OSUc":
            return None
        if value.dtype.kind in "iub":
            labels = "arg" in maker.op.lower()
            return (MASK_IOU if value.ndim > 2 and wide > 1 else TOP_1, np.asarray) if labels else None
        if maker.family in ("selection", "custom"):  # such as a detector's list of boxes
            return None
        if wide == 1:
            classes = value.shape[-1] > 1 or value.shape[1:] == (value.size, 1, 1)  # and not a score for each place
            return (TOP_1, lambda x: x.reshape(-1).argmax()) if classes else None
        if value.ndim == 4 and wide > 1:
            axis = self.channels.get(key, int(np.argmin(value.shape[1:])) + 1)
            if value.shape[axis] == 1:
                return (MASK_IOU, lambda x: np.where(x > 0.5, 1, -1)) if self._is_squashed(key) else None
            if value.shape[axis] != 3 or self._is_squashed(key):  # three channels are likelier colours
                return MASK_IOU, lambda x: x.argmax(axis)
        elif wide and (value.ndim == 2 or is_softmax(maker)):
            return TOP_1, lambda x: x.argmax(-1)
        return None

    def _is_squashed(self, key: str) -> bool:
        """Whether a tensor holds probabilities."""
        node = self.graph.producer.get(key)
        while node and node.reads and node.family in ("movement", "quantise", "resize"):
            node = self.graph.producer.get(node.reads[0])
        return node is not None and any(word in node.op.lower() for word in ("softmax", "sigmoid", "logistic"))


def _share(ours: Array, theirs: Array) -> float:
    return float(np.mean(ours == theirs))


def _iou(ours: Array, theirs: Array) -> float:
    """The mean over the labels that either side has. A negative label is no label."""
    mine, other = (labels.reshape(-1).astype(np.intp, copy=False) for labels in (ours, theirs))
    size = int(max(mine.max(), other.max())) + 1
    a, b, both = (np.bincount(x[x >= 0], minlength=size) for x in (mine, other, mine[mine == other]))
    either = a + b - both
    return float(np.mean(both[either > 0] / either[either > 0])) if either.any() else 1.0


def own_scores(metric: Metric, model: Model, case: Case, sample: Sample) -> dict[str, float]:
    """The user's `metric(reference, suspect)`, which may also ask for the input's `index` or `name`."""
    assert sample.outputs is not None
    if len(sample.outputs[0]) < len(set(model.graph.outputs)):
        raise InputError("The suspect did not give every output, so the metric cannot be worked out.")
    sides = [next(iter(side.values())) if len(side) == 1 else dict(side) for side in sample.outputs]
    asked = inspect.signature(metric).parameters if inspect.isfunction(metric) else ()
    try:
        found = metric(*sides, **{name: getattr(case, name) for name in ("index", "name") if name in asked})
        label = getattr(metric, "__name__", "metric").replace("<lambda>", "metric")
        return {str(k): float(v) for k, v in (found if isinstance(found, Mapping) else {label: found}).items()}
    except Exception as error:
        raise InputError(f"The metric gave no number: {type(error).__name__}: {error}") from error
