"""A profile as a plotly chart."""

import html
from typing import Any

from modeldbg.analysis.profiling import Profile
from modeldbg.analysis.profiling.result import METHODS
from modeldbg.text import node_list
from modeldbg.views import assets
from modeldbg.views.plots import LAYOUT


def profile_figure(result: Profile) -> Any:
    """Time, MACs and live memory over the nodes in execution order, with bars coloured by the kind of op."""
    from plotly.subplots import make_subplots

    palette = assets.palette()
    nodes = result.model.graph.order
    # plotly reads a few HTML tags in any text.
    labels = [html.escape(str(node)) for node in nodes]
    time, macs, memory = result.overview().figures
    figure = make_subplots(rows=3, cols=1, shared_xaxes=True, vertical_spacing=0.05)
    for family in dict.fromkeys(node.family for node in nodes):
        places = [place for place, node in enumerate(nodes) if node.family == family]
        for row, shown in enumerate((time, macs), 1):
            figure.add_bar(
                x=places,
                width=0.85,  # or plotly widens a rare family's bars to fill the gaps between them
                y=[shown.values.get(nodes[place].index) for place in places],
                hovertext=[labels[place] for place in places],
                hovertemplate=f"%{{hovertext}}: %{{y:.3g}} {shown.unit}<extra></extra>",
                marker={"color": palette["family"][family], "line": {"width": 0}},
                name=family,
                legendgroup=family,
                showlegend=row == 1,
                row=row,
                col=1,
            )
    figure.add_scatter(
        y=[memory.values[node.index] for node in nodes],
        hovertext=labels,
        hovertemplate="%{hovertext}: %{y:.3g} MB<extra></extra>",
        line={"shape": "hvh", "color": palette["local"]},
        mode="lines",
        fill="tozeroy",
        showlegend=False,
        row=3,
        col=1,
    )
    for row, shown in enumerate((time, macs, memory), 1):
        figure.update_yaxes(title_text=f"{shown.title}, {shown.unit}", row=row, col=1)
    figure.update_xaxes(title_text="node, in execution order", row=3, col=1)
    title = html.escape(f"{result.model.name} on {result.runtime}")
    left_out = f" They leave out {node_list(result.left_out)}." if result.left_out else ""
    subtitle = {"text": f"Node times are {METHODS[result.method]}.{left_out}"}
    return figure.update_layout(title={"text": title, "subtitle": subtitle}, barmode="overlay", height=620, **LAYOUT)
