"""Binding what the user gave to a model's inputs, and making up the rest."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.files import user_path
from modeldbg.graph import Model, Value
from modeldbg.tensors.conform import conform
from modeldbg.tensors.images import ImageOptions, Picture, is_image, open_image, upright
from modeldbg.tensors.naming import Names
from modeldbg.tensors.records import Record, read_dump
from modeldbg.tensors.sizes import choose_sizes, image_layout
from modeldbg.tensors.synthetic import random_input
from modeldbg.text import listing, shape_text, shorten

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, eq=False)
class Inputs:
    values: Mapping[str, Value] = field(repr=False)  # in the graph's order
    preparation: tuple[str, ...] = ()  # a line for each choice that was made
    sources: tuple[Path, ...] = ()
    random: tuple[str, ...] = ()  # the inputs that were made up
    advice: str = ""  # what to try if the model does not run on these
    pictures: Mapping[str, Picture] = field(default_factory=dict, repr=False)  # the inputs that were made from images


def prepare_inputs(
    model: Model,
    inputs: Any = None,
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
) -> Inputs:
    """`inputs` is an array, a file, "NAME=FILE", a list of those, or a dict by tensor or signature name."""
    if isinstance(inputs, Inputs):
        return inputs
    given = _Given(model)
    given.add(inputs)
    values, how = {}, {}
    for key, (record, origin) in given.records.items():
        try:
            values[key], change = conform(record, model, key)
        except InputError as error:
            raise InputError(f"{origin or 'The array'} {error} {expectations(model)}") from None
        how[key] = ", ".join(filter(None, (origin, change)))
    shapes = {key: value.shape for key, value in values.items() if isinstance(value, np.ndarray)}
    sizes = choose_sizes(model, dims, shapes, {key: picture.size[::-1] for key, (picture, _) in given.pictures.items()})
    pictures = {}
    for key, (picture, origin) in given.pictures.items():
        pictures[key] = Picture.of(model, key, picture, sizes.shapes[key], image or ImageOptions())
        values[key], change = pictures[key].prepare()
        how[key] = f"{origin}, {change}"
    random = tuple(key for key in model.graph.inputs if key not in values)
    for key in random:
        values[key], what = random_input(model, key, sizes, seed)
        how[key] = f"{what}, shape {shape_text(sizes.shapes[key])}" + (f", seed {seed}" if "random" in what else "")
    lines = [f"{shorten(key)}: {how[key]}" for key in model.graph.inputs if how[key]]
    guessed = " ".join(f"--dim {shorten(name)}={size}" for name, size in sizes.guessed.items())
    if guessed:
        lines.append(f"Dynamic sizes were chosen as {guessed}")
    ordered = {key: values[key] for key in model.graph.inputs}
    advice = _advice(model, guessed, random)
    return Inputs(ordered, (*lines, *given.remarks), tuple(given.sources), random, advice, pictures)


def _advice(model: Model, guessed: str, random: tuple[str, ...]) -> str:
    """The guesses that can stop a model from running: sizes, and integers, which may be indices or counts."""
    tensors = (model.graph.tensors[key] for key in random)
    integers = [shorten(t.key) for t in tensors if t.dtype and t.dtype.kind in "iu" and not t.quantisation]
    sizes = guessed and f"The sizes {guessed} are a guess: give those that the model is made for."
    values = integers and f"Values were made up: give {listing([f'--input {key}=FILE' for key in integers], 3)}."
    return " ".join(sentence for sentence in (sizes, values) if sentence)


def expectations(model: Model) -> str:
    """A sentence that lists the model's inputs."""
    arguments = {key: name for name, key in model.signature.inputs.items()} if model.signature else {}
    described = [
        f"{shorten(key)!r}{f' (or {arguments[key]!r})' if arguments.get(key, key) != key else ''} "
        f"{model.graph.tensors[key].dtype} {shape_text(model.graph.tensors[key].shape)}"
        for key in model.graph.inputs
    ]
    return f"{model.name} expects {listing(described, 8) or 'no inputs'}."


