"""What a reader needs in order to repeat a result, without what would tell where the writer keeps their files."""

import hashlib
import platform
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from modeldbg import __version__
from modeldbg.graph import Model
from modeldbg.views.subject import Subject


def provenance(subject: Subject, command: str) -> list[tuple[str, str]]:
    """Labelled lines."""
    lines = [("Command", command)] if command else []
    lines += [(label, name) for label, name in zip(("Reference", "Suspect"), subject.names, strict=True) if name]
    lines += [("Model", f"{model.name}, {_fingerprint(model)}") for model in subject.models]
    versions = f"modeldbg {__version__}, Python {platform.python_version()}, NumPy {np.__version__}"
    return [*lines, ("Versions", f"{versions}, {platform.system()} {platform.machine()}")]


def _fingerprint(model: Model) -> str:
    """Of the file or, for a folder, of its files end to end in the order of their names."""
    digest = hashlib.sha256()
    try:
        for file in sorted(filter(Path.is_file, model.path.rglob("*"))) if model.path.is_dir() else [model.path]:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
    except OSError:
        return "whose file could no longer be read for a hash"
    return f"SHA-256 {digest.hexdigest()}"


def without_folders(data: Any, files: Iterable[Path]) -> Any:
    """JSON-like `data` with each path into this machine's folders cut to its last name.

    Only folders that are known to be real are looked for, since ONNX names such as "/encoder/Add" look like paths.
    """
    known = {Path.home(), Path.cwd(), Path(tempfile.gettempdir()), Path(sys.prefix), Path(__file__).parents[1]}
    known |= {place.parent for file in files for place in (file.absolute(), file.resolve())}
    folders = sorted((str(folder) for folder in known if folder != folder.parent), key=len, reverse=True)
    path = re.compile(rf"(?<![\w/])(?:{'|'.join(map(re.escape, folders))})[/\\](?:[^\s/\\'\"]+[/\\])*")

    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return path.sub("", value)
        if isinstance(value, dict):
            # A tensor's key is the model's own text, and the page looks it up.
            return {name: item if name == "tensor" else clean(item) for name, item in value.items()}
        return [clean(item) for item in value] if isinstance(value, list | tuple) else value

    return clean(data)
