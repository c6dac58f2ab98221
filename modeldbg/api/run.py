"""Running a model and keeping every tensor."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from modeldbg import tensors
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.shown import Shown
from modeldbg.api.suspects import RuntimeLike, advising, open_runtime
from modeldbg.errors import InputError
from modeldbg.files import PathLike
from modeldbg.formats.binding import choices
from modeldbg.graph import overlay
from modeldbg.interpreter import Execution, Store, Vary
from modeldbg.tensors import ImageOptions, prepare_inputs


class Trace(tensors.Trace, Shown):
    """A mapping from tensor name to the array as stored: raw integers, if it is quantised.

    `outputs` has the model's outputs, `real(name)` dequantises, and `save(path)` writes an .npz.
    """


def run(
    model: ModelLike,
    inputs: Any = None,
    runtime: RuntimeLike = "modeldbg",
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
    state: dict[Any, Any] | None = None,
    rounding: str | None = None,
) -> Trace:
    """Run `model` on our interpreter, or on `runtime`.

    `inputs` is an array, a dict by name or a file; what is left out is seeded random data that suits the model.
    On our interpreter, passing the same `state` dict again carries a stateful model's variables over, and
    `rounding` ("double", "single" and so on) sets how quantised ops round; by default, as LiteRT's reference kernels.
    """
    vary = None if rounding is None else _rounding(rounding)
    if runtime != "modeldbg" and (vary or state is not None):
        raise InputError("`rounding` and `state` apply only to our interpreter; leave them or `runtime` out.")
    with ExitStack() as stack:
        outside = open_runtime(runtime, stack)
        loaded = as_model(model, signature)
        given = prepare_inputs(loaded, inputs, dims=dims, seed=seed, image=image)
        with advising(given):
            if outside:
                made = outside.run(loaded, given.values, outside.observable(loaded), keep=outside is runtime)
                return Trace(loaded, {**given.values, **made}, outside.label, (), given.preparation, given.sources)
            plan = plan_of(loaded)
            values = Execution(plan, given.values, state=state, vary=vary, values=Store()).run()
    borrowed = [node.index for node in loaded.graph.nodes if node in plan.borrowed]
    return Trace(loaded, overlay(values, dict(given.values)), "modeldbg", borrowed, given.preparation, given.sources)


def _rounding(rule: str) -> Vary:
    from modeldbg.analysis.legal import rounding_by
    from modeldbg.kernels.quantised.requantise import requantise

    if rule not in (rules := choices(requantise)["rounding"]):
        raise InputError(f"There is no rounding rule {rule!r}. The rules are {', '.join(rules)}.")
    return rounding_by(rule)


def load_trace(path: PathLike, model: ModelLike | None = None) -> Trace:
    """Open a saved trace. Give its `model` too, to see it on the graph."""
    saved = tensors.load_trace(path, None if model is None else as_model(model))
    return Trace(saved.model, saved, saved.runtime, saved.borrowed, saved.preparation)
