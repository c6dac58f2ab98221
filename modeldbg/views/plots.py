"""A comparison as a plotly chart, and what all charts share."""

import html
import math
from typing import Any

from modeldbg.analysis.metrics import Metrics
from modeldbg.analysis.results import Comparison
from modeldbg.views.assets import palette

FLOOR = 1e-9  # where no error at all is drawn, since a log axis has no zero
LAYOUT = {"template": "plotly_white", "modebar_remove": ["sendChartToCloud"]}  # a model's details stay here


def error_figure(result: Comparison) -> Any:
    """Each node's local error as a bar and its accumulated error as a line, in execution order."""
    import plotly.graph_objects as go

    colours, graph = palette(), result.model.graph
    constant = result.plan.constant_nodes(graph)
    rows = [(place, node, result.checks[node.index]) for place, node in enumerate(graph.order)]
    rows = [row for row in rows if row[1] not in constant or row[2].status == "fault"]
    measured = [m.relative for check in result.checks for m in (check.local, check.accumulated) if m]
    ceiling = max([1.0, *filter(math.isfinite, measured)])

    def series(basis: str, *statuses: str) -> dict[str, Any]:
        chosen = [(place, node, getattr(check, basis)) for place, node, check in rows if check.status in statuses]
        return {
            "x": [place for place, _, _ in chosen],
            "y": [metrics and min(max(metrics.relative, FLOOR), ceiling) for _, _, metrics in chosen],
            # plotly reads a few HTML tags in any text.
            "hovertext": [f"{html.escape(str(node))}<br>{basis}: {_words(metrics)}" for _, node, metrics in chosen],
            "hoverinfo": "text",
            "cliponaxis": False,
        }

    figure = go.Figure()
    healthy = ("agree", "unchecked", "borrowed")
    figure.add_bar(name="made here (local)", marker_color=colours["local"], width=0.8, **series("local", *healthy))
    for status in ("fault", "inconclusive"):
        if (bars := series("local", status))["x"]:
            # The outline keeps one bar among thousands visible.
            colour = colours["status"][status]
            figure.add_bar(
                name=status, marker={"color": colour, "line": {"color": colour, "width": 2}}, width=0.8, **bars
            )
    figure.add_scatter(
        name="carried along (accumulated)",
        mode="lines+markers",
        marker_size=4,
        line_color=colours["accumulated"],
        **series("accumulated", *healthy, "fault", "inconclusive"),
    )
    return figure.update_layout(
        title=html.escape(f"{result.model.name} against {result.suspect_name}: {result.verdict}"),
        xaxis_title="node, in execution order",
        yaxis={
            "title": "largest error / largest value",
            "type": "log",
            "exponentformat": "e",
            "range": [math.log10(FLOOR), math.log10(ceiling) + 0.3],
        },
        legend={"orientation": "h", "y": 1.12, "x": 1, "xanchor": "right"},
        barmode="overlay",
        height=400,
        **LAYOUT,
    )


def _words(metrics: Metrics | None) -> str:
    if metrics is None:
        return "not measured"
    return "none" if metrics.identical else f"{metrics.relative:.2g} (largest {metrics.max_abs:.3g})"
