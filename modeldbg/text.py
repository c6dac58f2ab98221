"""Small pieces of wording that messages share."""

from collections.abc import Iterable, Sequence
from itertools import groupby


def count(number: int, noun: str) -> str:
    """'1 node', '3 nodes'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ranges(numbers: Iterable[int], most: int = 12) -> str:
    """'0-68, 70' for those numbers, cut after `most` runs."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda p: p[1] - p[0])]
    return listing([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs], most)


def node_list(numbers: Iterable[int]) -> str:
    """'node 3', 'nodes 0-68, 70'."""
    unique = set(numbers)
    return f"node{'' if len(unique) == 1 else 's'} {ranges(unique)}"


def listing(items: Sequence[str], most: int = 6) -> str:
    """'a, b, c and 4 more'."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def shorten(name: str, width: int = 60) -> str:
    """Cut the middle of a long name: converters put what tells tensors apart at the end."""
    head = width // 3
    return name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}"


def quoted(name: str) -> str:
    return repr(shorten(name))


def quoted_list(names: Iterable[str], most: int = 6) -> str:
    """A `listing` of names from a model."""
    return listing([*map(quoted, names)], most)


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    """'[1, height, ?]'."""
    return "[any shape]" if shape is None else f"[{', '.join('?' if d is None else str(d) for d in shape)}]"


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a model cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
