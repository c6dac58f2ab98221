"""Measuring what quantisation or a 16-bit float costs a model."""

from collections.abc import Mapping
from typing import Any

from modeldbg.analysis import precision as analysis
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.shown import Saved, recast
from modeldbg.api.suspects import advising
from modeldbg.errors import InputError
from modeldbg.tensors import ImageOptions
from modeldbg.views.terminal import console


class Precision(analysis.Precision, Saved):
    """A `verdict`, `findings` and `notes`; the output `error`; figures for `tensors` and `weights`; the `ranking` of
    nodes; and the nodes to `keep` in float. In a notebook it shows as the workbench.
    """

    def plot(self) -> Any:
        """A plotly chart of each node's SQNR, made here and carried, and of what it costs the output."""
        from modeldbg.views.precision_chart import precision_figure

        return precision_figure(self)

    def histogram(self, name: str | None = None) -> Any:
        """A plotly histogram of a tensor's float values under its grid. By default, the first faulty or worst one."""
        from modeldbg.views.precision_chart import histogram_figure

        return histogram_figure(self, self.figures_of(name or self.worst_tensor))

    def __repr__(self) -> str:
        from modeldbg.views.terminal.precision import text

        return text(self)


def precision(
    model: ModelLike,
    inputs: Any = None,
    as_type: str | None = None,
    budget: float | str | None = None,
    *,
    original: ModelLike | None = None,
    seconds: float = analysis.SECONDS,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
) -> Precision:
    """Measure a quantised or float16 model against itself run in float, or a float32 one emulated in `as_type`.

    `as_type` is "float16", the default for a float32 model, or "bfloat16". `budget` is the output error to get within
    by leaving nodes in float: 0.01, "1%" or "40dB". `seconds` bounds the ranking, and the shortening of that list.
    With the float `original` that a narrow model was made from, the rounding of its weights is measured too.
    """
    if as_type and original is not None:
        raise InputError("--as-type emulates one model, so it takes no --original. Leave one of them out.")
    share = analysis.read_budget(budget)
    loaded, wide = as_model(model, signature), None if original is None else as_model(original)
    given = analysis.suited_inputs(loaded, inputs, image, dims=dims, seed=seed)
    with advising(given), console.progress() as progress:
        if wide is None:
            found = analysis.assess_model(plan_of(loaded), given, as_type, share, seconds, progress)
        else:
            found = analysis.assess_against(plan_of(loaded), plan_of(wide), given, share, seconds, progress)
    result = recast(found, Precision)
    result.sources = (*loaded.files, *given.sources, *(wide.files if wide else ()))
    return result
