"""tract, for ONNX and NNEF."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .base import Adapter, CannotFeed, Spec, derived_from_constants

if TYPE_CHECKING:
    from modeldbg.graph import Model

_SCRIPT = """\
import tract

model = {load}
# Both files hold their arrays in the model's order.
results = model.into_runnable().run(list(inputs.values()))
outputs = dict(zip(expected, (result.to_numpy() for result in results)))
"""


class Tract(Adapter):
    TITLE = "tract"
    FORMATS = ("onnx", "nnef")
    INSTALL = "pip install tract"
    OPTIONS = ()

    @classmethod
    def version(cls) -> str:
        import tract

        return str(tract.version())

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.facts: list[str] | None = None
        self.runnable: Any = None

    def prepare(self, inputs: list[Any]) -> None:
        """tract needs concrete input shapes for many ONNX ops, so a model is compiled for those that it is given."""
        import tract

        if any(not isinstance(value, np.ndarray) or value.dtype.hasobject for value in inputs):
            raise CannotFeed("its Python binding takes only NumPy's own number types")
        facts = [_fact(value) for value in inputs]
        if facts == self.facts:
            return
        if self.spec.format == "nnef":
            model = tract.nnef().with_tract_transformers().with_extended_identifier_syntax().load(self.spec.path)
            if any(re.search(r",Q[UI]\d", str(fact), re.IGNORECASE) for fact in model.input_facts()):
                raise CannotFeed("its Python binding cannot take a quantised input")
        else:
            loaded = tract.onnx().load(self.spec.path)
            for place, fact in enumerate(facts):
                loaded.set_input_fact(place, fact)
            for place in range(loaded.output_count()):
                loaded.set_output_fact(place, None)
            model = loaded.into_model()
        self.runnable, self.facts = model.into_runnable(), facts

    def run(self, inputs: list[Any]) -> list[Any]:
        return [_array(tensor) for tensor in self.runnable.run(inputs)]

    @classmethod
    def kernel_times(cls, spec: Spec, inputs: list[Any], repeats: int) -> list[tuple[str, str, float]]:
        adapter = cls(spec)
        adapter.prepare(inputs)
        nodes = json.loads(adapter.runnable.profile_json(inputs))["nodes"]
        return [
            (node["node_name"], node["op_name"], node["secs_per_iter"]) for node in nodes if node.get("secs_per_iter")
        ]

    @classmethod
    def hidden(cls, model: Model, options: Mapping[str, Any]) -> set[str]:
        return derived_from_constants(model) | {key for key, t in model.graph.tensors.items() if t.kind != "tensor"}

    @classmethod
    def script(cls, file_name: str, options: Mapping[str, Any]) -> str:
        load = "tract.onnx().load({!r}).into_model()" if file_name.endswith(".onnx") else "tract.nnef().load({!r})"
        return _SCRIPT.format(load=load.format(file_name))


def _fact(value: Any) -> str:
    dtype = "bool" if value.dtype == bool else f"{value.dtype.kind}{value.dtype.itemsize * 8}"
    return ",".join([*map(str, value.shape), dtype])


def _array(tensor: Any) -> Any:
    """None for a type that the binding cannot read, such as tract's symbolic integers."""
    import tract

    try:
        return np.asarray(tensor.to_numpy())
    except (tract.TractError, ValueError):
        try:
            return np.asarray(tensor.convert_to(tract.DatumType.I64).to_numpy())
        except (tract.TractError, ValueError):
            return None
