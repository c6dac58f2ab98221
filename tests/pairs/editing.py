"""Edited copies of models, written in their own format."""

import random
from dataclasses import replace

from modeldbg.formats import format_named


def scrambled(model, path, examples):
    """Save a copy in which the inner tensors have one another's names. `examples` has values for its inputs."""
    graph = model.graph
    inner = [key for node in graph.nodes for key in node.writes if key not in graph.outputs]
    names = dict(zip(inner, random.Random(0).sample(inner, len(inner)), strict=True))

    def renamed(keys):
        return tuple(names.get(key, key) for key in keys)

    nodes = tuple(replace(n, name="", inputs=renamed(n.inputs), outputs=renamed(n.outputs)) for n in graph.nodes)
    tensors = {new: replace(graph.tensors[key], key=new, name=new) for key, new in names.items()}
    edited = replace(graph, nodes=nodes, tensors={**graph.tensors, **tensors})
    inputs = {key: examples[key] for key in graph.inputs}
    path.write_bytes(format_named(model.format).cut(model, edited, edited.order, graph.outputs, inputs))
    return path
