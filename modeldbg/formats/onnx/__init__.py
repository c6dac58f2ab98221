"""ONNX: opset 7 to the newest, each op by its own opset's meaning."""

from modeldbg.formats.onnx.dispatch import bind, choices, other_versions
from modeldbg.formats.onnx.reader import read
from modeldbg.formats.onnx.writer import cut, expose

SUFFIX = ".onnx"

__all__ = ["SUFFIX", "bind", "choices", "cut", "expose", "other_versions", "read"]
