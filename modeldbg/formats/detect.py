"""Telling a model's format by its content, and saying what a file is when it is not a model that we read."""

import mmap
import re
from pathlib import Path

from modeldbg.errors import InputError

_AGAIN = "Download or copy it again."
_FROM_TENSORFLOW = "Convert it with tf.lite.TFLiteConverter or tf2onnx, and give the result."
_FROM_PYTORCH = "Export the model with torch.onnx.export, and give the result."
_WEIGHTS = "It holds no graph: give the .onnx or .tflite export of the model."
_DATA = "Give the model first, and this file as --input or as the suspect."
_SAVED_MODEL = f"a TensorFlow SavedModel. {_FROM_TENSORFLOW}"

# Patterns for the start of a file, and what such a file is.
_FAILED_DOWNLOADS = {
    rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)": (
        "a Git LFS pointer, not the file itself. Run `git lfs pull`, or download the raw file."
    ),
    rb"(\.\./)*\.git/annex/|/annex/objects/": "a git-annex pointer, not the file itself. Run `git annex get` on it.",
    rb"(?i)(\xef\xbb\xbf)?\s*(?><!--.*?-->\s*)*<(!doctype html|html|head|body)\b": (
        "a saved web page. Download the file itself, from the page's raw or download link."
    ),
}
_OTHER_FILES = {
    **_FAILED_DOWNLOADS,
    rb"<\?xml.*<net\b": "an OpenVINO IR file. Give the ONNX or TFLite model that it was made from.",
    rb"....ORTM": "in ONNX Runtime's own .ort format. Give the .onnx file that it was made from.",
    rb"....ET\d\d": f"an ExecuTorch program. {_FROM_PYTORCH}",
    rb"LITERTLM": "a LiteRT-LM bundle. Extract the .tflite model inside it, and give that.",
    rb"GGUF": f"a GGUF file. {_WEIGHTS}",
    rb'....\0\0\0\0\{\s*"': f"a safetensors file. {_WEIGHTS}",
    rb"\x89HDF": f"a Keras or other HDF5 file. {_FROM_TENSORFLOW}",
    rb"\x80[\x02-\x05]": f"a Python pickle, such as a PyTorch checkpoint, which is never opened. {_FROM_PYTORCH}",
    rb"\x93NUMPY": f"a NumPy array. {_DATA}",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP": f"an image. {_DATA}",
    rb"\x4e\xef\x01": "one NNEF tensor. Give the folder that holds it and graph.nnef.",
    rb'node \{\s*name: "': f"a frozen TensorFlow graph, as text. {_FROM_TENSORFLOW}",
    rb'\s*\{.*"(modelTopology|weightsManifest|graph-model|layers-model)"': (
        "a TensorFlow.js model. Convert its source model to TFLite or ONNX, and give the result."
    ),
    rb"\0{64}": f"filled with zeros at its start, as an interrupted download leaves it. {_AGAIN}",
}
# Patterns for the name of a member of a zip file.
_ZIP_FILES = {
    r".*\b(data\.pkl|archive_format)": f"a PyTorch checkpoint or program, which is never opened. {_FROM_PYTORCH}",
    r"model\.weights\.(h5|npz)": f"a Keras model. {_FROM_TENSORFLOW}",
    r".*\.npy": f"a NumPy archive. {_DATA}",
}
_NNEF_TEXT = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*version\s+\d+\.\d+"
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_ONNX_GRAPH = 7  # the number of ModelProto's `graph` field


