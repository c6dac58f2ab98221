"""How a format's op reaches a kernel.

An op is a plain function `op(site, *inputs, **attributes)` whose signature is its schema. It does its maths through
`site.call(kernel, ...)`, so that a hook can watch or change every kernel call, whatever the format.
"""

import inspect
import typing
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from modeldbg.errors import Unsupported
from modeldbg.graph import Graph, Model, Node, Tensor, Value

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a kernel: arrays in `args`, everything else in `params`."""

    kernel: Callable[..., Any]
    args: tuple[Any, ...]
    params: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.kernel.__name__

    def get(self, param: str) -> Any:
        """A parameter's value, which may be the kernel's default."""
        return self.params[param] if param in self.params else keywords(self.kernel)[param].default

    def with_params(self, **params: Any) -> "Call":
        return replace(self, params={**self.params, **params})

    def with_arg(self, position: int, value: Any) -> "Call":
        return replace(self, args=(*self.args[:position], value, *self.args[position + 1 :]))

    def run(self) -> Any:
        return self.kernel(*self.args, **self.params)


# Stands in for a kernel call and returns its result.
Hook: TypeAlias = Callable[[Call], Any]
# Called as op(site, *inputs). Returns one value, a tuple of them, or a `Control` generator.
Op: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Enter:
    """Yielded by a control-flow op to have a subgraph run. The op is sent the list of its outputs."""

    role: str  # a key of `Node.subgraphs`
    inputs: Sequence[Value]
    iteration: int | None = None


Control: TypeAlias = Generator[Enter, list[Value], tuple[Value, ...]]


@dataclass(slots=True)
class Site:
    """Where an op is running: its node, what the file declares about its tensors, and the model's variables."""

    model: Model
    graph: Graph
    node: Node
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]
    state: dict[Any, Value]  # entries are replaced, never changed in place, so a shallow copy is a snapshot
    hook: Hook | None = None

    def call(self, kernel: Callable[P, R], /, *args: P.args, **params: P.kwargs) -> R:
        return kernel(*args, **params) if self.hook is None else self.hook(Call(kernel, args, params))


@cache
def keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The keyword-only parameters of an op or kernel."""
    parameters = inspect.signature(function).parameters
    return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}


@cache
def choices(function: Callable[..., Any]) -> dict[str, tuple[Any, ...]]:
    """For each keyword of an op or kernel: its default, and the values that a `Literal` or `bool` annotation lists."""
    hints = typing.get_type_hints(function)
    found = {}
    for name, parameter in keywords(function).items():
        default = () if parameter.default is parameter.empty else (parameter.default,)
        found[name] = (*default, *(value for value in _listed(hints.get(name)) if value not in default))
    return found


def _listed(hint: Any) -> tuple[Any, ...]:
    if hint is bool:
        return (False, True)
    if typing.get_origin(hint) is Literal:
        return typing.get_args(hint)
    return tuple(v for part in typing.get_args(hint) if typing.get_origin(part) is Literal for v in _listed(part))


class OpTable:
    """A format's ops by name. Of several meanings, the newest one not above the node's version wins."""

    def __init__(self, *parts: "OpTable") -> None:
        self.meanings: dict[str, dict[int, Op]] = {}
        for part in parts:
            for name, versions in part.meanings.items():
                self.meanings.setdefault(name, {}).update(versions)

    def __call__(self, *names: str, since: int = 0) -> Callable[[F], F]:
        """Decorator that adds an op under each of `names`."""

        def add(function: F) -> F:
            for name in names:
                self.meanings.setdefault(name, {})[since] = function
            return function

        return add

    def find(self, node: Node) -> Op | None:
        versions = self.meanings.get(node.op, {})
        since = max((version for version in versions if version <= node.version), default=None)
        return None if since is None else versions[since]

    def bind(self, node: Node) -> Op | None:
        """The node's op with its attributes filled in. An attribute that the op does not know is never ignored."""
        function = self.find(node)
        if function is None or not node.attributes:
            return function
        unknown = [name for name in node.attributes if name not in keywords(function)]
        if unknown and not _takes_any(function):
            raise Unsupported(f"its attribute {unknown[0]!r} is not implemented")
        return partial(function, **node.attributes)

    def choices(self, node: Node) -> Mapping[str, tuple[Any, ...]]:
        function = self.find(node)
        return choices(function) if function else {}

    def other_versions(self, node: Node) -> list[int]:
        """A version for each other meaning that this op has had."""
        current = self.find(node)
        return [since for since, function in self.meanings.get(node.op, {}).items() if function is not current]


@cache
def _takes_any(function: Op) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())
