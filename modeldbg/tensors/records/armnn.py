"""Arm NN's debug log, old and new, amid other output."""

import math
import re

import numpy as np

from modeldbg.tensors.records.base import Dump, Record

# Layers of Arm NN's own, which no tensor of the model stands for.
OWN_LAYERS = ("Constant:", "Reshape_for:")
_START = re.compile(r'\{\s*(?:"layerGuid":\s*\d+,\s*)?"layer(?:Name)?":\s*"')
_HEAD = re.compile(r'(.*?)",\s*"outputSlot":\s*(\d+),\s*"shape":\s*\[([\d,\s]*)\],[^\[]*?"data":\s*')
_LAYER = re.compile(r"[A-Z][\w:]*?:(\d+):(\d+)(?::([A-Z]\w*))?")
_LONGEST_HEAD = 4096
_DIGITS = 6


def read_armnn(text: str) -> Dump | None:
    """One run's records, or None if the text has no Arm NN record."""
    starts = list(_START.finditer(text))
    if not starts:
        return None
    ends = [*(start.start() for start in starts[1:]), len(text)]
    # A log wraps long lines anywhere, even inside a name or a number.
    pieces = [text[start.end() : end].replace("\n", "") for start, end in zip(starts, ends, strict=True)]
    heads = [_HEAD.match(piece, 0, _LONGEST_HEAD) for piece in pieces]
    names = [head[1] if head else piece[:200].partition('"')[0] for head, piece in zip(heads, pieces, strict=True)]
    run = _one_run([(name, head[2] if head else "0") for name, head in zip(names, heads, strict=True)])
    dump = Dump(remarks=["The log holds more than one run; only one was read."] * (len(run) < len(pieces)))
    for place in run:
        head = heads[place]
        if record := head and _record(pieces[place], head):
            dump.records.append(record)
        else:
            dump.problems.append(
                f"The record of {Record(names[place], None)} is cut short or broken into; it was not used."
            )
    return dump


def _one_run(names: list[tuple[str, str]]) -> range:
    """From the first input until a layer comes again. A log may begin in the middle of a run, and runs must not mix."""
    if len(set(names)) == len(names):
        return range(len(names))
    inputs = (place for place, (name, _) in enumerate(names) if not _layer(name) and not name.startswith(OWN_LAYERS))
    start, seen = next(inputs, 0), set()
    for place in range(start, len(names)):
        if names[place] in seen and not names[place][0].startswith(OWN_LAYERS):
            return range(start, place)
        seen.add(names[place])
    return range(start, len(names))


def _layer(name: str) -> tuple[int, int, str] | None:
    found = None if name.startswith(OWN_LAYERS) else _LAYER.fullmatch(name)
    return (int(found[1]), int(found[2]), found[3] or "") if found else None


def _record(piece: str, head: re.Match[str]) -> Record | None:
    shape, end = [int(size) for size in re.findall(r"\d+", head[3])], piece.find("}", head.end())
    if end < 0:
        return None
    body = piece[head.end() : end].translate(str.maketrans("", "", "[]"))
    try:
        data = np.loadtxt([body], delimiter=",", comments=None, ndmin=1) if body.strip() else np.empty(0)
    except ValueError:
        return None
    if data.size != math.prod(shape):
        return None
    # Arm NN casts to float32 before it prints, so that loses nothing.
    with np.errstate(over="ignore"):
        values = data.astype(np.float32).reshape(shape)
    return Record(head[1], values, "numbers", digits=_DIGITS, layer=_layer(head[1]), slot=int(head[2]))
