"""Starting the debugger."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from modeldbg import debugger
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.shown import Shown
from modeldbg.tensors import ImageOptions, Inputs, prepare_inputs


class Debugger(debugger.Debugger, Shown):
    """A run that pauses, goes back and takes edits. In a notebook it shows as the workbench, which follows it."""


def debug(
    model: ModelLike,
    inputs: Any = None,
    *,
    against: Any = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
    memory_bytes: int | None = None,
) -> Debugger:
    """Start a run of `model` on our interpreter, paused before its first node.

    `against` is any suspect that `compare` takes: a runtime's name, recorded tensors or a second model. Tensors past
    `memory_bytes` (MODELDBG_MEMORY_BYTES by default) move to a temporary file.
    """
    loaded = as_model(model, signature)
    prepare = partial(prepare_inputs, loaded, dims=dims, seed=seed, image=image)
    if against is None:
        return Debugger(plan_of(loaded), prepare(inputs), prepare, None, memory_bytes)
    from modeldbg.api.compare import compare

    comparison = compare(loaded, against, inputs, dims=dims, seed=seed, image=image)
    # Taken from the comparison, because recorded tensors may bring their own inputs.
    given = Inputs({key: comparison.reference[key] for key in loaded.graph.inputs}, tuple(comparison.preparation))
    return Debugger(comparison.plan, given, prepare, comparison, memory_bytes)
