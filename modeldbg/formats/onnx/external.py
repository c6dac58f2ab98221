"""Weights kept in files beside the model. They are mapped on first use, and only from the model's own folder."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

from modeldbg.errors import InputError
from modeldbg.text import shorten


class ExternalData:
    """The data files that one model names."""

    def __init__(self, model: Path) -> None:
        self.model = model.absolute()
        self.locations: set[str] = set()
        self._mapped: dict[str, memoryview] = {}

    def find(self, location: str) -> Path:
        """Where a data file really is, with links followed."""
        if "\0" in location or Path(location).anchor or ".." in Path(os.path.normpath(location)).parts:
            raise self._outside(location)
        named = self.model.parent / location
        real = Path(os.path.realpath(named))
        if not any(real.is_relative_to(folder) for folder in self._folders()):
            raise self._outside(location)
        if not real.is_file():
            raise InputError(f"{self.model} keeps weights in {location!r}, which is missing. Copy it to {named}.")
        return real

    def usable(self) -> list[str]:
        """The locations at which a file is present and may be read."""
        found = []
        for location in sorted(self.locations):
            with suppress(InputError):
                self.find(location)
                found.append(location)
        return found

    def read(self, name: str, location: str, offset: int, length: int) -> memoryview:
        """The bytes of the tensor `name`."""
        if location not in self._mapped:
            self._mapped[location] = map_file(self.find(location))
        data = self._mapped[location]
        if not 0 <= offset <= len(data) - length:
            raise InputError(
                f"{self.model.parent / location} has {len(data):,} bytes, but tensor {shorten(name)!r} needs "
                f"{length:,} from byte {offset:,}. Copy or download that file again."
            )
        return data[offset : offset + length]

    def _folders(self) -> list[Path]:
        """The model's folder and, if the model is itself a link, the folder that it points into."""
        real = self.model.resolve()
        # A Hugging Face cache links every file of a snapshot into "blobs", or into subfolders of it.
        store = [folder for folder in real.parents[:2] if folder.name == "blobs" and self.model.is_symlink()]
        return [self.model.parent.resolve(), real.parent, *store]

    def _outside(self, location: str) -> InputError:
        return InputError(
            f"{self.model} keeps weights in {location!r}, which leads outside the model's folder and is not read. "
            "Save the model with its data file beside it."
        )


def map_file(path: Path) -> memoryview:
    """A file's bytes, read-only and unread until they are used."""
    try:
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b"")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
