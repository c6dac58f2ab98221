"""Running a region once while watching, to learn what each of its nodes was fed and which kernels it called."""

from collections.abc import Sequence
from typing import Any

from modeldbg.analysis.causes.theory import Case, Theory, both
from modeldbg.analysis.region import Region
from modeldbg.formats.binding import Call, keywords
from modeldbg.graph import Graph, Node, Value
from modeldbg.interpreter import Variant, replay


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


def same_calls(first: Theory, second: Theory) -> bool:
    """Whether two theories are one in other words: they give the first node's kernels the same parameters."""

    def calls(theory: Theory) -> list[str]:
        case, seen = next(iter(theory.variants)), list[str]()

        def note(call: Call) -> Any:
            seen.append(repr([call.get(name) for name in keywords(call.kernel)]))
            return call.run()

        variant = both(theory.variants[case], Variant(hook=note))
        replay(case.plan, [case.node], case.given, graph=case.graph, vary=lambda graph, node: variant, borrows=False)
        return seen

    return calls(first) == calls(second)
