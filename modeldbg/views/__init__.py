"""The workbench, the report, plots and terminal text. Views show results and decide nothing.

Everything is imported on first use, so that the command line does not pay for the notebook's libraries.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from modeldbg.views.widget import Workbench


def show(thing: object) -> "Workbench":
    """The workbench for a model, trace, debugger, comparison or other result."""
    from modeldbg.views.subject import subject_of
    from modeldbg.views.widget import Workbench

    return Workbench(subject_of(thing), "workbench")


def graph(thing: object) -> "Workbench":
    """The graph alone, for anything that `show` takes."""
    from modeldbg.views.subject import subject_of
    from modeldbg.views.widget import Workbench

    return Workbench(subject_of(thing), "graph")


def heatmap(array: "ArrayLike", *, title: str = "", channel_axis: int | None = None) -> "Workbench":
    """One array of any rank and dtype. Left out, `channel_axis` is guessed from the shape."""
    from modeldbg.views.subject import subject_of_arrays
    from modeldbg.views.widget import Workbench

    return Workbench(subject_of_arrays({"reference": array}, title, ("", ""), channel_axis), "tensor")


def diff(
    reference: "ArrayLike",
    suspect: "ArrayLike",
    *,
    title: str = "",
    names: tuple[str, str] = ("", ""),
    channel_axis: int | None = None,
) -> "Workbench":
    """Two arrays of one shape and their difference, with one zoom and one cursor."""
    from modeldbg.views.subject import subject_of_arrays
    from modeldbg.views.widget import Workbench

    arrays = {"reference": reference, "suspect": suspect}
    return Workbench(subject_of_arrays(arrays, title, names, channel_axis), "tensor")


def mimebundle(thing: object) -> dict[str, Any]:
    """The workbench, with a still picture and plain text for viewers that cannot run it."""
    return show(thing).mimebundle()


def display(thing: object) -> None:
    """Put the workbench in a notebook's output, in a way that leaves a picture when the kernel is gone."""
    show(thing)._ipython_display_()
