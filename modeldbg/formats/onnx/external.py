"""Weights kept in files beside the model. They are mapped on first use, and only from the model's own folder."""

from contextlib import suppress
from pathlib import Path

from modeldbg.errors import InputError
from modeldbg.files import map_file
from modeldbg.formats.beside import file_beside, is_present
from modeldbg.text import shorten


class ExternalData:
    """The data files that one model names."""

    def __init__(self, model: Path) -> None:
        self.model = model.absolute()
        self.locations: set[str] = set()
        self._mapped: dict[str, memoryview] = {}

    def find(self, location: str) -> Path:
        """Where a data file really is, with links followed."""
        real = file_beside(self.model, location)
        if real is None:
            raise InputError(
                f"{self.model} keeps weights in {shorten(location)!r}, which leads outside the model's folder and is "
                "not read. Save the model with its data file beside it."
            )
        if not is_present(real):
            named = self.model.parent / shorten(location)
            raise InputError(
                f"{self.model} keeps weights in {shorten(location)!r}, which is missing. Copy it to {named}."
            )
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
