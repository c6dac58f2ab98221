"""What a view is showing, whichever kind of object it was given, and where that keeps its tensors."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from modeldbg.analysis.layout import channel_axes
from modeldbg.analysis.overview import Overview
from modeldbg.analysis.results import Comparison, Finding, Note
from modeldbg.errors import InputError
from modeldbg.graph import Array, Graph, Model, Node, Tensor, Value
from modeldbg.interpreter import Plan, Vary, replay
from modeldbg.tensors import Trace

if TYPE_CHECKING:
    from modeldbg.debugger import Debugger


@dataclass(eq=False)
class Subject:
    """A model with whatever is known about a run of it, or else just `arrays`."""

    title: str
    model: Model | None = None
    comparison: Comparison | None = None
    overview: Overview | None = None
    trace: Trace | None = None
    debugger: "Debugger | None" = None
    names: tuple[str, str] = ("", "")  # of the reference and the suspect
    arrays: Mapping[str, Array] = field(default_factory=dict)
    channel: int | None = None  # of `arrays`

    @cached_property
    def plan(self) -> Plan:
        assert self.model is not None
        owner = self.debugger or self.comparison
        return owner.plan if owner else Plan(self.model)

    @property
    def findings(self) -> list[Finding]:
        owner = self.overview or self.comparison
        return list(owner.findings) if owner else []

    @property
    def notes(self) -> list[Note]:
        owner = self.overview or self.comparison
        return list(owner.notes) if owner else []

    @property
    def models(self) -> list[Model]:
        """The model, and the second one if it is compared with one."""
        return [model for model in (self.model, self.comparison and self.comparison.other) if model]

    @property
    def first_tensor(self) -> str | None:
        """The tensor to open on: where the first finding or doubt is seen, or else the answer that the run gave."""
        if self.model is None:
            return ""
        if self.debugger:
            last = self.debugger.last if len(self.debugger.frames) == 1 else None
            return next(iter(last.writes if last else self.model.graph.inputs), None)
        if not self.values:
            return None
        checks = self.comparison.checks if self.comparison else ()
        doubts = (check.tensor for check in checks if check.status == "inconclusive")
        return next(filter(None, chain(map(self.tensor_of, self.findings), doubts, self.model.graph.outputs)), None)

    def tensor_of(self, finding: Finding) -> str | None:
        """The main graph's tensor in which a finding is best seen."""
        assert self.model is not None
        graph = self.model.graph
        seen = [key for key in finding.tensors if key in graph.tensors]
        made = [key for index in finding.nodes for key in graph.nodes[index].writes]
        keys = [*(key for key in seen if key in made), *seen, *made]
        return next(chain((key for key in keys if self.comparison and key in self.comparison.suspect), keys), None)

    @property
    def values(self) -> Mapping[str, Value]:
        """The main graph's tensors in a finished run."""
        return self.comparison.reference if self.comparison else {} if self.trace is None else self.trace

    def graph(self, index: int) -> Graph:
        return self.plan.model.graphs[index]

    def channel_axis(self, graph: int, key: str) -> int | None:
        if self.model is None:
            return self.channel
        return channel_axes(self.model, self.model.graphs[graph]).get(key)

    def bases(self, graph: int, key: str) -> list[str]:
        """What the suspect's tensor can be set against, the most telling first. Empty if it was not observed."""
        comparison = self.comparison
        if not (comparison and graph == comparison.model.entry and key in comparison.suspect):
            return []
        if self.debugger and not (self.debugger.against and self._is_live(graph, key)):
            return []
        # The local tensors know nothing of a debugger's edits.
        if key not in comparison.local or (self.debugger and self.debugger.edits):
            return ["accumulated"]
        return ["accumulated", "local"] if comparison.verdict == "agree" else ["local", "accumulated"]

    def versions(self, graph: int, key: str, basis: str | None) -> dict[str, Value]:
        """A tensor's value on each side. Empty if it has none yet."""
        if self.model is None:
            return dict(self.arrays)
        if basis is None or self.comparison is None:
            return self._own(graph, key)
        found = {"reference": self.comparison.local[key]} if basis == "local" else self._own(graph, key)
        found["suspect"] = self.comparison.suspect[key]
        if finding := next((finding for finding in self.findings if key in finding.replays), None):
            found["replay"] = finding.replays[key]
        return found

    def inputs_of(self, graph: int, node: Node, basis: str | None, vary: Vary | None = None) -> dict[str, Value]:
        """What a node read under `basis`. What was not observed of the suspect is replayed from what was."""
        if basis != "local" or self.comparison is None:
            return {key: own["reference"] for key in node.reads if (own := self._own(graph, key))}
        main, suspect = self.graph(graph), self.comparison.suspect
        known = ChainMap[str, Value](suspect, self.comparison.reference)  # type: ignore[arg-type]
        hidden = main.ancestors([key for key in node.reads if key not in suspect], suspect.__contains__)
        known = known.new_child(replay(self.plan, hidden, known, vary=vary))
        return {key: known[key] for key in node.reads if key in known}

    def quantised(self, graph: int, key: str) -> Tensor | None:
        """The record that gives a tensor's grid: its own, that of its Q/DQ pair, or its counterpart's."""
        if self.model is None:
            return None
        places = [(model.graphs[graph], key) for model in (self.plan.model, self.model)]
        if self.comparison and (other := self.comparison.other):
            places += [(other.graph, pair.other_key) for pair in self.comparison.pairs if pair.key == key]
        for owner, name in places:
            near = filter(None, [owner.producer.get(name), *owner.consumers.get(name, ())])
            keys = [name, *(k for node in near if node.family == "quantise" for k in (node.inputs[0], *node.writes))]
            for tensor in (owner.tensors.get(k or "") for k in keys):
                if tensor and tensor.quantisation:
                    return tensor
        return None

    def _own(self, graph: int, key: str) -> dict[str, Value]:
        if self.debugger and self._is_live(graph, key):
            return {"reference": self.debugger.tensor(key)}
        if not self.debugger and graph == self.plan.model.entry and key in self.values:
            return {"reference": self.values[key]}
        tensor = self.graph(graph).tensors[key]
        return {"reference": tensor.data} if tensor.constant else {}

    def _is_live(self, graph: int, key: str) -> bool:
        """Whether the debugger has this tensor now, and not just one of the same name in another graph."""
        assert self.debugger is not None
        graphs = [frame.graph for frame in self.debugger.frames]
        places = [place for place, open_graph in enumerate(graphs) if open_graph.index == graph]
        inner = graphs[places[-1] + 1 :] if places else []
        hidden = any(key in other.tensors and key not in other.captures for other in inner)
        return bool(places) and not hidden and key in self.debugger


