"""Ops that are fed types which do not go together, and where each type came from."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from modeldbg.analysis.inspection.facts import Facts
from modeldbg.analysis.issues import Issue
from modeldbg.graph import Node
from modeldbg.text import quoted

# For each type variable of an op, the tensors that must share it.
Sharing = dict[str, list[str]]


def type_issues(facts: Facts) -> Iterator[Issue]:
    graph, dtypes = facts.graph, facts.dtypes
    if _all_suit(facts):
        return
    origins: dict[str, str] = {}  # for each tensor, the earliest one from which its type is inherited
    doubtful: set[str] = set()  # their types follow from a clash, so they would only repeat it
    for node in graph.order:
        inputs, outputs = _sharing(facts, node)
        for variable, keys in inputs.items():
            known = [key for key in keys if key in dtypes and key not in doubtful]
            issue = _clash(facts, node, known, origins) or _refused(facts, node, variable, known, origins)
            if issue:
                yield issue
            for key in outputs.get(variable, ()):
                if issue or not doubtful.isdisjoint(keys):
                    doubtful.add(key)
                elif known and dtypes.get(key) == dtypes[known[0]]:
                    origins[key] = origins.get(known[0], known[0])
        for key in node.writes:
            declared = graph.tensors[key].dtype
            if declared is not None and declared != dtypes[key] and key not in doubtful:
                source = _source(facts, origins.get(key, key))
                summary = f"{quoted(key)} is declared {declared}, but {node.op} makes {dtypes[key]}, from {source}."
                advice = f"Cast it to {declared}, or correct the declared type."
                yield Issue("type.declared", summary, advice, graph, [node], key, f"{declared} {dtypes[key]}")


def _all_suit(facts: Facts) -> bool:
    """A look at one node of each kind, which saves tracing every type in a sound model."""
    graph, dtypes = facts.graph, facts.dtypes
    dtype_of: Callable[[Any], Any] = dtypes.get
    for node in {(n.op, n.domain, n.version, *map(dtype_of, n.inputs)): n for n in graph.nodes}.values():
        for variable, keys in _sharing(facts, node)[0].items():
            known = [key for key in keys if key in dtypes]
            if _clash(facts, node, known, {}) or _refused(facts, node, variable, known, {}):
                return False
    return all(tensor.dtype is None or tensor.dtype == dtypes[key] for key, tensor in graph.tensors.items())


def _sharing(facts: Facts, node: Node) -> tuple[Sharing, Sharing]:
    if facts.model.format == "onnx":
        from modeldbg.formats.onnx.inference import type_rule

        rule = None if node.family == "custom" else type_rule(node.op, node.version, node.domain)
        return (_by_variable(rule.inputs, node.inputs), _by_variable(rule.outputs, node.outputs)) if rule else ({}, {})
    if facts.model.format != "tflite":
        return {}, {}
    if node.family == "elementwise" or node.op in ("CONCATENATION", "PACK"):
        operands = node.inputs[1:] if node.op.startswith("SELECT") else node.inputs
    elif node.family in ("activation", "movement", "pool", "resize", "conv", "matmul", "norm", "reduce"):
        operands = node.inputs[:1]
    else:
        return {}, {}
    return {"T": [key for key in operands if key]}, {"T": list(node.writes)}


def _by_variable(variables: Sequence[str | None], keys: Sequence[str | None]) -> Sharing:
    found: Sharing = {}
    for variable, key in zip(chain(variables, repeat(variables[-1] if variables else None)), keys, strict=False):
        if variable and key:
            found.setdefault(variable, []).append(key)
    return found


def _clash(facts: Facts, node: Node, keys: list[str], origins: dict[str, str]) -> Issue | None:
    by_type = {facts.dtypes[key]: key for key in reversed(keys)}
    if len(by_type) < 2:
        return None
    # The likelier culprit first: a constant or a Cast, rather than one of the model's inputs.
    sources = {dtype: origins.get(key, key) for dtype, key in by_type.items()}
    odd, usual, *_ = sorted(sources, key=lambda dtype: _blame(facts, sources[dtype]), reverse=True)
    names = " and ".join(sorted(dtype.name for dtype in by_type))
    summary = (
        f"{node.op} is fed {names}. The {odd} comes from {_source(facts, sources[odd])}, "
        f"and the {usual} from {_source(facts, sources[usual])}."
    )
    advice = f"Make that {odd} a {usual}, or add a Cast before the {node.op}."
    return Issue("type.clash", summary, advice, facts.graph, [node], by_type[odd], f"{node.op} {names} {odd}")


def _refused(facts: Facts, node: Node, variable: str, keys: list[str], origins: dict[str, str]) -> Issue | None:
    if facts.model.format != "onnx" or not keys:
        return None
    from modeldbg.formats.onnx.inference import type_rule

    rule, key = type_rule(node.op, node.version, node.domain), keys[0]
    dtype = facts.dtypes[key]
    if rule is None or dtype in rule.allowed[variable]:
        return None
    source = _source(facts, origins.get(key, key))
    summary = f"{node.op} does not take {dtype} for {quoted(key)} at opset {node.version}. It comes from {source}."
    advice = "Cast it to a type that the op takes, or export at a newer opset."
    return Issue("type.refused", summary, advice, facts.graph, [node], key, f"{node.op} {dtype}")


def _blame(facts: Facts, key: str) -> tuple[bool, int]:
    """Of two origins the later is the likelier mistake, and a constant is made at the last moment."""
    graph = facts.graph
    maker = graph.producer.get(key)
    constant = graph.tensors[key].constant or (maker is not None and maker.family == "constant")
    return constant, -1 if maker is None else graph.rank[maker.index]


def _source(facts: Facts, key: str) -> str:
    maker = facts.graph.producer.get(key)
    if maker is not None:
        return f"{maker} ({quoted(maker.name or key)})"
    return f"{'constant' if facts.graph.tensors[key].constant else 'input'} {quoted(key)}"
