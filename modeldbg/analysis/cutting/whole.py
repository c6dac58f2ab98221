"""A copy of a whole model, with fixed shapes or more outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from modeldbg.analysis.cutting.excerpt import Excerpt
from modeldbg.analysis.inspection.dynamic import Shapes, try_sizes
from modeldbg.errors import InputError
from modeldbg.graph import Model
from modeldbg.graph.structure import rewritten, sized_by_data
from modeldbg.interpreter import Plan
from modeldbg.tensors import Inputs
from modeldbg.text import quoted_list, shorten


def working_inputs(plan: Plan, inputs: Inputs, dims: Mapping[str, int]) -> tuple[Inputs, Shapes, list[str]]:
    """Inputs that the model runs on, its shapes then, and what was guessed. Sizes that do not work are refused."""
    sized = try_sizes(plan, inputs, dims)
    for issue in sized.issues:
        if issue.cause == "size.collapse":
            raise InputError(f"{plan.model.name}: {issue.summary} {issue.advice}")
    return sized.inputs, sized.shapes, [issue.summary for issue in sized.issues if issue.cause == "size.guessed"]


def whole_copy(plan: Plan, inputs: Inputs, shapes: Shapes, expose: Sequence[str]) -> Excerpt:
    """The model with `expose` among its outputs, and those of `shapes` declared that hold for any data."""
    model, notes = plan.model, []
    graph = model.graph
    if strays := [key for key in expose if key not in graph.producer]:
        raise InputError(f"Cannot expose {shorten(strays[0])!r}: no node of {model.name} makes it.")
    unsettled = sized_by_data(graph)
    fixed = {key: shape for key, shape in shapes.items() if key not in unsettled}
    declared = {key: graph.tensors[key].shape for key in graph.outputs if shapes and key not in fixed}
    if free := [key for key, shape in declared.items() if not all(isinstance(n, int) for n in shape or (None,))]:
        names = quoted_list(free, 3)
        notes.append(f"These outputs stay dynamic, as their shapes may depend on the data: {names}.")
    if fixed and model.format != "onnx":
        notes += ["The copy has none of the original's metadata."] if model.format == "tflite" else []
        model = _with_shapes(model, fixed)
    data = b"".join(plan.format.expose(model, [key for key in dict.fromkeys(expose) if key not in graph.outputs]))
    if fixed and model.format == "onnx":
        from modeldbg.formats.onnx.copying import with_shapes

        data = with_shapes(data, fixed)
    external = {name: model.path.parent / name for name in model.metadata.get("external_files", ())}
    return Excerpt(data, inputs.values, (), tuple(notes), external)


def _with_shapes(model: Model, shapes: Shapes) -> Model:
    entry = model.graph
    tensors = {key: replace(t, shape=shapes[key]) if key in shapes else t for key, t in entry.tensors.items()}
    return rewritten(model, lambda graph: replace(graph, tensors=tensors) if graph is entry else graph)
