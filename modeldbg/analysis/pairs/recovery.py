"""Picking up the trail after a fault, where no tensor of the second model has the first model's values any more."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice

import numpy as np

from modeldbg.analysis.pairs.layouts import SAMPLE
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.search import Guess
from modeldbg.analysis.pairs.side import LAYER, Side
from modeldbg.analysis.pairs.walk import LOST, Walk
from modeldbg.graph import Array, Node, overlay
from modeldbg.graph.structure import WEIGHTED, is_softmax

_MOST_TRIALS, _FEWEST_TRIALS = 48, 6
_TRIALS_EACH = 6
_FIRST_FEW = 8  # tensors past the last match
_UNRELATED = 0.8  # a distance beyond which the values say nothing about the layout


class Recovery:
    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self._trials = _MOST_TRIALS  # falls while they keep failing, as they do when every layer differs

    def attempt(self, lost: str) -> None:
        """Match one more tensor on the way to `lost`, if any can be."""
        walk = self.walk
        nodes = walk.second.behind(lost, walk.links.__contains__)
        keys = [key for node in nodes for key in node.writes if key in walk.second.matchable and key not in walk.links]
        if any(self._link_anywhere(key) for key in dict.fromkeys((*keys[:_FIRST_FEW], lost))):
            return
        for key, guess in islice(self._suggestions(nodes), self._trials):
            if self._confirms(key, guess, nodes):
                self._trials = _MOST_TRIALS
                walk.link(key, guess, "structure")
                return
        self._trials = max(self._trials // 2, _FEWEST_TRIALS)
        for node in nodes:
            if self.link_layer(node):
                return

    def _link_anywhere(self, key: str) -> bool:
        walk, search = self.walk, self.walk.search
        value, tensor = walk.values[key], walk.second.graph.tensors[key]
        guess = search.best(value, tensor, (k for k in search.anywhere(value, tensor) if k not in walk.taken))
        # Far from its neighbours, a rough likeness is not enough.
        if guess is None or guess.distance > search.tolerance / (5 if value.size >= SAMPLE else 10):
            return False
        walk.link(key, guess, "value")
        return True

    def _suggestions(self, nodes: Sequence[Node]) -> Iterator[tuple[str, Guess]]:
        """Pairs that lie at about the same depth after the same matches, the earliest first."""
        walk = self.walk
        keys = [key for node in nodes[:-1] for key in node.writes if key in walk.second.matchable]
        for key in sorted((key for key in keys if key not in walk.links), key=walk.depth.__getitem__):
            value, depth = walk.values[key], walk.depth[key]
            if depth > 2 * LOST:
                return
            gaps: dict[str, int] = {}
            for anchor in walk.anchors[key]:
                for mine, far in walk.search.after(anchor):
                    if abs(far - depth) <= LAYER + 1 and (mine not in walk.taken or not far):
                        gaps.setdefault(mine, abs(far - depth) if mine != key else 0)
            guesses = walk.search.guesses(value, walk.second.graph.tensors[key], gaps)
            ranked = sorted(
                guesses, key=lambda g: (g.layout.odd, min(g.distance, _UNRELATED), not g.layout.usual, gaps[g.key])
            )
            yield from ((key, guess) for guess in ranked[:_TRIALS_EACH])

    def _confirms(self, key: str, guess: Guess, nodes: Sequence[Node]) -> bool:
        """Whether putting the first model's value in the place of `key` makes a later tensor match."""
        walk, first, second = self.walk, self.walk.first, self.walk.second
        link = Link.between(first, guess.key, second, key, guess.layout, "structure")
        trial = {key: link.to_second(first.values[guess.key])}
        later = [mine for mine, far in walk.search.after(guess.key) if far and mine not in walk.taken]
        for node in nodes:
            if trial.keys().isdisjoint(node.reads):
                continue
            if walk.depth[node.writes[0]] > walk.depth[key] + LOST:
                break
            made = walk.try_run([node], overlay(trial, walk.values))
            trial.update(made)
            if any(self._improves(name, made[name], later) for name in made if name in second.matchable):
                return True
        return False

    def _improves(self, key: str, value: Array, later: Sequence[str]) -> bool:
        search, tensor = self.walk.search, self.walk.second.graph.tensors[key]
        found = search.best(value, tensor, later)
        if found is None:
            return False
        before = search.guesses(self.walk.values[key], tensor, [found.key])
        return found.distance < min((guess.distance for guess in before), default=np.inf) / 2

    def link_layer(self, node: Node) -> bool:
        """Match the results of two layers that have the same inputs and sizes, whatever their weights are."""
        walk, first, second = self.walk, self.walk.first, self.walk.second
        if node.family not in WEIGHTED or any(walk.depth.get(key, 0) >= LAYER for key in node.reads):
            return False
        other_key = _layer_end(second, node, walk.links)
        if other_key is None:
            return False
        weights, found = second.weights(node), []
        # Its result may have been taken for another tensor for a while, so the matches behind its inputs count too.
        for anchor in dict.fromkeys(a for key in (node.writes[0], *node.reads) for a in walk.anchors.get(key, ())):
            for mine in _next_layers(first, anchor):
                theirs = first.weights(mine)
                if getattr(theirs, "size", 0) == getattr(weights, "size", 0) and (
                    key := _layer_end(first, mine, walk.taken)
                ):
                    for guess in walk.search.guesses(walk.values[other_key], second.graph.tensors[other_key], [key]):
                        unlike = abs(_spread(theirs) - _spread(weights))
                        found.append(((guess.layout.odd, min(guess.distance, _UNRELATED), unlike), guess))
        if found:
            walk.link(other_key, min(found, key=lambda entry: entry[0])[1], "structure")
        return bool(found)


def _next_layers(side: Side, key: str) -> Iterator[Node]:
    """The nodes with weights that read `key`, directly or through a few cheap ops."""
    keys = [side.root(key)]
    yield from side.layers_before(keys[0])
    for read in islice(keys, 4 * LOST):
        for node in side.graph.consumers[read]:
            if node.family in WEIGHTED:
                yield node
            elif node not in side.constant_nodes:
                keys.extend(node.writes)


def _layer_end(side: Side, node: Node, matched: Container[str]) -> str | None:
    """A layer's result after its own bias, normalisation and activation, unless something on the way is matched."""
    key, end = node.writes[0], None
    while key not in matched:
        if key in side.matchable and (end is None or side.root(key) != side.root(end)):
            end = key
        after = side.follower(key)
        reads = side.graph.producer[after].reads if after else ()
        if after is None or sum(side.is_real(read) and side.values[read].size > 1 for read in reads) > 1:
            return end
        if is_softmax(side.graph.producer[after]):
            return end  # a sure softmax matches whatever the layer before it does
        key = after
    return None


def _spread(weights: Array | None) -> float:
    """A figure that tells weights apart whatever their order and scale."""
    if weights is None:
        return 0.0
    values = weights.astype(np.float32)
    return float(values.std() / (np.ptp(values) or 1))
