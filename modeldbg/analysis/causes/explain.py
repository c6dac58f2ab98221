"""Turning a search into a finding, in plain words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from modeldbg.analysis.causes import pattern
from modeldbg.analysis.causes.attributes import spoken
from modeldbg.analysis.causes.cases import same_calls
from modeldbg.analysis.causes.proof import IN_BAND, Outcome
from modeldbg.analysis.causes.search import Inquiry, Search
from modeldbg.analysis.causes.theory import Theory
from modeldbg.analysis.judging import is_tie
from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding, Trial, in_order
from modeldbg.graph import Model, Node
from modeldbg.text import count, listing, node_list, quoted_list, shorten

__all__ = ["Inquiry", "explain", "explain_each", "group"]

UNEXPLAINED = "unexplained"
REPORT_IT = "`modeldbg cut` writes a small reproducer to send to the makers of the runtime or converter."
_MOST_TRIALS = 60
_MOST_PLACES = 3  # causes at more places than this fit equally well: the evidence does not single one out


def explain(region: Region, inquiry: Inquiry | None = None) -> Finding:
    """Name the cause of a region that does not agree, or say that none was found."""
    first, *rest = explain_each(region, inquiry or Inquiry())
    for other in rest:
        nodes = tuple(sorted({*first.nodes, *other.nodes}))
        first = replace(
            first, nodes=nodes, cause=f"{first.cause}+{other.cause}", summary=f"{first.summary} {other.summary}"
        )
    return first


def explain_each(region: Region, inquiry: Inquiry) -> list[Finding]:
    """As `explain`, but where it takes several faults together to reproduce the region, a finding for each."""
    search = Search(region, inquiry)
    search.run()
    matches = [match for match in search.matches if not any(_narrows(other, match) for other in search.matches)]
    matches.sort(key=lambda o: (o.fit, o.fit == IN_BAND and o.remaining))
    # Under noise, a cause that leaves clearly more error than another is no rival to it.
    best = [
        o for o in matches if o.fit == matches[0].fit and (o.fit < IN_BAND or o.remaining < 1.5 * matches[0].remaining)
    ]
    best = best or matches[:1]
    places = {frozenset(outcome.theory.nodes) for outcome in best}
    if len(places) > _MOST_PLACES:
        matches = best = []
    others = (o for o in search.outcomes if o not in matches and not (o.theory.legal or o.theory.parts))
    tried = (*matches, *sorted(others, key=lambda outcome: outcome.remaining))[:_MOST_TRIALS]
    trials = tuple(Trial(o.theory.cause, _placed(o.theory, search), o in matches, o.error) for o in tried)
    key = search.differing[0]
    looks = pattern.describe(search.before[key], region.graph.tensors[key], _channel_axis(region, key))
    if not best:
        findings = [_unexplained(search, len(places))]
    elif parts := best[0].theory.parts:
        findings = [_proven([replace(best[0], theory=part)], inquiry, best[0].theory) for part in parts]
    else:
        findings = [_proven(best, inquiry, best[0].theory)]
    return [replace(finding, pattern=looks, tensors=search.differing, trials=trials) for finding in findings]


def _narrows(small: Outcome, large: Outcome) -> bool:
    """Whether the same hypothesis does as well on fewer of the nodes."""
    fewer = small.theory.description == large.theory.description and {*small.theory.variants} < {*large.theory.variants}
    return fewer and small.fit <= large.fit and small.remaining <= 1.2 * large.remaining


def _channel_axis(region: Region, key: str) -> int | None:
    return channel_axes(region.plan.model, region.graph).get(key)


def _placed(theory: Theory, search: Search) -> str:
    where = node_list(node.index for node in theory.nodes)
    return theory.description if search.direct or not theory.nodes else f"{theory.description} ({where})"


def _ops(nodes: Iterable[Node]) -> str:
    return listing(list(dict.fromkeys(shorten(node.op) for node in nodes)), 3)


def _proven(matches: Sequence[Outcome], inquiry: Inquiry, whole: Theory) -> Finding:
    """`whole` is what was replayed: the first match's theory, or one of which that is a part."""
    here = [o.theory for o in matches if o.theory.nodes == matches[0].theory.nodes]
    theory, claim, replayed = _wording(here)
    inquiry.proven[theory.description] += 1
    proof = f"reproduces the tensor from {inquiry.suspect}{', to within rounding noise' * (matches[0].fit == IN_BAND)}."
    if whole.parts:
        proof = f"and with {count(len(whole.parts) - 1, 'other fault')} {proof}"
    if theory.variants:
        summary = f"{_ops(case.node for case in theory.variants)} {claim}. Replaying it {replayed} {proof}"
    else:
        summary = f"{claim}. Running the model that way {proof}"
    if also := [words for words in dict.fromkeys(other.description for other in here) if words not in claim]:
        summary += f" These fit as well: {'; '.join(also[:3])}{'; and more' * (len(also) > 3)}."
    nodes = {node.index for node in theory.nodes}
    for other in {frozenset(o.theory.nodes): o.theory for o in reversed(matches) if o.theory.nodes}.values():
        if not nodes.issuperset(elsewhere := {node.index for node in other.nodes}) and not (
            elsewhere >= nodes and nodes
        ):
            summary += f" So does the hypothesis that {node_list(elsewhere)} {other.description}."
            nodes |= elsewhere
    return Finding(
        tuple(sorted(nodes)) if theory.variants else (),  # the app's mistake is likelier than a node that mimics it
        theory.cause,
        True,
        summary,
        theory.advice or REPORT_IT,
        path=next((case.path for case in theory.variants), ()),
        replays=matches[0].replays,
        vary=whole.vary() if theory.variants else None,
    )


