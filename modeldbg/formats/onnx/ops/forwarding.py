"""For ops that hand their attributes on to another, as QLinearConv does to Conv."""

import inspect
from collections.abc import Callable

from modeldbg.formats.binding import F, Op, keywords


def same_attributes(source: Op) -> Callable[[F], F]:
    """Decorator that spells out an op's `**attributes` as those of `source`, since its signature is its schema."""

    def declare(function: F) -> F:
        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        inherited = keywords(source)
        function.__signature__ = inspect.Signature([*own, *inherited.values()])  # type: ignore[attr-defined]
        function.__annotations__.update({name: parameter.annotation for name, parameter in inherited.items()})
        return function

    return declare
