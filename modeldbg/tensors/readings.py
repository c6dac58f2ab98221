"""The ways in which a record could stand for a tensor, in another type or layout, and which of them to believe."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from modeldbg.graph import Array, Tensor
from modeldbg.graph.structure import is_float
from modeldbg.tensors.conform import holds
from modeldbg.tensors.dtypes import is_integer, is_text
from modeldbg.tensors.records import Record

REAL = "quantised from real numbers"
# Values prove a reading only if it is this close, and this many times closer than the rest. Unrelated values are
# about 1.4 apart. Being merely closer proves nothing, and would read a fault away.
_CLOSE, _DECISIVE = 0.25, 5
_AXES = 2  # which of a reading's steps
_SAMPLE = 4096
# An even stride could fall on one channel every time; steps of the golden ratio cannot.
_SCATTERED = np.arange(_SAMPLE) * 0.6180339887 % 1
_HUGE = 1e30


@dataclass(frozen=True, eq=False)
class Reading:
    array: Array
    steps: tuple[str, str, str] = ("", "", "")  # what was done to the record's bytes, values and axes
    distance: float = math.inf  # from the expected values, relative to their size
    guess: bool = False  # nothing in the record itself speaks for it
    against_shape: bool = False  # it moves the axes of a record whose own shape is already the tensor's

    @property
    def how(self) -> str:
        return ", ".join(filter(None, self.steps))


def readings(record: Record, tensor: Tensor, expected: Array) -> list[Reading]:
    """The record in the tensor's shape and stored type, the plainest way first. Empty if its size is wrong."""
    record = record.of_size(expected.size)
    fits = record.shaped and _long_axes(getattr(record.data, "shape", ())) == _long_axes(expected.shape)
    return [
        Reading(
            array,
            (decoding, typing, layout),
            distance(array, expected),
            odd_bytes or odd_values or odd_axes,
            fits and odd_axes,
        )
        for decoded, decoding, odd_bytes in _decodings(record, expected)
        for typed, typing, odd_values in _typings(decoded, tensor, expected, raw=record.layer is not None)
        for array, layout, odd_axes in _layouts(typed, expected.shape, record.shaped)
    ]


def proven(options: Sequence[Reading]) -> Reading | None:
    """The one reading that the values bear out, if there is one."""
    best, *others = sorted(options, key=lambda reading: reading.distance)
    alone = all(best.distance * _DECISIVE < other.distance for other in others)
    return best if alone and best.distance < _CLOSE else None


class Habits:
    """How one recording writes tensors. Those before a fault show it, and those after it, far from ours, follow."""

    def __init__(self) -> None:
        self._votes: Counter[tuple[int, str]] = Counter()

    def learn(self, options: Sequence[Reading]) -> None:
        if (reading := proven(options)) and not reading.against_shape:
            # A tensor that can be read in only one way says nothing of the others.
            self._votes.update(
                (stage, step)
                for stage, step in enumerate(reading.steps)
                if step or any(other.steps[stage] for other in options)
            )

    def choose(self, options: Sequence[Reading]) -> Reading | None:
        """None if every reading is a guess that nothing supports."""
        options = [reading for reading in options if not self._is_out_of_line(reading, options)]
        if reading := proven(options):
            return reading
        usual = [r for r in options if not r.guess or r.distance < _CLOSE or self._is_habit(r, options)]
        nearest = min((reading.distance for reading in usual), default=0.0)
        if nearest < _CLOSE:
            usual = [reading for reading in usual if reading.distance <= nearest * _DECISIVE]
        return max(
            usual, key=lambda r: (sum(self._votes[step] for step in enumerate(r.steps)), not r.guess), default=None
        )

    def _is_out_of_line(self, reading: Reading, options: Sequence[Reading]) -> bool:
        """A layout that no other tensor of the recording has is more likely a node's wrong transpose."""
        layout = reading.steps[_AXES]
        if not layout or all(other.steps[_AXES] for other in options):
            return False
        if reading.against_shape:
            return not self._votes[_AXES, layout]
        return self._votes[_AXES, layout] < 2 <= self._votes[_AXES, ""]

    def _is_habit(self, reading: Reading, options: Sequence[Reading]) -> bool:
        """Whether each of its steps has been seen elsewhere, or is one that the record itself calls for."""
        plain = {step for other in options if not other.guess for step in enumerate(other.steps)}
        return all(not step[1] or self._votes[step] or step in plain for step in enumerate(reading.steps))


