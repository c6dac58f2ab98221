"""Telling a model's format by its content."""

import tarfile
from pathlib import Path

from modeldbg.errors import InputError


def detect(path: Path) -> str:
    """The format's name, or an error that says what the file is instead."""
    if path.is_dir():
        if (path / "graph.nnef").is_file():
            return "nnef"
        raise InputError(f"{path} is a folder with no graph.nnef. Give a TFLite or ONNX file, or an NNEF folder.")
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if head[4:8] == b"TFL3":
        return "tflite"
    if head[:1] == b"\x08":
        return "onnx"
    if path.name == "graph.nnef" or tarfile.is_tarfile(path):
        return "nnef"
    raise InputError(f"{path} is not a TFLite, ONNX or NNEF model.")
