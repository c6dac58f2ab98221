"""A tensor as some tool recorded it, before it is matched to a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from modeldbg.errors import InputError
from modeldbg.formats.detect import failed_download
from modeldbg.graph import Value
from modeldbg.text import shorten


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    data: Value
    # "array" has its own type, "numbers" were printed and have none, and "bytes" have no header at all.
    form: Literal["array", "numbers", "bytes"] = "array"
    shaped: bool = True  # False if only the number of values is known
    digits: int | None = None  # significant digits printed
    decimals: int | None = None  # digits printed after the point, if that number is fixed
    layer: tuple[int, int, str] | None = None  # Arm NN's subgraph, node and fused activation
    slot: int = 0
    place: str = ""  # such as output_1, where its file tells that besides its name
    others: tuple["Record", ...] = ()  # other ways to read the same text, such as with decimal commas

    def of_size(self, size: int) -> "Record":
        """The way to read it that has that many values, if there is one."""
        return next((way for way in (self, *self.others) if getattr(way.data, "size", None) == size), self)

    def __str__(self) -> str:
        return repr(shorten(self.name)) if self.name else "an unnamed record"


@dataclass
class Dump:
    """The records of a file or folder."""

    records: list[Record] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # records that are there, but cannot be read
    name: str = "the recording"


def refuse_failed_download(head: bytes) -> None:
    if what := failed_download(head):
        raise InputError(f"it is {what}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while a file is parsed into one error that names it."""
    try:
        yield
    except InputError as error:
        named = str(error).startswith("Cannot read")
        raise (error if named else InputError(f"Cannot read {path}: {str(error).rstrip('.')}.")) from None
    except Exception as error:  # each library has its own, and a damaged file can raise nearly any
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        reason = shorten(str(error) or type(error).__name__, 120)
        raise InputError(
            f"Cannot read {path}: it is damaged or cut short ({reason}). Save or copy it again."
        ) from error
