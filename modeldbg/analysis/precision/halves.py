"""The ways in which a 16-bit float fails: overflow, underflow, and too few digits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from modeldbg.analysis.precision.figures import TensorFigures, extent, flushed_share
from modeldbg.analysis.precision.grids import Half
from modeldbg.analysis.precision.internals import Internals
from modeldbg.analysis.precision.outputs import percent
from modeldbg.analysis.precision.sources import Source
from modeldbg.analysis.precision.study import Study
from modeldbg.analysis.precision.suspects import Suspect
from modeldbg.interpreter import Variant, replay
from modeldbg.text import quoted

# The harm at which each is a fault. Any rounding does a little, but an overflow is never noise.
_LIMITS = {"overflow": 0.01, "underflow": 0.05, "rounding": 0.2}
_ADVICE = {
    "overflow": "Keep these nodes in float32, or scale the values down before them.",
    "underflow": "Keep these nodes in float32, or scale the values up before them.",
    "rounding": "Keep these nodes in float32.",
}


@dataclass(frozen=True)
class Event:
    kind: str
    summary: str
    glaring: bool = False
    caution: str = ""


def half_suspects(study: Study, figures: Mapping[str, TensorFigures]) -> Iterator[Suspect]:
    """One for every 16-bit rounding, in execution order. Overflows that follow from one another are one."""
    groups: list[tuple[Event, list[Source]]] = []
    overflowed: dict[str, list[Source]] = {}
    for source in study.sources:
        half = source.rounding or study.half
        if not isinstance(half, Half):
            continue
        event = _inside(study, source, half) if source.kind == "inside" else _held(study, source, half, figures)
        earlier = [overflowed[key] for key in (*source.node.reads, source.key) if key in overflowed]
        if event.kind == "overflow" and earlier and source.kind != "given":
            group = earlier[0]
        else:
            groups.append((event, group := []))
        group.append(source)
        if event.kind == "overflow":
            overflowed.update(dict.fromkeys(study.wiring.copies(source.key), group))
    for event, sources in groups:
        cause, limit = f"precision.{event.kind}", _LIMITS[event.kind]
        yield Suspect(
            cause,
            sources,
            [sources[0].node],
            event.summary,
            _ADVICE[event.kind],
            limit,
            False,
            event.glaring,
            event.caution,
        )


def _held(study: Study, source: Source, half: Half, figures: Mapping[str, TensorFigures]) -> Event:
    key = source.key
    if key in figures:
        found, what = figures[key], f"{source.node.op} gives {quoted(key)}, which"
        reach, flushed = max(found.most, -found.least), found.flushed
    else:
        exact = study.exact[key] if key in study.exact else study.originals.get(key, study.constant(key))
        what = f"{source.node.op} reads the {'input' if key in study.exact else 'constant'} {quoted(key)}, which"
        reach = max(map(abs, extent(exact)))
        assert source.value is not None
        flushed = flushed_share(exact, source.value())
    if np.isinf(half.round(np.array(reach, np.float32))):
        return Event(
            "overflow", f"{what} reaches {reach:.3g} and overflows {half.name}, whose limit is {half.high:.5g}.", True
        )
    if flushed or (half.name == "float16" and 0 < reach < 2.0**-14):
        lost = f"{percent(flushed)} of its values become zero" if flushed else "its values lose their last digits"
        return Event("underflow", f"{what} underflows {half.name}: {lost} (its largest is {reach:.3g}).", flushed > 0.5)
    return Event("rounding", f"{what} needs more digits than {half.name} has (it reaches {reach:.3g}).")


def _inside(study: Study, source: Source, half: Half) -> Event:
    node, watcher = source.node, Internals(study.twin, half, watching=True)
    if node.subgraphs:
        made = study.only([source])
        spoilt = any(
            np.isfinite(study.exact[key]).all() and not np.isfinite(made[key]).all()
            for key in study.floats.intersection(node.writes)
        )
        kind, verb = ("overflow", "overflows") if spoilt else ("rounding", "needs more than")
        return Event(kind, f"A tensor inside {node.op} {verb} {half.name}.", spoilt)
    replay(study.twin, [node], study.exact, vary=lambda graph, _: Variant(op=watcher))
    caution = f"a sum inside {node} reaches {watcher.largest_sum:.3g}" if watcher.largest_sum > half.high else ""
    if not watcher.trouble:
        return Event("rounding", f"The steps inside {node.op} need more digits than {half.name} has.", False, caution)
    kind, stage, size = min(watcher.trouble, key=lambda entry: entry[0] != "overflow")
    summary = (
        f"{node.op} {kind}s {half.name} inside the op, in its {stage} ({size:.3g}). "
        "A runtime that computes this op in float32 escapes that."
    )
    return Event(kind, summary, kind == "overflow", caution * (kind != "overflow"))
