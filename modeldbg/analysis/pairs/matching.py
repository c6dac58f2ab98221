"""Matching two models: their inputs first, then what they compute from them, then their outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from modeldbg.analysis.pairs.links import Feed, Link, Matching
from modeldbg.analysis.pairs.ports import first_feed, match_outputs, other_feeds
from modeldbg.analysis.pairs.recovery import Recovery
from modeldbg.analysis.pairs.search import Search
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.pairs.walk import LOST, Walk
from modeldbg.errors import InputError
from modeldbg.graph import Value
from modeldbg.graph.structure import WEIGHTED
from modeldbg.interpreter import Plan
from modeldbg.text import shape_text, shorten

_MOST_FEEDS, _MOST_FEEDS_IF_NAMED = 64, 6
_COLD = 32 * LOST  # this far from any match, the trail will not pick up again


@dataclass(frozen=True, eq=False)
class Runs:
    """Both models run on one input, and how their tensors correspond."""

    first: Side
    second: Side
    matching: Matching


def run_pair(
    plan: Plan,
    other_plan: Plan,
    values: Mapping[str, Value],
    *,
    pins: Mapping[str, str] | None = None,
    matching: Matching | None = None,
) -> Runs:
    """Run both models, and match them unless `matching` already fits."""
    pins = pins or {}
    if matching and all(values[link.key].shape == link.layout.shape for link in matching.feed.links):
        first, second = _run_both(plan, other_plan, matching.feed, values)
        if matching.fits(first, second):
            return Runs(first, second, matching)
    for side, keys in ((plan, pins.keys()), (other_plan, pins.values())):
        for key in keys:
            if key not in side.model.graph.tensors:
                raise InputError(
                    f"{side.model.name} has no tensor {shorten(key)!r} to pin. `inspect` lists its tensors."
                )
    feed = first_feed(plan.model, other_plan.model, values, pins)
    runs = match_runs(*_best_feed(*_run_both(plan, other_plan, feed, values), feed, values), pins)
    for key, other in pins.items() - {(link.key, link.other_key) for link in runs.matching.links}:
        raise InputError(
            f"Cannot pin {shorten(key)!r} to {shorten(other)!r}. An input pairs only with an input of the same size."
        )
    return runs


def match_runs(first: Side, second: Side, feed: Feed, pins: Mapping[str, str]) -> Runs:
    pinned = [_pinned(first, key, second, other, feed) for key, other in pins.items() if other in second.graph.producer]
    walk = Walk(first, second, feed, pinned)
    recovery = Recovery(walk)
    for lost in walk.run():
        recovery.attempt(lost)
    # The trail can pick up by itself after a faulty layer, where a softmax or a residual dwarfs the error.
    for node in second.ran:
        if recovery.link_layer(node):
            for lost in walk.run():
                recovery.attempt(lost)
    outputs = match_outputs(walk, pins)
    ends = {link.other_key for link in (*feed.links, *outputs)}
    inner = [walk.links[key] for node in second.ran for key in node.writes if key in walk.links and key not in ends]
    return Runs(first, second, Matching(feed, inner, outputs))


def _run_both(plan: Plan, other_plan: Plan, feed: Feed, values: Mapping[str, Value]) -> tuple[Side, Side]:
    shared = feed.for_first(values)
    first = Side(plan, shared)
    if first.failure:
        raise first.failure
    return first, Side(other_plan, feed.for_second(shared))


def _best_feed(first: Side, second: Side, feed: Feed, values: Mapping[str, Value]) -> tuple[Side, Side, Feed]:
    """Where names and shapes leave a choice, take the feed under which the most tensors match by value."""
    if next(other_feeds(feed, values), None) is None:
        return first, second, feed
    budget = _MOST_FEEDS_IF_NAMED if all(link.evidence != "shape" for link in feed.links) else _MOST_FEEDS
    score = _score(first, second, feed)
    while not score[0]:
        for option in islice(other_feeds(feed, values), budget):
            budget -= 1
            sides = _run_both(first.plan, second.plan, option, values)
            if (found := _score(*sides, option)) > score:
                score, (first, second), feed = found, sides, option
                break
        else:
            break
    if not score[0] and not score[1]:
        # A fault in the first layer leaves nothing to go by, until the layers after it are matched.
        options = (feed, *islice(other_feeds(feed, values), _MOST_FEEDS_IF_NAMED))
        tried = (match_runs(*_run_both(first.plan, second.plan, option, values), option, {}) for option in options)
        best = max(tried, key=lambda runs: sum(k.evidence == "value" and not k.layout.odd for k in runs.matching.inner))
        return best.first, best.second, best.matching.feed
    if score[0]:
        feed = replace(feed, links=[replace(k, evidence="value") if k.evidence == "shape" else k for k in feed.links])
    return first, second, feed


def _score(first: Side, second: Side, feed: Feed) -> tuple[bool, bool, int]:
    """Whether the trail of values holds to the end, whether it passes a layer, and how many tensors lie on it."""
    walk = Walk(first, second, feed)
    whole = not second.failure
    for lost in walk.run():
        whole = whole and lost not in second.graph.outputs
        if walk.depth[lost] > _COLD:  # or each feed would cost a fruitless walk through the rest of a deep model
            whole = False
            break
    roots = {first.root(key) for key in walk.taken}
    layers = [node for node in first.graph.ancestors(roots) if node.family in WEIGHTED]
    if not whole and all(link.evidence == "name" for link in feed.links):
        # Names are borne out once the trail passes a layer behind each input, whatever goes wrong later.
        behind = first.graph.ancestors(key for node in layers for key in node.writes)
        whole = {key for node in behind for key in node.reads}.issuperset(first.graph.inputs)
    return whole, bool(layers), len(roots)


def _pinned(first: Side, key: str, second: Side, other_key: str, feed: Feed) -> Link:
    if key not in first.matchable | first.shapes.keys() or other_key not in second.shapes:
        raise InputError(f"Cannot pin {shorten(key)!r} to {shorten(other_key)!r}: both must be arrays that nodes make.")
    guesses = Search(first, feed.batch, True).guesses(second.values[other_key], second.graph.tensors[other_key], [key])
    guess = min(guesses, key=lambda guess: min(guess.distance, 0.8), default=None)
    if guess is None:
        raise InputError(
            f"Cannot pin {shorten(key)!r} {shape_text(first.shapes[key])} to {shorten(other_key)!r} "
            f"{shape_text(second.shapes[other_key])}: their sizes differ. Pick tensors that hold the same values."
        )
    return Link.between(first, key, second, other_key, guess.layout, "pinned")
