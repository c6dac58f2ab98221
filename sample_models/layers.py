"""Just enough of a framework to train small convolutional networks. Tensors are NHWC."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from modeldbg.graph import Array

INPUT = "image"


@dataclass
class Layer:
    """Its output has its name. It reads `inputs`, or the layer before it."""

    name: str
    inputs: list[str] = field(default_factory=list, kw_only=True)

    def forward(self, *xs: Array) -> Array:
        raise NotImplementedError

    def backward(self, gradient: Array, y: Array, *xs: Array) -> list[Array]:
        """The gradient for each input, and then for each of `parameters`."""
        raise NotImplementedError

    @property
    def parameters(self) -> list[Array]:
        return []


@dataclass
class Conv(Layer):
    """With SAME padding. `weights` are [height, width, in, out], or [height, width, channels] if depthwise."""

    weights: Array
    bias: Array
    stride: int = 1
    dilation: int = 1
    relu6: bool = True

    @property
    def depthwise(self) -> bool:
        return self.weights.ndim == 3

    @property
    def parameters(self) -> list[Array]:
        return [self.weights, self.bias]

    def pads(self, size: int) -> tuple[int, int]:
        total = max((size - 1) // self.stride * self.stride + (len(self.weights) - 1) * self.dilation + 1 - size, 0)
        return total // 2, total - total // 2

    def forward(self, *xs: Array) -> Array:
        padded, product = self._padded(xs[0]), np.multiply if self.depthwise else np.matmul
        y = sum((product(padded[window], self.weights[tap]) for tap, window in self._taps(xs[0])), self.bias)
        return y.clip(0, 6) if self.relu6 else y

    def backward(self, gradient: Array, y: Array, *xs: Array) -> list[Array]:
        gradient = gradient * ((y > 0) & (y < 6)) if self.relu6 else gradient
        padded, size = self._padded(xs[0]), xs[0].shape[1]
        to_input, to_weights = np.zeros_like(padded), np.zeros_like(self.weights)
        for tap, window in self._taps(xs[0]):
            to_input[window] += gradient * self.weights[tap] if self.depthwise else gradient @ self.weights[tap].T
            outer = np.tensordot(padded[window], gradient, ((0, 1, 2), (0, 1, 2)))
            to_weights[tap] = outer.diagonal() if self.depthwise else outer
        inside = slice(self.pads(size)[0], self.pads(size)[0] + size)
        return [to_input[:, inside, inside], to_weights, gradient.sum((0, 1, 2))]

    def _padded(self, x: Array) -> Array:
        return np.pad(x, [(0, 0), self.pads(x.shape[1]), self.pads(x.shape[2]), (0, 0)])

    def _taps(self, x: Array) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        for tap in np.ndindex(self.weights.shape[:2]):
            spans = (slice(n * self.dilation, n * self.dilation + x.shape[1], self.stride) for n in tap)
            yield tap, (slice(None), *spans)


@dataclass
class Dense(Layer):
    weights: Array  # [in, out]
    bias: Array

    @property
    def parameters(self) -> list[Array]:
        return [self.weights, self.bias]

    def forward(self, *xs: Array) -> Array:
        return xs[0] @ self.weights + self.bias

    def backward(self, gradient: Array, y: Array, *xs: Array) -> list[Array]:
        return [gradient @ self.weights.T, xs[0].T @ gradient, gradient.sum(0)]


@dataclass
class Upscale(Layer):
    """Bilinear, with half-pixel centres."""

    factor: int

    def forward(self, *xs: Array) -> Array:
        return _both_axes(self._blend(xs[0].shape[1]), xs[0])

    def backward(self, gradient: Array, y: Array, *xs: Array) -> list[Array]:
        return [_both_axes(self._blend(xs[0].shape[1]).T, gradient)]

    def _blend(self, size: int) -> Array:
        source = np.clip((np.arange(size * self.factor) + 0.5) / self.factor - 0.5, 0, size - 1)
        return np.maximum(1 - abs(source[:, None] - np.arange(size)), 0).astype(np.float32)


def _both_axes(blend: Array, x: Array) -> Array:
    return np.einsum("ah,bw,nhwc->nabc", blend, blend, x, optimize=True)


class Add(Layer):
    def forward(self, *xs: Array) -> Array:
        return xs[0] + xs[1]

    def backward(self, gradient: Array, y: Array, *xs: Array) -> list[Array]:
        return [gradient, gradient]


class Mean(Layer):
    """Over height and width."""

    def forward(self, *xs: Array) -> Array:
        return xs[0].mean((1, 2))

    def backward(self, gradient: Array, y: Array, *xs: Array) -> list[Array]:
        return [np.broadcast_to(gradient[:, None, None] / xs[0][0, :, :, 0].size, xs[0].shape)]


class Softmax(Layer):
    def forward(self, *xs: Array) -> Array:
        powers = np.exp(xs[0] - xs[0].max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


class Concat(Layer):
    def forward(self, *xs: Array) -> Array:
        return np.concatenate(xs, -1)


class Network:
    def __init__(self, *layers: Layer) -> None:
        self.layers = layers
        for before, layer in zip([INPUT, *(layer.name for layer in layers)], layers, strict=False):
            layer.inputs = layer.inputs or [before]

    def run(self, pictures: Array) -> dict[str, Array]:
        """Every tensor, by name."""
        values = {INPUT: pictures}
        for layer in self.layers:
            values[layer.name] = layer.forward(*(values[name] for name in layer.inputs))
        return values

    def train(self, batch: Callable[[], tuple[Array, Array]], steps: int, rate: float) -> None:
        """Adam on the cross-entropy of the last layer, a softmax. `batch()` gives pictures and labels."""
        moments: dict[int, Array] = {}
        for step in range(1, steps + 1):
            pace = rate * min(step / 20, 1 - step / (steps + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for parameter, gradient in self._gradients(*batch()):
                mean, square = moments.setdefault(id(parameter), np.zeros((2, *parameter.shape), np.float32))
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                parameter -= pace * mean / (np.sqrt(square) + 1e-8)

    def _gradients(self, pictures: Array, labels: Array) -> Iterator[tuple[Array, Array]]:
        values, (*body, softmax) = self.run(pictures), self.layers
        wanted = labels[..., None] == np.arange(values[softmax.name].shape[-1])
        gradients = {softmax.inputs[0]: (values[softmax.name] - wanted) / labels.size}
        for layer in reversed(body):
            found = layer.backward(gradients[layer.name], *(values[name] for name in (layer.name, *layer.inputs)))
            for name, gradient in zip(layer.inputs, found, strict=False):
                gradients[name] = gradients.get(name, 0) + gradient
            yield from zip(layer.parameters, found[len(layer.inputs) :], strict=True)
