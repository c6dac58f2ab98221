"""A device is played by a real runtime that is given an edited model."""

from dataclasses import replace

import modeldbg
from benchmarks.plants import Plant, write
from modeldbg.formats import usual_runtime


def changed(model, index, **attributes):
    node = model.graph.nodes[index]
    return Plant("", "", replace(node, attributes={**node.attributes, **attributes}))


def with_weights(model, index, place, change):
    node = model.graph.nodes[index]
    original = model.graph.tensors[node.inputs[place]]
    data = change(original.data).astype(original.data.dtype)
    tensor = replace(original, key="planted", name="planted", index=len(model.graph.tensors), load=lambda: data)
    return Plant("", "", replace(node, inputs=(*node.inputs[:place], "planted", *node.inputs[place + 1 :])), tensor)


def on_device(model, faults, inputs, folder, runtime):
    """Every tensor of `model` with `faults` in it."""
    path = write(model, faults, folder / f"planted{model.path.suffix}", inputs)
    return modeldbg.run(path, inputs, runtime(usual_runtime(model)))


def found(result):
    return [(finding.nodes, finding.cause) for finding in result.findings]
