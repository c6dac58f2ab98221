"""The verdict and a picture, for a saved notebook that has no kernel to run the workbench."""

import base64
import html
import io
import secrets
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from modeldbg.graph import Array
from modeldbg.text import node_list
from modeldbg.views.assets import palette
from modeldbg.views.planes import cut, whole_plane
from modeldbg.views.scene import heading
from modeldbg.views.source import Ref, Source
from modeldbg.views.subject import Subject

SIDE = 160  # of a heatmap, in pixels
STRIP = (3 * SIDE + 16, 14)
MOST_FINDINGS = 5


def new_name() -> str:
    """A class for one still picture, by which the live view hides it."""
    return f"modeldbg-still-{secrets.token_hex(4)}"


def mimebundle(source: Source, name: str) -> dict[str, Any]:
    subject = source.subject
    top = heading(subject)
    verdict = top.verdict and f"{top.verdict.upper()}: "
    found = [(f"{node_list(f.nodes).capitalize()}: " * bool(f.nodes)) + f.summary for f in subject.findings]
    lines = [top.headline if subject.overview or not found else "", *found[:MOST_FINDINGS], top.coverage]
    lines = [line for line in (*lines, subject.debugger.pause.where if subject.debugger else "") if line]
    title = verdict + ", ".join(filter(None, (top.title, top.subtitle)))
    pictures = "".join(f'<td style="text-align:center">{_tag(im)}<br>{label}</td>' for label, im in _heatmaps(source))
    markup = [
        f'<b style="color:{palette()["status"][top.tone]}">{html.escape(title)}</b>',
        *map(html.escape, lines),
        *([_tag(_strip(subject))] if subject.model and subject.model.graph.nodes else []),
    ]
    table = f"<table><tr>{pictures}</tr></table>" if pictures else "<br>"
    # The class keeps MathJax from reading a name with dollar signs as a formula.
    page = f'<div class="{name} tex2jax_ignore mathjax_ignore">{"<br>".join(markup)}{table}'
    page += "<small>This is a picture. The live view needs a kernel: run the cell.</small></div>"
    return {"text/html": page, "text/plain": "\n".join([title, *lines])}


def _strip(subject: Subject) -> Image.Image:
    """The nodes in execution order, by verdict or else by op family."""
    assert subject.model is not None
    order, colours = subject.model.graph.order, palette()
    checks = subject.comparison.checks if subject.comparison else ()
    blamed = {index for finding in subject.findings for index in finding.nodes}
    image = Image.new("RGB", STRIP)
    pen, pitch = ImageDraw.Draw(image), STRIP[0] / len(order)
    for place, node in sorted(enumerate(order), key=lambda pair: pair[1].index in blamed):
        status = "fault" if node.index in blamed else checks[node.index].status if checks else None
        left = min(place * pitch, STRIP[0] - 3)
        colour = colours["status"][status] if status else colours["family"][node.family]
        pen.rectangle((left, 0, left + max(pitch, 3), STRIP[1]), colour)
    return image


def _heatmaps(source: Source) -> list[tuple[str, Image.Image]]:
    """Of the tensor that the workbench opens on."""
    subject = source.subject
    key = subject.first_tensor
    opened = None if key is None else source.open(Ref(subject.model.entry if subject.model else 0, key))
    if opened is None or opened.sides is None:
        return []
    sides = opened.sides
    arrays = cut(sides, whole_plane(sides.shape, opened.axes, opened.summary["worst"], SIDE, SIDE))["arrays"]
    planes = {side: arrays[side].astype(np.float64) for side in ("reference", "suspect") if side in arrays}
    finite = planes["reference"][np.isfinite(planes["reference"])]
    ends = (finite.min(), finite.max()) if finite.size else (0, 1)
    images = [(side if len(planes) > 1 else "", _coloured(plane, ends, "sequential")) for side, plane in planes.items()]
    if "suspect" in planes:
        with np.errstate(all="ignore"):
            difference = planes["suspect"] - planes["reference"]
        reach = np.abs(difference).max(where=np.isfinite(difference), initial=0)
        images.append(("difference", _coloured(difference, (-reach, reach), "diverging")))
    return images


def _coloured(plane: Array, ends: tuple[float, float], ramp: str) -> Image.Image:
    stops = np.array([ImageColor.getrgb(colour) for colour in palette()[ramp]])
    table = [np.interp(np.linspace(0, 1, 63), np.linspace(0, 1, len(stops)), part) for part in stops.T]
    with np.errstate(all="ignore"):
        levels = np.interp(plane, ends, (0, 62)) if ends[0] < ends[1] else np.full(plane.shape, 31)
        image = Image.fromarray(np.where(np.isfinite(plane), np.rint(levels), 63).astype(np.uint8))
    image.putpalette(np.vstack([np.transpose(table), ImageColor.getrgb(palette()["nan"])]).astype(np.uint8).tobytes())
    height = min(SIDE, max(24, SIDE * plane.shape[0] // plane.shape[1]))
    return image.resize((SIDE, height), Image.Resampling.NEAREST)


def _tag(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "png")
    return f'<img src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">'
