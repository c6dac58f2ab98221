"""Paths from the user, mapping inputs, and writing outputs: whole or not at all, and never over an input."""

import mmap
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from modeldbg.errors import InputError

PathLike = str | os.PathLike[str]


def user_path(path: PathLike) -> Path:
    """With ~ expanded. It need not exist, but asking whether it does will raise no error."""
    try:
        if path == "":  # as from a shell variable that is not set
            raise ValueError("it is empty")
        found = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own refuses a file named ~copy.onnx
        with suppress(FileNotFoundError, NotADirectoryError):
            found.stat()
    except (OSError, ValueError, TypeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot use the path {str(path)[:200]!r}: {reason}. Check it.") from None
    return found


def map_file(path: Path) -> memoryview:
    """A file's bytes, read-only and unread until they are used."""
    try:
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b"")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse a path that cannot or must not be written. A folder among `inputs` stands for the files in it."""
    target = user_path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder; give a file name to write to.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist. Create it first.")
    places = (target, *target.resolve().parents, *target.parent.resolve().parents, target.parent)
    guarded = {_identity(place) for place in places} - {None} if target.is_file() else ()
    if guarded and any(_identity(source) in guarded for source in inputs):
        raise InputError(f"{target} is one of the inputs; choose another name for the output.")
    return target


def _identity(path: PathLike) -> tuple[int, int] | None:
    """The same for all the names of one file."""
    try:
        status = user_path(path).stat()
    except (InputError, OSError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def writing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once the block has finished without error."""
    target = check_output(path, inputs)
    # A device or pipe, such as /dev/stdout, must be written to and not replaced.
    in_place = target.exists() and not target.is_file()
    final = target if in_place else target.resolve()
    partial = target if in_place else final.with_name(f".{final.name[:100]}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if final.is_file():
                with suppress(OSError):  # some file systems have no permissions
                    shutil.copymode(final, partial)  # a private file stays private
            yield file
        if not in_place:
            partial.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Free some space or choose another path.") from error
    finally:
        if not in_place:
            with suppress(OSError):
                partial.unlink()
