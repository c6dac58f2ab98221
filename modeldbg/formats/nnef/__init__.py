"""Khronos's NNEF, as a folder, a graph.nnef file or a tar archive."""

from modeldbg.formats.nnef.ops import OPS, bind
from modeldbg.formats.nnef.reader import read
from modeldbg.formats.nnef.writer import cut, expose

SUFFIX = ".nnef.tar"
choices = OPS.choices
other_versions = OPS.other_versions

__all__ = ["SUFFIX", "bind", "choices", "cut", "expose", "other_versions", "read"]
