"""Faults in what a file holds: missing or broken weights, and loose ends."""

import re
from collections.abc import Iterator

import numpy as np

from modeldbg.analysis.issues import Issue, around
from modeldbg.errors import InputError
from modeldbg.graph import Array, Graph, Model, Tensor
from modeldbg.graph.structure import is_float, stored
from modeldbg.text import count, quoted


def content_issues(model: Model, graph: Graph) -> Iterator[Issue]:
    outside = {*graph.inputs, *graph.captures}
    outputs = set(graph.outputs)
    for key, tensor in graph.tensors.items():
        maker = graph.producer.get(key)
        if not graph.consumers[key] and key not in outputs:
            if key in graph.inputs and (graph is model.graph or any(s.graph == graph.index for s in model.signatures)):
                summary = f"Input {quoted(key)} is unused: no node reads it."
                advice = "If it should matter, the export lost it; otherwise remove it."
                yield Issue("input.unused", summary, advice, graph, (), key, blocking=False)
        elif key in outside or tensor.variable:
            continue
        elif tensor.constant or (maker is not None and maker.op == "Constant"):
            yield from _weights(model, graph, tensor)
        elif maker is None and tensor.kind == "tensor":
            yield _no_value(graph, key)


def count_issues(model: Model, graph: Graph) -> Iterator[Issue]:
    """ONNX nodes with too few or too many inputs. TFLite's schema does not say how many an op takes."""
    if model.format != "onnx":
        return
    from modeldbg.formats.onnx.inference import type_rule

    for node in graph.nodes:
        rule = type_rule(node.op, node.version, node.domain)
        if rule and len(node.inputs) not in rule.counts and not node.subgraphs:
            summary = f"{node.op} has {count(len(node.inputs), 'input')}, which opset {node.version} does not allow."
            yield Issue("node.invalid", summary, "Export the model again.", graph, [node], kind=node.op)


def _no_value(graph: Graph, key: str) -> Issue:
    if not graph.consumers[key]:
        return Issue("output.unmade", f"Nothing makes output {quoted(key)}.", "Export the model again.", graph, (), key)
    summary = f"Tensor {quoted(key)} has an empty buffer: it is not an input, and no node makes it."
    advice = "Its weights were stripped or lost. Export the model again."
    return Issue("weights.empty", summary, advice, graph, graph.consumers[key], key)


def _weights(model: Model, graph: Graph, tensor: Tensor) -> Iterator[Issue]:
    key, readers = tensor.key, graph.consumers[tensor.key]
    try:
        # `load` rather than `data`, so that a big model's weights do not all stay in memory.
        value = tensor.load() if tensor.load else stored(graph, key)
    except InputError as error:
        message = _without_folder(model, str(error))
        external = "external" in tensor.details
        summary = f"{'External data is' if external else 'Weights are'} missing or unreadable: {message}"
        kind = re.sub(r"'[^']*'|\S+\.dat|[\d,]+", "", message)
        yield Issue("weights.missing", summary, "", graph, readers, key, kind)
        return
    if value is None or not is_float(value.dtype) or not value.size or _all_finite(value):
        return
    # NaN is a fair value to select or compare with, and infinity makes a mask or a bound.
    computing = [node for node in readers if node.op not in ("Where", "SELECT", "SELECT_V2", "select")]
    weighing = [node for node in readers if node.family in ("conv", "recurrent") and key in node.inputs[1:3]]
    weighing += [node for node in readers if node.family == "matmul" and key in node.inputs[:2]]
    advice = "Training diverged or a conversion overflowed. Export from a sound checkpoint."
    if nans := np.count_nonzero(np.isnan(value)):
        summary = f"Constant {quoted(key)} has NaN in {nans:,} of {count(value.size, 'weight')}."
        yield Issue("weights.nan", summary, advice, graph, readers or around(graph, key), key, blocking=bool(computing))
    elif weighing:
        summary = f"Constant {quoted(key)} is infinite in {np.isinf(value).sum():,} of {count(value.size, 'weight')}."
        yield Issue("weights.infinite", summary, advice, graph, weighing, key)


def _all_finite(value: Array) -> bool:
    if value.dtype == np.float16:  # NumPy's float16 loops are slow, and all ones in the exponent is the same test
        return bool((value.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    return bool(np.isfinite(value).all())


def _without_folder(model: Model, message: str) -> str:
    """A result may be shared, so it names files without their folders."""
    for folder in (model.path.absolute().parent, model.path.parent):
        message = message.replace(f"{folder}/", "") if folder.name else message
    return message
