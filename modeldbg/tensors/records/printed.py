"""Printed records, amid other output: Arm NN's debug log, and lists of numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from modeldbg.tensors.records.base import Dump, Record

# logcat's formats (threadtime, time, brief, Android Studio's), and a serial monitor's time stamp.
_LOG_PREFIX = re.compile(
    r"^(?:(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d+ +"
    r"(?:\d+ +\d+ [VDIWEF] [^:\n]*: ?|(?:\d+-\d+/\S* )?[VDIWEF]/[^:\n]*: ?|\d+-\d+ +\S+ +\S+ +[VDIWEF]  )"
    r"|[VDIWEF]/[^:\n]{1,60}: ?|\d\d:\d\d:\d\d\.\d+ -> )",
    re.MULTILINE,
)
_ARMNN_START = re.compile(r'\{\s*(?:"layerGuid":\s*\d+,\s*)?"layer(?:Name)?":\s*"')
_ARMNN_HEAD = re.compile(r'(.*?)",\s*"outputSlot":\s*(\d+),\s*"shape":\s*\[([\d,\s]*)\],[^\[]*?"data":\s*')
_ARMNN_DATA = re.compile(r"[-+\[\]\d\s,.eEnaif]*")
_ARMNN_LAYER = re.compile(r"(?!Constant:|Reshape_for:)[A-Z][\w:]*?:(\d+):(\d+)(?::([A-Z]\w*))?")
_ARMNN_DIGITS = 6

_NUMBER = r"[-+]?(?:0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?f?|nan|inf(?:inity)?|true|false)"
_SEPARATORS = r"""\s,;|\[\](){}"'"""
_CELL = re.compile(rf"[^{_SEPARATORS}]+")
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE).fullmatch
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:e[-+]?\d+)?", re.IGNORECASE).fullmatch
_WRAPPING = re.compile(
    r"\b(?:np\.|tf\.)?(?:array|tensor|u?int\d+|float\d+)\(|\b(?:dtype|device|grad_fn)=[\w.<>':]+|\bshape=\([\d, ]*\)"
    r"|(?://|#).*",
    re.IGNORECASE,
)
_LABEL = re.compile(r"(.*)(?::(?!\d+[\s:=\[]|\d+$)|=)(.*)")


def without_log_prefixes(text: str) -> str:
    return _LOG_PREFIX.sub("", "\n".join(text.splitlines()))


def read_armnn(text: str) -> Dump | None:
    """None if the text has no Arm NN record."""
    pieces = _ARMNN_START.split(text)[1:]
    if not pieces:
        return None
    dump = Dump()
    for piece in pieces:
        head = _ARMNN_HEAD.match(piece)
        name = head[1] if head else piece.partition('"')[0].partition("\n")[0]
        record = _armnn_record(piece, head) if head else None
        if record is None:
            dump.problems.append(f"The record of {Record(name, None)} is cut short or broken into; it was not used.")
        else:
            dump.records.append(record)
    return dump


def _armnn_record(piece: str, head: re.Match[str]) -> Record | None:
    body = _ARMNN_DATA.match(piece, head.end())
    assert body is not None
    shape = [int(size) for size in re.findall(r"\d+", head[3])]
    # A log wraps long lines anywhere, even inside a number.
    tokens = body[0].translate(str.maketrans("[],", "   ", "\n")).split()
    if not piece.startswith("}", body.end()) or len(tokens) != math.prod(shape):
        return None
    try:
        data = np.array(tokens, np.float64).reshape(shape)
    except ValueError:
        return None
    found = _ARMNN_LAYER.fullmatch(head[1])
    layer = (int(found[1]), int(found[2]), found[3] or "") if found else None
    return Record(head[1], data, "numbers", digits=_ARMNN_DIGITS, layer=layer, slot=int(head[2]))


@dataclass
class _Block:
    """Lines of numbers under one label."""

    name: str
    lines: list[str] = field(default_factory=list)


