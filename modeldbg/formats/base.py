"""What each format's subpackage provides, as module-level names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from modeldbg.formats.binding import Op
from modeldbg.graph import Graph, Model, Node, Value


class Format(Protocol):
    SUFFIX: str

    def read(self, path: Path) -> Model:
        """Open a file, leaving weights unread. Opens what runtimes refuse, as long as the graph makes sense."""

    def bind(self, model: Model, node: Node) -> Op | None:
        """Our implementation of a node, or None if there is none. It may raise `Unsupported`, now or when called."""

    def choices(self, node: Node) -> Mapping[str, tuple[Any, ...]]:
        """For each attribute of the node's op, its default and its other listed values."""

    def other_versions(self, node: Node) -> Sequence[int]:
        """Values of `Node.version` under which the op means something else."""

    def expose(self, model: Model, keys: Sequence[str]) -> Sequence[bytes | memoryview]:
        """The pieces of a copy of the file whose entry graph also outputs `keys`, after its own outputs.

        External weights stay where they are, relative to the original's folder.
        """

    def cut(
        self, model: Model, graph: Graph, nodes: Sequence[Node], outputs: Sequence[str], examples: Mapping[str, Value]
    ) -> bytes:
        """A self-contained model of `nodes` alone, with the subgraphs that they call.

        It is written from the `Node` and `Tensor` records, so edited copies of those are honoured. Tensors are named
        by key. Its inputs are the tensors that the nodes read and neither make nor find constant, in order of first
        use; `examples` fixes the type and shape of any tensor that it has.
        """
