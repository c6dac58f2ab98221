"""Writing outputs: whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from modeldbg.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse a path that cannot or must not be written, before any work is spent on it."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder; give a file name to write to.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist. Create it first.")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{target} is one of the inputs; choose another name for the output.")
    return target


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
            yield file
        if not in_place:
            partial.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Free some space or choose another path.") from error
    finally:
        if not in_place:
            partial.unlink(missing_ok=True)
