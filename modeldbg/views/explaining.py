"""How one element was computed: as the file says and, where a cause is proven, as the suspect does it."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from modeldbg.analysis.element import explain_element
from modeldbg.analysis.metrics import measure
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter import Plan, Vary, replay
from modeldbg.views.subject import Subject
from modeldbg.views.wire import Json

_ELSEWHERE = (
    "Run alone, the node does not give the value shown above, which was set by hand, or comes from state, "
    "from another runtime or from a run of several nodes together."
)


def explain(subject: Subject, graph_index: int, key: str, basis: str | None, index: list[int]) -> list[Json]:
    """One account for each side that can be retraced. Empty if no node makes the tensor."""
    graph = subject.graph(graph_index)
    node = graph.producer.get(key)
    if node is None:
        return []
    shown = subject.versions(graph_index, key, basis)
    given = subject.inputs_of(graph_index, node, basis)
    edits = subject.debugger.vary if subject.debugger else None
    accounts = [_account("Reference", subject.plan, graph, node, given, key, index, edits, shown["reference"])]
    vary = next((f.vary for f in subject.findings if f.vary and (node.index in f.nodes or key in f.replays)), None)
    if vary and "suspect" in shown:
        given = subject.inputs_of(graph_index, node, "local", vary)
        replayed = shown.get("replay", shown["suspect"])
        accounts.append(_account("Suspect, by replay", subject.plan, graph, node, given, key, index, vary, replayed))
    return accounts


def _account(
    side: str,
    plan: Plan,
    graph: Graph,
    node: Node,
    given: Mapping[str, Value],
    key: str,
    index: list[int],
    vary: Vary | None,
    shown: Value,
) -> Json:
    stages = explain_element(plan, node, given, key, tuple(index[: np.ndim(shown)]), vary)
    # An account of some other value would mislead, so it is held against the picture.
    gap = measure(np.asarray(shown), replay(plan, [node], given, graph=graph, vary=vary)[key])
    return {"side": side, "stages": [asdict(stage) for stage in stages], "caveat": _ELSEWHERE * (gap.relative > 1e-5)}
