"""What the user is told about a matching: which tensor went with which, and what that reveals."""

from collections.abc import Iterator, Sequence
from typing import Any

from modeldbg.analysis.pairs.links import Link
from modeldbg.analysis.pairs.matching import Runs
from modeldbg.analysis.pairs.ports import same_name
from modeldbg.analysis.results import Finding, Note
from modeldbg.graph import Model
from modeldbg.text import count, listing, shape_text, shorten

_MOST_LINES = 6
_WEAK = {"pinned": "pinned", "position": "by position alone"}


def _name(key: str) -> str:
    return repr(shorten(key, 40))


def quoted(keys: Sequence[str]) -> str:
    return listing([_name(key) for key in keys], 4)


def _ends(runs: Runs) -> Iterator[tuple[str, Sequence[Link], tuple[str, ...]]]:
    yield "input", runs.matching.feed.links, runs.second.graph.inputs
    yield "output", runs.matching.outputs, runs.second.graph.outputs


def _on_ends(kind: str, links: Sequence[Link]) -> Note:
    def line(link: Link) -> str:
        how = ", ".join(filter(None, (link.pair.how, _WEAK.get(link.evidence))))
        return " = ".join(map(_name, dict.fromkeys((link.key, link.other_key)))) + (f" ({how})" if how else "")

    changed = [link for link in links if link.key != link.other_key or link.pair.how]
    parts = [line(link) for link in changed[:_MOST_LINES]]
    if len(changed) > _MOST_LINES:
        parts.append(f"{len(changed) - _MOST_LINES} more in the JSON result")
    if same := [link.key for link in links if link not in changed]:
        parts.append(f"{quoted(same)} unchanged")
    return Note("mapping", f"Matched {kind}s: {'; '.join(parts)}.")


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
    for kind, ends, theirs in _ends(runs):
        orders = [k.key for k in ends], [k.key for k in sorted(ends, key=lambda link: theirs.index(link.other_key))]
        if orders[0] != orders[1]:
            places = listing([str(orders[0].index(key) + 1) for key in orders[1]])
            yield Note(
                "order",
                f"The {kind}s are in a different order: the first file has {quoted(orders[0])}, and the second has "
                f"them in the order {places}. An app that binds them by position swaps them silently: bind by name.",
            )
        if ends:
            yield _on_ends(kind, ends)
        if extra := [key for key in theirs if key not in {link.other_key for link in ends}]:
            fate = "It was given made-up values." if kind == "input" else "It was not checked."
            if kind == "input" or not runs.second.failure:
                yield Note("unmatched", f"The second model's {kind} {quoted(extra)} has no counterpart. {fate}")
    if unfed := [key for key in runs.first.graph.inputs if key not in {k.key for k in runs.matching.feed.links}]:
        yield Note("unmatched", f"Input {quoted(unfed)} has no counterpart in the second model.")
    if runs.matching.feed.batch != (1, 1):
        yield Note("batch", "The batch sizes differ, so each model ran on copies of the first item.")
    made, matched = [key for node in runs.first.ran for key in node.writes], {link.key for link in links}
    number = sum(key in matched for key in made)
    rest = (
        ""
        if number == len(made) or runs.second.failure
        else " The rest are checked through the matches that follow them."
    )
    share = f"{number:,} of {count(len(made), 'tensor')} {'has' if number == 1 else 'have'}"
    yield Note("matched", f"{share} a counterpart in the second model.{rest}")


def misnamed(runs: Runs, proven: bool) -> Iterator[Finding]:
    """Inputs or outputs whose names exist in both files, but on different tensors."""
    model, other = runs.first.plan.model, runs.second.plan.model
    for kind, links, theirs in _ends(runs):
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


def shuffled(runs: Runs) -> Iterator[Finding]:
    """Outputs with the right values, and their axes in an order that no converter chooses."""
    for link in runs.matching.outputs:
        if link.layout.odd and link.evidence == "value" and (maker := runs.first.graph.producer.get(link.key)):
            summary = (
                f"Output {_name(link.key)} is {shape_text(link.layout.shape)}, but the second model gives its values "
                f"as {shape_text(link.layout.other_shape)}, which is no change between channels first and last."
            )
            advice = "Check the last transpose. If the order is meant, pin the two outputs."
            yield Finding((maker.index,), "layout.transpose", True, summary, advice, tensors=(link.key,))


def _name_is_elsewhere(link: Link, model: Model, other: Model, keys: Sequence[str]) -> bool:
    if same_name(model, link.key, other, link.other_key):
        return False
    return any(same_name(model, link.key, other, key) for key in keys)
