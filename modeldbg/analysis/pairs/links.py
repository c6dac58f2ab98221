"""Which tensor of the second model holds which tensor of the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from modeldbg.analysis.pairs.layouts import Batch, Layout
from modeldbg.analysis.pairs.side import Side, store
from modeldbg.analysis.results import Pair
from modeldbg.graph import Array, Tensor, Value

Evidence = Literal["value", "structure", "pinned", "name", "shape", "position"]


@dataclass(frozen=True, eq=False)
class Link:
    """A tensor and its counterpart. `dtypes` are those of their values, which a file need not declare."""

    tensor: Tensor
    other: Tensor
    layout: Layout
    dtypes: tuple[np.dtype[Any], np.dtype[Any]]
    evidence: Evidence = "value"

    @classmethod
    def between(cls, first: Side, key: str, second: Side, other_key: str, layout: Layout, evidence: Evidence) -> "Link":
        dtypes = first.dtypes[key], second.dtypes[other_key]
        return cls(first.graph.tensors[key], second.graph.tensors[other_key], layout, dtypes, evidence)

    @property
    def key(self) -> str:
        return self.tensor.key

    @property
    def other_key(self) -> str:
        return self.other.key

    @cached_property
    def same_type(self) -> bool:
        """Whether stored values mean the same on both sides."""
        mine, theirs = self.tensor.quantisation, self.other.quantisation
        if mine is None or theirs is None:
            return mine is theirs and self.dtypes[0] == self.dtypes[1]
        same = np.array_equal(mine.scale, theirs.scale) and np.array_equal(mine.zero_point, theirs.zero_point)
        return same and mine.per_tensor and self.dtypes[0] == self.dtypes[1]

    def to_first(self, value: Array) -> Array:
        """The second model's value, as the first would hold it."""
        if self.same_type:
            return self.layout.to_first(value)
        return store(self.layout.to_first(self.other.real(value)), self.tensor, self.dtypes[0])

    def to_second(self, value: Array) -> Array:
        if self.same_type:
            return self.layout.to_second(value)
        return store(self.layout.to_second(self.tensor.real(value)), self.other, self.dtypes[1])

    @cached_property
    def pair(self) -> Pair:
        types = ""
        if not self.same_type:
            held = zip((self.tensor, self.other), self.dtypes, strict=True)
            mine, theirs = (f"{'quantised ' if tensor.quantisation else ''}{dtype.name}" for tensor, dtype in held)
            types = "requantised" if mine == theirs else f"{theirs} to {mine}"
        return Pair(self.key, self.other_key, ", ".join(filter(None, (str(self.layout), types))))


@dataclass(frozen=True, eq=False)
class Feed:
    """How one input for the first model becomes the same input for both."""

    links: Sequence[Link]
    spare: Mapping[str, Value] = field(default_factory=dict, repr=False)  # inputs that only the second model has

    @property
    def batch(self) -> Batch:
        return next((link.layout.batch for link in self.links if link.layout.batch != (1, 1)), (1, 1))

    def for_second(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {**self.spare, **{link.other_key: link.to_second(values[link.key]) for link in self.links}}

    def for_first(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """`values`, less whatever the second model's inputs cannot hold."""
        lossy = (link for link in self.links if not link.same_type or link.layout.batch != (1, 1))
        return {**values, **{link.key: link.to_first(link.to_second(values[link.key])) for link in lossy}}


@dataclass(frozen=True, eq=False)
class Matching:
    """Made once for two models, and good for any input of the same shapes."""

    feed: Feed
    inner: Sequence[Link] = field(repr=False)  # in the second model's order; a tensor of the first may have several
    outputs: Sequence[Link]

    @cached_property
    def links(self) -> list[Link]:
        return [*self.feed.links, *self.inner, *self.outputs]

    def fits(self, first: Side, second: Side) -> bool:
        """Whether every linked tensor has, in these runs, the shape that it had when it was matched."""
        return all(
            first.shapes.get(link.key) == link.layout.shape
            and second.shapes.get(link.other_key) == link.layout.other_shape
            for link in self.links
        )
