"""Starting the debugger."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from modeldbg import debugger
from modeldbg.api.model import ModelLike, as_model
from modeldbg.api.shown import Shown
from modeldbg.interpreter import Plan
from modeldbg.tensors import prepare_inputs

if TYPE_CHECKING:
    from modeldbg.tensors import ImageOptions


class Debugger(debugger.Debugger, Shown):
    """A run that pauses, goes back and takes edits. In a notebook it shows as the workbench, which follows it."""


def debug(
    model: ModelLike,
    inputs: Any = None,
    *,
    against: Any = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: "ImageOptions | None" = None,
    signature: str | None = None,
    memory_bytes: int | None = None,
) -> Debugger:
    """Start a run of `model` on our interpreter, paused before its first node.

    `against` is any suspect that `compare` takes: a runtime's name, recorded tensors or a second model. Tensors past
    `memory_bytes` (MODELDBG_MEMORY_BYTES by default) move to a temporary file.
    """
    loaded = as_model(model, signature)
    if against is None:
        values = prepare_inputs(loaded, inputs, dims=dims, seed=seed, image=image).values
        return Debugger(Plan(loaded), values, budget=memory_bytes)
    from modeldbg.api.compare import compare

    comparison = compare(loaded, against, inputs, dims=dims, seed=seed, image=image).subject()
    # Taken from the comparison, because recorded tensors may bring their own inputs.
    values = {key: comparison.reference[key] for key in loaded.graph.inputs}
    return Debugger(comparison.plan, values, comparison, budget=memory_bytes)
