"""Matching the two models' inputs and outputs."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.pairs.layouts import Batch, Layout, Shape, channel_moves, layouts
from modeldbg.analysis.pairs.links import Evidence, Feed, Link
from modeldbg.analysis.pairs.walk import Walk
from modeldbg.graph import Array, Dim, Model, Tensor, Value
from modeldbg.tensors import prepare_inputs


def names(model: Model, key: str) -> set[str]:
    """What an input or output is called, without what converters add to names or cannot spell."""
    found = [model.graph.tensors[key].name]
    if signature := model.signature:
        found += [name for name, at in (*signature.inputs.items(), *signature.outputs.items()) if at == key]
    return {re.sub(r"^serving_default_|:0$|[\W_]", "", name.lower()) for name in found} - {""}


def same_name(model: Model, key: str, other: Model, other_key: str) -> bool:
    return not names(model, key).isdisjoint(names(other, other_key))


def first_feed(model: Model, other: Model, values: Mapping[str, Value], pins: Mapping[str, str]) -> Feed:
    """The likeliest pairing of inputs: by pin, name, kind of number, shape and position, in that order."""
    ranked = []
    for place, key in enumerate(model.graph.inputs):
        for other_place, other_key in enumerate(other.graph.inputs):
            options = _input_links(model.graph.tensors[key], other.graph.tensors[other_key], values[key])
            if len(options) > 1:
                axes = channel_axes(model, model.graph).get(key), channel_axes(other, other.graph).get(other_key)
                options = [link for link in options if link.layout.keeps_channel(*axes)] or options
            for link in options[:1]:
                named = same_name(model, key, other, other_key)
                rank = pins.get(key) != other_key, not named, not _same_kind(link), link.layout.batch != (1, 1)
                evidence: Evidence = "pinned" if not rank[0] else "name" if named else "shape"
                ranked.append(
                    ((*rank, bool(str(link.layout)), abs(place - other_place)), replace(link, evidence=evidence))
                )
    links = _one_to_one([link for _, link in sorted(ranked, key=lambda entry: entry[0])])
    links.sort(key=lambda link: model.graph.inputs.index(link.key))
    if len(links) == len(other.graph.inputs):
        return Feed(links)
    return Feed(links, prepare_inputs(other, Feed(links).for_second(values)).values if links else {})


def other_feeds(feed: Feed, values: Mapping[str, Value]) -> Iterator[Feed]:
    """The feeds that differ from `feed` by one input's layout, or by exchanging two inputs."""

    def changed(new: Mapping[int, Link]) -> Feed:
        return replace(feed, links=[new.get(place, link) for place, link in enumerate(feed.links)])

    for place, link in enumerate(feed.links):
        for option in _input_links(link.tensor, link.other, values[link.key]):
            if option.layout is not link.layout:
                yield changed({place: replace(option, evidence=link.evidence)})
    free = [(place, link) for place, link in enumerate(feed.links) if link.evidence != "pinned"]
    for (i, one), (j, two) in combinations(free, 2):
        left, right = (_input_links(a.tensor, b.other, values[a.key]) for a, b in ((one, two), (two, one)))
        if left and right and left[0].layout.batch == one.layout.batch:
            yield changed({i: left[0], j: right[0]})


def _same_kind(link: Link) -> bool:
    mine, theirs = (
        dtype.kind in "iub" and not tensor.quantisation
        for tensor, dtype in zip((link.tensor, link.other), link.dtypes, strict=True)
    )
    return mine == theirs


def _input_links(tensor: Tensor, other: Tensor, value: Array) -> list[Link]:
    """Each usual way to feed `value` to the second model's input `other`."""
    if not hasattr(value, "shape"):
        return []
    dtype = value.dtype if other.dtype is None else other.dtype
    if (dtype.kind in "OSU") != (value.dtype.kind in "OSU"):
        return []
    found: list[Layout] = []
    for shape in _input_shapes(value.shape, other.shape):
        options = layouts(value.shape, shape, _batch(value.shape, shape))
        # A plain reshape comes last when the shapes themselves ask for a transpose, and is then no option.
        usual = [o for o in options if o.usual and (o.permutes or o is options[0])]
        found += usual or options[:1]
    return [Link(tensor, other, layout, (value.dtype, dtype)) for layout in found]