def distance(array: Array, expected: Array) -> float:
    """The mean difference over a scattered sample, relative to how much the expected values vary."""
    if is_text(expected.dtype) or is_text(array.dtype) or not expected.size:
        return 0.0
    with np.errstate(all="ignore"):
        got, wanted = _finite_sample(array), _finite_sample(expected)
    mean = wanted.sum() / wanted.size
    spread = np.abs(wanted - mean).sum() or abs(mean) * wanted.size or wanted.size
    return float(np.abs(got - wanted).sum() / spread)


def _finite_sample(values: Array) -> Array:
    sample = values.flat[(_SCATTERED * values.size).astype(np.intp)] if values.size > _SAMPLE else values.reshape(-1)
    return np.asarray(np.maximum(np.fmin(sample.real.astype(np.float64), _HUGE), -_HUGE))  # fmin takes NaN to _HUGE


# Each of these gives an array, words for what it did, and whether that is a guess.
Steps = Iterator[tuple[Array, str, bool]]


def _decodings(record: Record, expected: Array) -> Steps:
    data = record.data
    if not isinstance(data, np.ndarray):
        return
    if record.form != "bytes":
        # Casting would quietly drop an imaginary part, or read a date as a number.
        alien = data.dtype.names or (data.dtype.kind in "cmM" and data.dtype.kind != expected.dtype.kind)
        if data.size == expected.size and is_text(data.dtype) == is_text(expected.dtype) and not alien:
            yield data, "", False
        return
    others = ("float32", "float16", "float64") if is_float(expected.dtype) else ("float32", "int32")
    for dtype in dict.fromkeys(map(np.dtype, (expected.dtype, *others))):
        if data.size == expected.size * dtype.itemsize and not is_text(dtype):
            # Tools widen to float32 as a rule. Any other size may as well be a file cut short, or two runs.
            widened = dtype == np.float32 and dtype.itemsize > expected.itemsize
            own = dtype == expected.dtype
            yield data.view(dtype), "" if own else f"read as {dtype}", not (own or widened)


def _typings(array: Array, tensor: Tensor, expected: Array, raw: bool) -> Steps:
    """`raw` is for a tool that is known to write quantised tensors as they are stored."""
    dtype = expected.dtype
    with np.errstate(all="ignore"):
        if array.dtype == dtype or not (is_integer(dtype) or dtype.kind == "b"):
            # Narrow integers for a float tensor come from a quantised copy of the model, and have lost their scale.
            unscaled = is_float(dtype) and is_integer(array.dtype) and array.itemsize <= 2
            yield array.astype(dtype, copy=False), f"converted from {array.dtype}" * unscaled, unscaled
            return
        fits = holds(array, dtype)
        if fits:
            yield array.astype(dtype), "", False
        other = np.dtype(np.uint8 if dtype == np.int8 else np.int8)
        signed = dtype in (np.int8, np.uint8) and (not fits or array.dtype == other) and holds(array, other)
        if signed:
            yield (array.astype(other).view(np.uint8) ^ 0x80).view(dtype), f"moved by 128 to {dtype}", fits
        if signed and not fits:
            yield array.astype(other).view(dtype), f"its bytes read as {dtype}", False
        real = tensor.quantisation is not None and not raw and is_float(array.dtype) and bool(np.isfinite(array).all())
        if tensor.quantisation and real:
            yield tensor.quantisation.quantise(array, dtype), REAL, fits or signed
        if not (fits or signed or real):
            yield array, "", False  # values that the type cannot hold are the fault itself


def _layouts(array: Array, shape: tuple[int, ...], shaped: bool) -> Steps:
    rank, sizes = len(shape), _long_axes(shape)
    own = _long_axes(array.shape)
    # A shape whose sizes are the tensor's, in another order, rules the plain reading out.
    permuted = shaped and own != sizes and sorted(own) == sorted(sizes)
    if not permuted:
        yield array.reshape(shape), "", False
    tried = [[axis for axis in range(rank) if shape[axis] != 1]]
    moves = (("last", 1, rank - 1), ("first", rank - 1, 1)) if rank in (3, 4, 5) and array.size else ()
    for name, source, target in moves:
        order = [axis for axis in range(rank) if axis != source]
        order.insert(target, source)
        stored, long = [shape[axis] for axis in order], [axis for axis in order if shape[axis] != 1]
        if long not in tried and (not shaped or own == _long_axes(stored) or sorted(own) != sorted(sizes)):
            tried.append(long)
            yield np.moveaxis(array.reshape(stored), target, source), f"read as channels {name}", not permuted
    if permuted and len(tried) == 1 and len(sizes) <= 5:
        for order_ in itertools.permutations(range(len(sizes))):
            if [own[axis] for axis in order_] == sizes:
                yield array.reshape(own).transpose(order_).reshape(shape), f"transposed by {order_}", False


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
