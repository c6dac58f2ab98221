"""What an inspection found, and its forms as JSON and for the views."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from modeldbg.analysis.export import FORMAT_VERSION, note_json
from modeldbg.analysis.overview import Overview, Table
from modeldbg.analysis.results import Finding, Note, Verdict
from modeldbg.graph import Model
from modeldbg.graph.structure import Shape
from modeldbg.text import count, shape_text

_TONES: dict[str, Verdict] = {"ok": "agree", "obstacle": "fault", "inconclusive": "inconclusive"}
_OBSTACLES = ("invalid", "absent_weights", "unusable_files")  # metadata that has been said better already


@dataclass(frozen=True)
class Target:
    """The runtime that was tried. `error` is its answer to the whole model, if that did not run."""

    runtime: str
    runs: bool
    error: str
    kinds_tried: int
    fed: bool = True  # False if its Python binding cannot take the inputs


@dataclass(frozen=True, eq=False)
class Inspection:
    """`shapes` and `channel_axes` are by tensor of the main graph. After a run, the shapes are real ones at `sizes`."""

    model: Model
    obstacles: Sequence[Finding]
    notes: Sequence[Note]
    summary: Mapping[str, Any] = field(repr=False)
    target: Target | None
    sizes: Mapping[str, int]
    shapes: Mapping[str, Shape] = field(repr=False)
    channel_axes: Mapping[str, int] = field(repr=False)

    @property
    def verdict(self) -> Literal["ok", "obstacle", "inconclusive"]:
        return "obstacle" if self.obstacles else "inconclusive" if self.target and not self.target.runs else "ok"

    @property
    def headline(self) -> str:
        name, found, target = self.model.name, count(len(self.obstacles), "obstacle"), self.target
        if target is None:
            clear = f"{name} shows no obstacle. No runtime was tried: --target does that."
            return f"{name} has {found}." if self.obstacles else clear
        if not target.fed:
            rest = f" The file has {found}." if self.obstacles else ""
            return f"{name} is unchecked on {target.runtime}: {target.error}.{rest}"
        if self.verdict == "inconclusive":
            return f"{name} did not run on {target.runtime}, perhaps only for its made-up inputs. Give --input."
        if not target.runs:
            return f"{name} does not run on {target.runtime}: {found}."
        at = ", ".join(f"{size}={value}" for size, value in self.sizes.items())
        if at and any(obstacle.cause == "size.collapse" for obstacle in self.obstacles):
            return f"{name} runs on {target.runtime}, but not with {at}: {found}."
        return f"{name} runs on {target.runtime}{f', but has {found}' if self.obstacles else ''}."

    def to_json(self) -> dict[str, Any]:
        """The result as plain data."""
        fields = ("nodes", "cause", "summary", "advice", "path", "tensors")
        return {
            "format_version": FORMAT_VERSION,
            "model": self.model.name,
            "format": self.model.format,
            "verdict": self.verdict,
            "headline": self.headline,
            "obstacles": [{name: _listed(getattr(one, name)) for name in fields} for one in self.obstacles],
            "notes": [note_json(note) for note in self.notes],
            "target": self.target and asdict(self.target),
            "summary": dict(self.summary),
            "sizes": dict(self.sizes),
            "shapes": {key: list(shape) for key, shape in self.shapes.items()},
            "channel_axes": dict(self.channel_axes),
        }

    def overview(self) -> Overview:
        """The result for the workbench and the report."""
        title = f"inspect for {self.target.runtime}" if self.target else "inspect"
        tables = [table for table in (self.ends_table(), *self._tables(), self.shapes_table()) if table.rows]
        fixed = {key: _fixed(shape) for key, shape in self.shapes.items() if len(_fixed(shape)) == len(shape)}
        tone = _TONES[self.verdict]
        found = self.obstacles, self.notes, tables
        return Overview(self.model, title, self.headline, tone, *found, shapes=fixed, verdict=self.verdict)

    def ends_table(self) -> Table:
        """Inputs and outputs in tensor order, beside their order in the signature. Empty columns are left out."""
        columns = ("", "tensor", "type", "shape", "channel axis", "scale, zero point", "in the signature")
        rows = [
            (
                f"{side} {place}",
                end["name"],
                end["dtype"],
                shape_text(self.shapes.get(end["name"]) if self.sizes else end["shape"]),
                self.channel_axes.get(end["name"]),
                None if end["scale"] is None else f"{end['scale']:.6g}, {end['zero_point']}",
                end["signature_name"] and f"{end['signature_position']} {end['signature_name']}",
            )
            for side in ("input", "output")
            for place, end in enumerate(self.summary[f"{side}s"])
        ]
        used = [place for place in range(len(columns)) if any(row[place] is not None for row in rows)]
        return Table("Inputs and outputs", [columns[p] for p in used], [[row[p] for p in used] for row in rows])

    def shapes_table(self) -> Table:
        """Each tensor that a node makes."""
        made = [(node, key) for node in self.model.graph.nodes if node.op != "Constant" for key in node.writes]
        rows = [(n.index, n.op, k, shape_text(self.shapes.get(k)), self.channel_axes.get(k)) for n, k in made]
        return Table("Shapes", ("node", "op", "tensor", "shape", "channel axis"), rows, [n.index for n, _ in made])

    def facts(self) -> list[tuple[str, str]]:
        """The size of the model, its quantisation and its metadata, as labels and text."""
        about = self.summary
        found = [("size", f"{count(about['nodes'], 'node')}, {count(about['parameters'], 'parameter')}")]
        schemes = "; ".join(f"{scheme} in {count(nodes, 'node')}" for scheme, nodes in about["quantisation"].items())
        signatures = ", ".join(f"{entry['name']} (graph {entry['graph']})" for entry in about["signatures"])
        found += [("arithmetic", schemes), ("signatures", signatures)]
        stored = ((name, value) for name, value in about["metadata"].items() if value and name not in _OBSTACLES)
        found += [(name.replace("_", " "), _text(value)) for name, value in stored]
        return [(label, text) for label, text in found if text]

    def _tables(self) -> Iterator[Table]:
        about, entry = self.summary, self.model.entry
        yield Table("Model", ("", ""), self.facts())
        yield Table("Ops", ("op", "count"), list(about["ops"].items()))
        custom = about["custom_ops"]
        rows = [(op["graph"], op["node"], op["op"], op["provider"], _text(op["options"])) for op in custom]
        nodes = [op["node"] if op["graph"] == entry else None for op in custom]
        yield Table("Custom ops", ("graph", "node", "op", "provided by", "options"), rows, nodes)
        yield Table("Subgraphs", ("graph", "name", "nodes"), [tuple(graph.values()) for graph in about["subgraphs"]])


def _fixed(shape: Shape) -> tuple[int, ...]:
    return tuple(size for size in shape if isinstance(size, int))


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name or 'default'}={_text(item)}" for name, item in value.items())
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, list | tuple) else str(value)
