"""Finding a file that a model names, which must not lead outside the model's folder."""

import os
from pathlib import Path


def file_beside(model: Path, location: str) -> Path | None:
    """Where `location` really is, with links followed, or None if that is outside. `model` is the graph's file."""
    if "\0" in location or Path(location).anchor or ".." in Path(os.path.normpath(location)).parts:
        return None
    real, found = Path(os.path.realpath(model)), Path(os.path.realpath(model.parent / location))
    # A Hugging Face cache links every file of a snapshot into "blobs", or into subfolders of it.
    store = [folder for folder in real.parents[:2] if folder.name == "blobs" and model.is_symlink()]
    folders = [Path(os.path.realpath(model.parent)), real.parent, *store]
    return found if any(found.is_relative_to(folder) for folder in folders) else None


def is_present(path: Path) -> bool:
    """Whether it is a plain file. A model may give a name that the system refuses even to look for."""
    return os.path.isfile(path)  # noqa: PTH113
