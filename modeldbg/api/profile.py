"""Profiling a model."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from modeldbg.analysis import profiling
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.shown import Saved, recast
from modeldbg.api.suspects import RuntimeLike, advising, open_runtime
from modeldbg.formats import usual_runtime
from modeldbg.runtimes import is_installed
from modeldbg.tensors import ImageOptions, prepare_inputs
from modeldbg.views.terminal import console


class Profile(profiling.Profile, Saved):
    """The whole run's `timing`, `median` and `spread`, and the time, MACs and live memory of each of its `nodes`."""

    def plot(self) -> Any:
        """A plotly chart of time, MACs and live memory by node."""
        from modeldbg.views.profile_chart import profile_figure

        return profile_figure(self)

    def __repr__(self) -> str:
        from modeldbg.views.terminal.profile import text

        return text(self)


def profile(
    model: ModelLike,
    inputs: Any = None,
    runtime: RuntimeLike | None = None,
    *,
    repeats: int | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
) -> Profile:
    """Time `model` on `runtime`: by default its format's usual one, and with "modeldbg" our interpreter.

    `repeats` is the number of steady runs. Left out, it is 30, or as many as fit in a second.
    """
    with ExitStack() as stack:
        loaded = as_model(model, signature)
        usual = usual_runtime(loaded)
        outside = open_runtime(runtime or (usual if is_installed(usual) else None), stack)
        given = prepare_inputs(loaded, inputs, dims=dims, seed=seed, image=image)
        with advising(given), console.progress() as progress:
            result = recast(profiling.profile_model(plan_of(loaded), given, outside, repeats, progress), Profile)
    result.sources = (*loaded.files, *given.sources)
    return result
