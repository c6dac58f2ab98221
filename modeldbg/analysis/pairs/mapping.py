"""What the user is told about a matching: which tensor went with which, and what that reveals."""

from collections.abc import Iterator, Sequence
from typing import Any

from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.ports import same_name
from modeldbg.analysis.results import Finding, Note
from modeldbg.graph import Model
from modeldbg.text import count, listing, shorten

_MOST_LINES = 8


def quoted(keys: Sequence[str]) -> str:
    return listing([repr(shorten(key)) for key in keys], 4)


def _ends(runs: Runs) -> Iterator[tuple[str, Sequence[Link], tuple[str, ...], tuple[str, ...]]]:
    mine, theirs = runs.first.graph, runs.second.graph
    yield "input", runs.matching.feed.links, mine.inputs, theirs.inputs
    yield "output", runs.matching.outputs, mine.outputs, theirs.outputs


def preparation(runs: Runs) -> Iterator[str]:
    """A line for each input and output."""
    for kind, links, _, _ in _ends(runs):
        for link in links[:_MOST_LINES]:
            how = ", ".join(
                filter(None, (link.pair.how, "pinned" if link.evidence == "pinned" else f"by {link.evidence}"))
            )
            yield f"{kind.capitalize()} {shorten(link.key)!r} is the second model's {shorten(link.other_key)!r} ({how})"
        if len(links) > _MOST_LINES:
            yield f"The JSON result lists {count(len(links) - _MOST_LINES, f'more matched {kind}')}"
    if runs.matching.feed.batch[0] > 1:
        yield "The batch sizes differ, so both models ran on the first item alone"


def details(runs: Runs, links: Sequence[Link]) -> dict[str, Any]:
    """The `matching` section of the JSON result."""

    def rows(links: Sequence[Link]) -> list[dict[str, str]]:
        return [{"first": k.key, "second": k.other_key, "how": k.pair.how, "by": k.evidence} for k in links]

    matching, mine, theirs = runs.matching, {k.key for k in links}, {k.other_key for k in links}
    return {
        "inputs": rows(matching.feed.links),
        "outputs": rows(matching.outputs),
        "tensors": rows(links),
        "unmatched_first": [key for node in runs.first.ran for key in node.writes if key not in mine],
        "unmatched_second": [key for node in runs.second.ran for key in node.writes if key not in theirs],
    }


def notes(runs: Runs, links: Sequence[Link]) -> Iterator[Note]:
    for kind, ends, mine, theirs in _ends(runs):
        by_first = sorted(ends, key=lambda link: mine.index(link.key))
        if by_first != sorted(ends, key=lambda link: theirs.index(link.other_key)):
            moves = [
                f"{shorten(k.key)!r} is {mine.index(k.key)} and then {theirs.index(k.other_key)}" for k in by_first
            ]
            yield Note(
                "order",
                f"The {kind}s are in a different order in the two files ({listing(moves, 4)}). "
                "An app that binds them by position swaps them silently: bind by name.",
            )
        if extra := [key for key in theirs if key not in {link.other_key for link in ends}]:
            fate = "It was given made-up values." if kind == "input" else "It was not checked."
            if kind == "input" or not runs.second.failure:
                yield Note("unmatched", f"The second model's {kind} {quoted(extra)} has no counterpart. {fate}")
    if unfed := [key for key in runs.first.graph.inputs if key not in {k.key for k in runs.matching.feed.links}]:
        yield Note("unmatched", f"Input {quoted(unfed)} has no counterpart in the second model.")
    made, matched = [key for node in runs.first.ran for key in node.writes], {link.key for link in links}
    number = sum(key in matched for key in made)
    rest = "" if number == len(made) else " The others are checked through the matched tensors that follow them."
    yield Note("matched", f"{number:,} of {count(len(made), 'tensor')} have a counterpart in the second model.{rest}")


def misnamed(runs: Runs, proven: bool) -> Iterator[Finding]:
    """Inputs or outputs whose names exist in both files, but on different tensors."""
    model, other = runs.first.plan.model, runs.second.plan.model
    for kind, links, _, theirs in _ends(runs):
        wrong = [link for link in links if link.evidence == "value" and _name_is_elsewhere(link, model, other, theirs)]
        if wrong:
            moves = [f"{shorten(link.key)!r} is called {shorten(link.other_key)!r}" for link in wrong]
            summary = f"The second model's {kind}s have their names swapped: {listing(moves, 4)}."
            yield Finding(
                (),
                f"{kind}s.swapped",
                proven,
                summary + (" Paired that way, the models agree." if proven else ""),
                f"Check the order of the {kind} names that were given to the exporter.",
                tensors=tuple(link.key for link in wrong),
            )


def _name_is_elsewhere(link: Link, model: Model, other: Model, keys: Sequence[str]) -> bool:
    if same_name(model, link.key, other, link.other_key):
        return False
    return any(same_name(model, link.key, other, key) for key in keys)
