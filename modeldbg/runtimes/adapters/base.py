"""What a runtime must provide."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from modeldbg.graph import Model


@dataclass(frozen=True)
class Port:
    """An input or output of the file."""

    name: str
    index: int  # its tensor's
    dtype: str | None
    argument: str | None = None  # its name in the signature


@dataclass(frozen=True)
class Spec:
    """A model file to load. Exposed tensors are already among its outputs."""

    path: str
    format: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    options: Mapping[str, Any]
    folder: str  # where the original file is
    external: Mapping[str, str] = field(default_factory=dict)  # each weights file as the model names it -> its path
    graph: int = 0
    signature: str | None = None
    timed: bool = False  # set it up as an app would, even if that takes cores and memory from our own process


class CannotFeed(ValueError):
    """The runtime's Python binding has no way to pass an input, which says nothing of the runtime itself."""


class Adapter:
    """A model loaded on a runtime. Only `version`, `__init__` and `run` must be written."""

    TITLE: ClassVar[str] = ""
    FORMATS: ClassVar[tuple[str, ...]] = ("tflite", "onnx", "nnef")
    INSTALL: ClassVar[str] = ""  # the command that installs it
    OPTIONS: ClassVar[tuple[str, ...] | None] = None  # the options that it takes, or None for any
    CHOICES: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # for the options that take one of a few values
    FINDS_WEIGHTS: ClassVar[bool] = False  # whether it reads `Spec.external`; if not, those files go beside the model

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @classmethod
    def version(cls) -> str:
        """Import the runtime, raising ImportError if it is missing."""
        return ""

    def prepare(self, inputs: list[Any]) -> None:
        """Do the loading that depends on the inputs' shapes. It comes before each run."""

    def run(self, inputs: list[Any]) -> list[Any]:
        """The outputs, in the file's order. They need to stay valid only until the next call."""
        raise NotImplementedError

    @classmethod
    def kernel_times(cls, spec: Spec, inputs: list[Any], repeats: int) -> list[tuple[str, str, float]]:
        """From the runtime's own profiler: the name, op and seconds of each kernel that it runs, if it has one."""
        return []

    @classmethod
    def optimiser_passes(cls) -> list[str]:
        """The names that the option `disabled_optimizers` takes."""
        return []

    @classmethod
    def hidden(cls, model: Model, options: Mapping[str, Any]) -> set[str]:
        """Tensors that come back as garbage, or crash the runtime, when exposed. Called in modeldbg's own process."""
        return set()

    @classmethod
    def script(cls, file_name: str, options: Mapping[str, Any]) -> str:
        """Python that runs the file on the dict `inputs` and makes the dict `outputs`. It may use os, sys and np."""
        return ""


def derived_from_constants(model: Model) -> set[str]:
    """The node outputs that depend on no input, such as unpacked weights."""
    found: set[str] = set()
    tensors = model.graph.tensors
    for node in model.graph.order:
        fixed = all(key in found or (tensors[key].constant and not tensors[key].variable) for key in node.reads)
        if fixed and node.family not in ("random", "state", "control"):
            found.update(node.writes)
    return found
