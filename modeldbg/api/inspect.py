"""Inspecting a model."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from modeldbg.analysis import inspection
from modeldbg.api.model import ModelLike, as_model
from modeldbg.api.shown import Saved
from modeldbg.views.terminal import console

if TYPE_CHECKING:
    from modeldbg.runtimes import Runtime


class Inspection(inspection.Inspection, Saved):
    """A model's `summary`, its `obstacles` and `notes`, and each tensor's entry in `shapes` and `channel_axes`."""

    def __repr__(self) -> str:
        from modeldbg.views.terminal.inspection import describe

        return describe(self)


def inspect(
    model: ModelLike,
    target: "str | Runtime | None" = None,
    *,
    dims: Mapping[str, int] | None = None,
    inputs: Any = None,
    signature: str | None = None,
) -> Inspection:
    """Summarise a model, and list every obstacle to running it.

    With a `target` runtime, the model is tried there, and then each kind of node alone. With `dims` or `inputs`, it
    is run for its real shapes. With none of them, nothing is run.
    """
    with ExitStack() as stack:
        runtime = prepared = None
        if target is not None:
            from modeldbg.runtimes import Runtime

            runtime = target if isinstance(target, Runtime) else stack.enter_context(Runtime(target))
        opened = as_model(model, signature)
        if runtime is not None or dims or inputs is not None:
            from modeldbg.tensors import prepare_inputs

            prepared = prepare_inputs(opened, inputs, dims=dims)
        found = inspection.inspect_model(opened, prepared, dims, runtime, stack.enter_context(console.progress()))
    result = Inspection(**{field.name: getattr(found, field.name) for field in fields(found)})
    result.sources = [opened.path, *(prepared.sources if prepared else ())]
    return result
