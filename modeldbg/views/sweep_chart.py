"""A sweep as plotly charts. plotly reads a few HTML tags in any text, so every name is escaped."""

import html
import math
from typing import Any

from modeldbg.analysis.sweep.result import OUTPUT_ERROR, Sweep
from modeldbg.text import count, shorten
from modeldbg.views.assets import palette
from modeldbg.views.plots import FLOOR, LAYOUT

_CEILING = 100.0  # where an infinite error is drawn
_MOST_SCORES = 4
_MANY_POINTS = 5000  # from which SVG is slow


def nodes_figure(result: Sweep) -> Any:
    """For each node in execution order, the median over the inputs, with a line from the least to the most."""
    from plotly.subplots import make_subplots

    colours, names = palette(), {row.index: html.escape(shorten(row.name)) for row in result.inputs}
    nodes = [(place, node, result.nodes[node.index]) for place, node in enumerate(result.model.graph.order)]
    panels = ["local", "accumulated", *["clipped"] * any(node.clipped for node in result.nodes)]
    figure = make_subplots(rows=len(panels), cols=1, shared_xaxes=True, vertical_spacing=0.05)
    for row, measure in enumerate(panels, 1):
        shown = _on_log_axis if measure != "clipped" else float
        for status in ("agree", "inconclusive", "fault"):
            chosen = [
                (place, node, spread)
                for place, node, found in nodes
                if (spread := getattr(found, measure))
                and status == ("fault" if found.fault else "inconclusive" if found.inconclusive else "agree")
            ]
            colour = colours.get(measure, colours["local"]) if status == "agree" else colours["status"][status]
            figure.add_scatter(
                x=[place for place, _, _ in chosen],
                y=[shown(s.median) for _, _, s in chosen],
                error_y={
                    "array": [shown(s.max) - shown(s.median) for _, _, s in chosen],
                    "arrayminus": [shown(s.median) - shown(s.min) for _, _, s in chosen],
                    "width": 2,
                    "thickness": 1.2,
                },
                hovertext=[
                    f"{html.escape(str(node))}<br>least {s.min:.2g}, median {s.median:.2g}, 95% {s.p95:.2g}"
                    f"<br>most {s.max:.2g}, on {names[s.worst]}"
                    for _, node, s in chosen
                ],
                hoverinfo="text",
                mode="markers",
                marker={"color": colour, "size": 6},
                cliponaxis=False,
                name=f"{status} on some input",
                showlegend=row == 1 and status != "agree",
                row=row,
                col=1,
            )
        log = {"title_text": f"{measure} error", "type": "log", "exponentformat": "e"}
        share = {"title_text": "clipped", "tickformat": ".2~p", "rangemode": "tozero"}
        figure.update_yaxes(share if measure == "clipped" else log, row=row, col=1)
    figure.update_xaxes(title_text="node, in execution order", row=len(panels), col=1)
    words = "Median, least and most. An error is the largest difference over the largest value."
    return _finished(figure, result, words, len(panels))


def inputs_figure(result: Sweep) -> Any:
    """A point for each input, in the data set's order."""
    import plotly.graph_objects as go
    from plotly.subplots import make_subplots

    colours, panels = palette(), list(result.scores)[: _MOST_SCORES + 1] or [OUTPUT_ERROR]
    points = go.Scattergl if len(result.inputs) > _MANY_POINTS else go.Scatter
    figure = make_subplots(rows=len(panels), cols=1, shared_xaxes=True, vertical_spacing=0.06)
    for place, name in enumerate(panels, 1):
        for verdict in ("agree", "inconclusive", "fault"):
            rows = [row for row in result.inputs if row.verdict == verdict]
            trace = points(
                x=[row.index for row in rows],
                y=[_on_log_axis(row.error) if name == OUTPUT_ERROR else row.scores.get(name) for row in rows],
                hovertext=[html.escape(shorten(row.name)) for row in rows],
                hoverinfo="text+y",
                mode="markers",
                marker={"color": colours["status"][verdict], "size": 6},
                name=verdict,
                legendgroup=verdict,
                showlegend=place == 1,
            )
            figure.add_trace(trace, row=place, col=1)
        scale = {"type": "log", "exponentformat": "e"} if name == OUTPUT_ERROR else {}
        figure.update_yaxes(scale, title_text=html.escape(shorten(name, 24)), row=place, col=1)
    figure.update_xaxes(title_text="input", row=len(panels), col=1)
    return _finished(figure, result, "The output error is the RMS difference over the RMS value.", len(panels))


def _on_log_axis(error: float) -> float:
    return error if math.isnan(error) else min(max(error, FLOOR), _CEILING)


def _finished(figure: Any, result: Sweep, subtitle: str, panels: int) -> Any:
    title = f"{result.model.name} against {result.suspect_name}, {count(len(result.inputs), 'input')}: {result.verdict}"
    return figure.update_layout(
        title={"text": html.escape(title), "subtitle": {"text": subtitle}},
        height=160 + 170 * panels,
        **LAYOUT,
    )
