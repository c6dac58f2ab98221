"""All sources of hypotheses about a node, the user's own included."""

from collections.abc import Iterator

from modeldbg.analysis.causes import attributes, conventions, numbers, quantised, slips, windows
from modeldbg.analysis.causes.theory import Case, Hypothesis, Source

_USERS: dict[str, Source] = {}
# Where several match, the first names the finding: so what holds in every format comes before a format's own words.
_BUILT_IN: tuple[Source, ...] = (
    windows.convolution,
    windows.padding,
    conventions.listed,
    conventions.fused_parts,
    conventions.axes,
    conventions.indices,
    conventions.constants,
    quantised.scales,
    quantised.zero_points,
    quantised.rounding,
    attributes.values,
    attributes.lists,
    attributes.versions,
    slips.operands,
    slips.weights,
    slips.layouts,
    numbers.doubles,
    numbers.floats,
    numbers.integers,
    numbers.conversions,
)


def hypothesis(source: Source) -> Source:
    """Decorator that adds a function which, given a `Case`, yields each `Hypothesis` to try on that node.

    Defining a function of the same name again replaces the earlier one.
    """
    _USERS[f"{source.__module__}.{source.__qualname__}"] = source
    return source


def hypotheses(case: Case) -> Iterator[Hypothesis]:
    for source in _USERS.values():
        yield from source(case)
    if case.node.family not in ("constant", "state", "random", "control") and case.node not in case.plan.borrowed:
        for source in _BUILT_IN:
            yield from source(case)