def _wording(theories: Sequence[Theory]) -> tuple[Theory, str, str]:
    """Of theories that fit equally, the one to name, what it claims, and how it was replayed.

    An ignored attribute leads: it is the likeliest cause, and users know it better than our kernel's parameter.
    """
    ignored = next((t for t in theories if t.ignores_attribute), None)
    if ignored is None:
        return theories[0], theories[0].description, "that way"
    ((name, value),) = next(iter(ignored.variants.values())).attributes.items()
    same = next(theory for theory in theories if theory is ignored or same_calls(theory, ignored))
    detail = "" if same.description in ignored.description else f": it {same.description}"
    return same, ignored.description + detail, f"with {name} {spoken(value)}"


def _unexplained(search: Search, places: int) -> Finding:
    """`places` counts those at which a cause fits, if there are too many to name one."""
    region = search.region
    constant = region.plan.constant_nodes(region.graph)
    nodes = [node for node in search.suspects if node not in constant] or search.suspects
    if nodes[-1].family == "selection" and is_tie(region, nodes[-1]):
        summary = (
            f"{_ops(nodes[-1:])} breaks ties in another order than the standard's. Its choices have the right values."
        )
        return Finding((nodes[-1].index,), "selection.ties", True, summary, "Do not rely on the order of equal values.")
    tried = count(len(search.outcomes), "cause")
    searched = f"None of the {tried} tried reproduces it" + ("" if search.complete else ", and time ran out for more")
    if near := list({_placed(outcome.theory, search): 0 for outcome in search.outcomes if outcome.close}):
        searched = f"It says too little to prove a cause, but these would fit: {'; '.join(near[:3])}"
    if places:
        searched = f"Causes at {places} different places reproduce it equally well, so none is named"
    unseen = [key for key in search.inquiry.unverified if any(key in node.reads for node in nodes)]
    place = _ops(nodes) if len(nodes) == 1 else f"these {count(len(nodes), 'node')}"
    claim, advice = f"Something in {place} makes {shorten(search.differing[0])!r} wrong", REPORT_IT
    if unseen:
        claim += f", unless the app fed the model another {quoted_list(unseen, 3)}"
        advice = "Record the input as the model gets it, along with the other tensors, and compare again."
    elif len(nodes) == 1:
        claim = f"{place} gives a wrong result from the suspect's own inputs"
    return Finding(tuple(sorted(node.index for node in nodes)), UNEXPLAINED, False, f"{claim}. {searched}.", advice)


def group(model: Model, findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each cause, in execution order. Unexplained ones are merged only for nodes of the same op."""
    nodes, alike = model.graph.nodes, defaultdict(list)
    for number, finding in enumerate(findings):
        if finding.proven:
            kind: object = finding.trials[0].description.rsplit(" (node", 1)[0] if finding.trials else finding.summary
        else:
            kind = nodes[finding.nodes[0]].op if len(finding.nodes) == 1 else number
        alike[finding.cause, finding.proven, kind].append(finding)
    merged = [_merged(model, same) for same in alike.values()]
    return in_order(model.graph, merged)


def _merged(model: Model, same: Sequence[Finding]) -> Finding:
    first = same[0]
    if len(same) == 1:
        return first
    nodes = sorted({index for finding in same for index in finding.nodes})
    rest = [model.graph.nodes[index] for index in nodes if index not in first.nodes]
    varies = [finding.vary for finding in same if finding.vary]
    return replace(
        first,
        nodes=tuple(nodes),
        summary=first.summary
        + (f" The same holds for {count(len(rest), 'more node')} ({_ops(rest)})." if rest else ""),
        tensors=tuple(dict.fromkeys(key for finding in same for key in finding.tensors)),
        other_nodes=tuple(sorted({index for finding in same for index in finding.other_nodes})),
        replays={key: value for finding in same for key, value in finding.replays.items()},
        vary=(lambda graph, node: next(filter(None, (vary(graph, node) for vary in varies)), None)) if varies else None,
    )
