"""Matching recorded tensors to a model's own."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.files import user_path
from modeldbg.graph import Array, Model, Value
from modeldbg.graph.structure import is_float
from modeldbg.tensors.naming import Names
from modeldbg.tensors.readings import REAL, Habits, Reading, readings
from modeldbg.tensors.records import Dump, Record, from_mapping, read_dump
from modeldbg.text import count, listing, shape_text, shorten

# A record with no usable name is taken for an inner tensor only if it is this close to it.
_CLOSE = 0.05
_FEWEST_VALUES = 8


@dataclass(eq=False)
class Recorded:
    """Recorded tensors under the model's keys, in its layouts and stored types."""

    name: str
    values: dict[str, Value] = field(default_factory=dict, repr=False)
    digits: dict[str, int] = field(default_factory=dict, repr=False)  # significant digits, for printed floats
    decimals: dict[str, int] = field(default_factory=dict, repr=False)  # where the number of decimals was fixed
    remarks: list[str] = field(default_factory=list)  # renamings and changes of layout or type
    problems: list[str] = field(default_factory=list)  # truncated and unmatched records
    halved: bool = False  # wider tensors were saved as float16


def open_recording(source: Any) -> Dump:
    """Parse a file, folder, mapping, list of outputs or lone output, once for any number of `read_recorded` calls."""
    if isinstance(source, Dump):
        return source
    if isinstance(source, str | os.PathLike):
        path = user_path(source)
        return replace(read_dump(path), name=path.resolve().name)
    if isinstance(source, Mapping):
        return from_mapping(source)
    if isinstance(source, list | tuple) and all(isinstance(item, np.ndarray) for item in source):
        return Dump([Record(f"output_{place}", item) for place, item in enumerate(source)])
    return from_mapping({"": source})


def read_recorded(source: Any, model: Model, expected: Mapping[str, Value]) -> Recorded:
    """Match what `open_recording` takes to the model. `expected` is our own run, for shapes, types and values."""
    dump = open_recording(source)
    recorded = Recorded(dump.name, remarks=list(dump.remarks), problems=list(dump.problems))
    _Matcher(model, expected, recorded).match(dump.records)
    if not recorded.values:
        outputs = [
            f"{shorten(key)!r} {shape_text(getattr(expected.get(key), 'shape', None))}" for key in model.graph.outputs
        ]
        printed = any(record.form == "numbers" and not record.shaped for record in dump.records)
        cells = "Print every value as a plain number, with no thousands separator. " * printed
        problems = "".join(f"{problem[0].upper()}{problem[1:]} " for problem in recorded.problems[:3])
        raise InputError(
            f"Nothing in {dump.name} matches a tensor of {model.name}. {problems}"
            f"{cells}Name each record after its tensor; the outputs are {listing(outputs)}."
        )
    return recorded