def subject_of(thing: Any) -> Subject:
    if isinstance(thing, Model):
        return Subject(thing.name, thing)
    if isinstance(thing, Trace):
        return Subject(thing.model.name, thing.model, trace=thing, names=(thing.runtime, ""))
    if isinstance(thing, Comparison):
        return _compared(thing.model, thing)
    if isinstance(thing, Overview) or hasattr(thing, "overview"):
        overview = thing if isinstance(thing, Overview) else thing.overview()
        return _compared(overview.model, overview.comparison, overview=overview)
    from modeldbg.debugger import Debugger

    if isinstance(thing, Debugger):
        return _compared(thing.model, thing.against, debugger=thing)
    raise InputError(
        f"Cannot show a {type(thing).__name__}. Give a model, trace, debugger or result; for an array, "
        "use modeldbg.views.heatmap."
    )


def subject_of_arrays(
    values: Mapping[str, ArrayLike], title: str, names: tuple[str, str], channel: int | None
) -> Subject:
    # Copied, since the page asks for parts of them long after the cell has finished.
    arrays = {side: np.array(value) for side, value in values.items()}
    shapes = [list(array.shape) for array in arrays.values()]
    if shapes[0] != shapes[-1]:
        raise InputError(f"Cannot show the difference of shapes {shapes[0]} and {shapes[-1]}. Make them equal first.")
    rank = len(shapes[0])
    if channel is not None and not -rank <= channel < rank:
        raise InputError(f"channel_axis is {channel}, but the shape {shapes[0]} has no such axis.")
    return Subject(title, names=names, arrays=arrays, channel=None if channel is None else channel % rank)


def _compared(model: Model, comparison: Comparison | None, **more: Any) -> Subject:
    names = (comparison.reference_name, comparison.suspect_name) if comparison else ("", "")
    return Subject(model.name, model, comparison, names=names, **more)
