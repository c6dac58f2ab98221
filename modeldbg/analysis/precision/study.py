"""A model run narrow and in float on one input, with every place where the two part."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from modeldbg.analysis.issues import entrances
from modeldbg.analysis.lazy import Lazy
from modeldbg.analysis.precision.grids import Grid, Half, Rounding, real, rounding_of
from modeldbg.analysis.precision.internals import Internals, has_stages
from modeldbg.analysis.precision.sources import Source, Wiring, inside_source, weight_source
from modeldbg.analysis.precision.twin import Limits, Twin, is_hybrid
from modeldbg.graph import Array, Graph, Node, Value, overlay
from modeldbg.graph.structure import data_dependent
from modeldbg.interpreter import Execution, NodeError, Plan, Store, Variant, replay
from modeldbg.kernels.cache import freeze

_LONGEST_SHAPE = 8
_STRETCH = 6e-3  # of a grid: too little to change its noise, but enough to move most 8-bit levels


class Study:
    """`stored` is the file's own run, with its inputs. With `half`, the twin is emulated in that type instead.

    `originals` has the float model's weights, by the keys under which ops read them here, and `seen` its ranges.
    """

    def __init__(
        self,
        plan: Plan,
        stored: Mapping[str, Value],
        half: Half | None = None,
        originals: Callable[[Twin], Mapping[str, Array]] | None = None,
        seen: Mapping[str, Limits] | None = None,
    ) -> None:
        self.model, self.stored, self.half = plan.model, stored, half
        self.twin = Twin(plan, stored, seen or {})
        self.graph, self.filed = self.twin.model.graph, self.twin.filed.graph
        constants = self.twin.constant_nodes(self.graph)
        self.nodes = [node for node in self.graph.order if node not in constants]
        self.paired, self.originals = originals is not None, originals(self.twin) if originals else {}
        self.inputs = {key: real(self.filed.tensors[key], stored[key]) for key in self.graph.inputs}
        self.exact = ChainMap(self._run(self.nodes, {**self.inputs, **self.originals}), self.inputs)
        self.floats = frozenset(key for key in self.exact if _is_real(self.exact[key]) and self._has_units(key))
        self.rounded = self._emulated(half) if half else self._declared()
        self.wiring = Wiring(self.graph, self.floats, self.rounded)
        self._entrances = {index: way.node for index, way in entrances(self.model).items()}
        self.sources = sorted(self._sources(), key=lambda s: (self.graph.rank[s.node.index], s.kind, s.key))
        self.by_key = {source.key: source for source in self.sources if source.kind != "inside"}

    @cached_property
    def simulated(self) -> Mapping[str, Value]:
        """The twin with every rounding applied: what a replay that leaves some out is set against."""
        return self._replay(self.sources, self.nodes, self.inputs)

    @cached_property
    def narrow(self) -> Mapping[str, Value]:
        """The run that is being judged, as real numbers."""
        if self.half:
            return self.simulated
        keys = (key for key in self.exact if key in self.stored)
        return Lazy(keys, lambda key: real(self.filed.tensors[key], self.stored[key]))

    def local(self, node: Node) -> Mapping[str, Value]:
        """What a node makes in float from what it read in the narrow run. Empty if it cannot be run alone."""
        given = {key: self.narrow[key] for key in node.reads if key in self.exact}
        try:
            return replay(self.twin, [node], ChainMap(given, dict(self.originals)))
        except NodeError:
            return {}

    def constant(self, key: str) -> Value:
        """A constant of the twin."""
        return constant_of(self.twin, key)

    def only(self, sources: Iterable[Source]) -> Mapping[str, Value]:
        """A run in float but for `sources`."""
        active = list(sources)
        return self._replay(active, self._after(active), self.exact)

    def without(self, sources: Iterable[Source], draw: int = 0) -> Mapping[str, Value]:
        """A narrow run in which `sources` are left in float. Each `draw` rounds as well, but not the same way."""
        spared = set(sources)
        active = [source for source in self.sources if source not in spared]
        if draw:
            return self._replay(active, self.nodes, self.inputs, 1 + draw * _STRETCH)
        return self._replay(active, self._after(spared), self.simulated)

    def _after(self, changed: Iterable[Source]) -> list[Node]:
        if self._stateful:
            return self.nodes
        starts = (node for s in changed for node in (self.graph.consumers[s.key] if s.kind == "given" else [s.node]))
        return self.graph.descendants(starts)

    @cached_property
    def _stateful(self) -> bool:
        return any(node.family == "state" for graph in self.model.graphs for node in graph.nodes)

    def _replay(
        self, active: list[Source], nodes: list[Node], before: Mapping[str, Value], stretch: float = 1
    ) -> Mapping[str, Value]:
        given = {**self.inputs, **self.originals, **{s.key: s.value() for s in active if s.value}}
        made = {source.key for source in active if source.kind == "made"}
        inside = {source.node.index for source in active if source.kind == "inside"}

        def vary(graph: Graph, node: Node) -> Variant | None:
            if graph is not self.graph:
                return self._nested(graph, node) if self._entrances.get(graph.index) in inside else None
            op = self.inner_op() if node.index in inside and not node.subgraphs else None
            after = None if made.isdisjoint(node.writes) else partial(self._round, node, made, stretch)
            return Variant(op=op, after=after) if op or after else None

        # A rounded weight of the run before must not show through.
        earlier = Lazy((key for key in self.exact if key in before), before.__getitem__)
        known = overlay(given, earlier)
        return overlay(self._run(nodes, known, vary), known)

    def _run(
        self, nodes: list[Node], given: Mapping[str, Value], vary: Callable[[Graph, Node], Variant | None] | None = None
    ) -> Store:
        values = Store()
        Execution(self.twin, given, nodes=nodes, vary=vary, values=values).run()
        return values

    def _round(self, node: Node, made: set[str], stretch: float, outputs: list[Value]) -> list[Value]:
        def rounded(rounding: Rounding, y: Value) -> Value:
            if stretch != 1 and isinstance(rounding, Grid):
                rounding = replace(rounding, scale=rounding.scale * np.float32(stretch))
            return rounding.round(np.asarray(y))

        return [
            rounded(self.rounded[key], y) if key in made else y for key, y in zip(node.outputs, outputs, strict=False)
        ]

    def inner_op(self) -> Callable[..., Value]:
        return Internals(self.twin, self.half) if self.half else self.twin.as_filed

    def _nested(self, graph: Graph, node: Node) -> Variant | None:
        if node.subgraphs or node.family == "state" or node in self.twin.constant_nodes(graph):
            return None
        if not (half := self.half):
            return Variant(op=self.twin.as_filed) if graph.index in self._narrowed else None

        def rounded(values: list[Value]) -> list[Value]:
            return [half.round(value) for value in values]

        return Variant(before=rounded, op=self.inner_op() if has_stages(node) else None, after=rounded)

    @cached_property
    def _narrowed(self) -> set[int]:
        """The graphs that have a narrow tensor."""
        graphs = zip(self.twin.filed.graphs, self.twin.model.graphs, strict=True)
        return {a.index for a, b in graphs if any(a.tensors[key] is not b.tensors[key] for key in a.tensors)}

    def _has_units(self, key: str) -> bool:
        """False for integers whose scale the file leaves unsaid, such as a sum of levels."""
        plain = key in self.stored and getattr(self.stored[key], "dtype", np.dtype(bool)).kind in "iu"
        return not plain or self.filed.tensors[key].quantisation is not None

    def _declared(self) -> dict[str, Rounding]:
        keys = (key for key in self.floats if key in self.stored)
        return {key: found for key in keys if (found := rounding_of(self.filed.tensors[key], self.stored[key]))}

    def _emulated(self, half: Half) -> dict[str, Rounding]:
        """Sums on sizes, and a resize's factors, stay in float32 on any device."""
        data = data_dependent(self.graph)
        return {key: half for key in self.floats if key in data or self.exact[key].size > _LONGEST_SHAPE}

    def _filed_constant(self, key: str) -> Array:
        tensor = self.filed.tensors[key]
        return self.constant(key) if tensor.constant else freeze(real(tensor, constant_of(self.twin.original, key)))

    def _rounded_constant(self, key: str, half: Half) -> Array:
        return freeze(np.asarray(half.round(self.constant(key))))

    def _sources(self) -> Iterator[Source]:
        graph, half = self.graph, self.half
        for key, rounding in self.rounded.items():
            if key in graph.producer:
                # A copy of values that are already rounded loses nothing, but would if they were not.
                yield self.wiring.source(key)
            elif half and graph.consumers[key]:
                yield self.wiring.source(key, cache(partial(rounding.round, self.inputs[key])))
        weights = {
            key: None
            for node in self.nodes
            if not half or not self.rounded.keys().isdisjoint(node.writes)
            for key in (node.reads[:1] if node.family == "resize" else node.reads)
            if key not in self.exact and self.twin.is_constant(graph, key)
        }
        for key in weights:
            if half and _is_real(self.constant(key)):
                yield weight_source(graph, key, half, cache(partial(self._rounded_constant, key, half)))
            elif not half and (stored := stored_weight(self.twin, key)):
                # A model from quantisation-aware training keeps its float weights, and rounds them as it runs.
                maker = graph.producer.get(stored[0])
                if key in self.originals or (maker and maker.family == "quantise"):
                    yield weight_source(graph, key, stored[1], cache(partial(self._filed_constant, key)))
        calling = {self._entrances.get(index) for index in self._entrances if half or index in self._narrowed}
        for node in self.nodes:
            staged = has_stages(node) and node.writes[0] in self.rounded if half else False
            if staged or node.index in calling or (not half and is_hybrid(self.model.format, self.filed, node)):
                yield inside_source(node)


def constant_of(plan: Plan, key: str) -> Value:
    """A tensor of the main graph that is stored, or made from stored ones."""
    run = Execution(plan, {}, nodes=())
    return run.read(run.root, key)


def stored_weight(twin: Twin, key: str) -> tuple[str, Rounding] | None:
    """The narrow constant that an op's constant input is made from, and its rounding."""
    graph = twin.filed.graph
    while True:
        tensor, maker = graph.tensors[key], graph.producer.get(key)
        if tensor is not twin.model.graph.tensors[key] or (maker and maker.family == "constant"):
            return (key, found) if (found := rounding_of(tensor, constant_of(twin.original, key))) else None
        if maker is None or maker.family not in ("quantise", "movement") or not maker.reads:
            return None
        key = maker.reads[0]


def _is_real(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and bool(value.size)
