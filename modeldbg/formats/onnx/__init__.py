"""ONNX: opset 7 to the newest, each op by its own opset's meaning."""

from modeldbg.formats.onnx.dispatch import bind, choices, other_versions
from modeldbg.formats.onnx.reader import read
from modeldbg.formats.onnx.writer import cut, expose

DEFAULT_RUNTIME = "onnxruntime"
SUFFIX = ".onnx"

__all__ = ["DEFAULT_RUNTIME", "SUFFIX", "bind", "choices", "cut", "expose", "other_versions", "read"]
