"""Lists of numbers, as programs print them and as people paste or save them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from modeldbg.tensors.records.base import Dump, Record

# logcat's formats (threadtime, time, brief, Android Studio's), and a serial monitor's time stamp.
# It starts with the line's end before it, which is far quicker to search for than ^.
_LOG_PREFIX = re.compile(
    r"\n(?:(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d+ +"
    r"(?:\d+ +\d+ [VDIWEF] [^:\n]*: ?|(?:\d+-\d+/\S* )?[VDIWEF]/[^:\n]*: ?|\d+-\d+ +\S+ +\S+ +[VDIWEF]  )"
    r"|[VDIWEF]/[^:\n]{1,60}: ?|\d\d:\d\d:\d\d\.\d+ -> )"
)
_MARKS = ";|[](){}\"'"
_GAP = rf"[\s,{re.escape(_MARKS)}]"
_NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?f?|(?i:0x[\da-f]++|nan|inf(?:inity)?|true|false))|\.\.\.|…"
_NUMBERS = re.compile(rf"{_GAP}*+(?:(?:{_NUMBER})(?:{_GAP}++|\Z))*+")
_DECIMAL_COMMAS = re.compile(r"\s*+(?:[-+]?\d++(?:,\d++)?(?:[eE][-+]?\d++)?(?:\s++|\Z))++")
_BRACKETED = re.compile(r"\(\d+(?:\.\d+)?\)")  # as a spreadsheet's accounting format writes
_WRAPPING = re.compile(
    r"(?=[a-zT/#])(?:\b(?:np\.|tf\.)?(?:array|[tT]ensor|u?int\d+|float\d+)\(|\b(?:dtype|device|grad_fn)=[\w.<>':]+"
    r"|\bshape=\([\d, ]*\)|(?://|#).*)"
)
_LABELS = (
    re.compile(r"(.*)(?::(?!\d+[\s:=\[]|\d+$)|=)(.*)"),
    re.compile(r"([^,;\t\[]*)[,;\t\[](.*)"),
    re.compile(r"(.*?):(.*)"),
)
_SAMPLE = 2000  # how many numbers are looked at for their digits


def without_log_prefixes(text: str) -> str:
    return _LOG_PREFIX.sub("\n", "\n" + text)


@dataclass
class _Block:
    """Lines of numbers under one label."""

    name: str
    lines: list[str] = field(default_factory=list)


def read_numbers(text: str, name: str) -> Dump:
    """Each run of numbers is a record, named by the label or line before it. A lone one takes the file's name too."""
    blocks = [_Block("")]
    for label, body in _labelled(text.replace("\N{MINUS SIGN}", "-")):
        # "out[3] = 0.5" and "3: 0.5" go on with the list above.
        listed = None if body is None else re.fullmatch(r"(.{0,300}?) ?\[ *\d+ *\]|\d+", label)
        label = (listed[1] or "") if listed else label
        if label and not (listed and label == blocks[-1].name):
            blocks.append(_Block(label))
        if body and re.search(r"[\w.…]", body):
            blocks[-1].lines.append(body)
    blocks = [block for block in blocks if block.lines]
    dump = Dump()
    for block in blocks:
        title, body = block.name or (name if len(blocks) == 1 else ""), "\n".join(block.lines)
        if "..." in body or "…" in body:
            dump.problems.append(f"{Record(title, None)} was printed with '...' for most values. Print all of it.")
        elif "(" in body and "-" not in body and (bracketed := _BRACKETED.search(body)):
            dump.problems.append(f"{Record(title, None)} has {bracketed[0]}, which may be negative. Use a minus sign.")
        else:
            first, *others = (numbers_record(title, tokens) for tokens in _token_lists(body))
            dump.records.append(replace(first, others=tuple(others)))
    return dump


