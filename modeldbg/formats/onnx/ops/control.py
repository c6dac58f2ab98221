"""Branches, loops and calls. Each yields its subgraph to the run loop, so that the debugger can step into it."""

from collections.abc import Sequence

import numpy as np

from modeldbg.errors import InputError, Unsupported
from modeldbg.formats.binding import Control, Enter, OpTable, Site
from modeldbg.formats.onnx.ops.shape import Ints
from modeldbg.formats.onnx.reader import FUNCTION
from modeldbg.graph import Array, Tensor, Value

op = OpTable()


def call_function(site: Site, *inputs: Value) -> Control:
    given = [value for value, tensor in zip(inputs, site.inputs, strict=True) if tensor is not None]
    return tuple((yield Enter(FUNCTION, given)))


@op("If")
def branch(site: Site, condition: Array) -> Control:
    return tuple((yield Enter("then_branch" if condition.item() else "else_branch", [])))


@op("Loop")
def loop(site: Site, trips: Array | None = None, condition: Array | None = None, *initial: Value) -> Control:
    """Without a first condition, the one that the body gives is ignored."""
    going, carried = np.array(True) if condition is None else condition, list(initial)
    rounds: list[list[Value]] = []
    while (trips is None or len(rounds) < trips.item()) and (condition is None or going.item()):
        going, *results = yield Enter("body", [np.array(len(rounds), np.int64), going, *carried], len(rounds))
        carried = results[: len(initial)]
        rounds.append(results[len(initial) :])
    return (*carried, *_stacked(site, rounds, 1 + len(initial)))


@op("Scan", since=9)
def scan(
    site: Site,
    *inputs: Array,
    num_scan_inputs: int,
    scan_input_axes: Ints | None = None,
    scan_input_directions: Ints | None = None,
    scan_output_axes: Ints | None = None,
    scan_output_directions: Ints | None = None,
) -> Control:
    states = len(inputs) - num_scan_inputs
    carried, zeros = list(inputs[:states]), [0] * (len(inputs) + len(site.outputs))
    scanned = zip(inputs[states:], scan_input_axes or zeros, scan_input_directions or zeros, strict=False)
    sequences = [np.moveaxis(x, axis, 0)[:: -1 if backwards else 1] for x, axis, backwards in scanned]
    if len({len(sequence) for sequence in sequences}) > 1:
        raise InputError(f"its scanned inputs differ in length: {[len(sequence) for sequence in sequences]}")
    rounds: list[list[Value]] = []
    for step in range(len(sequences[0])):
        results = yield Enter("body", [*carried, *(sequence[step, ...] for sequence in sequences)], step)
        carried = results[:states]
        rounds.append(results[states:])
    made = zip(_stacked(site, rounds, states), scan_output_axes or zeros, scan_output_directions or zeros, strict=False)
    return (*carried, *(np.moveaxis(y[:: -1 if backwards else 1], 0, axis) for y, axis, backwards in made))


@op("Scan", since=8)
def scan_batches(
    site: Site, lengths: Array | None, *inputs: Array, num_scan_inputs: int, directions: Ints | None = None
) -> Control:
    """In opset 8 every tensor has a batch axis first, and each entry of the batch is scanned on its own."""
    if lengths is not None and (lengths != inputs[-1].shape[1]).any():
        raise Unsupported("sequences of different lengths are not implemented for opset 8")
    batch = []
    for entry in range(len(inputs[0])):
        rows = (x[entry, ...] for x in inputs)
        batch.append((yield from scan(site, *rows, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)))
    return tuple(np.stack(values) for values in zip(*batch, strict=True))


@op("SequenceMap")
def sequence_map(site: Site, *inputs: Value) -> Control:
    rounds = []
    for step in range(len(inputs[0])):
        rounds.append((yield Enter("body", [x[step] if isinstance(x, list) else x for x in inputs], step)))
    return tuple([results[place] for results in rounds] for place in range(len(site.outputs)))


def _stacked(site: Site, rounds: Sequence[Sequence[Array]], first: int) -> list[Array]:
    """The body's outputs from `first` on, each joined over the rounds."""
    if rounds:
        return [np.stack(values) for values in zip(*rounds, strict=True)]
    body = site.model.graphs[site.node.subgraphs["body"]]
    return [_no_rounds(body.tensors[key]) for key in body.outputs[first:]]


def _no_rounds(tensor: Tensor) -> Array:
    sizes = [size if isinstance(size, int) else 0 for size in tensor.shape or ()]
    return np.empty([0, *sizes], tensor.dtype or np.float32)
