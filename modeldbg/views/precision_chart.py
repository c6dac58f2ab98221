"""A model's precision as plotly charts."""

import html
import math
from typing import Any

import numpy as np

from modeldbg.analysis.precision import Precision
from modeldbg.analysis.precision.figures import TensorFigures
from modeldbg.analysis.precision.grids import Grid
from modeldbg.analysis.precision.outputs import joined_parts, percent
from modeldbg.graph import Array
from modeldbg.text import count, shorten
from modeldbg.views import assets
from modeldbg.views.plots import LAYOUT

_BINS, _MOST_LINES = 150, 300


def precision_figure(result: Precision) -> Any:
    """SQNR by node above, and the output error that each node causes alone below. Faults are in red."""
    from plotly.subplots import make_subplots

    palette, nodes = assets.palette(), result.model.graph.nodes
    blamed = {index for finding in result.findings for index in finding.nodes}
    figure = make_subplots(rows=2, cols=1, shared_xaxes=True, vertical_spacing=0.05, row_heights=[0.6, 0.4])

    def series(points: dict[int, float], unit: str) -> dict[str, Any]:
        # plotly reads a few HTML tags in any text.
        labels = [html.escape(str(nodes[index])) for index in points]
        hover = f"%{{hovertext}}: %{{y:.3g}}{unit}<extra></extra>"
        return {"x": list(points), "y": list(points.values()), "hovertext": labels, "hovertemplate": hover}

    def colours(points: dict[int, float]) -> dict[str, Any]:
        return {"color": [palette["status"]["fault"] if index in blamed else palette["local"] for index in points]}

    tensors = result.tensors.values()
    local = {t.node: max(t.local.sqnr, 0.0) for t in tensors if t.local and t.local.sqnr < math.inf}
    local |= {t.node: 0.0 for t in tensors if t.local and t.local.non_finite}
    carried = {t.node: 0.0 if t.carried.non_finite else max(t.carried.sqnr, 0.0) for t in tensors}
    carried = {index: value for index, value in carried.items() if value < math.inf}
    alone = {row.node: 100 * min(row.alone, 1.0) for row in result.ranking if row.alone is not None}
    line = {"color": palette["accumulated"]}
    figure.add_scatter(**series(carried, " dB"), name="carried along", mode="lines", line=line, row=1, col=1)
    figure.add_scatter(
        **series(local, " dB"), name="made here", mode="markers", cliponaxis=False, marker=colours(local), row=1, col=1
    )
    figure.add_bar(**series(alone, "%"), showlegend=False, width=0.8, marker=colours(alone), row=2, col=1)
    figure.update_yaxes(title_text="SQNR, dB (higher is better)", rangemode="tozero", row=1, col=1)
    figure.update_yaxes(title_text="output error alone, %", row=2, col=1)
    figure.update_xaxes(title_text="node", row=2, col=1)
    title = html.escape(f"{result.model.name} in {result.held_in}")
    return figure.update_layout(title=title, height=520, **LAYOUT)


def histogram_figure(result: Precision, figures: TensorFigures) -> Any:
    """A tensor's float values with the levels that can hold them. Each part of a joined tensor has its own row."""
    from plotly.subplots import make_subplots

    study, palette = result.study, assets.palette()
    values, rounding = study.exact[figures.key], study.rounded[figures.key]
    parts = joined_parts(study, study.graph.producer.get(study.wiring.chain(figures.key)[-1]))[:8]
    rows = [(study.wiring.chain(name)[-1], values[index]) for name, index in parts] or [("", values)]
    titles = [html.escape(shorten(name, 22)) for name, _ in rows]
    figure = make_subplots(
        rows=len(rows), cols=1, row_titles=titles if parts else None, vertical_spacing=0.2 / len(rows)
    )
    for row, (_, x) in enumerate(rows, 1):
        x = x[np.isfinite(x)].astype(np.float64)
        if isinstance(rounding, Grid):
            span = (x.min(initial=0) - 1.5 * rounding.step, x.max(initial=0) + 1.5 * rounding.step)
            lines, limits, axis = _levels(rounding, *span), [rounding.low, rounding.high], "value"
        else:
            # A float's levels are spaced evenly in the exponent.
            x, axis = np.log10(np.abs(x[x != 0])), "log10 of magnitude"
            limits = list(np.log10([2.0 ** (-24 if rounding.name == "float16" else -133), rounding.high]))
            span, lines = (x.min(initial=0) - 1, x.max(initial=0) + 1), np.zeros(0)
        counts, edges = np.histogram(x, _BINS, span)
        centres, top = (edges[1:] + edges[:-1]) / 2, 2.0 * max(int(counts.max()), 1)
        inside = [limit for limit in limits if span[0] <= limit <= span[1]]
        where = {"row": row, "col": 1, "showlegend": row == 1}
        figure.add_bar(
            x=centres, y=counts, name="float values", marker={"color": palette["local"], "line_width": 0}, **where
        )
        for name, places, colour, width in (
            ("levels", lines, "rgba(60,60,60,0.35)", 0.7),
            ("limits", inside, palette["saturated"], 2),
        ):
            across, up = [p for place in places for p in (place, place, None)], [0.5, top, None] * len(places)
            line = {"color": colour, "width": width}
            figure.add_scatter(x=across, y=up, name=name, mode="lines", line=line, hoverinfo="skip", **where)
        figure.update_yaxes(type="log", title_text="count", range=[math.log10(0.5), math.log10(top)], dtick=1, row=row)
    figure.update_xaxes(showgrid=False, zeroline=False).update_xaxes(title_text=axis, row=len(rows))
    facts = [
        *([f"SQNR {figures.sqnr:.0f} dB"] if math.isfinite(figures.sqnr) else []),
        f"{percent(figures.clipped)} out of range",
        f"{percent(figures.flushed)} to zero",
    ]
    facts += [f"step {figures.step:.3g}", f"{count(figures.levels, 'level')} in use"] if figures.levels else []
    title = {"text": html.escape(f"{shorten(figures.key)} in {figures.type}"), "subtitle": {"text": ", ".join(facts)}}
    return figure.update_layout(title=title, height=200 + 190 * len(rows), bargap=0, **LAYOUT)


def _levels(grid: Grid, least: float, most: float) -> Array:
    """The levels in view, unless they are too many to tell apart or differ by channel."""
    if grid.scale.size > 1 or (most - least) / grid.step > _MOST_LINES:
        return np.zeros(0)
    levels = grid.low + grid.step * np.arange(grid.last - grid.first + 1)
    return levels[(least <= levels) & (levels <= most)]
