"""Turning a search into a finding, in plain words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from modeldbg.analysis.causes import pattern
from modeldbg.analysis.causes.attributes import spoken
from modeldbg.analysis.causes.proof import IN_BAND, Outcome
from modeldbg.analysis.causes.search import Inquiry, Search
from modeldbg.analysis.causes.theory import Theory
from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Finding, Trial
from modeldbg.graph import Model, Node
from modeldbg.text import count, listing, node_list, shorten

__all__ = ["Inquiry", "explain", "group"]

UNEXPLAINED = "unexplained"
REPORT_IT = "`modeldbg cut` writes a small reproducer to send to the makers of the runtime or converter."
_MOST_TRIALS = 60
_MOST_PLACES = 3  # causes at more places than this fit equally well: the evidence does not single one out


def explain(region: Region, inquiry: Inquiry | None = None) -> Finding:
    """Name the cause of a region that does not agree, or say that none was found."""
    inquiry = inquiry or Inquiry()
    search = Search(region, inquiry)
    search.run()
    matches = sorted((o for o in search.outcomes if o.matched), key=lambda o: (o.fit, o.fit == IN_BAND and o.remaining))
    best = [outcome for outcome in matches if outcome.fit == matches[0].fit]
    if len({frozenset(outcome.theory.nodes) for outcome in best}) > _MOST_PLACES:
        matches = best = []
    others = sorted((o for o in search.outcomes if o not in matches), key=lambda outcome: outcome.remaining)
    trials = [Trial(o.theory.cause, _placed(o.theory, search), o in matches, o.error) for o in (*matches, *others)]
    key = search.differing[0]
    looks = pattern.describe(search.before[key], region.graph.tensors[key], _channel_axis(region, key))
    finding = _proven(best, inquiry) if best else _unexplained(search)
    return replace(finding, pattern=looks, tensors=search.differing, trials=tuple(trials[:_MOST_TRIALS]))


def _channel_axis(region: Region, key: str) -> int | None:
    return channel_axes(region.plan.model, region.graph).get(key)


def _placed(theory: Theory, search: Search) -> str:
    where = node_list(node.index for node in theory.nodes)
    return theory.description if search.direct or not theory.nodes else f"{theory.description} ({where})"


def _ops(nodes: Iterable[Node]) -> str:
    return listing(list(dict.fromkeys(shorten(node.op) for node in nodes)), 3)


def _proven(matches: Sequence[Outcome], inquiry: Inquiry) -> Finding:
    theory = matches[0].theory
    inquiry.proven[theory.description] += 1
    proof = f"reproduces {inquiry.suspect}'s tensor{', to within rounding noise' * (matches[0].fit == IN_BAND)}."
    if not theory.variants:
        summary = f"{theory.description}. Running the model that way {proof}"
        return Finding((), theory.cause, True, summary, theory.advice, replays=matches[0].replays)
    claim, replayed, same_place = (
        theory.description,
        "that way",
        [o.theory for o in matches if o.theory.nodes == theory.nodes],
    )
    # Users know the file's attribute better than our kernel's parameter, so it leads where it says the same.
    for other in same_place:
        if other.cause.startswith("attribute.") and other.description.startswith("ignores"):
            ((name, value),) = next(iter(other.variants.values())).attributes.items()
            claim = other.description if other is theory else f"{other.description}: it {claim}"
            replayed = f"with {name} {spoken(value)}"
            break
    summary = f"{_ops(case.node for case in theory.variants)} {claim}. Replaying it {replayed} {proof}"
    nodes = {node.index for node in theory.nodes}
    for other in {frozenset(o.theory.nodes): o.theory for o in reversed(matches) if o.theory.nodes}.values():
        if not nodes.issuperset(elsewhere := {node.index for node in other.nodes}) and not elsewhere >= nodes:
            summary += f" So does the hypothesis that {node_list(elsewhere)} {other.description}."
            nodes |= elsewhere
    path = next(iter(theory.variants)).path
    advice = theory.advice or REPORT_IT
    return Finding(
        tuple(sorted(nodes)),
        theory.cause,
        True,
        summary,
        advice,
        path=path,
        replays=matches[0].replays,
        vary=theory.vary(),
    )


def _unexplained(search: Search) -> Finding:
    region = search.region
    constant = region.plan.constant_nodes(region.graph)
    nodes = [node for node in search.suspects if node not in constant] or search.suspects
    tried = count(len(search.outcomes), "cause")
    searched = f"None of the {tried} tried reproduces it" + ("" if search.complete else ", and time ran out for more")
    if len(nodes) == 1:
        summary = f"{_ops(nodes)} gives a wrong result from the suspect's own inputs. {searched}."
    else:
        summary = (
            f"Something in these {count(len(nodes), 'node')} makes {shorten(search.differing[0])!r} wrong. {searched}."
        )
    return Finding(tuple(sorted(node.index for node in nodes)), UNEXPLAINED, False, summary, REPORT_IT)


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
    return sorted(merged, key=lambda finding: min((model.graph.rank[index] for index in finding.nodes), default=-1))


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
