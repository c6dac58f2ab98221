"""Matching inner tensors by value, in one walk through the second model.

Each matched tensor is replaced by the first model's value, so that neither noise nor a fault is carried any further.
A node runs again only if that changed one of its inputs.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence

from modeldbg.analysis.pairs.links import Evidence, Feed, Link
from modeldbg.analysis.pairs.search import EXACT, FEWEST, Guess, Search
from modeldbg.analysis.pairs.side import LAYER, Side
from modeldbg.graph import Array, Node, Value, overlay
from modeldbg.interpreter import NodeError, replay
from modeldbg.interpreter.store import Store

LOST = 3 * LAYER  # this far from any match, fusion no longer explains it
_MOST_ANCHORS = 3
_LONGEST_FUSION = 6


class Walk:
    def __init__(self, first: Side, second: Side, feed: Feed, pins: Sequence[Link] = ()) -> None:
        self.first, self.second, self.feed = first, second, feed
        self.search = Search(first, feed.batch, first.noisy or second.noisy)
        self.links: dict[str, Link] = {}  # by the second model's key, as are the rest
        self.depth: dict[str, int] = {}  # of an unmatched tensor, from the matches behind it
        self.anchors: dict[str, tuple[str, ...]] = {}  # the first model's tensors that it is computed from
        self.outputs: dict[str, Value] = {}  # as computed, before any replacing
        self.changed = Store()  # what differs from the second model's own run
        self.values = overlay(self.changed, second.values)
        self.taken: set[str] = set()  # matched tensors of the first model
        self._pins = {link.other_key: link for link in pins}
        self._pending: dict[str, tuple[str, float, int]] = {}  # the match not yet replaced: key, distance, age
        self._visited: set[Node] = set()
        self._waiting = [second.graph.rank[node.index] for node in second.ran]
        for link in feed.links:
            self._record(link)

    def run(self) -> Iterator[str]:
        """Match all there is to match. Pauses at each tensor where the trail is lost, so that it can be picked up."""
        graph = self.second.graph
        outputs = frozenset(graph.outputs)
        while self._waiting:
            node = graph.order[heapq.heappop(self._waiting)]
            self._visited.add(node)
            before = max((self.depth.get(key, 0) for key in node.reads), default=0)
            depth = before + self.second.weight(node)
            for key in self._visit(node, depth, outputs):
                # The intervals double, so a long stretch with no counterpart costs few attempts.
                if key in outputs or (depth // LOST).bit_length() > (before // LOST).bit_length():
                    yield key

    def _fresh_first(self, anchor: str) -> Iterator[str]:
        """The first model's tensors that follow `anchor`, those that are matched already last."""
        later = []
        for key, _ in self.search.after(anchor):
            if key in self.taken:
                later.append(key)
            else:
                yield key
        yield from later

    def link(self, other_key: str, guess: Guess, evidence: Evidence) -> None:
        """Match a tensor that has been passed, and go again over what follows it."""
        link = Link.between(self.first, guess.key, self.second, other_key, guess.layout, evidence)
        self._record(link)
        self._replace(link)
        self._revisit(other_key)
        if evidence == "structure" and self.second.follower(other_key):
            self._pending[other_key] = other_key, EXACT, 0

    def _visit(self, node: Node, depth: int, outputs: frozenset[str]) -> list[str]:
        """Run a node and match its outputs. Gives those that stay unmatched."""
        keys = [key for key in node.writes if key not in self.links]
        if self.changed and any(key in self.changed for key in node.reads) and node.family != "state":
            made = self.try_run([node], self.values)
            self.changed.update({key: made[key] for key in keys if self._keeps_shape(key, made)})
        found = dict.fromkeys(anchor for key in node.reads for anchor in self.anchors.get(key, ()))
        anchors = tuple(sorted(found, key=self._promise)[:_MOST_ANCHORS] if len(found) > 1 else found)
        for key in keys:
            self.depth[key], self.anchors[key] = depth, anchors
            if key in outputs:
                self.outputs[key] = self.values[key]
            for read in node.reads:
                if read in self._pending and self.second.follower(read) == key:
                    self._pending[key] = self._pending[read]
            if key in self._pins:
                self._record(self._pins[key])
                self._replace(self._pins[key])
            elif key in self.second.matchable:
                self._match(key, (self.changed if key in self.changed else self.second.values)[key], depth)
            self._revisit(key)
        return [key for key in keys if key not in self.links and key in self.second.matchable]

    def try_run(self, nodes: Sequence[Node], given: Mapping[str, Value]) -> Mapping[str, Value]:
        try:
            return replay(self.second.plan, nodes, given)
        except NodeError:
            return {}  # a wrong match can feed a node nonsense, such as an index out of range

    def _keeps_shape(self, key: str, made: Mapping[str, Value]) -> bool:
        return key in made and getattr(made[key], "shape", None) == self.second.shapes.get(key)

    def _match(self, key: str, value: Array, depth: int) -> None:
        guess = self._find(key, value, depth)
        if guess is None or (depth and not self._is_news(key, guess)):
            return
        link = Link.between(self.first, guess.key, self.second, key, guess.layout, "value")
        self._record(link)
        age = self._pending.pop(key, ("", 0.0, 0))[2] + 1
        # An op that follows may be fused into the same node of the first model, so it gets the value as computed.
        if self.second.follower(key) and age < _LONGEST_FUSION:
            self._pending[key] = key, guess.distance, age
        elif guess.distance > EXACT or key in self.changed:
            self._replace(link)

    def _find(self, key: str, value: Array, depth: int) -> Guess | None:
        search, tensor, anchors = self.search, self.second.graph.tensors[key], self.anchors[key]
        if not depth:
            guess = search.best(value, tensor, self._same_values(anchors))
        else:
            # The counterpart follows every anchor, so one is enough, unless that one only lent its shape.
            found = (search.best(value, tensor, self._fresh_first(anchor)) for anchor in anchors)
            guess = next(filter(None, found), None)
        # A few elements are roughly alike so easily that they must not hide a whole layer that has no match.
        if guess is None and search.noisy and anchors and (value.size >= FEWEST or depth < 2 * LAYER):
            level = (mine for mine, far in search.after(anchors[0]) if abs(far - depth) <= 2 * bool(depth))
            return search.best_within_range(
                self.second, key, value, (k for k in level if not depth or k not in self.taken)
            )
        return guess

    def _same_values(self, anchors: Sequence[str]) -> list[str]:
        """The first model's rearranged copies of `anchors`, unmatched ones first."""
        found = []
        for anchor in anchors:
            for key, depth in self.search.after(anchor):
                if depth:
                    break
                found.append(key)
        return sorted(found, key=self.taken.__contains__)

    def _is_news(self, key: str, guess: Guess) -> bool:
        """Settle a match that arithmetic has not moved on from the last one: the closer wins, or else the later."""
        root = self.first.root
        same = root(guess.key)
        if all(root(anchor) != same for anchor in self.anchors[key]):
            return True
        earlier, distance, _ = self._pending.get(key, (None, 0.0, 0))
        joins = (
            sum(map(self.second.is_real, self.second.graph.producer[self.second.root(key)].reads)) > 1
        )  # a branch that adds nothing
        if joins or earlier not in self.links or guess.distance > 1.1 * distance + EXACT:
            return False
        while earlier != key and earlier is not None:
            link = self.links.get(earlier)
            if link and link.evidence != "pinned" and root(link.key) == same:
                self.taken.discard(self.links.pop(earlier).key)
            earlier = self.second.follower(earlier)
        return True

    def _record(self, link: Link) -> None:
        self.links[link.other_key] = link
        self.taken.add(link.key)
        self.depth[link.other_key], self.anchors[link.other_key] = 0, (link.key,)
        self.search.remember(link.layout)

    def _replace(self, link: Link) -> None:
        self.changed[link.other_key] = link.to_second(self.first.values[link.key])

    def _revisit(self, key: str) -> None:
        graph = self.second.graph
        for node in graph.consumers[key]:
            if node in self._visited:
                self._visited.remove(node)
                heapq.heappush(self._waiting, graph.rank[node.index])

    def _promise(self, key: str) -> tuple[bool, int]:
        """The latest anchor is the nearest, but one with many readers, such as a mask, leads everywhere."""
        return self.first.fan_out(key) > 1, -self.first.place(key)
