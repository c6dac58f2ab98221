"""Running a node that our interpreter lacks on the format's own runtime."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from modeldbg.errors import ModeldbgError, Unsupported
from modeldbg.formats.providers import UNKNOWN, provider
from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.runtimes.runtime import Runtime

# LiteRT's custom ops, such as MediaPipe's transposed convolution, exist only with XNNPACK.
_LENDERS = {"tflite": "litert", "onnx": "onnxruntime:unoptimized", "nnef": "tract"}
_MOST_CUTS = 256

_lock = threading.Lock()
_runtimes: dict[tuple[int, str], Runtime] = {}  # by process too, since a forked copy cannot share a worker
_cuts: dict[Any, tuple[Model, dict[str, Value]]] = {}  # with the values that were built in as weights


def borrow(model: Model, graph: Graph, node: Node, inputs: Sequence[Value], reason: str) -> tuple[Value, ...]:
    """The node's outputs. `reason` says why we cannot run it, for the error if the runtime cannot either."""
    source = provider(node) if node.family == "custom" else None
    origin = f" It comes from {source.name}. {source.remedy}" if source else ""
    if source and source is not UNKNOWN and not source.stock and model.format != "nnef":
        raise Unsupported(f"{reason}.{origin}")
    if node.family == "state" or any(graph.tensors[key].variable for key in node.reads):
        raise Unsupported(f"{reason}, and its state cannot be handed to another runtime.")
    given = {key: value for key, value in zip(node.inputs, inputs, strict=False) if key is not None}
    try:
        with _lock:
            runtime = _lender(model.format)
            values = runtime.run(_cut(runtime, model, graph, node, given), given)
    except ModeldbgError as error:
        why = f"{runtime.title} refuses it too: {error.reason}." if hasattr(error, "reason") else str(error)
        raise Unsupported(f"{reason}.{origin or ' ' + why}") from error
    if any(key not in values for key in node.writes if graph.consumers[key] or key in graph.outputs):
        raise Unsupported(f"{reason}, and {runtime.title} does not give all of its outputs.")
    return tuple(None if key is None else values.get(key) for key in node.outputs)


def _lender(file_format: str) -> Runtime:
    name = os.getpid(), file_format
    if name not in _runtimes:
        _runtimes[name] = Runtime(_LENDERS[file_format])
    return _runtimes[name]


def _cut(runtime: Runtime, model: Model, graph: Graph, node: Node, given: dict[str, Value]) -> Model:
    """The node as a model, made once for a loop or sweep."""
    forms = tuple((getattr(value, "shape", None), getattr(value, "dtype", None)) for value in given.values())
    name = runtime, node, forms
    cut, weights = _cuts.pop(name, (None, {}))
    if cut is None or any(given[key] is not value for key, value in weights.items()):
        cut, fed = runtime.cut(model, graph, [node], given)
        weights = {key: value for key, value in given.items() if key not in fed}
    _cuts[name] = cut, weights
    if len(_cuts) > _MOST_CUTS:
        del _cuts[next(iter(_cuts))]
    return cut
