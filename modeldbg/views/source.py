"""Answers the page's questions about tensors. The widget asks as the user looks; a report asks ahead of time."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from modeldbg.graph import Value
from modeldbg.text import shape_text, shorten
from modeldbg.views.planes import Axes, Window, choose_axes, cut, rank_channels, whole_plane
from modeldbg.views.sides import Sides
from modeldbg.views.statistics import statistics
from modeldbg.views.subject import Subject
from modeldbg.views.wire import Json, number

WHOLE = 1 << 14  # a tensor of up to this many elements is sent at once
MOST_RANKED = 128  # channels
MOST_STRINGS = 200


@dataclass(frozen=True)
class Ref:
    """Names what a heatmap shows."""

    graph: int
    key: str
    basis: str | None = None  # "local" or "accumulated"; left out, the most telling that the tensor has
    item: int = 0  # of a list of tensors
    channel: int | None = None  # the channel axis, if the user has chosen one
    classes: bool = False  # the winning channel, instead of the values


@dataclass(frozen=True)
class Opened:
    """A tensor ready to be cut. Without `sides` it has no numbers to draw, and `summary` says why."""

    summary: Json
    sides: Sides | None = None

    @property
    def axes(self) -> Axes:
        return Axes(**self.summary["axes"])


class Source:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._latest: dict[Ref, Opened] = {}

    def forget(self) -> None:
        """Call when the subject's tensors may have changed."""
        self._latest = {}

    def open(self, ref: Ref) -> Opened:
        # A kernel may answer the page on another thread while a cell runs. What was read before `forget` then goes
        # into the dictionary that was forgotten.
        latest = self._latest
        if (opened := latest.get(ref)) is None:
            latest.clear()
            opened = latest[ref] = self._open(ref)
        return opened

    def tensor(self, ref: Ref, cells: int) -> Json:
        """The summary, and enough values for a first picture of about `cells` a side."""
        opened = self.open(ref)
        sides = opened.sides
        if sides is None:
            return opened.summary
        if math.prod(sides.shape) <= WHOLE:
            return opened.summary | {"whole": dict(sides.arrays)}
        columns = cells if opened.axes.row is not None else 4 * cells
        window = whole_plane(sides.shape, opened.axes, opened.summary["worst"], cells, columns)
        return opened.summary | {"tiles": [cut(sides, window)]}

    def tiles(self, ref: Ref, windows: list[Window]) -> list[Json]:
        sides = self.open(ref).sides
        return [cut(sides, window) for window in windows] if sides else []

    def statistics(self, ref: Ref, bins: int = 96) -> Json | None:
        sides = self.open(replace(ref, classes=False)).sides
        return statistics(sides, self.subject.quantised(ref.graph, ref.key), bins) if sides else None

    def element(self, ref: Ref, index: list[int]) -> list[Json]:
        from modeldbg.views.explaining import explain

        return explain(self.subject, ref.graph, ref.key, self.open(ref).summary["basis"], index)

    def _open(self, ref: Ref) -> Opened:
        subject = self.subject
        bases = subject.bases(ref.graph, ref.key)
        basis = ref.basis if ref.basis in bases else next(iter(bases), None)
        values = subject.versions(ref.graph, ref.key, basis)
        summary: Json = {"bases": bases, "basis": basis}
        if "reference" not in values:
            return Opened(summary | {"missing": _why_missing(subject, ref)})
        if subject.comparison and not bases and not subject.plan.is_constant(subject.graph(ref.graph), ref.key):
            summary["remark"] = "reference only: not seen in the suspect"
        if isinstance(items := values["reference"], list | tuple):
            summary["items"] = len(items)
            values = {side: _item(value, ref.item) for side, value in values.items()}
        arrays = {side: np.asarray(value) for side, value in values.items() if value is not None}
        if "reference" not in arrays or not arrays["reference"].size:
            shape = f": its shape is {shape_text(arrays['reference'].shape)}" if "reference" in arrays else ""
            return Opened(summary | {"missing": f"This tensor is empty{shape}."})
        first = arrays["reference"]
        if "suspect" in arrays and arrays["suspect"].shape != first.shape:
            summary["remark"] = f"The suspect's shape is {shape_text(arrays['suspect'].shape)}, so it is not drawn."
        arrays = {side: array for side, array in arrays.items() if array.shape == first.shape}
        if any(array.dtype.kind in "OSUMm" for array in arrays.values()):
            strings = {side: [_text(item) for item in array.flat[:MOST_STRINGS]] for side, array in arrays.items()}
            return Opened(summary | {"strings": strings, "shape": first.shape})
        tensor = subject.graph(ref.graph).tensors[ref.key] if subject.model else None
        sides = Sides.of(arrays, tensor.quantisation if tensor else None)
        channel = subject.channel_axis(ref.graph, ref.key) if ref.channel is None else ref.channel
        return _opened(summary | {"rank": first.ndim}, sides, channel, ref.classes)


def _opened(summary: Json, sides: Sides, channel: int | None, classes: bool) -> Opened:
    axes = choose_axes(sides.shape, channel)
    if classes and axes.channel is not None:
        sides = sides.classes(axes.channel)
    worst, order, scores = rank_channels(sides, axes.channel)
    compared = "suspect" in sides.arrays
    # With nothing to compare with, a channel is bad only if it holds NaN or an infinity.
    order = (order if compared else np.argsort(np.isfinite(scores), kind="stable"))[:MOST_RANKED]
    described = {
        "shape": sides.shape,
        "dtype": sides.dtype,
        "sides": list(sides.arrays),
        "scale": number(sides.scale),
        "zero": sides.zero,
        "limits": sides.limits,
        "axes": asdict(axes),
        "worst": worst,
        "identical": compared and float(scores.max()) <= float(np.finfo(np.float32).tiny),
        "ranking": order.tolist(),
    }
    return Opened(summary | described, sides)


def _why_missing(subject: Subject, ref: Ref) -> str:
    if subject.debugger:
        return "This tensor has no value at this place in the run. Step past the node that makes it."
    if ref.graph != subject.plan.model.entry:
        return "Values inside a subgraph are not kept. To see them, step into it with modeldbg.debug."
    return "This tensor was not computed."


def _item(value: Value, item: int) -> Value:
    return value[item] if isinstance(value, list | tuple) and item < len(value) else None


def _text(item: object) -> str:
    return shorten(item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item), 300)
