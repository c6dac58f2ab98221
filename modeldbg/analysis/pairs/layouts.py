"""The ways in which two arrays of different shapes can hold the same tensor."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, permutations
from operator import mul

import numpy as np

from modeldbg.graph import Array
from modeldbg.text import shape_text

Shape = tuple[int, ...]
Batch = tuple[int, int]  # how many copies of one item the first and the second model run on

SAMPLE = 256  # elements that stand for a tensor while matching
_MOST_AXES = 5  # of more than one element, that are tried in every order


@dataclass(frozen=True, eq=False)
class Layout:
    """One item of the first model's array is one of the second's, reshaped to `split` and transposed by `order`."""

    shape: Shape
    other_shape: Shape
    split: Shape
    order: Shape
    batch: Batch = (1, 1)

    def to_first(self, array: Array) -> Array:
        return _repeat(_item(array, self.batch[1]).reshape(self.split).transpose(self.order), self.batch[0], self.shape)

    def to_second(self, array: Array) -> Array:
        item = _item(array, self.batch[0]).reshape([self.split[axis] for axis in self.order])
        return _repeat(item.transpose(np.argsort(self.order)), self.batch[1], self.other_shape)

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """Flat indices of the same sample of elements in the first array and in the second."""
        here = there = _sample(math.prod(self.split))
        if self.permutes:
            moved = np.unravel_index(here, [self.split[axis] for axis in self.order])
            there = np.ravel_multi_index(tuple(moved[axis] for axis in np.argsort(self.order)), self.split)
        return here, there

    @property
    def permutes(self) -> bool:
        return self.order != tuple(range(len(self.order)))

    @property
    def usual(self) -> bool:
        """Whether a converter would choose it: it keeps the order, or moves the channel to the other end."""
        return not self.permutes or bool(self._channel_move)

    @property
    def odd(self) -> bool:
        """Whether it shuffles a picture's axes as no converter means to, such as by exchanging height and width."""
        return not self.usual and len(self.shape) == len(self.other_shape) > 3

    def keeps_channel(self, axis: int | None, other_axis: int | None) -> bool:
        """Whether it puts the second model's channel axis where the first model has its own."""
        if axis is None or other_axis is None or axis == other_axis:
            return not self.permutes
        return self._channel_move.startswith("NC") == (other_axis == 1) and bool(self._channel_move)

    @cached_property
    def _channel_move(self) -> str:
        rank = len(self.shape)
        if rank != len(self.other_shape) or not 3 <= rank <= 5:
            return ""
        shapes = [
            _item_shape(shape, copies) for shape, copies in zip((self.shape, self.other_shape), self.batch, strict=True)
        ]
        kept = [axis for axis, size in enumerate(shapes[1]) if size != 1]
        space = "DHW"[5 - rank :]
        names = f"NC{space} to N{space}C", f"N{space}C to NC{space}"
        for name, axes in zip(names, channel_moves(rank), strict=True):
            order = tuple(kept.index(axis) for axis in axes if axis in kept)
            if order == self.order and tuple(shapes[1][axis] for axis in axes) == shapes[0]:
                return name
        return ""

    def __str__(self) -> str:
        """What turns the second model's array into the first's; empty if nothing has to."""
        steps = [f"batch of {self.batch[1]} to {self.batch[0]}"] if self.batch != (1, 1) else []
        if self.permutes or _item_shape(self.shape, self.batch[0]) != _item_shape(self.other_shape, self.batch[1]):
            verb = "transposed" if self.permutes else "reshaped"
            steps.append(self._channel_move or f"{shape_text(self.other_shape)} {verb} to {shape_text(self.shape)}")
        return ", ".join(steps)


def channel_moves(rank: int) -> tuple[Shape, Shape]:
    """The transposes that move the channel from the front to the back, and from the back to the front."""
    return (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))


@lru_cache(maxsize=4096)
def layouts(shape: Shape, other_shape: Shape, batch: Batch = (1, 1)) -> tuple[Layout, ...]:
    """Every way to align arrays of these shapes, the likeliest first. There is none if their sizes differ."""
    if math.prod(shape) == math.prod(other_shape):
        batch = (1, 1)
    elif any(copies > 1 and (not s or s[0] % copies) for s, copies in zip((shape, other_shape), batch, strict=True)):
        return ()
    mine, theirs = (
        tuple(size for size in _item_shape(s, copies) if size != 1)
        for s, copies in zip((shape, other_shape), batch, strict=True)
    )
    if math.prod(mine) != math.prod(theirs):
        return ()
    if len(theirs) >= len(mine):
        found = [Layout(shape, other_shape, theirs, order, batch) for order in _orders(theirs, mine)]
    else:
        moves = [(tuple(mine[axis] for axis in order), np.argsort(order).tolist()) for order in _orders(mine, theirs)]
        found = [Layout(shape, other_shape, split, tuple(back), batch) for split, back in moves]
    found.sort(key=lambda layout: not layout.usual)
    if all(layout.permutes for layout in found):
        found.append(Layout(shape, other_shape, theirs, tuple(range(len(theirs))), batch))
    return tuple(found)


def _orders(fine: Shape, coarse: Shape) -> list[Shape]:
    """The orders of `fine`'s axes in which merging neighbours gives `coarse`."""
    axes = tuple(range(len(fine)))
    tried = permutations(axes) if len(fine) <= _MOST_AXES else (axes, *channel_moves(len(fine)))
    cuts = set(accumulate(coarse, mul))
    return [order for order in tried if cuts <= set(accumulate((fine[axis] for axis in order), mul))]


@lru_cache(maxsize=1024)
def _sample(size: int) -> Array:
    return np.arange(size) if size <= SAMPLE else np.sort(np.random.default_rng(0).integers(0, size, SAMPLE))


def _item_shape(shape: Shape, copies: int) -> Shape:
    return shape if copies == 1 else (shape[0] // copies, *shape[1:])


def _item(array: Array, copies: int) -> Array:
    return array if copies == 1 else array[: len(array) // copies]


def _repeat(item: Array, copies: int, shape: Shape) -> Array:
    return (item if copies == 1 else np.broadcast_to(item, (copies, *item.shape))).reshape(shape)
