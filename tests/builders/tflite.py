"""Small TFLite models, written from records.

b = Builder()
x = b.input("x", [1, 8, 8, 3])
y = b.op("CONV_2D", x, weights, bias, padding="SAME", fused_activation_function="RELU6", name="y")
path = b.save(tmp_path / "conv.tflite", y)

An op's input is a tensor's key, None, or a value that becomes a constant (Python numbers as int32 or float32).
Options have the reader's names. Quantisation is `q=(scale, zero_point)` or `q=(scales, zero_points, axis)`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from modeldbg.formats import load
from modeldbg.formats.tflite import write
from modeldbg.formats.tflite.families import family
from modeldbg.graph import Graph, Model, Node, Quantisation, Signature, Tensor

STRIDES = {"stride_h": 1, "stride_w": 1}
DEFAULTS = {
    **dict.fromkeys(["CONV_2D", "TRANSPOSE_CONV", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], STRIDES),
    **dict.fromkeys(["CONV_3D", "CONV_3D_TRANSPOSE"], STRIDES | {"stride_d": 1}),
    "DEPTHWISE_CONV_2D": STRIDES | {"depth_multiplier": 1},
    "SOFTMAX": {"beta": 1.0},
}
OLDEST_VERSION = {"BROADCAST_TO": 2}
# For these, the first input is not the data.
DATA_INPUT = {"TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2, "SPLIT": 1, "SELECT": 1, "SELECT_V2": 1, "FILL": 1}


class Builder:
    def __init__(self, name="main", family=None):
        self.name, self.tensors, self.nodes, self.inputs, self.outputs = name, {}, [], [], []
        self.family = [] if family is None else family  # the builders of all the model's graphs
        self.index = len(self.family)
        self.family.append(self)

    def subgraph(self, name):
        """A builder for another graph of this model. Set its `outputs`, and pass it in an op's `subgraphs`."""
        return Builder(name, self.family)

    def tensor(self, name=None, shape=None, dtype="float32", q=None, **fields):
        """Declare a tensor. `dtype` may also be "resource"."""
        key = name or f"t{len(self.tensors)}"
        assert key not in self.tensors, key
        if isinstance(dtype, str) and dtype == "resource":
            dtype, fields = None, {"kind": "resource", **fields}
        self.tensors[key] = Tensor(
            key,
            key,
            len(self.tensors),
            None if dtype is None else np.dtype(dtype),
            None if shape is None else tuple(None if size is None else int(size) for size in shape),
            Quantisation.of(*q) if isinstance(q, tuple) else q,
            **fields,
        )
        return key

    def input(self, name, shape, dtype="float32", q=None):
        """None in `shape` is a dynamic size."""
        self.inputs.append(self.tensor(name, shape, dtype, q))
        return self.inputs[-1]

    def constant(self, value, name=None, q=None, **details):
        array = np.array(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind in "if":
            array = array.astype(np.int32 if array.dtype.kind == "i" else np.float32)
        return self.tensor(name, array.shape, array.dtype, q, load=lambda: array, details=details)

    def op(
        self, op, /, *inputs, name=None, shape=None, dtype=None, q=None, outputs=None, subgraphs=None, custom=False,
        version=None, options=None, **attributes,
    ):  # fmt: skip
        """Add a node and give its output's key. The output has its data input's type and quantisation by default.

        `outputs`, a count or a list of declared tensors, makes the result a list. `options` is for those whose names
        clash with this method's.
        """
        keys = [item if item is None or isinstance(item, str) else self.constant(item) for item in inputs]
        like = self.tensors[keys[DATA_INPUT.get(op, 0)]] if keys else None
        if dtype is None and like:
            dtype, q = like.dtype, q or like.quantisation
        made = outputs
        if outputs is None:
            made = [self.tensor(name, shape, dtype, q)]
        elif isinstance(outputs, int):
            made = [self.tensor(name and f"{name}:{place}", shape, dtype, q) for place in range(outputs)]
        domain = "custom" if custom else ""
        self.nodes.append(
            Node(
                len(self.nodes),
                op,
                tuple(keys),
                tuple(made),
                DEFAULTS.get(op, {}) | attributes | (options or {}),
                family(op, domain),
                domain=domain,
                version=version or OLDEST_VERSION.get(op, 1),
                subgraphs={role: builder.index for role, builder in (subgraphs or {}).items()},
            )
        )
        return made[0] if outputs is None else made

    def model(self, *outputs, signatures=()):
        """The records. `outputs` default to the last node's. `signatures` maps names to builders, or lists records."""
        self.outputs = list(outputs or self.outputs or self.nodes[-1].writes)
        graphs = tuple(
            Graph(b.index, b.name, tuple(b.nodes), b.tensors, tuple(b.inputs), tuple(b.outputs)) for b in self.family
        )
        if isinstance(signatures, dict):
            signatures = [
                Signature(name, b.index, {key: key for key in b.inputs}, {key: key for key in b.outputs})
                for name, b in signatures.items()
            ]
        return Model("tflite", Path(f"{self.name}.tflite"), graphs, signatures=tuple(signatures))

    def save(self, path, *outputs, signatures=()):
        Path(path).write_bytes(write(self.model(*outputs, signatures=signatures)))
        return Path(path)

    def load(self, path, *outputs, signatures=()):
        """Save, and read back."""
        return load(self.save(path, *outputs, signatures=signatures))


def edited(model, path, node, **attributes):
    """Save a copy of `model` in which one node of the entry graph has other attributes."""
    nodes = tuple(
        replace(n, attributes={**n.attributes, **attributes}) if n.index == node else n for n in model.graph.nodes
    )
    graphs = tuple(replace(graph, nodes=nodes) if graph is model.graph else graph for graph in model.graphs)
    Path(path).write_bytes(write(replace(model, graphs=graphs)))
    return Path(path)
