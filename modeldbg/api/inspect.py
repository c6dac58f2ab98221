"""Inspecting a model."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from modeldbg.analysis import inspection
from modeldbg.api.model import ModelLike, as_model
from modeldbg.api.shown import Saved, recast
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

            named = _ourselves(signature) if target == "modeldbg" else target
            runtime = named if isinstance(named, Runtime) else stack.enter_context(Runtime(named))
        opened = as_model(model, signature)
        if runtime is not None or dims or inputs is not None:
            from modeldbg.tensors import prepare_inputs

            prepared = prepare_inputs(opened, inputs, dims=dims)
        found = inspection.inspect_model(opened, prepared, dims, runtime, stack.enter_context(console.progress()))
    result = recast(found, Inspection)
    words = [*(["--target", runtime.name] if runtime else []), *(["--signature", signature] if signature else [])]
    words += [word for name, size in (dims or {}).items() for word in ("--dim", f"{name}={size}")]
    words += [word for file in (prepared.sources if prepared else ()) for word in ("--input", file.name)]
    result.command = shlex.join(["modeldbg", "inspect", opened.name, *words])
    result.sources = [*opened.files, *(prepared.sources if prepared else ())]
    return result


def _ourselves(signature: str | None) -> Callable[..., Any]:
    """Our interpreter in the form of a plug-in runtime, so that it can be tried as any other is."""
    from modeldbg.api.run import run

    def modeldbg(path: str, inputs: Mapping[str, Any]) -> list[Any]:
        model = as_model(path)
        model = as_model(model, signature if model.signatures else None)
        trace = run(model, dict(zip(model.graph.inputs, inputs.values(), strict=False)))
        return [trace[key] for key in model.graph.outputs]

    return modeldbg
