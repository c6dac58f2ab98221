"""Small ONNX models for tests.

net = Builder(opset=13)
x = net.input("x", [1, 3, 8, 8])
y = net.op("Relu", net.op("Conv", x, weights, pads=[1, 1, 1, 1]))   # an array becomes a constant
path = net.save(tmp_path / "model.onnx", y)
"""

from itertools import count

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference


class Builder:
    """A graph in the making. Tensors are passed around by name."""

    def __init__(self, opset=17, ir_version=10):
        self.opsets, self.ir_version = {"": opset}, ir_version
        self.inputs, self.constants, self.nodes, self.functions = [], [], [], []
        self._numbers = count()

    def child(self):
        """A builder for a branch or a loop's body, which may read this one's tensors."""
        inner = Builder()
        inner.opsets, inner.functions, inner._numbers = self.opsets, self.functions, self._numbers
        return inner

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(helper.make_tensor_value_info(name, type_code(dtype), shape))
        return name

    def constant(self, value, name=None):
        name = name or f"constant{next(self._numbers)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, op, *inputs, outputs=1, domain="", name=None, **attributes):
        """Add a node. `outputs` is a count, a name or a list of names; the result is a name, or a list of several."""
        if isinstance(outputs, int):
            outputs = [f"{op.lower()}{next(self._numbers)}" for _ in range(outputs)]
        outputs = [outputs] if isinstance(outputs, str) else outputs
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        stored = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
        self.opsets.setdefault(domain, 1)
        self.nodes.append(helper.make_node(op, names, outputs, name=name, domain=domain, **stored))
        return outputs[0] if len(outputs) == 1 else outputs

    def graph(self, *outputs):
        untyped = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, f"graph{next(self._numbers)}", self.inputs, untyped, self.constants)

    def model(self, *outputs):
        """The model, with the types of its outputs inferred. The last node's are the default outputs."""
        model = helper.make_model(
            self.graph(*(outputs or filter(None, self.nodes[-1].output))),
            opset_imports=[helper.make_opsetid(*opset) for opset in self.opsets.items()],
            ir_version=self.ir_version,
            functions=self.functions,
        )
        model = shape_inference.infer_shapes(model)
        del model.graph.value_info[:]
        return model

    def save(self, path, *outputs, **options):
        """`options` go to `onnx.save`, for external data."""
        onnx.save(self.model(*outputs), path, **options)
        return path


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def one_op(path, op, *inputs, opset=17, **attributes):
    """Save a model of one node whose inputs are `x0`, `x1` and so on. Gives its path, and `inputs` by name."""
    net = Builder(opset)
    feeds = {f"x{place}": np.asarray(x) for place, x in enumerate(inputs) if x is not None}
    for name, x in feeds.items():
        net.input(name, x.shape, x.dtype)
    net.op(op, *(None if x is None else f"x{place}" for place, x in enumerate(inputs)), **attributes)
    return net.save(path), feeds
