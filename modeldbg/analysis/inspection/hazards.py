"""Things that are valid, but that converters and delegates often stumble on."""

from collections.abc import Iterator

from modeldbg.analysis.issues import Issue
from modeldbg.graph import Model
from modeldbg.text import listing, quoted_list, shorten


def dynamic_sizes(model: Model) -> list[dict[str, str | int]]:
    """Each dynamic axis of an input, with the name by which --dim sets it."""
    shapes = (model.graph.tensors[key].shape or () for key in model.graph.inputs)
    if all(isinstance(size, int) for shape in shapes for size in shape):
        return []
    from modeldbg.tensors.sizes import dynamic_axes

    return [{"name": a.name, "role": a.role, "input": a.key, "axis": a.position} for a in dynamic_axes(model)]


def hazard_issues(model: Model, sized: bool) -> Iterator[Issue]:
    """`sized` says that the model was also run at chosen sizes."""
    graph = model.graph
    victims = "converters such as onnx2tf" if model.format == "onnx" else "delegates and converters"
    if halves := [key for key in graph.inputs if str(graph.tensors[key].dtype) in ("float16", "bfloat16")]:
        summary = f"Inputs in float16 or bfloat16 are a hazard for {victims}: {quoted_list(halves, 3)}."
        yield Issue("hazard.float16", summary, "Convert the float32 export instead.", blocking=False)
    if roles := {str(axis["name"]): axis["role"] for axis in dynamic_sizes(model)}:
        names = [shorten(name) + ("" if str(role) in name.lower() else f" ({role})") for name, role in roles.items()]
        summary = f"Dynamic sizes are a hazard for {victims}: {listing(names)}."
        advice = "" if sized else "Shapes that depend on them are unchecked until you give --dim NAME=SIZE. "
        yield Issue("hazard.dynamic", summary, f"{advice}`modeldbg cut --dim` writes a fixed copy.", blocking=False)