class _Given:
    """What the user gave for each input, and where it came from."""

    def __init__(self, model: Model) -> None:
        self.model, self.names = model, Names(model)
        self.records: dict[str, tuple[Record, str]] = {}
        self.pictures: dict[str, tuple[Image, str]] = {}
        self.sources: list[Path] = []
        self.remarks: list[str] = []

    def add(self, item: Any, key: str | None = None) -> None:
        if key is None and isinstance(item, Mapping):
            # A trace has the inputs among its other tensors.
            for name, value in getattr(item, "inputs", item).items():
                self.add(value, self._input_named(str(name)))
        elif key is None and isinstance(item, list | tuple) and all(map(_stands_alone, item)):
            for part in item:
                self.add(part)
        elif isinstance(item, os.PathLike) or (isinstance(item, str) and not self._is_words(item, key)):
            self._add_file(os.fspath(item), key)
        elif hasattr(item, "getbands"):
            self.pictures[self._claim(key, picture=True)] = upright(item), "an image"
        elif item is not None or key is not None:
            key = self._claim(key)
            self.records[key] = Record(key, item, "array" if hasattr(item, "dtype") else "numbers"), ""

    def _is_words(self, text: str, key: str | None) -> bool:
        keys = [key] if key else self.model.graph.inputs[:1]
        wanted = any(self.model.graph.tensors[key].dtype == np.dtype(object) for key in keys)
        return wanted and not any(os.path.exists(path) for path in (text, text.partition("=")[2]))  # noqa: PTH110

    def _add_file(self, text: str, key: str | None) -> None:
        name, equals, rest = text.partition("=")
        if equals and key is None and not os.path.exists(text):  # noqa: PTH110 - Path.exists raises on long names
            key, text = self._input_named(name), rest
        path = user_path(text)
        self.sources.append(path)
        if is_image(path):
            self.pictures[self._claim(key, picture=True)] = open_image(path), path.name
            return
        dump = read_dump(path)
        self.remarks += dump.remarks
        found = self._inputs_among(dump.records)
        # A lone number beside a list is a length or a timing.
        lists = [record for record in dump.records if record.form == "array" or record.data.size > 1] or dump.records
        lone = lists[0] if len(lists) == 1 and not dump.problems else None
        # A lone array's name is only its file's, or a label; one that was saved under a name must have the right one.
        unnamed = lone is not None and (lone.form != "array" or lone.name == "arr_0" or path.name.startswith(lone.name))
        if key is not None:
            found = {key: found[key]} if key in found else {key: lone} if lone else {}
        elif lone and unnamed and not found:
            found = {self._claim(None): lone}
        strays = [record for record in lists if record not in found.values() and not self.names.find(record)]
        missing = key is None and len(found) < len(self.model.graph.inputs)
        if not found or (missing and (dump.problems or (strays and not any(record.layer for record in strays)))):
            held = listing([str(record) for record in strays or dump.records])
            problems = "".join(f"{problem} " for problem in dump.problems[:3])
            raise InputError(f"{path} holds {held}, but no input has such a name. {problems}{expectations(self.model)}")
        for name, record in found.items():
            self.records[self._claim(name)] = record, path.name

    def _inputs_among(self, records: list[Record]) -> dict[str, Record]:
        inputs = self.model.graph.inputs
        positional = {f"arr_{place}": key for place, key in enumerate(inputs)} if len(records) > 1 else {}
        keys = (
            self.names.find(record) or self.names.by_position(record) or positional.get(record.name)
            for record in records
        )
        return {key: record for key, record in zip(keys, records, strict=True) if key is not None and key in inputs}

    def _input_named(self, name: str) -> str:
        key = self.names.find(Record(name, None))
        if key is None or key not in self.model.graph.inputs:
            raise InputError(f"There is no input named {shorten(name)!r}. {expectations(self.model)}")
        return key

    def _claim(self, key: str | None, picture: bool = False) -> str:
        """`key`, or else the next input that has no value: for a picture, the next that could take one."""
        free = [key for key in self.model.graph.inputs if key not in self.records and key not in self.pictures]
        if key is None and free:
            return max(free, key=lambda key: len(image_layout(self.model, key) or "")) if picture else free[0]
        if key is None or key not in free:
            problem = f"Input {shorten(key)!r} is given twice." if key else "Too many inputs are given."
            raise InputError(f"{problem} {expectations(self.model)}")
        return key


def _stands_alone(item: Any) -> bool:
    """Whether an entry of a list is a whole input, and not a number or a row of one."""
    return isinstance(item, str | os.PathLike | np.ndarray | Mapping) or hasattr(item, "getbands")
