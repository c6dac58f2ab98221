"""Comparisons that the tests of the views share."""

from functools import cache

import numpy as np

import modeldbg
from tests.builders.onnx import Builder

HOSTILE = '</script><img src=x onerror="document.title=1">|[a](b)'


@cache
def upscale():
    """Arm NN's recorded fault at node 12, whose output is "upscaled"."""
    return modeldbg.compare(*map(modeldbg.sample, ("segmenter_float.tflite", "segmenter_armnn.npz", "shapes.png")))


def one_bad_element(folder, shape, at, name="y"):
    """A Relu and a Neg, whose recorded Relu is wrong at one index."""
    net = Builder()
    net.op("Neg", net.op("Relu", net.input("x", shape), outputs=name, name=name), outputs="z")
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    y = np.maximum(x, 0)
    y[at] = -7.5
    return modeldbg.compare(net.save(folder / "model.onnx"), {name: y, "z": -y}, x)
