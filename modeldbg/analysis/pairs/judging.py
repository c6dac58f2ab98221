"""Judging every span of a matching, on one input."""

from collections import Counter
from dataclasses import dataclass, field

from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.pairs.dither import Band
from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.span import Span, difference, is_rounding
from modeldbg.analysis.results import Progress, Verdict
from modeldbg.graph import Node
from modeldbg.interpreter import NodeError

BEYOND_DOUBT = 2.0  # times what the band allows
_SLIGHT = 30.0  # times float32 rounding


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


def judge_links(runs: Runs, progress: Progress) -> list[Standing]:
    first, second, matching = runs.first, runs.second, runs.matching
    links = {link.other_key: link for link in matching.links}
    known = Counter(link.key for link in matching.links)
    rank = {key: place for place, node in enumerate(second.ran) for key in node.writes}
    ordered = sorted((*matching.inner, *matching.outputs), key=lambda link: rank.get(link.other_key, -1))
    standings: dict[Link, Standing] = {}
    for done, link in enumerate(ordered):
        progress("Comparing matched tensors", done, len(ordered))
        accumulated = difference(link, first.values[link.key], second.values[link.other_key])
        while True:
            span = Span(first, second, link, known, links)
            doubted = [s for s in span.sources if s in standings and standings[s].status != "agree"]
            standing = standings[link] = _judge(span, accumulated, bool(doubted))
            if standing.status == "agree" or not doubted or accumulated.rmse >= standing.local.rmse / 2:
                break
            # The first model's values did harm here, so these nodes undo what looked wrong before them, as when
            # a scale is moved from one layer to the next. Those tensors were no true match.
            for source in doubted:
                del standings[source], links[source.other_key]
                known[source.key] -= 1
                if not known[source.key]:
                    del known[source.key]
    return list(standings.values())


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
    if status != "agree" and is_rounding(first, link.key, span.first.value, local, _SLIGHT):
        # Converters nudge epsilons and fold constants in float32. It is a fault only if a cause is proven.
        return standing("agree", local, "it differs slightly, by under a thousandth of its range", band)
    if status == "fault" and excess < BEYOND_DOUBT:
        status, reason = "inconclusive", "it differs by more than quantisation noise, but not by far"
    return standing(status, local, reason, None if status == "agree" else band)


def _legal(span: Span) -> tuple[Verdict, str]:
    """Whether a correct evaluation of either part could give the other's result."""
    link, mine, theirs = span.link, span.first, span.second
    if not span.metrics.comparable:
        return "fault", ""
    found: list[tuple[Verdict, str]] = []
    for part, observed in ((mine, link.to_first(theirs.value)), (theirs, link.to_second(mine.value))):
        if part.nodes:
            judgement = part.region(observed).judgement
            found.append((judgement.status, judgement.reason))
            if judgement.status == "agree":
                return found[-1]
    return min(found, key=lambda entry: entry[0] != "fault", default=("fault", ""))