def _labelled(text: str) -> Iterator[tuple[str, str | None]]:
    """Labels with their numbers. Lines of bare numbers come all at once; a line of other text is all label."""
    start = 0
    while start < len(text):
        stop = _NUMBERS.match(text, start).end()  # type: ignore[union-attr]
        if stop < len(text):
            stop = max(start, text.rfind("\n", start, stop) + 1)
        yield "", text[start:stop]
        start = text.find("\n", stop) + 1 or len(text)
        yield _split_label(_WRAPPING.sub(" ", text[stop:start].rstrip("\n")))


def _split_label(line: str) -> tuple[str, str | None]:
    if _NUMBERS.fullmatch(line):
        return "", line
    for pattern in _LABELS:
        if (found := pattern.fullmatch(line)) and _NUMBERS.fullmatch(found[2]):
            return found[1].strip(" \t\"'"), found[2]
    return line.strip(" \t\"',;:"), None


def _token_lists(body: str) -> Iterator[list[str]]:
    """Each way to read some lines. They differ in length, so the tensor's size can tell which is meant."""
    spaced = body.replace('","', " ").translate(str.maketrans(_MARKS, " " * len(_MARKS)))
    forms = [spaced.replace(",", " ")]
    if "," in spaced and _DECIMAL_COMMAS.fullmatch(spaced):
        forms.append(spaced.replace(",", "."))
    for form in forms:
        yield form.split()
        top = [row for row in map(str.split, form.split("\n", 8)[:8]) if row]
        if len(top) > 1 and (_counts_up(top[0]) or _counts_up([row[0] for row in top])):
            yield from _without_indices([row for row in map(str.split, form.split("\n")) if row])


def _without_indices(rows: list[list[str]]) -> Iterator[list[str]]:
    """A table's values without a first row or column that only numbers them, as pandas writes."""
    for headed in (False, True) if _counts_up(rows[0]) else (False,):
        table = rows[1:] if headed else rows
        if headed:
            yield [cell for row in table for cell in row]
        if all(len(row) > 1 for row in table) and _counts_up([row[0] for row in table]):
            yield [cell for row in table for cell in row[1:]]


def _counts_up(cells: Sequence[str]) -> bool:
    return any(all(cell == str(place) for place, cell in enumerate(cells, start)) for start in (0, 1))


def numbers_record(name: str, tokens: Sequence[str]) -> Record:
    """A flat record of printed numbers, with the precision that they show."""
    if tokens and all(re.fullmatch(r"0[xX][\da-fA-F]{2}", token) for token in tokens):  # a C array, as xxd writes
        return Record(name, np.array([int(token, 16) for token in tokens], np.uint8), "bytes", shaped=False)
    try:
        return Record(name, np.array(tokens, np.int64), "numbers", shaped=False)
    except (ValueError, OverflowError):
        pass
    try:
        data = np.array(tokens, np.float64)
    except ValueError:
        tokens = [_plain_number(token.lower()) for token in tokens]
        data = np.array(tokens, np.float64)
    shown = np.flatnonzero(np.isfinite(data) & (data != 0))
    sample = [tokens[place] for place in shown[:: shown.size // _SAMPLE + 1]] or tokens[:_SAMPLE]
    return Record(name, data, "numbers", False, *_precision(sample))


def _precision(tokens: Sequence[str]) -> tuple[int, int | None]:
    """The most significant digits shown, and the number of decimals if it is that which was fixed."""
    parts = [token.lower().lstrip("+-").partition("e") for token in tokens]
    digits = [len(mantissa.replace(".", "").lstrip("0")) for mantissa, _, _ in parts]
    decimals = [len(mantissa.partition(".")[2]) for mantissa, _, _ in parts]
    # Trailing zeros may be trimmed, so the limit is whichever more of the numbers reach.
    fixed = not any(e for _, e, _ in parts) and max(decimals) > 0
    fixed = fixed and decimals.count(max(decimals)) >= digits.count(max(digits))
    return max(*digits, 1), max(decimals) if fixed else None


def _plain_number(token: str) -> str:
    if "0x" in token:
        return str(int(token, 16))
    return {"true": "1", "false": "0"}.get(token) or (token if "inf" in token else token.removesuffix("f"))
