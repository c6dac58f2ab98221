"""NNEF's text: parsing it with Khronos's parser, expanding fragments, and spelling values."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.nnef.trial import survives
from modeldbg.text import listing

DTYPES: dict[str, np.dtype[Any]] = {
    "scalar": np.dtype(np.float32),
    "integer": np.dtype(np.int32),
    "logical": np.dtype(np.bool_),
}
_COMMENT_OR_STRING = re.compile(r"""#[^\n]*|'[^'\n]*'|"[^"\n]*\"""")
_PARSE_SECONDS = 1  # for a short text, which takes a millisecond


def khronos(path: Path) -> ModuleType:
    try:
        import nnef
    except ImportError:
        raise InputError(f"Reading {path} needs Khronos's NNEF parser. Run: pip install nnef") from None
    return nnef


class Document:
    """A parsed graph.nnef. `graph` is the parser's own record, with calls to the file's fragments left as they are."""

    def __init__(self, path: Path, text: str, quantisation: str | None) -> None:
        self.path, self.nnef = path, khronos(path)
        code = _COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), text)
        self._refuse_dialects(code)
        self.graph = self._parse(text, quantisation)
        self.version = next(iter(re.findall(r"\bversion\s+([\d.]+)", code)), "")
        start = re.search(r"\bgraph\b", code)
        assert start is not None
        self._preamble = text[: start.start()]
        self.fragments = dict(re.findall(r"\bfragment\s+(\w+)[^{;]*\{([^}]*)\}", code[: start.start()]))

    def body_source(self, operation: Any, tensors: Mapping[str, Any]) -> str:
        """A graph that does nothing but make this call. Calls that are alike get the same text."""
        inputs, outputs = list(leaves(operation.inputs.values())), list(leaves(operation.outputs.values()))
        arguments, results = [f"input_{i}" for i in range(len(inputs))], [f"output_{i}" for i in range(len(outputs))]
        lines = []
        for name, value in zip(arguments, inputs, strict=True):
            tensor = tensors[value] if isinstance(value, self.nnef.Identifier) else None
            kind, shape = (tensor.dtype, tensor.shape) if tensor else (type_name(np.asarray(value).dtype), [])
            # An extent of -1 tells the reader that the shape is not known.
            lines.append(f"{name} = external<{kind}>(shape = {spell([-1] if shape is None else shape)});")
        names = iter([*arguments, *results])
        given = [f"{name} = {spell(value, lambda _: next(names))}" for name, value in operation.inputs.items()]
        given += [f"{name} = {spell(value)}" for name, value in operation.attribs.items()]
        taken = ", ".join(spell(value, lambda _: next(names)) for value in operation.outputs.values())
        generic = f"<{operation.dtype}>" if operation.dtype else ""
        lines.append(f"{taken} = {operation.name}{generic}({', '.join(given)});")
        return graph_text("body", arguments, results, lines)

    def expand(self, source: str) -> Any:
        """The graph of a `body_source`, in standard ops alone."""
        return self._parse(self._preamble + source, None, list(self.fragments))

    def _parse(self, text: str, quantisation: str | None, lowered: list[str] | None = None) -> Any:
        parse = partial(self.nnef.parse_string, text, quantisation, lowered=lowered)
        if not survives(parse, _PARSE_SECONDS * (1 + (len(text) + len(quantisation or "")) / 100_000)):
            cause = "a fragment that calls itself without end" if lowered else "an argument that is left empty"
            raise InputError(f"{self.path} crashes or stalls Khronos's parser, as {cause} does. Export it again.")
        try:
            return parse()
        except (self.nnef.Error, ValueError) as error:
            reason = re.sub(r"^Parse error in '(\w+)' \[(\d+):\d+\]", _place, str(error).splitlines()[0])
            raise InputError(f"{self.path} is not valid NNEF: {reason}. Correct it or export it again.") from None

    def _refuse_dialects(self, code: str) -> None:
        declared = re.findall(r"\bextension\s+([^;]*);", code)
        foreign = [" ".join(line.split()) for line in declared if not re.fullmatch(r"(KHR_\w+[\s,]*)+", line)]
        if foreign:
            whose = "tract's dialect of NNEF" if foreign[0].startswith("tract_") else "a dialect of NNEF"
            raise InputError(
                f"{self.path} is in {whose}: it needs the extension {listing([repr(line) for line in foreign], 3)}. "
                "modeldbg reads Khronos's standard. Give the ONNX or TFLite model that it was made from."
            )


def _place(found: re.Match[str]) -> str:
    return f"line {found[2]} of {'the graph' if found[1] == 'input' else 'graph.quant'}:"


def leaves(values: Iterable[Any]) -> Iterator[Any]:
    """The single values in nested arrays and tuples."""
    for value in values:
        yield from leaves(value) if isinstance(value, list | tuple) else (value,)


def type_name(dtype: np.dtype[Any]) -> str:
    return {"b": "logical", "i": "integer", "u": "integer"}.get(dtype.kind, "scalar")


def spell(value: Any, leaf: Callable[[Any], str] | None = None) -> str:
    """A value as NNEF writes it. `leaf` spells the single values in its place."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        items = ", ".join(spell(item, leaf) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if leaf:
        return leaf(value)
    if isinstance(value, float):
        # NNEF has no word for infinity, but this overflows to it.
        return f"{math.copysign(1, value)}e39" if math.isinf(value) else str(np.float32(value))
    if isinstance(value, str):
        return f'"{value}"' if "'" in value else f"'{value}'"
    return str(value).lower()


def graph_text(name: str, inputs: Iterable[str], outputs: Iterable[str], lines: Iterable[str]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"graph {name}({', '.join(inputs)}) -> ({', '.join(outputs)})\n{{\n{body}}}\n"
