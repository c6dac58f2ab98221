"""Kinds of fault from public bug reports. The wrong answer comes from ONNX Runtime on another model, or from NumPy."""

import numpy as np
import pytest

import modeldbg
from tests.builders.onnx import Builder

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def op(name, *constants, opset=19, **attributes):
    return lambda net, x: (net.opsets.update({"": opset}), net.op(name, x, *constants, outputs="y", **attributes))


def resize(sizes=(1, 2, 9, 11), coordinates="half_pixel", **attributes):
    return op("Resize", None, None, np.array(sizes), coordinate_transformation_mode=coordinates, **attributes)


def pool(name="AveragePool", **attributes):
    return op(name, **{"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]} | attributes)


def roi(coordinates):
    boxes = np.float32([[0.3, 0.6, 4.2, 3.9], [1, 1, 1.4, 1.5]])
    size = {"output_height": 3, "output_width": 3, "sampling_ratio": 2}
    return op("RoiAlign", boxes, np.int64([0, 0]), coordinate_transformation_mode=coordinates, **size)


def gates(weights, order):
    return np.concatenate([np.split(weights, len(order), 1)[place] for place in order], 1)


def in_float16(x):
    half = x.astype(np.float16)
    centred = half - half.mean(-1, np.float16, keepdims=True)
    with np.errstate(over="ignore"):
        return (centred / np.sqrt((centred * centred).mean(-1, np.float16, keepdims=True))).astype(np.float32)


def saturating_pairs(x):
    """x86 without VNNI adds each two products in 16 bits."""
    pairs = (x.astype(np.int32)[:, :, None] * INT_WEIGHTS).reshape(len(x), -1, 2, INT_WEIGHTS.shape[1]).sum(2)
    return pairs.clip(-32768, 32767).sum(1).astype(np.int32)


IMAGE, SQUARE, SEQUENCE = normal(1, 2, 6, 6), normal(1, 4, 4, 4), normal(5, 1, 3)
KERNEL, SLOPES = normal(2, 2, 3, 3), normal(4)
GRU, LSTM = (normal(1, 12, 3), normal(1, 12, 4), normal(1, 24)), (normal(1, 16, 3), normal(1, 16, 4))
STATISTICS = (normal(2), normal(2), normal(2), np.float32([0.5, 2]))
INT_WEIGHTS = RANDOM.integers(20, 128, (8, 5)).astype(np.int8)
TIED = np.float32([[1, 3, 3, 3, 2, 3]])

# The cause, the input, the right node, and the wrong node or function.
KINDS = [
    ("resize.coordinates", IMAGE, resize(mode="linear"), resize(mode="linear", coordinates="align_corners")),
    ("resize.nearest", IMAGE, resize(nearest_mode="floor"), resize(nearest_mode="ceil")),
    ("cubic", IMAGE, resize(mode="cubic"), resize(mode="cubic", cubic_coeff_a=-0.5)),
    ("antialias", IMAGE, resize((1, 2, 3, 3), mode="linear", antialias=1), resize((1, 2, 3, 3), mode="linear")),
    ("coordinate", IMAGE, roi("half_pixel"), roi("output_half_pixel")),
    ("divisor", IMAGE, pool(), pool(count_include_pad=1)),
    ("ceil", IMAGE, pool("MaxPool", ceil_mode=1), pool("MaxPool")),
    (
        "border",
        IMAGE - 2,
        pool("MaxPool"),
        lambda net, x: pool("MaxPool", pads=[0] * 4)(net, net.op("Pad", x, np.int64([0, 0, 1, 1] * 2))),
    ),
    ("order", normal(1, 8, 2, 2), op("DepthToSpace", blocksize=2, mode="CRD"), op("DepthToSpace", blocksize=2)),
    ("axis", SQUARE[0], op("Gather", np.int64([3, 1, 0, 2]), axis=2), op("Gather", np.int64([3, 1, 0, 2]))),
    ("negative", SQUARE, op("Gather", np.int64([-1, 1]), axis=1), op("Gather", np.int64([0, 1]), axis=1)),
    ("tie", TIED, lambda net, x: net.op("TopK", x, np.int64([2]), outputs=["top", "y"]), np.int64([[5, 3]])),
    (
        "padding",
        IMAGE,
        op("Conv", KERNEL, auto_pad="SAME_UPPER", strides=[2, 2]),
        op("Conv", KERNEL, auto_pad="SAME_LOWER", strides=[2, 2]),
    ),
    (
        "padding",
        IMAGE,
        op("ConvTranspose", KERNEL, pads=[0, 0, 1, 1], strides=[2, 2]),
        op("ConvTranspose", KERNEL, pads=[1, 1, 0, 0], strides=[2, 2]),
    ),
    ("flipped", IMAGE, op("ConvTranspose", KERNEL), op("ConvTranspose", KERNEL[..., ::-1, ::-1])),
    ("broadcast", SQUARE, op("PRelu", SLOPES.reshape(4, 1, 1)), op("PRelu", SLOPES)),
    ("gelu", IMAGE * 2, op("Gelu", opset=20), op("Gelu", opset=20, approximate="tanh")),
    ("alpha", IMAGE, op("HardSigmoid", alpha=1 / 6), op("HardSigmoid")),
    ("divide", np.int64([-7, 7, -9, 5]), op("Div", np.int64(2)), lambda x: x // 2),
    ("sign|fmod", np.int64([-7, 7, -9, 5]), op("Mod", np.int64(4)), lambda x: np.fmod(x, 4)),
    ("round", np.float32([0.5, 1.5, 2.5, -0.5, -2.5, 1.2]), op("Round"), lambda x: np.trunc(x + np.copysign(0.5, x))),
    ("cast", np.float32([0.7, 1.6, -2.8, 3.2, -0.4]), op("Cast", to=6), lambda x: np.rint(x).astype(np.int32)),
    ("axes", SQUARE, op("Softmax", axis=1), op("Softmax", axis=1, opset=11)),
    (
        "linear_before_reset",
        SEQUENCE,
        op("GRU", *GRU, hidden_size=4, linear_before_reset=1),
        op("GRU", *GRU, hidden_size=4),
    ),
    (
        "gate_order",
        SEQUENCE,
        op("LSTM", *LSTM, hidden_size=4),
        op("LSTM", *(gates(w, [0, 3, 1, 2]) for w in LSTM), hidden_size=4),
    ),
    (
        "epsilon",
        IMAGE / 30,
        op("LayerNormalization", np.ones(6, np.float32), epsilon=1e-12),
        op("LayerNormalization", np.ones(6, np.float32)),
    ),
    (
        "variance",
        IMAGE,
        op("LayerNormalization", np.ones(6, np.float32), epsilon=0.0),
        lambda x: (x - x.mean(-1, keepdims=True)) / x.std(-1, ddof=1, keepdims=True),
    ),
    (
        "twice",
        IMAGE,
        op("BatchNormalization", *STATISTICS),
        lambda net, x: op("BatchNormalization", *STATISTICS)(net, net.op("BatchNormalization", x, *STATISTICS)),
    ),
    ("training", IMAGE, op("BatchNormalization", *STATISTICS), op("InstanceNormalization", *STATISTICS[:2])),
    ("float32", IMAGE.astype(np.float64) / 3, op("Sin"), lambda x: np.sin(x.astype(np.float32)).astype(np.float64)),
    ("float16", IMAGE * 2000, op("LayerNormalization", np.ones(6, np.float32)), in_float16),
    (
        "saturation",
        RANDOM.integers(150, 256, (4, 8)).astype(np.uint8),
        op("MatMulInteger", INT_WEIGHTS),
        saturating_pairs,
    ),
    ("saturation", np.uint8([200, 3, 130, 255]), op("Add", np.uint8(100)), np.uint8([255, 103, 230, 255])),
    (
        "saturation",
        IMAGE * 200,
        op("QuantizeLinear", np.float32(1), np.int8(0)),
        lambda x: np.rint(x).astype(np.int64).astype(np.int8),
    ),
]


@pytest.mark.parametrize(("cause", "x", "right", "wrong"), KINDS, ids=[kind[0] for kind in KINDS])
def test_each_kind_is_proven(cause, x, right, wrong, tmp_path, runtime):
    def saved(build, name):
        net = Builder(opset=19)
        build(net, net.input("x", x.shape, x.dtype))
        return net.save(tmp_path / name, "y")

    if callable(wrong):
        builds = wrong.__code__.co_argcount == 2
        wrong = modeldbg.run(saved(wrong, "wrong.onnx"), x, runtime("onnxruntime"))["y"] if builds else wrong(x)
    (finding,) = modeldbg.compare(saved(right, "right.onnx"), {"y": wrong}, x).findings
    assert finding.proven and finding.nodes == (0,)
    assert any(word in finding.cause for word in cause.split("|")), finding.summary
