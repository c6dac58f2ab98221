"""Hypotheses about plain mistakes with a node's operands, weights and memory layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import permutations

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis, with_input, with_output
from modeldbg.formats.binding import Site
from modeldbg.graph import Array, Value
from modeldbg.interpreter import Variant

Rearrange = Callable[[Array], Array]


def operands(case: Case) -> Iterator[Hypothesis]:
    inputs, node = case.inputs, case.node
    arrays = [place for place, value in enumerate(inputs) if isinstance(value, np.ndarray)]
    if len(arrays) > 1 and node.family != "conv":
        for first, second in ((0, 1), (1, 2)):
            if second in arrays and first in arrays and inputs[first].dtype == inputs[second].dtype:
                order = [*range(first), second, first, *range(second + 1, len(inputs))]
                description = f"exchanges its operands {first} and {second}"
                yield Hypothesis("operands.exchanged", description, _reordered(case, order))
        if len(arrays) > 2 and node.family == "movement":
            order = list(reversed(range(len(inputs))))
            yield Hypothesis("operands.exchanged", "takes its operands in reverse order", _reordered(case, order))
    for place in arrays[1:8]:
        name = case.graph.tensors[node.inputs[place] or ""].name
        role = "zero point" if "zero_point" in name else f"input {place}"
        yield Hypothesis("input.dropped", f"ignores its {role}", with_input(place, lambda _: None))
        if node.family != "movement":
            yield Hypothesis("input.dropped", f"reads its {role} as zeros", with_input(place, np.zeros_like), rare=True)
    result = case.outputs[0] if len(case.outputs) == 1 else None
    if isinstance(result, np.ndarray):
        for place in arrays[:2]:
            if inputs[place].size == result.size and inputs[place].dtype == result.dtype:
                skip = Variant(op=partial(_pass_on, place, result.shape))
                what = "drops the activation" if node.family == "activation" else "does nothing"
                cause = "activation.dropped" if node.family == "activation" else "node.skipped"
                yield Hypothesis(cause, f"{what}: its output is a copy of its input {place}", skip)
        if arrays[:1] == [0] and inputs[0].shape == result.shape and inputs[0].dtype == result.dtype:
            yield Hypothesis("node.twice", "is applied twice", Variant(op=partial(_twice, case)), rare=True)


def _pass_on(place: int, shape: tuple[int, ...], _: object, *inputs: Value) -> Value:
    return inputs[place].reshape(shape)


def _twice(case: Case, site: Site, first: Value, *rest: Value) -> Value:
    op = case.plan.step(case.graph, case.node).op
    assert op
    once = op(site, first, *rest)
    return op(site, once[0] if isinstance(once, tuple) else once, *rest)


def _reordered(case: Case, order: list[int]) -> Variant:
    """The operands in another order, each keeping its own quantisation."""
    step = case.plan.step(case.graph, case.node)
    declared = tuple(step.inputs[place] for place in order)
    op = step.op
    assert op
    return Variant(op=lambda site, *inputs: op(replace(site, inputs=declared), *(inputs[place] for place in order)))


def weights(case: Case) -> Iterator[Hypothesis]:
    """Weights that are stored in one order and read in another."""
    key = case.node.inputs[1] if len(case.node.inputs) > 1 else None
    if case.node.family not in ("conv", "matmul") or key is None or not case.plan.is_constant(case.graph, key):
        return
    shape = case.inputs[1].shape
    seen = {tuple(axis for axis, size in enumerate(shape) if size > 1)}
    for order in permutations(range(len(shape))) if len(shape) <= 4 else ():
        if (moved := tuple(axis for axis in order if shape[axis] > 1)) not in seen:
            seen.add(moved)
            description = (
                "transposes its weights" if len(moved) == 2 else f"reads its weights in axis order {list(order)}"
            )
            for change in (partial(_written_as, order), partial(_read_as, order)):
                yield Hypothesis("weights.permuted", description, with_input(1, change), rare=len(shape) > 2)


def _written_as(order: tuple[int, ...], x: Array) -> Array:
    """`x` laid out in memory with its axes in `order`, then read with its own shape."""
    return x.transpose(order).reshape(x.shape)


def _read_as(order: tuple[int, ...], x: Array) -> Array:
    """The inverse: the memory of `x`, taken to have its axes in `order`."""
    return x.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order))


def _packed(axis: int, width: int, x: Array) -> Array:
    blocks = np.moveaxis(x, axis, 1).reshape(len(x), -1, width, x.size // len(x) // x.shape[axis])
    return blocks.swapaxes(2, 3).reshape(x.shape)


def mixups(shape: tuple[int, ...]) -> Iterator[tuple[str, Rearrange]]:
    """The usual ways in which memory of one layout is taken for another."""
    rank = len(shape)
    if sum(size > 1 for size in shape) < 2:
        return
    if rank >= 3:
        yield (
            "NHWC and NCHW mixed up (a reshape in place of a transpose)",
            partial(_written_as, (0, rank - 1, *range(1, rank - 1))),
        )
        yield (
            "NCHW and NHWC mixed up (a reshape in place of a transpose)",
            partial(_written_as, (0, *range(2, rank), 1)),
        )
        yield "NHWC data read as NCHW", partial(_read_as, (0, rank - 1, *range(1, rank - 1)))
        yield "NCHW data read as NHWC", partial(_read_as, (0, *range(2, rank), 1))
    for axis in range(rank - 1):
        if min(shape[axis : axis + 2]) > 1:
            order = (*range(axis), axis + 1, axis, *range(axis + 2, rank))
            yield f"axes {axis} and {axis + 1} exchanged", partial(_written_as, order)
    yield "column-major (Fortran) order", partial(_written_as, tuple(reversed(range(rank))))
    for axis in (1, 3) if rank == 4 else ():
        for width in (width for width in (4, 8, 16) if shape[axis] % width == 0 and shape[axis] > width):
            yield f"axis {axis} packed in blocks of {width}", partial(_packed, axis, width)


def layouts(case: Case) -> Iterator[Hypothesis]:
    for end, values in (("output", case.outputs), ("input", case.inputs)):
        if values and isinstance(values[0], np.ndarray):
            yield from _mixed_up(end, values[0].shape)


@lru_cache(1024)
def _mixed_up(end: str, shape: tuple[int, ...]) -> list[Hypothesis]:
    """Shared by the nodes of one shape."""
    advice = "Check the layout that each side of this node expects."
    verb, changing = ("writes", with_output) if end == "output" else ("reads", partial(with_input, 0))
    return [
        Hypothesis(f"layout.{end}", f"{verb} its {end} with {how}", changing(change), advice, rare=True)
        for how, change in mixups(shape)
    ]