def _input_shapes(shape: Shape, declared: Sequence[Dim] | None) -> list[Shape]:
    """The shapes that an input declared like this could take for an array of `shape`."""
    if declared is None:
        return [shape]
    fixed = [size if isinstance(size, int) else None for size in declared]
    found = []
    if len(fixed) == len(shape):
        for axes in (range(len(shape)), *(channel_moves(len(shape)) if len(shape) >= 3 else ())):
            moved = [shape[axis] for axis in axes]
            if all(size in (None, have) for size, have in zip(fixed[1:], moved[1:], strict=True)):
                found.append(tuple(have if size is None else size for size, have in zip(fixed, moved, strict=True)))
        # Where every size is open, nothing suggests another layout.
        found = found if any(fixed[1:]) else found[:1]
    if not found:
        known = math.prod(size for size in fixed if size is not None)
        rest = [max(math.prod(shape) // max(known, 1), 1)]
        filled = [size if size is not None else rest.pop() if rest else 1 for size in reversed(fixed)]
        found = [tuple(reversed(filled))]
    return list(dict.fromkeys(found))


def _batch(shape: Shape, other_shape: Shape) -> Batch:
    return (shape[0], other_shape[0]) if len(shape) > 1 and len(other_shape) > 1 else (1, 1)


def match_outputs(walk: Walk, pins: Mapping[str, str]) -> list[Link]:
    """Pair outputs by pin, value, name, what they are computed from, and position, in that order."""
    first, second = walk.first, walk.second
    model, other = first.plan.model, second.plan.model
    places = {key: place for place, key in enumerate(first.graph.outputs) if key in first.shapes}
    ranked = []
    for other_place, other_key in enumerate(second.graph.outputs):
        if other_key not in second.shapes:
            continue
        near = {key for anchor in walk.anchors.get(other_key, ()) for key, _ in walk.search.after(anchor)}
        for key, layout, distance in _output_options(walk, other_key, list(places)):
            alike, named = distance <= walk.search.tolerance, same_name(model, key, other, other_key)
            pinned = pins.get(key) == other_key
            evidence: Evidence = "pinned" if pinned else "value" if alike else "name" if named else "position"
            # Noise can make two similar outputs each a little closer to the other's counterpart.
            closeness = round(math.log10(max(distance, 1e-4))) if alike else 1
            rank = not pinned, closeness, not named, key not in near, min(distance, 1), abs(places[key] - other_place)
            ranked.append((rank, Link.between(first, key, second, other_key, layout, evidence)))
    links = _one_to_one([link for _, link in sorted(ranked, key=lambda entry: entry[0])])
    return sorted(links, key=lambda link: places[link.key])


def _output_options(walk: Walk, other_key: str, keys: Sequence[str]) -> Iterator[tuple[str, Layout, float]]:
    """Each output of the right size, in its best layout. Between equal shapes, an unusual layout is a fault."""
    first, second = walk.first, walk.second
    value = (walk.outputs if other_key in walk.outputs else second.values)[other_key]
    for key in keys:
        options = layouts(first.shapes[key], value.shape, walk.feed.batch)
        if not options or (value.dtype.kind in "OSU") != (first.dtypes[key].kind in "OSU"):
            continue
        distances = dict.fromkeys(options, math.inf)
        if value.size and value.dtype.kind not in "OSU":
            guesses = walk.search.guesses(value, second.graph.tensors[other_key], [key])
            distances.update((guess.layout, guess.distance) for guess in guesses)
        if first.shapes[key] == value.shape:
            same_format = first.plan.model.format == second.plan.model.format
            options = options[:1] if same_format else tuple(option for option in options if option.usual)
        layout = min(options, key=lambda option: min(distances[option], 0.8))
        yield key, layout, distances[layout]


def _one_to_one(ranked: Sequence[Link]) -> list[Link]:
    chosen: dict[str, Link] = {}
    used = set()
    for link in ranked:
        if link.key not in chosen and link.other_key not in used:
            chosen[link.key] = link
            used.add(link.other_key)
    return list(chosen.values())
