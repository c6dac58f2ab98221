"""One small network, written as a framework exports it and as a converter would rewrite it."""

import numpy as np

from tests.builders import onnx, tflite

SIZE = 6  # channels, height and width alike, so that shapes say nothing about layouts
LAYERS = 3
# The exported model has a Conv, a BatchNormalization and a Relu for each layer, and then an Add.
CONV, NORM, RELU = 0, 1, 2


def layers(seed):
    random = np.random.default_rng(seed)
    for _ in range(LAYERS):
        weights = random.normal(0, 0.2, (SIZE, SIZE, 3, 3))
        gain, variance = random.uniform(0.5, 1.5, (2, SIZE))
        bias, shift, mean = random.normal(0, 0.4, (3, SIZE))
        yield [x.astype(np.float32) for x in (weights, bias, gain, shift, mean, variance)]


def exported(path, seed=0):
    """NCHW, with every op on its own."""
    net = onnx.Builder()
    x = start = net.input("image", [1, SIZE, SIZE, SIZE])
    for weights, bias, *norm in layers(seed):
        x = net.op("Relu", net.op("BatchNormalization", net.op("Conv", x, weights, bias, pads=[1] * 4), *norm))
    return net.save(path, net.op("Add", x, start, outputs="features"))


def converted(path, faults=None, seed=0):
    """NHWC, folded and fused. `faults` maps a layer's number to a function that edits its dict of settings."""
    net = tflite.Builder()
    x = start = net.input("input_1", [1, SIZE, SIZE, SIZE])
    for number, (weights, bias, gain, shift, mean, variance) in enumerate(layers(seed)):
        scale = gain / np.sqrt(variance + np.float32(1e-5))
        layer = {
            "weights": (weights * scale[:, None, None, None]).transpose(0, 2, 3, 1),
            "bias": (bias - mean) * scale + shift,
            "fused_activation_function": "RELU",
            "padding": "SAME",
            "stride_h": 1,
            "stride_w": 1,
        }
        layer |= (faults or {}).get(number, lambda layer: {})(layer)
        if order := layer.pop("transposed", None):
            x = net.op("TRANSPOSE", x, net.constant(order))
        constants = [net.constant(np.ascontiguousarray(layer.pop(name))) for name in ("weights", "bias")]
        x = net.op("CONV_2D", x, *constants, **layer)
    return net.save(path, net.op("ADD", x, start, name="Identity"))


def two_inputs(path, names=("a", "b"), stored=(0, 1)):
    """`names[0]` minus twice `names[1]`, through a layer, with the inputs stored in the given order."""
    net = onnx.Builder()
    for place in stored:
        net.input(names[place], [1, 16])
    mixed = net.op("Sub", names[0], net.op("Mul", names[1], np.float32(2)))
    weights = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    return net.save(path, net.op("MatMul", mixed, weights, outputs="y"))
