"""Judging every span of a matching, on one input."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.pairs.dither import Band
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.span import SLIGHT, Links, Span, difference, is_rounding
from modeldbg.analysis.results import Progress, Verdict
from modeldbg.graph import Node
from modeldbg.graph.structure import is_softmax
from modeldbg.interpreter import NodeError

BEYOND_DOUBT = 2.0  # times what the band allows
_LOOSE = 20.0  # dB; a match with more noise than this may be a false one
_FURTHEST_BACK = 4  # matches


@dataclass(frozen=True, eq=False)
class Standing:
    """How one link fared. `nodes` are those of the first model that it vouches for."""

    link: Link
    status: Verdict
    nodes: list[Node] = field(repr=False)
    other_nodes: list[Node] = field(repr=False)
    local: Metrics
    accumulated: Metrics
    reason: str = ""
    band: Band | None = field(default=None, repr=False)  # with its span, kept only if there is something to explain

    @property
    def is_odd(self) -> bool:
        return self.status != "agree" or self.band is not None


def judge_links(runs: Runs, progress: Progress) -> list[Standing]:
    first, second, matching = runs.first, runs.second, runs.matching
    links = Links(matching.links)
    ordered = sorted((*matching.inner, *matching.outputs), key=lambda link: second.place(link.other_key))
    standings: dict[Link, Standing] = {}
    for done, link in enumerate(ordered):
        progress("Comparing matched tensors", done, len(ordered))
        accumulated = difference(link, first.values[link.key], second.values[link.other_key])
        span = Span(first, second, link, links)
        doubted = [source for source in span.sources if source in standings and standings[source].status != "agree"]
        standing = _judge(span, accumulated, bool(doubted))
        # A sure softmax agrees whatever it is fed, so it cannot show that the match before it was false.
        if standing.is_odd or (doubted and not standing.local.identical and not any(map(is_softmax, span.nodes))):
            for skipped in _suspect_matches(span, doubted, standings, links):
                behind = [standings[source] for source in skipped]
                if wider := _without(Span(first, second, link, links, skipped), standing, behind):
                    standing = wider
                    for source in (s.link for s in behind if s.status != "agree" and s.link not in matching.outputs):
                        del standings[source]
                        links.remove(source)
                    break
        standings[link] = standing
    return list(standings.values())


def _suspect_matches(
    span: Span, doubted: list[Link], standings: Container[Link], links: Links
) -> Iterator[frozenset[Link]]:
    """Sets of the matches behind a span, ever further back."""
    if doubted:
        yield frozenset(doubted)
    skipped: set[Link] = set()
    for _ in range(_FURTHEST_BACK if doubted or any(side.noisy for side in span.sides) else 0):
        if not (more := [source for source in span.sources if source in standings]):
            return
        skipped.update(more)
        if skipped != set(doubted):
            yield frozenset(skipped)
        span = Span(*span.sides, span.link, links, skipped)


def _without(wider: Span, standing: Standing, skipped: list[Standing]) -> Standing | None:
    """The standing of a span that reaches back past some matches, if it shows that those were false.

    Two tensors can be alike and yet not correspond: one is taken just before a small bias and the other just after
    it, or a scale was moved to the next layer.
    """

    def work(of: Standing) -> list[list[str]]:
        halves = zip(wider.sides, (of.nodes, of.other_nodes), strict=True)
        return [sorted(node.family for node in nodes if side.computes(node)) for side, nodes in halves]

    def is_offset_by(source: Standing) -> bool:
        """Whether one model seems to gain an op and then lose one, or to turn a picture on its side and back."""
        a, b, c, d = map(len, (*work(standing), *work(source)))
        loose = source.status != "agree" or source.local.sqnr < _LOOSE
        return loose and ((a - b) * (c - d) < 0 or source.link.layout.odd)

    try:
        error = wider.metrics.rmse if wider.metrics.measurable else math.inf
    except NodeError:
        return None
    failed = standing.is_odd
    if error < 0.6 * standing.local.rmse or (failed and any(map(is_offset_by, skipped))):
        return _judge(wider, standing.accumulated, True)
    # A false match shows an error of its own, about as large as the one that it causes.
    mine, theirs = work(standing)
    if failed and mine != theirs and any(source.local.sqnr < standing.local.sqnr + 10 for source in skipped):
        again = _judge(wider, standing.accumulated, True)
        return again if again.status == "agree" else None
    return None


def _judge(span: Span, accumulated: Metrics, doubted: bool) -> Standing:
    link, first = span.link, span.sides[0]

    def standing(status: Verdict, local: Metrics, reason: str = "", band: Band | None = None) -> Standing:
        return Standing(link, status, span.nodes, span.other_nodes, local, accumulated, reason, band)

    if not doubted and is_rounding(first, link.key, first.values[link.key], accumulated):
        return standing("agree", accumulated)
    if any(node.family == "random" for node in (*span.nodes, *span.other_nodes)):
        return standing("inconclusive", accumulated, "it draws random numbers, so two runs cannot be compared")
    try:
        local = span.metrics
    except NodeError as error:
        return standing("inconclusive", accumulated, f"on the first model's values, {error}")
    if is_rounding(first, link.key, span.first.value, local):
        return standing("agree", local)
    band = Band(span)
    excess = band.excess(local)
    if excess <= 1:
        return standing("agree", local, "it is within the noise that the declared types explain")
    status, reason = _legal(span)
    if status != "agree" and is_rounding(first, link.key, span.first.value, local, SLIGHT):
        # Converters nudge epsilons and fold constants in float32. It is a fault only if a cause is proven.
        return standing("agree", local, "it differs slightly, by under a thousandth of its range", band)
    if status != "agree" and Band(span, clipping=True).excess(local) <= 1:
        status = "agree" if local.sqnr >= _LOOSE else "inconclusive"
        reason = "a quantised tensor on the way is clipped, which may explain the difference"
    if status == "fault" and excess < BEYOND_DOUBT:
        status, reason = "inconclusive", "it differs by more than quantisation noise, but not by far"
    return standing(status, local, reason, None if status == "agree" else band)


def _legal(span: Span) -> tuple[Verdict, str]:
    """Whether a correct evaluation of either part could give the other's result."""
    link, mine, theirs = span.link, span.first, span.second
    if not span.metrics.comparable or span.lacking_activation(mine) or span.lacking_activation(theirs):
        return "fault", ""
    found: list[tuple[Verdict, str]] = []
    for part, observed in ((mine, link.to_first(theirs.value)), (theirs, link.to_second(mine.value))):
        if part.nodes:
            judgement = part.region(observed).judgement
            found.append((judgement.status, judgement.reason))
            if judgement.status == "agree":
                return found[-1]
    return min(found, key=lambda entry: entry[0] != "fault", default=("fault", ""))
