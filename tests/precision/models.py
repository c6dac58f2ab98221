"""Float models with something in them that quantises badly, and ONNX Runtime's quantiser to quantise them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization

from tests.builders.onnx import Builder

FORMATS = ["QDQ", "QOperator"]


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


class Net(Builder):
    """Names each node after its output."""

    def named(self, name, op, *inputs, **attributes):
        return self.op(op, *inputs, outputs=name, name=name, **attributes)

    def conv(self, name, x, weights, seed=0):
        return self.named(name, "Conv", x, weights, normal(seed, len(weights), scale=0.1), pads=[1] * 4)

    def dense(self, name, x, rows, columns, seed, gain=1.0):
        return self.named(name, "MatMul", x, normal(seed, rows, columns, scale=gain / np.sqrt(rows)))


def cnn(path, edit=lambda layer, weights: weights):
    """Five convolutions with ReLUs between, which the quantiser folds away. `edit` may change each one's weights."""
    net = Net(13, 8)
    x = net.input("x", [1, 8, 16, 16])
    for layer in range(5):
        x = net.conv(f"conv{layer}", x, edit(layer, normal(layer, 8, 8, 3, 3, scale=0.16)), layer)
        x = net.named(f"relu{layer}", "Relu", x) if layer < 4 else x
    return net.save(path)


def lopsided(factor):
    """The same function, with one channel of conv1 `factor` times the others: they share its scale."""

    def edit(layer, weights):
        if layer == 1:
            weights[0] *= factor
        if layer == 2:
            weights[:, 0] /= factor
        return weights

    return edit


def detector(path, box_size=600.0):
    net = Net(13, 8)
    x = net.dense("body", net.input("x", [64, 16]), 16, 16, 0)
    scores = net.named("scores", "Sigmoid", net.dense("logits", x, 16, 4, 1))
    net.named("joined", "Concat", net.dense("boxes", x, 16, 4, 2, box_size), scores, axis=1)
    return net.save(path)


def attention(path, constant):
    net = Net(13, 8)
    x = net.input("x", [16, 16])
    keys = net.named("keys_t", "Transpose", net.dense("keys", x, 16, 16, 1))
    scores = net.named("scores", "MatMul", net.dense("queries", x, 16, 16, 0, 0.3), keys)
    masked = net.named("masked", "Add", scores, np.where(np.arange(16) < 12, 0, constant).astype(np.float32))
    net.named("y", "MatMul", net.named("softmax", "Softmax", masked), net.dense("values", x, 16, 16, 2))
    return net.save(path)


def input_for(path, seed=100):
    shape = [size.dim_value for size in onnx.load(path).graph.input[0].type.tensor_type.shape.dim]
    return {"x": normal(seed, *shape)}


def quantised(path, format="QDQ", name="quantised.onnx", **options):
    batches = iter([input_for(path, seed) for seed in range(100, 108)])
    reader = type("Reader", (), {"get_next": lambda self: next(batches, None)})()
    # Unsigned on both sides: some processors saturate sums of unsigned by signed bytes.
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8}
    target = path.with_name(name)
    quantization.quantize_static(path, target, reader, quantization.QuantFormat[format], **types | options)
    return target


def rescaled(path, tensor, factor):
    """Plant a wrong range, by changing the scale that ONNX Runtime gave `tensor`."""
    model = onnx.load(path)
    (scale,) = (x for x in model.graph.initializer if x.name == f"{tensor}_scale")
    scale.CopyFrom(numpy_helper.from_array(np.asarray(numpy_helper.to_array(scale) * np.float32(factor)), scale.name))
    # A QLinearConv's bias has no scale of its own, and would change with its input's.
    biases = {
        node.input[8] for node in model.graph.node if node.op_type == "QLinearConv" and node.input[1] == scale.name
    }
    for bias in (x for x in model.graph.initializer if x.name in biases):
        bias.CopyFrom(numpy_helper.from_array((numpy_helper.to_array(bias) / factor).astype(np.int32), bias.name))
    onnx.save(model, path)
    return path


def run(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]


def error(expected, got):
    return float(np.linalg.norm(got.astype(np.float64) - expected) / np.linalg.norm(expected))


def blamed(result):
    """The names of the ops that the findings blame, without the conversions between them."""
    nodes = (result.model.graph.nodes[index] for finding in result.findings for index in finding.nodes)
    return {node.name.removesuffix("_quant") for node in nodes if "uantizeLinear" not in node.op}


def causes(result):
    return [finding.cause for finding in result.findings]