def read_numbers(text: str, name: str) -> Dump:
    """Each run of numbers is a record, named by the label or line before it. A lone one takes the file's name too."""
    blocks = [_Block("")]
    for line in text.replace("\N{MINUS SIGN}", "-").splitlines():
        label, body = _split_label(_WRAPPING.sub(" ", line))
        if body is None:
            blocks.append(_Block(label))
            continue
        # "out[3] = 0.5" and "3: 0.5" go on with the list above.
        listed = re.fullmatch(r"(.*?)\s*\[\s*\d+\s*\]|\d+", label)
        label = (listed[1] or "") if listed else label
        if label and not (listed and label == blocks[-1].name):
            blocks.append(_Block(label))
        if _CELL.search(body):
            blocks[-1].lines.append(body)
    blocks = [block for block in blocks if block.lines]
    dump = Dump()
    for block in blocks:
        title = block.name or (name if len(blocks) == 1 else "")
        tokens = _tokens(block.lines)
        if any(token in ("...", "…") for token in tokens):
            dump.problems.append(f"{Record(title, None)} was printed with '...' for most values. Print all of it.")
        else:
            dump.records.append(numbers_record(title, tokens))
    return dump


def _split_label(line: str) -> tuple[str, str | None]:
    """A line's label and its numbers. A line of other text is all label."""
    if _all_numbers(line):
        return "", line
    for found in (
        _LABEL.fullmatch(line),
        re.fullmatch(r"([^,;\t\[]*)[,;\t\[](.*)", line),
        re.match(r"(.*?):(.*)", line),
    ):
        if found and _all_numbers(found[2]):
            return found[1].strip(" \t\"'"), found[2]
    return line.strip(" \t\"',;:"), None


def _all_numbers(line: str) -> bool:
    return all(_IS_NUMBER(cell) or cell in ("...", "…") for cell in _CELL.findall(line))


def _tokens(lines: Sequence[str]) -> list[str]:
    # Where something else divides the cells, or they are quoted, a comma between digits is a decimal point.
    rows = [re.findall(r"""[^\s;|\[\](){}"']+""", line.replace('","', '" "')) for line in lines]
    cells = [cell for row in rows for cell in row]
    if len(cells) > 1 and all(map(_DECIMAL_COMMA, cells)) and not _counts_up([cell.split(",") for cell in cells]):
        rows = [[cell.replace(",", ".") for cell in row] for row in rows]
    else:
        rows = [_CELL.findall(line) for line in lines]
    return [row[1] for row in rows] if _counts_up(rows) else [cell for row in rows for cell in row]


def _counts_up(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the rows are pairs of an index and a value."""
    if len(rows) < 3 or any(len(row) != 2 for row in rows):
        return False
    return any(all(row[0] == str(place) for place, row in enumerate(rows, start)) for start in (0, 1))


def numbers_record(name: str, tokens: Sequence[str]) -> Record:
    """A flat record of printed numbers, with the precision that they show."""
    tokens = [_plain_number(token.lower()) for token in tokens]
    if all(token.lstrip("+-").isdigit() and len(token) < 19 for token in tokens):
        return Record(name, np.array(tokens, np.int64), "numbers", shaped=False)
    mantissas = [token.lstrip("+-").partition("e")[0] for token in tokens if token[-1] not in "nfy"]
    digits = max((len(mantissa.replace(".", "").lstrip("0")) for mantissa in mantissas), default=0)
    decimals = max((len(mantissa.partition(".")[2]) for mantissa in mantissas), default=0)
    fixed = not any("e" in token for token in tokens)
    return Record(name, np.array(tokens, np.float64), "numbers", False, max(digits, 1), decimals if fixed else None)


def _plain_number(token: str) -> str:
    if "0x" in token:
        return str(int(token, 16))
    return {"true": "1", "false": "0"}.get(token) or (token if "inf" in token else token.removesuffix("f"))
