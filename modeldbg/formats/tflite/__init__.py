"""TFLite (LiteRT) flatbuffers. The names here are those of `formats.base.Format`, and `write`."""

from collections.abc import Mapping, Sequence
from typing import Any

from modeldbg.formats.binding import Op
from modeldbg.formats.tflite.exposing import expose
from modeldbg.formats.tflite.reader import read
from modeldbg.formats.tflite.writer import cut, write
from modeldbg.graph import Model, Node

__all__ = ["SUFFIX", "bind", "choices", "cut", "expose", "other_versions", "read", "write"]

SUFFIX = ".tflite"


def bind(model: Model, node: Node) -> Op | None:
    from modeldbg.formats.tflite.ops import bind

    return bind(node)


def choices(node: Node) -> Mapping[str, tuple[Any, ...]]:
    from modeldbg.formats.tflite.ops import table_for

    return table_for(node).choices(node)


def other_versions(node: Node) -> Sequence[int]:
    """None: a later version of a TFLite op only adds types and options."""
    return ()
