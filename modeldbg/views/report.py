"""One HTML file that holds the workbench and its data. js/src/report.ts reads it."""

import base64
import hashlib
import html
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template
from typing import Any

from modeldbg.errors import InputError
from modeldbg.files import PathLike, check_output, writing
from modeldbg.views import assets
from modeldbg.views.excerpts import excerpt, wishes
from modeldbg.views.provenance import provenance, without_folders
from modeldbg.views.scene import scene
from modeldbg.views.source import Source
from modeldbg.views.subject import Subject, subject_of
from modeldbg.views.wire import pack

SMALLEST = 600  # bytes of values, below which an excerpt is not worth its description
ABSENT = {
    True: "This tensor is not in the report: it is a weight, is inside a subgraph, was not computed, or did not fit.",
    False: "This report was saved without tensor values.",
}


def save_report(
    thing: object, path: PathLike, *, budget_bytes: int, values: bool, command: str = "", inputs: Sequence[Path] = ()
) -> None:
    """Write a file of at most `budget_bytes`. `inputs` are the files that the result was made from."""
    subject = subject_of(thing)
    inputs = [*inputs, *(model.path for model in subject.models)]
    check_output(path, inputs)
    contents = scene(subject, "workbench")
    contents["about"] += provenance(subject, command)
    if contents["hasValues"]:
        contents["about"].append(("Tensor values", _what_is_kept(values)))
    contents |= without_folders({name: contents[name] for name in _PROSE}, inputs)
    if not values:  # these name the class that a private input got
        contents["notes"] = [note for note in contents["notes"] if note["kind"] != "answer"]
    contents |= {"absent": ABSENT[values], "hasValues": contents["hasValues"] and values}

    script = assets.script("report")
    answer = [contents["headline"], *(finding["summary"] for finding in contents["findings"][:20])]
    fields = {
        "title": html.escape(f"{contents['title']}: {contents['subtitle']}"),
        "summary": html.escape("\n".join(dict.fromkeys([contents["verdict"].upper(), *answer]))),
        "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "script": script,
    }
    page = Template((assets.HERE / "report.html").read_text(encoding="utf-8"))
    parts = [_part(contents)]
    least = len(page.substitute(fields, parts=parts[0]).encode(errors="replace"))
    if least > budget_bytes:
        raise InputError(
            f"The report on {subject.title} takes {least:,} bytes before any tensor value, which is past the budget "
            f"of {budget_bytes:,}. Raise the budget."
        )
    if contents["hasValues"]:
        parts += _tensor_parts(subject, budget_bytes - least)
    with writing(path, inputs) as file:
        file.write(page.substitute(fields, parts="".join(parts)).encode(errors="replace"))


_PROSE = ("subtitle", "headline", "names", "findings", "notes", "checks", "tables", "about")


def _what_is_kept(values: bool) -> str:
    if not values:
        return "Left out."
    return (
        "Faulty nodes keep their worst slices exactly, as far as the size allows; other tensors keep previews. "
        "The line under each picture says which it is. There are no weights."
    )


def _tensor_parts(subject: Subject, room: int) -> Iterator[str]:
    source, wanted = Source(subject), wishes(subject)
    tensors = subject.plan.model.graph.tensors
    places = {key: place for place, key in enumerate(tensors)}
    asked = sum(wish.most for wish in wanted)
    for number, wish in enumerate(wanted):
        if room < 2 * SMALLEST:
            return
        # Each gets its share of what is left, and the first is never crowded out by a multitude.
        share = max(wish.most / asked, 0.5 if number == 0 else 0)
        size = min(wish.most, max(int(room * share * 3 / 4), SMALLEST))
        asked -= wish.most
        if (kept := excerpt(source, wish, size)) is None:
            continue
        ref = wish.ref
        part = _part(kept, f' data-ref="{places[ref.key]} {ref.basis or ""} {"classes" * ref.classes}"')
        if len(part) <= room:
            room -= len(part)
            yield part


def _part(message: Any, attributes: str = "") -> str:
    """As base64, in which no name can end the element."""
    data = base64.b64encode(zlib.compress(pack(message), 1)).decode()
    return f'<script type="application/octet-stream"{attributes}>{data}</script>\n'
