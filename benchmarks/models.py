"""The models that benchmarks run, each as a path with its inputs. Generated ones are kept in the user's cache."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modeldbg.graph import Array
from tests.builders.onnx import Builder

SHARED = Path(os.environ.get("MODELDBG_SHARED", Path(__file__).parents[2] / "shared"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "modeldbg-benchmarks"


class Work(NamedTuple):
    path: Path
    inputs: dict[str, Array]

    def saved_inputs(self, folder: Path) -> Path:
        """The inputs as a file, for `--input`."""
        np.savez(file := folder / f"{self.path.stem}.inputs.npz", **self.inputs)
        return file


def published(name: str) -> Path:
    """A file of the published models, such as "tflite/vww_96_int8.tflite"."""
    if not (path := SHARED / "models" / name).exists():
        raise SystemExit(f"{path} is missing. Set MODELDBG_SHARED to the folder of published models.")
    return path


def minilm(tokens: int = 128) -> Work:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return Work(_downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs)


def piper(phonemes: int = 32) -> Work:
    """A voice of 6,423 nodes. Its noise is scaled to 0, so that every runtime makes audio of the same length."""
    ids = np.random.default_rng(0).integers(3, 60, (1, phonemes))
    inputs = {"input": ids, "input_lengths": np.array([phonemes]), "scales": np.float32([0, 1, 0])}
    return Work(_downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"), inputs)


def resnet50(size: int = 224) -> Work:
    """ResNet-50 with seeded weights, and BatchNorm folded away as exporters do."""
    image = np.random.default_rng(0).standard_normal((1, 3, size, size), np.float32)
    return Work(_generated(f"resnet50_{size}.onnx", lambda: _resnet50(size)), {"image": image})


def attention(nodes: int = 10_000) -> Work:
    """Small attention blocks that all read one mask, ten nodes each."""
    x = np.random.default_rng(0).standard_normal((1, 16, 32), np.float32)
    mask = np.triu(np.full((1, 16, 16), -1e4, np.float32), 1)
    return Work(_generated(f"attention_{nodes}.onnx", lambda: _attention(nodes // 10)), {"x": x, "mask": mask})


def wide(size: int = 1120) -> Work:
    """A few layers of eight channels. By default, their tensors have ten million elements."""
    image = np.random.default_rng(0).standard_normal((1, 3, size, size), np.float32)
    return Work(_generated(f"wide_{size}.onnx", lambda: _wide(image.shape)), {"image": image})


def _downloaded(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def _generated(name: str, build: Callable[[], Builder]) -> Path:
    if not (path := CACHE / name).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        build().save(CACHE / f"{os.getpid()}.{name}").replace(path)
    return path


def _weights(random: np.random.Generator, shape: tuple[int, ...], variance: float) -> Array:
    return random.standard_normal(shape, np.float32) * np.float32(variance**0.5)


def _resnet50(size: int) -> Builder:
    net, random = Builder(), np.random.default_rng(0)

    def conv(x: str, before: int, after: int, side: int, stride: int = 1, gain: float = 2) -> str:
        weights = _weights(random, (after, before, side, side), gain / (before * side**2))
        window = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [side // 2] * 4}
        return net.op("Conv", x, weights, _weights(random, (after,), 0.01), **window)

    x = net.op("Relu", conv(net.input("image", [1, 3, size, size]), 3, 64, 7, 2))
    x, channels = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if width > 64 and not block else 1
            y = net.op("Relu", conv(x, channels, width, 1))
            y = net.op("Relu", conv(y, width, width, 3, stride))
            y = conv(y, width, 4 * width, 1, gain=0.2)  # small, so that sixteen sums stay in range
            skip = x if block else conv(x, channels, 4 * width, 1, stride, gain=1)
            x, channels = net.op("Relu", net.op("Add", y, skip)), 4 * width
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    x = net.op("Gemm", x, _weights(random, (1000, channels), 1 / channels), _weights(random, (1000,), 0.01), transB=1)
    net.op("Softmax", x, outputs="probabilities")
    return net


def _wide(shape: tuple[int, ...]) -> Builder:
    net, random = Builder(), np.random.default_rng(0)
    x = net.input("image", list(shape))
    for before in (shape[1], 8):
        weights = _weights(random, (8, before, 3, 3), 2 / (9 * before))
        x = net.op("Relu", net.op("Conv", x, weights, _weights(random, (8,), 0.01), pads=[1] * 4))
    return net


def _attention(blocks: int) -> Builder:
    net, random = Builder(), np.random.default_rng(0)
    x, mask = net.input("x", [1, 16, 32]), net.input("mask", [1, 16, 16])
    for _ in range(blocks):
        # Small weights, so that a thousand blocks do not magnify rounding.
        query, key, value = (net.op("MatMul", x, _weights(random, (32, 32), v)) for v in (5e-3, 5e-3, 1e-5))
        scores = net.op("Add", net.op("MatMul", query, net.op("Transpose", key, perm=[0, 2, 1])), mask)
        mixed = net.op("MatMul", net.op("Softmax", scores), value)
        x = net.op("LayerNormalization", net.op("Add", x, mixed), np.ones(32, np.float32))
    return net
