"""Matching recorded tensors to a model's own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.graph import Array, Model, Value
from modeldbg.graph.structure import is_float
from modeldbg.tensors.naming import Names
from modeldbg.tensors.readings import Reading, best_reading
from modeldbg.tensors.records import Dump, Record, from_mapping, read_dump
from modeldbg.text import listing, shape_text, shorten

# A record with no usable name is taken for an inner tensor only if it is this close to it.
_CLOSE = 0.05
_FEWEST_VALUES = 8


@dataclass(eq=False)
class Recorded:
    """Recorded tensors under the model's keys, in its layouts and stored types."""

    name: str
    values: dict[str, Value] = field(default_factory=dict, repr=False)
    digits: dict[str, int] = field(default_factory=dict, repr=False)  # significant digits, for printed floats
    decimals: dict[str, int] = field(default_factory=dict, repr=False)  # where none was printed past that place
    remarks: list[str] = field(default_factory=list)  # renamings and changes of layout or type
    problems: list[str] = field(default_factory=list)  # truncated and unmatched records


def read_recorded(source: Any, model: Model, expected: Mapping[str, Value]) -> Recorded:
    """Read a file, folder, mapping or lone output. `expected` is our own run, for shapes, types and values."""
    name = "the given tensors"
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        name, dump = path.resolve().name, read_dump(path)
    elif isinstance(source, Mapping):
        dump = from_mapping(source)
    elif isinstance(source, list | tuple) and all(isinstance(item, np.ndarray) for item in source):
        dump = Dump([Record(f"output_{place}", item) for place, item in enumerate(source)])
    else:
        dump = Dump([Record("", np.asarray(source))])
    recorded = Recorded(name, remarks=dump.remarks, problems=dump.problems)
    _Matcher(model, expected, recorded).match(dump.records)
    if not recorded.values:
        outputs = [f"{shorten(key)!r} {shape_text(np.shape(expected.get(key)))}" for key in model.graph.outputs]
        raise InputError(
            f"Nothing in {name} matches a tensor of {model.name}. {' '.join(recorded.problems[:3])} "
            f"Name each record after its tensor; the outputs are {listing(outputs)}."
        )
    return recorded


class _Matcher:
    def __init__(self, model: Model, expected: Mapping[str, Value], recorded: Recorded) -> None:
        self.graph, self.names, self.expected, self.recorded = model.graph, Names(model), expected, recorded
        self._sizes: dict[int, list[str]] = {}

    def match(self, records: Sequence[Record]) -> None:
        """By name first, then by position, and last by size and value."""
        records = [record for record in records if not self.names.is_extra(record)]
        # A tensor's own name claims it before a loose spelling can.
        records.sort(key=lambda record: record.name not in self.graph.tensors)
        unnamed = [record for record in records if not self._take(record, self.names.find(record), named=True)]
        rest = [record for record in unnamed if not self._take(record, self.names.by_position(record), named=False)]
        for record in rest:
            if record.layer or not self._take_by_value(record, alone=len(rest) <= len(self.graph.outputs)):
                self.recorded.problems.append(f"{_described(record)} matches no tensor of the model.")

    def _take(self, record: Record, key: str | None, named: bool) -> bool:
        """Whether the record has been dealt with, as that tensor or as a problem."""
        if key is None or key in self.recorded.values:
            return False
        if key not in self.expected:
            if not self.graph.tensors[key].constant:
                self.recorded.problems.append(f"{record} was not used: our own run has no value for that tensor.")
            return True
        expected = self.expected[key]
        if not isinstance(expected, np.ndarray):
            self.recorded.values[key] = record.data
            return True
        reading = best_reading(record, self.graph.tensors[key], expected)
        if reading is None and named and _reshaped_by_fault(record, key, expected):
            reading = Reading(record.data, "", np.inf)
        if reading is not None:
            self._keep(record, key, reading)
        elif named:
            self.recorded.problems.append(
                f"{_described(record)} was not used: {shorten(key)!r} is {expected.dtype} "
                f"{shape_text(expected.shape)}. It is cut short, or from another model or input size."
            )
        return reading is not None or named

    def _take_by_value(self, record: Record, alone: bool) -> bool:
        if not isinstance(record.data, np.ndarray):
            return False
        sizes = {record.data.size // width for width in ((1, 2, 4, 8) if record.form == "bytes" else (1,))}
        keys = [key for size in sizes for key in self._of_size(size) if key not in self.recorded.values]
        found = [(best_reading(record, self.graph.tensors[key], self.expected[key]), key) for key in keys]
        # Of equal tensors, such as a value and its reshaped copy, an output is the likeliest to have been recorded.
        ranked = sorted(
            ((reading, key) for reading, key in found if reading),
            key=lambda pair: (pair[0].distance, pair[1] not in self.graph.outputs),
        )
        outputs = [pair for pair in ranked if pair[1] in self.graph.outputs]
        close = [pair for pair in ranked if pair[0].distance < _CLOSE and _distinctive(pair[0].array)]
        # A few unnamed records are the outputs, even if a faulty one looks like the tensor before it.
        is_input = bool(close) and close[0][1] in self.graph.inputs and len(self.graph.outputs) > 1
        chosen = outputs if alone and outputs and not is_input else close
        if chosen:
            self._keep(record, chosen[0][1], chosen[0][0], "by its size" if chosen is outputs else "by its values")
        return bool(chosen)

    def _of_size(self, size: int) -> list[str]:
        if not self._sizes:
            for key in self.expected:
                value = self.expected[key]
                if isinstance(value, np.ndarray) and key in self.graph.tensors:
                    self._sizes.setdefault(value.size, []).append(key)
        return self._sizes.get(size, [])

    def _keep(self, record: Record, key: str, reading: Reading, why: str = "") -> None:
        recorded = self.recorded
        recorded.values[key] = np.asarray(reading.array, order="C")
        if record.digits and is_float(reading.array.dtype):
            recorded.digits[key] = record.digits
            if record.decimals is not None:
                recorded.decimals[key] = record.decimals
        renamed = record.name != key and not record.layer
        changes = [f"taken for {shorten(key)!r} {why}".strip()] * renamed + [reading.how] * bool(reading.how)
        if changes:
            recorded.remarks.append(f"{record}: {', '.join(changes)}.")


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
    size = f"{record.data.size:,} {'bytes' if record.form == 'bytes' else 'values'}"
    return f"{record} ({shape_text(record.data.shape) if record.shaped else size})"