def detect(path: Path) -> str:
    """The format's name, or an error that says what the file is instead."""
    try:
        return _folder_format(path) if path.is_dir() else _file_format(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def failed_download(head: bytes) -> str | None:
    """What a file that starts with `head` is, if it only stands in for the one that was wanted."""
    return _recognised(head, _FAILED_DOWNLOADS)


def _recognised(head: bytes, kinds: dict[bytes, str]) -> str | None:
    return next((what for pattern, what in kinds.items() if re.match(pattern, head, re.DOTALL)), None)


def _folder_format(path: Path) -> str:
    if (path / "graph.nnef").is_file():
        return "nnef"
    if any(path.glob("saved_model.pb*")):
        raise InputError(f"{path} is {_SAVED_MODEL}")
    models = sorted(file.name for file in path.iterdir() if file.suffix.lower() in (".onnx", ".tflite"))
    fix = f"a model in it, such as {path / models[0]}" if models else "a TFLite or ONNX file, or an NNEF folder"
    raise InputError(f"{path} is a folder with no graph.nnef. Give {fix}.")


def _file_format(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or device. Save the model to a file, and give that.")
    with path.open("rb") as file:
        head = file.read(1 << 14)
        if not head:
            raise InputError(f"{path} is empty. {_AGAIN}")
        if head[4:8] == b"TFL3":
            return "tflite"
        if re.match(_NNEF_TEXT, head):
            return "nnef"
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            fields, whole = _protobuf_fields(data)
    if whole and (_ONNX_GRAPH, 2) in fields:
        return "onnx"
    what = _recognised(head, _OTHER_FILES)
    if what is None and (head.startswith(_COMPRESSED) or head[257:262] == b"ustar"):
        what = _archive_problem(path)
        if what is None:
            return "nnef"
    # MediaPipe pads the start of its bundles.
    if what is None and b"PK\x03\x04" in head[:8]:
        what = _describe_zip(path)
    raise InputError(f"{path} is {what or _describe_protobuf(fields, whole, head)}")


def _archive_problem(path: Path) -> str | None:
    """Only the first header is read: the NNEF reader looks for the graph."""
    import tarfile
    import zlib

    try:
        if tarfile.is_tarfile(path):
            return None
    except (EOFError, zlib.error):
        return f"a truncated or damaged archive. {_AGAIN}"
    return "compressed, but is not a whole NNEF archive. Unpack it and give the model inside, or download it again."


def _describe_zip(path: Path) -> str:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return f"a truncated or damaged zip archive. {_AGAIN}"
    for pattern, what in _ZIP_FILES.items():
        if any(re.fullmatch(pattern, name) for name in names):
            return what
    models = [name for name in names if re.search(r"(?i)\.(tflite|onnx|nnef|task)$|^TF_LITE_", name)]
    if models:
        return f"a zip archive or MediaPipe bundle. Unzip it, and give a model inside, such as {models[0]!r}."
    return "a zip archive with no TFLite, ONNX or NNEF model in it. Give the model file itself."


def _describe_protobuf(fields: list[tuple[int, int]], whole: bool, head: bytes) -> str:
    kinds = set(fields)
    if fields[:1] == [(1, 2)] and re.search(b"Placeholder|Const", head):
        return f"a frozen TensorFlow graph. {_FROM_TENSORFLOW}"
    if whole and kinds == {(1, 0), (2, 2)} and re.search(b"serve|StatefulPartitionedCall|Placeholder", head):
        return _SAVED_MODEL
    if whole and any(number >= 200 for number, _ in fields) and (2, 2) in kinds:
        return "a Core ML model. Convert its source model to TFLite or ONNX, and give the result."
    if whole and (2, 0) in kinds:
        return f"one ONNX tensor. {_DATA}"
    if fields[:1] == [(1, 0)] and kinds <= {(1, 0), (5, 0), *((number, 2) for number in range(2, 30))}:
        return f"an ONNX model that is truncated or damaged: its graph is not whole. {_AGAIN}"
    return "not a TFLite, ONNX or NNEF model. Check that it is the right file, and that it is not encrypted."


def _protobuf_fields(data: mmap.mmap) -> tuple[list[tuple[int, int]], bool]:
    """The number and wire type of each top-level field, and whether they fill the file. Their content is skipped.

    ONNX has no magic number, and this is all that tells it from other protocol buffers without importing onnx.
    """
    fields: list[tuple[int, int]] = []
    at = 0
    try:
        while at < len(data) and len(fields) < 100_000:
            tag, at = _varint(data, at)
            if tag < 8 or tag & 7 not in (0, 2):
                return fields, False
            fields.append((tag >> 3, tag & 7))
            value, at = _varint(data, at)
            at += value if tag & 7 else 0
    except IndexError:
        return fields, False
    return fields, at == len(data)


def _varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[start + place] & 0x7F) << 7 * place
        if data[start + place] < 0x80:
            return value, start + place + 1
    raise IndexError