class _Matcher:
    def __init__(self, model: Model, expected: Mapping[str, Value], recorded: Recorded) -> None:
        self.graph, self.names, self.expected, self.recorded = model.graph, Names(model), expected, recorded
        self.habits = Habits()
        self.claims: dict[str, tuple[Record, list[Reading], str]] = {}  # by key, with why if not by name
        self.changes: dict[str, list[str]] = {}  # each change, with the records that it was made to

    def match(self, records: Sequence[Record]) -> None:
        """By name first, then by position, and last by size and value."""
        records = [record for record in records if not self.names.is_extra(record)]
        # A tensor's own name claims it before a loose spelling can.
        records.sort(key=lambda record: record.name not in self.graph.tensors)
        unnamed = [record for record in records if not self._take(record, self.names.find(record), named=True)]
        rest = [record for record in unnamed if not self._take(record, self.names.by_position(record), named=False)]
        # Numbers that fit no tensor, such as a timing in the same log, do not make the others a crowd.
        alone = sum(bool(self._of_size(record)) for record in rest) <= len(self.graph.outputs)
        for record in rest:
            if record.layer or not self._take_by_value(record, alone):
                self.recorded.problems.append(f"{_described(record)} matches no tensor of the model.")
        for key, (record, options, why) in self.claims.items():
            if reading := self.habits.choose(options):
                self._keep(record.of_size(reading.array.size), key, reading, why)
            else:
                self._refuse(record, key)
        self.recorded.remarks += [f"{listing(names, 3)}: {change}." for change, names in self.changes.items()]

    def _take(self, record: Record, key: str | None, named: bool) -> bool:
        """Whether the record has been dealt with, as that tensor or as a problem."""
        if key is None or key in self.claims:
            return False
        if key not in self.expected:
            tensor, data = self.graph.tensors[key], record.data
            if tensor.constant:
                return True
            # Past an op that we cannot run, only the declaration says what to expect.
            whole = named and record.form == "array" and isinstance(data, np.ndarray)
            if whole and (data.dtype, data.shape) == (tensor.dtype, tensor.shape):
                self.recorded.values[key] = data
            else:
                self.recorded.problems.append(f"{record} was not used: our own run has no value for that tensor.")
            return True
        expected = self.expected[key]
        if not isinstance(expected, np.ndarray):
            self.recorded.values[key] = record.data
            return True
        options = readings(record, self.graph.tensors[key], expected)
        if not options and named and _reshaped_by_fault(record, key, expected):
            options = [Reading(record.data)]
        if options:
            self._claim(key, record, options)
        elif named:
            self._refuse(record, key)
        return bool(options) or named

    def _claim(self, key: str, record: Record, options: list[Reading], why: str = "") -> None:
        self.habits.learn(options)
        self.claims[key] = record, options, why

    def _refuse(self, record: Record, key: str) -> None:
        expected = self.expected[key]
        self.recorded.problems.append(
            f"{_described(record)} was not used: {shorten(key)!r} is {expected.dtype} {shape_text(expected.shape)}. "
            "It is cut short, or from another model or input size."
        )

    def _take_by_value(self, record: Record, alone: bool) -> bool:
        found = []
        for key in self._of_size(record):
            options = readings(record, self.graph.tensors[key], self.expected[key])
            if reading := options and self.habits.choose(options):
                # Of equal tensors, such as a value and its reshaped copy, an output is the likeliest to be recorded.
                found.append(((reading.distance, key not in self.graph.outputs), key, reading, options))
        found.sort(key=lambda entry: entry[0])
        outputs = [entry for entry in found if entry[1] in self.graph.outputs]
        close = [entry for entry in found if entry[2].distance < _CLOSE and _distinctive(entry[2].array)]
        # A few unnamed records are the outputs, even if a faulty one looks like the tensor before it.
        is_input = bool(close) and close[0][1] in self.graph.inputs and len(self.graph.outputs) > 1
        chosen = outputs if alone and outputs and not is_input else close
        if chosen:
            self._claim(chosen[0][1], record, chosen[0][3], "by its size" if chosen is outputs else "by its values")
        return bool(chosen)

    def _of_size(self, record: Record) -> list[str]:
        """The unclaimed tensors with as many values as the record may have."""
        widths = (1, 2, 4, 8) if record.form == "bytes" else (1,)
        sizes = {getattr(way.data, "size", 0) / width for way in (record, *record.others) for width in widths}
        return [key for size in sorted(sizes) for key in self._sizes.get(size, ()) if key not in self.claims]

    @cached_property
    def _sizes(self) -> dict[float, list[str]]:
        found: dict[float, list[str]] = {}
        for key, value in self.expected.items():
            if isinstance(value, np.ndarray) and value.size and key in self.graph.tensors:
                found.setdefault(value.size, []).append(key)
        return found

    def _keep(self, record: Record, key: str, reading: Reading, why: str) -> None:
        recorded, quantisation = self.recorded, self.graph.tensors[key].quantisation
        recorded.values[key] = np.asarray(reading.array, order="C")
        if getattr(record.data, "dtype", None) == np.float16 and reading.array.dtype in (np.float32, np.float64):
            recorded.digits[key] = 4  # float16 rounds no further than that
            recorded.halved = True
        elif record.digits and is_float(reading.array.dtype):
            recorded.digits[key] = record.digits
            if record.decimals is not None:
                recorded.decimals[key] = record.decimals
        elif record.digits and record.decimals is not None and quantisation and REAL in reading.steps:
            # Too few decimals to tell one step from the next: say how many that leaves of the stored integer.
            decimals = math.floor(record.decimals + math.log10(quantisation.scale.min()))
            if decimals < 0:
                recorded.digits[key], recorded.decimals[key] = record.digits, decimals
        if record.name != key and not record.layer:
            recorded.remarks.append(f"Took {record} for {shorten(key)!r} {why}".strip() + ".")
        if reading.how:
            self.changes.setdefault(reading.how, []).append(str(record))


def _reshaped_by_fault(record: Record, key: str, expected: Array) -> bool:
    """Whether a whole array of the right name, type and rank has another size, as when ceil_mode is dropped."""
    data = record.data
    same = record.form == "array" and record.name == key and isinstance(data, np.ndarray)
    if not same or data.dtype != expected.dtype or data.ndim != expected.ndim or data.ndim < 3:
        return False
    return all(abs(got - wanted) <= 2 for got, wanted in zip(data.shape, expected.shape, strict=True))


def _distinctive(array: Array) -> bool:
    return array.size >= _FEWEST_VALUES and bool((array != array.flat[0]).any())


def _described(record: Record) -> str:
    if not isinstance(record.data, np.ndarray):
        return str(record)
    size = count(record.data.size, "byte" if record.form == "bytes" else "value")
    dtype = f"{record.data.dtype} " if record.form == "array" else ""
    return f"{record} ({dtype}{shape_text(record.data.shape) if record.shaped else size})"
