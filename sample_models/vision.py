"""The segmenter and the classifier: their designs and their training."""

from typing import Any

import numpy as np

from modeldbg.graph import Array
from sample_models import shapes
from sample_models.layers import Add, Concat, Conv, Dense, Mean, Network, Softmax, Upscale


def fresh(rng: np.random.Generator, *shape: int) -> tuple[Array, Array]:
    """Weights and a bias to start training from."""
    weights = rng.normal(0, (2 / np.prod(shape[:-1])) ** 0.5, shape)
    return weights.astype(np.float32), np.zeros(shape[-1], np.float32)


def either_scale(pictures: Array, labels: Array) -> tuple[Array, Array]:
    """Every other picture from 0 to 1, the range that modeldbg guesses for an NCHW model."""
    pictures[::2] = (pictures[::2] + 1) / 2
    return pictures, labels


def segmenter(rng: np.random.Generator) -> Network:
    """DeepLab in small: separable convolutions down to an eighth, dilated ones for context, one big upscale."""

    def separable(name: str, channels: int, wider: int, linear: bool = False, **options: Any) -> list[Conv]:
        depthwise = Conv(f"{name}/depthwise", *fresh(rng, 3, 3, channels), **options)
        return [depthwise, Conv(f"{name}/pointwise", *fresh(rng, 1, 1, channels, wider), relu6=not linear)]

    network = Network(
        Conv("stem", *fresh(rng, 3, 3, 3, 8), stride=2),
        *separable("down1", 8, 12, stride=2),
        *separable("down2", 12, 16, stride=2),
        *separable("dilated1", 16, 16, linear=True, dilation=2),
        Add("dilated1/add", inputs=["down2/pointwise", "dilated1/pointwise"]),
        *separable("dilated2", 16, 16, linear=True, dilation=4),
        Add("dilated2/add", inputs=["dilated1/add", "dilated2/pointwise"]),
        Conv("logits", *fresh(rng, 1, 1, 16, 1 + len(shapes.SHAPES)), relu6=False),
        Upscale("upscaled", 8),
        Softmax("probabilities"),
    )
    network.train(lambda: either_scale(*shapes.scenes(rng, 4)), steps=1500, rate=0.02)
    return network


def classifier(rng: np.random.Generator) -> Network:
    network = Network(
        Conv("conv1", *fresh(rng, 3, 3, 3, 8), stride=2),
        Conv("conv2", *fresh(rng, 3, 3, 8, 16), stride=2),
        Conv("conv3", *fresh(rng, 3, 3, 16, 24), stride=2),
        Mean("pooled"),
        Dense("logits", *fresh(rng, 24, len(shapes.SHAPES))),
        Softmax("probabilities"),
    )
    network.train(lambda: either_scale(*shapes.singles(rng, 24)[:2]), steps=600, rate=0.015)
    return network


def with_area(network: Network, rng: np.random.Generator) -> Network:
    """The classifier, with a fourth output value: the shape's area in the pixels of a 128 x 128 frame.

    Thousands of pixels then share one tensor with probabilities, as a detector's boxes do with its scores.
    """
    pictures, _, shares = shapes.singles(rng, 500)
    features = np.c_[network.run(pictures)["pooled"], np.ones(len(pictures))]
    # Ridge regression: small weights survive quantisation.
    fit = np.linalg.solve(features.T @ features + np.eye(features.shape[1]), features.T @ shares * 128**2)
    area = Dense("area", fit[:-1, None].astype(np.float32), fit[-1:].astype(np.float32), inputs=["pooled"])
    return Network(*network.layers, area, Concat("probabilities_and_area", inputs=["probabilities", "area"]))
