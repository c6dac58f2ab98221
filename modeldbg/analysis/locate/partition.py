"""Cutting a graph into the smallest pieces that the observed tensors allow."""

from collections import defaultdict
from collections.abc import Collection

from modeldbg.graph import Model, Node
from modeldbg.interpreter import Plan


def has_family(model: Model, node: Node, family: str) -> bool:
    """Whether a node is of `family`, or calls a subgraph with one that is."""
    seen, stack = set[int](), [node]
    while stack:
        current = stack.pop()
        if current.family == family:
            return True
        for index in set(current.subgraphs.values()) - seen:
            seen.add(index)
            stack.extend(model.graphs[index].nodes)
    return False


def unknowable(plan: Plan, observed: Collection[str], blind: Collection[Node]) -> set[Node]:
    """The `blind` nodes, whose outputs we cannot predict, and those that need such an output unobserved."""
    found, missing = set(), set[str]()
    for node in plan.model.graph.order if blind else ():
        if node in blind or not missing.isdisjoint(node.reads):
            found.add(node)
            missing.update(key for key in node.writes if key not in observed)
    return found


def partition(plan: Plan, observed: Collection[str], without: Collection[Node] = ()) -> list[list[Node]]:
    """Groups of nodes that unobserved tensors tie together, each of which makes an observed tensor.

    With every tensor observed, each group is one node, along with whatever unpacks its weights.
    """
    model, graph = plan.model, plan.model.graph
    constant = plan.constant_nodes(graph)
    stateful = [node for node in graph.order if has_family(model, node, "state") and node not in without]
    ends = [key for key in observed if key in graph.producer and graph.producer[key] not in without]
    needed = {
        *graph.ancestors([*ends, *(key for node in stateful for key in node.reads)], observed.__contains__),
        *stateful,
    }
    leader = {node: node for node in needed}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    for node in needed:
        for key in node.reads:
            if key not in observed and (maker := graph.producer.get(key)) and maker not in constant:
                leader[find(node)] = find(maker)
    for node in stateful:  # variables tie nodes together as hidden tensors do
        leader[find(node)] = find(stateful[0])
    groups: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.order:
        if node in needed:
            groups[find(node)].append(node)
    watched = (nodes for nodes in groups.values() if any(key in observed for node in nodes for key in node.writes))
    return [_with_weights(plan, nodes, observed) for nodes in watched]


def _with_weights(plan: Plan, nodes: list[Node], observed: Collection[str]) -> list[Node]:
    graph = plan.model.graph
    constant = plan.constant_nodes(graph)
    packed = [k for node in nodes for k in node.reads if k not in observed and graph.producer.get(k) in constant]
    unpacking = [node for node in graph.ancestors(packed, observed.__contains__) if node.family != "constant"]
    return graph.in_order({*nodes, *unpacking}) if unpacking else nodes
