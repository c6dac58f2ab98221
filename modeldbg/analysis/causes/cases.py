"""Running a region once while watching, to learn what each of its nodes was fed and which kernels it called."""

from collections.abc import Sequence
from typing import Any

from modeldbg.analysis.causes.theory import Case
from modeldbg.analysis.region import Region
from modeldbg.formats.binding import Call
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter import Variant


def record_cases(region: Region) -> tuple[dict[str, Value], list[Case]]:
    """All the region's tensors, and a case for the first run of each node, those in subgraphs too."""
    cases: dict[Node, Case] = {}
    callers: list[Node] = []

    def watch(graph: Graph, node: Node) -> Variant | None:
        path = tuple(str(part) for part in (*callers, node)) if callers else ()
        caller, calls, fed = callers[0] if callers else None, list[Call](), list[Value]()

        def before(inputs: list[Value]) -> Sequence[Value]:
            fed.extend(inputs)
            if node.subgraphs:
                callers.append(node)
            return inputs

        def hook(call: Call) -> Any:
            calls.append(call)
            return call.run()

        def after(outputs: list[Value]) -> Sequence[Value]:
            if node.subgraphs:
                callers.pop()
            cases.setdefault(node, Case(region.plan, graph, node, fed, outputs, calls, path, caller))
            return outputs

        return None if node.family == "constant" else Variant(hook=hook, before=before, after=after)

    return region.evaluate(watch, keep=True), list(cases.values())
