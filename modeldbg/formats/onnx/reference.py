"""Rare ops and options come from onnx.reference.

It ignores the opset of a bare node, so each is wrapped in a model. It also gives several ops their newest meaning at
every opset; those are all written in `ops`, and never reach it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from onnx import ModelProto, numpy_helper, shape_inference

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import Site
from modeldbg.formats.onnx.values import declared
from modeldbg.formats.onnx.writer import Writer, type_of
from modeldbg.graph import Node, Value
from modeldbg.limits import check_size

_evaluators: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()


def evaluate(site: Site, *inputs: Value) -> tuple[Value, ...]:
    """Run the site's node, with its own attributes, on `inputs`."""
    from onnx.reference import ReferenceEvaluator

    node = site.node
    # The copies keep the reference, which sometimes works in place, away from our tensors.
    feeds = {f"x{place}": _copied(value) for place, value in enumerate(inputs) if node.inputs[place] is not None}
    model = _wrapped(site, feeds)
    _check_sizes(model, feeds)
    try:
        if node not in _evaluators:
            _evaluators[node] = ReferenceEvaluator(model)
        results = iter(_evaluators[node].run(None, feeds))
    except Exception as error:  # it has gaps of every kind, and the runtime may not
        raise Unsupported(
            f"onnx.reference cannot run it ({str(error).splitlines()[0][:200] if str(error) else type(error).__name__})"
        ) from error
    return tuple(None if key is None else _ours(next(results)) for key in node.outputs)


def _copied(value: Value) -> Value:
    return None if value is None else value.copy()


def _ours(value: Value) -> Value:
    """Strings are always objects here."""
    return value.astype(object) if isinstance(value, np.ndarray) and value.dtype.kind == "U" else value


def _wrapped(site: Site, feeds: Mapping[str, Value]) -> ModelProto:
    node = site.node
    if node.captures:
        raise Unsupported("its subgraph reads tensors from outside")
    inputs = tuple(key and f"x{place}" for place, key in enumerate(node.inputs))
    outputs = tuple(key and f"y{place}" for place, key in enumerate(node.outputs))
    model, writer = ModelProto(ir_version=site.model.metadata["ir_version"]), Writer(site.model)
    model.graph.node.append(writer.node(replace(node, inputs=inputs, outputs=outputs)))
    for name, value in feeds.items():
        model.graph.input.add(name=name, type=type_of(value) if isinstance(value, np.ndarray | list) else None)
    for name in filter(None, outputs):
        model.graph.output.add(name=name)
    writer.finish(model)
    return model


def _check_sizes(model: ModelProto, feeds: Mapping[str, Value]) -> None:
    """Some ops take their result's size from a small integer input, so ask shape inference before they allocate."""
    probe = ModelProto.FromString(model.SerializeToString())
    for name, value in feeds.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size <= 16:
            probe.graph.initializer.append(numpy_helper.from_array(value, name))
    try:
        graph = shape_inference.infer_shapes(probe).graph
    except shape_inference.InferenceError:  # running it says more
        return
    for output in (*graph.output, *graph.value_info):
        tensor = declared(output.name, 0, output.type)
        if tensor.dtype is not None and tensor.shape is not None:
            check_size([d if isinstance(d, int) else 1 for d in tensor.shape], tensor.dtype.itemsize, "its result")
