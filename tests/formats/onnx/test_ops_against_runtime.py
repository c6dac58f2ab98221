"""Generated one-op models against ONNX Runtime, mostly at the old opsets that the standard's tests barely touch."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.builders.onnx import one_op, type_code
from tests.formats.onnx.running import assert_agrees

many = settings(max_examples=120)
opsets = st.integers(7, 23)
flag = st.integers(0, 1)


def floats(*shape, dtype=np.float32):
    return np.random.default_rng([*shape, 1]).normal(size=shape).astype(dtype)


def whole(dtype, *shape):
    info = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(max(info.min, -127), min(info.max, 255), shape, dtype, endpoint=True)


def ints(*values):
    return np.array(values, np.int64)


def numbers(count, low, high):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


@pytest.fixture(scope="module")
def agrees(tmp_path_factory):
    path = tmp_path_factory.mktemp("ops") / "model.onnx"

    def check(op, *inputs, steps=0, rtol=1e-4, atol=2e-5, **attributes):
        return assert_agrees(*one_op(path, op, *inputs, **attributes), steps=steps, rtol=rtol, atol=atol)

    return check


@st.composite
def windows(draw, dilated=True):
    """The sizes of an input, and attributes for a window that fits it."""
    rank = draw(st.integers(1, 3))
    kernel = draw(numbers(rank, 1, 3))
    attributes = {"kernel_shape": kernel, "strides": draw(numbers(rank, 1, 3))}
    if auto_pad := draw(st.sampled_from([None, None, "SAME_UPPER", "SAME_LOWER", "VALID"])):
        # The runtime pads by a negative amount when the stride is the larger.
        strides = [min(pair) for pair in zip(kernel, attributes["strides"], strict=True)]
        return draw(numbers(rank, 5, 8)), attributes | {"auto_pad": auto_pad, "strides": strides}
    attributes["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    if dilated:
        attributes["dilations"] = draw(numbers(rank, 1, 2))
    return draw(numbers(rank, 5, 8)), attributes


@many
@given(opsets, windows(), st.sampled_from([1, 2, 4]))
def test_conv(agrees, opset, window, group):
    sizes, attributes = window
    weights = floats(8, 4 // group, *attributes["kernel_shape"])
    agrees("Conv", floats(2, 4, *sizes), weights, floats(8), group=group, opset=opset, **attributes)


@many
@given(opsets, windows(), st.sampled_from([1, 2]), flag, st.integers(0, 3))
def test_conv_transpose(agrees, opset, window, group, extend, crop):
    sizes, attributes = window
    if "pads" in attributes and crop:
        del attributes["pads"]
        parts = zip(sizes, *(attributes[name] for name in ("strides", "kernel_shape", "dilations")), strict=True)
        attributes["output_shape"] = [(n - 1) * s + (k - 1) * d + 1 - crop for n, s, k, d in parts]
    elif "pads" in attributes and extend:
        attributes["output_padding"] = [stride - 1 for stride in attributes["strides"]]
    weights = floats(4, 3, *attributes["kernel_shape"])
    agrees("ConvTranspose", floats(1, 4, *sizes), weights, floats(3 * group), group=group, opset=opset, **attributes)


@many
@given(st.data(), opsets, st.sampled_from(["MaxPool", "AveragePool", "LpPool"]), flag, flag)
def test_pools(agrees, data, opset, op, ceil_mode, option):
    sizes, attributes = data.draw(windows(dilated=opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[op]))
    if opset >= (18 if op == "LpPool" else 10) and "pads" in attributes:
        attributes["ceil_mode"] = ceil_mode
    if op == "AveragePool":
        attributes["count_include_pad"] = option
    if op == "MaxPool" and opset >= 8:
        attributes |= {"outputs": 2, "storage_order": option}
    agrees(op, floats(2, 2, *sizes).round(), opset=opset, **attributes)


@many
@given(opsets, st.sampled_from(["Softmax", "LogSoftmax", "Hardmax"]), st.sampled_from([None, 0, 1, 2, -1, -2]))
def test_softmax(agrees, opset, op, axis):
    agrees(op, floats(2, 3, 4), opset=opset, axis=axis)


@many
@given(st.integers(7, 10), st.sampled_from(["nearest", "linear"]), st.sampled_from([0.5, 0.75, 1, 1.5, 2, 3]), flag)
def test_resize_before_opset_11(agrees, opset, mode, scale, mixed):
    x, scales = floats(1, 2, 5, 6), np.array([1, 1, scale, 2 if mixed else scale], np.float32)
    assume(opset == 10 or scale >= 1)
    if opset < 9:
        agrees("Upsample", x, opset=opset, mode=mode, scales=scales.tolist())
    else:
        agrees("Upsample" if opset == 9 else "Resize", x, scales, opset=opset, mode=mode)


@many
@given(
    st.sampled_from([11, 13, 18, 19]),
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    st.lists(st.sampled_from([0.125, 0.25, 0.5, 1, 2, 4]), min_size=2, max_size=2),
    flag,
)
def test_resize(agrees, opset, mode, coordinates, nearest, factors, by_size):
    x, scales = floats(1, 2, 8, 16), np.array([1, 1, *factors], np.float32)
    none = floats(0) if opset == 11 else None
    target = (none, (scales * x.shape).astype(np.int64)) if by_size else (scales,)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": nearest}
    agrees("Resize", x, none, *target, opset=opset, **attributes)


@given(st.sampled_from([np.uint8, np.int8]), st.sampled_from(["nearest", "linear"]))
def test_resize_keeps_an_integer_type(agrees, dtype, mode):
    agrees("Resize", whole(dtype, 1, 2, 4, 4), None, np.array([1, 1, 2, 2], np.float32), mode=mode, steps=1)


@many
@given(
    opsets,
    st.sampled_from(["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]),
    st.sampled_from([None, [0], [1, 2], [-1]]),
    flag,
    st.sampled_from([np.float32, np.int32]),
)
def test_reductions(agrees, opset, name, axes, keepdims, dtype):
    assume(dtype == np.float32 or "Log" not in name)
    x = (np.abs(floats(2, 3, 2)) * 3 + 1).astype(dtype)
    if opset >= (13 if name == "Sum" else 18):
        agrees(f"Reduce{name}", x, axes and ints(*axes), opset=opset, keepdims=keepdims)
    else:
        agrees(f"Reduce{name}", x, opset=opset, axes=axes, keepdims=keepdims)


@many
@given(opsets, st.integers(-9, 9), st.integers(-9, 9), st.sampled_from([1, 2, -1, -3]), st.integers(0, 1))
def test_slice(agrees, opset, start, end, step, axis):
    if opset < 10:
        agrees("Slice", floats(4, 5), opset=opset, starts=[start], ends=[end], axes=[axis])
    else:
        agrees("Slice", floats(4, 5), ints(start), ints(end), ints(axis), ints(step), opset=opset)


@many
@given(opsets, st.sampled_from(["constant", "reflect", "edge"]), numbers(4, -1, 2))
def test_pad(agrees, opset, mode, pads):
    if opset < 11:
        agrees("Pad", floats(6, 7), opset=opset, mode=mode, pads=pads, value=1.5)
    else:
        agrees("Pad", floats(6, 7), ints(*pads), np.float32(1.5), opset=opset, mode=mode)


@many
@given(
    opsets,
    st.sampled_from([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)]),
    st.sampled_from(["forward", "reverse", "bidirectional"]),
    st.sampled_from([None, 0.7]),
    numbers(5, 0, 1),
)
def test_recurrent(agrees, opset, kind, direction, clip, options):
    (op, gates, functions), (ragged, biased, started, variant, unusual) = kind, options
    ways = 2 if direction == "bidirectional" else 1
    inputs = [floats(4, 3, 2), floats(ways, gates * 5, 2), floats(ways, gates * 5, 5) / 2]
    inputs += [floats(ways, gates * 10) if biased else None, np.array([4, 0, 2], np.int32) if ragged else None]
    inputs += [floats(ways, 3, 5) if started else None]
    attributes = {"direction": direction, "hidden_size": 5, "clip": clip, "outputs": 3 if op == "LSTM" else 2}
    if op == "LSTM":
        inputs += [-floats(ways, 3, 5), floats(ways, 15)] if started else []
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = variant
    if unusual:
        attributes["activations"] = ["HardSigmoid", "Softsign", "Relu"][:functions] * ways
        attributes |= {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    agrees(op, *inputs, opset=opset, **attributes)


@many
@given(st.sampled_from([10, 13, 16]), st.sampled_from(["avg", "max"]), st.integers(0, 2), flag, numbers(4, -3, 14))
def test_roi_align(agrees, opset, mode, samples, shifted, corners):
    boxes = np.sort(np.array(corners, np.float32).reshape(2, 2), 0).reshape(1, 4) + np.float32(0.13)
    attributes = {"mode": mode, "sampling_ratio": samples, "output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    if opset >= 16:
        attributes["coordinate_transformation_mode"] = "half_pixel" if shifted else "output_half_pixel"
    agrees("RoiAlign", floats(2, 2, 5, 6), boxes, ints(1), opset=opset, **attributes)


@given(opsets, st.integers(1, 5), st.integers(0, 1), flag)
def test_top_k_gives_ties_to_the_lower_index(agrees, opset, k, axis, largest):
    x = floats(6, 7).round()
    if opset < 10:
        agrees("TopK", x, opset=opset, k=k, axis=axis, outputs=2)
    else:
        agrees("TopK", x, ints(k), opset=opset, axis=axis, largest=largest if opset > 10 else None, outputs=2)


@given(st.integers(0, 30), st.sampled_from([0, 0.1, 0.5, 1]), st.sampled_from([None, np.float32(0)]), flag)
def test_non_max_suppression(agrees, most, overlap, least, centred):
    boxes, scores = np.abs(floats(2, 40, 4)), floats(2, 3, 40).round(1)
    agrees("NonMaxSuppression", boxes, scores, ints(most), np.float32(overlap), least, center_point_box=centred)


@many
@given(st.integers(10, 23), st.sampled_from([np.uint8, np.int8]), st.sampled_from([None, 0, 1, -1]))
def test_quantise_and_dequantise(agrees, opset, dtype, axis):
    axis = axis if opset >= 13 else None
    shape = () if axis is None else (3,)
    scale, zero = np.asarray(np.abs(floats(*shape)) / 50 + 0.01), whole(dtype, *shape)
    agrees("QuantizeLinear", floats(3, 3, 3), scale, zero, opset=opset, axis=axis)
    agrees("DequantizeLinear", whole(dtype, 3, 3, 3), scale, zero, opset=opset, axis=axis)


def grid(scale, zero, dtype=np.uint8):
    return np.asarray(scale, np.float32), np.asarray(zero, dtype)


# Weights stay within 7 bits: on older CPUs the runtime's 16-bit sums of pairs saturate.
@given(windows(), flag)
def test_integer_convolutions(agrees, window, per_channel):
    sizes, attributes = window
    x, weights = whole(np.uint8, 1, 2, *sizes), whole(np.int8, 3, 2, *attributes["kernel_shape"]) // 2
    weight_grid = grid([0.01, 0.02, 0.03], [0] * 3, np.int8) if per_channel else grid(0.02, 3, np.int8)
    agrees("QLinearConv", x, *grid(0.1, 120), weights, *weight_grid, *grid(0.4, 99), whole(np.int32, 3), **attributes)
    agrees("ConvInteger", x, weights.view(np.uint8), np.uint8(7), np.uint8(100), **attributes)


@pytest.mark.parametrize("b_grid", [grid(0.02, 3, np.int8), grid([0.01, 0.02, 0.03], [1, 0, -2], np.int8)])
def test_integer_products(agrees, b_grid):
    a, b = whole(np.uint8, 2, 4, 5), whole(np.int8, 5, 3) // 2
    agrees("QLinearMatMul", a, *grid(0.1, 120), b, *b_grid, *grid(0.4, 99))
    agrees("MatMulInteger", a, b, np.uint8(120), b_grid[1])
    for output in (grid(0.4, 99), ()):
        operands = (a[0], *grid(0.1, 120), b.T.copy(), *b_grid, whole(np.int32, 3))
        agrees("QGemm", *operands, *output, domain="com.microsoft", transB=1, alpha=0.5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_quantisers_own_ops(agrees, dtype):
    x, y, options = whole(dtype, 1, 3, 4, 4), whole(dtype, 3, 1, 4), {"domain": "com.microsoft", "steps": 1}
    first, second, result = grid(0.02, 20, dtype), grid(0.03, 9, dtype), grid(0.05, 3, dtype)
    for op in ("QLinearAdd", "QLinearMul"):
        agrees(op, x, *first, y, *second, *result, **options)
    agrees("QLinearSigmoid", x, *first, *grid(1 / 128, 0, dtype), **options)
    agrees("QLinearLeakyRelu", x, *first, *result, alpha=0.2, **options)
    agrees("QLinearConcat", *result, x, *first, x, *second, axis=1, **options)
    for channels_last in (0, 1):
        agrees("QLinearGlobalAveragePool", x, *first, *result, channels_last=channels_last, **options)
        agrees("QLinearAveragePool", x, *first, *result, channels_last=channels_last, kernel_shape=[2, 2], **options)


@many
@given(
    st.integers(2, 3).flatmap(lambda rank: numbers(rank, 1, 5)),
    st.sampled_from(["linear", "nearest", "cubic"]),
    st.sampled_from(["zeros", "border", "reflection"]),
    flag,
    st.booleans(),
)
def test_grid_sample(agrees, sizes, mode, padding_mode, align_corners, ties):
    assume(mode != "cubic" or len(sizes) == 2)  # all that the runtime has
    grid = floats(2, *[4] * len(sizes), len(sizes))
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    agrees("GridSample", floats(2, 3, *sizes), (grid * 4).round() / 4 if ties else grid, opset=22, **options)


@given(numbers(2, 1, 2), numbers(2, 1, 2), numbers(4, 0, 2), st.integers(1, 2), st.integers(1, 2), st.booleans())
def test_deformed_convolution(agrees, strides, dilations, pads, group, offset_group, masked):
    stops = (np.add([7, 6], pads[:2]) + pads[2:] - np.multiply([2, 1], dilations) - 1) // strides + 1
    offsets, mask = floats(2, offset_group * 12, *stops), floats(2, offset_group * 6, *stops)
    inputs = [floats(2, 4, 7, 6), floats(6, 4 // group, 3, 2), offsets, floats(6), *[mask] * masked]
    window = {"strides": strides, "dilations": dilations, "pads": pads}
    agrees("DeformConv", *inputs, opset=22, group=group, offset_group=offset_group, **window)


X = floats(2, 4, 3, 5)
STATISTICS = [floats(4), -floats(4), floats(4) / 2, np.abs(floats(4))]
SPECIFIC = [
    (7, "Clip", [X], {"min": -0.5}),
    (11, "Clip", [X, None, np.float32(0.5)], {}),
    (13, "Clip", [np.float32([np.inf, -np.inf, 1]), np.float32(0)], {}),
    (7, "Squeeze", [X[:1, :1]], {"axes": [1]}),
    (11, "Squeeze", [X[:1, :1]], {"axes": [-3]}),
    (11, "Unsqueeze", [X], {"axes": [-1, 0]}),
    (7, "Split", [X], {"axis": 1, "split": [1, 3], "outputs": 2}),
    (11, "Split", [X], {"axis": -3, "outputs": 2}),
    (7, "Flatten", [X], {"axis": 0}),
    (7, "Gemm", [floats(3, 2), floats(4, 3), floats(1, 4)], {"alpha": 2.0, "beta": 0.5, "transA": 1, "transB": 1}),
    (7, "BatchNormalization", [X, *STATISTICS], {"epsilon": 0.1}),
    (7, "BatchNormalization", [X, *[np.abs(X[0]) + n for n in range(4)]], {"spatial": 0}),
    (7, "InstanceNormalization", [X, *STATISTICS[:2]], {}),
    (21, "GroupNormalization", [X, *STATISTICS[:2]], {"num_groups": 2}),
    (7, "LRN", [X], {"size": 3, "alpha": 0.5}),
    (7, "LpNormalization", [X], {"p": 1, "axis": 1}),
    (7, "GlobalLpPool", [X], {"p": 3}),
    (7, "PRelu", [X, floats(4, 1, 1)], {}),
    (7, "Dropout", [X], {"ratio": 0.3, "outputs": 2}),
    (7, "DepthToSpace", [X], {"blocksize": 2}),
    (7, "ArgMax", [X.round()], {"axis": 2, "keepdims": 0}),
    (7, "Div", [ints(7, -7, 7, -7), ints(2, 2, -2, -2)], {}),
    (10, "Mod", [ints(7, -7, 7, -7), ints(2, 2, -2, -2)], {}),
    (12, "Pow", [ints(2, 3, 9), np.float32(0.5)], {}),
    (9, "Scatter", [floats(3, 2), ints(2, 0)[None], floats(1, 2)], {}),
    (11, "GatherElements", [floats(3, 4), ints(-1, 0)[None]], {}),
    (11, "OneHot", [ints(0, -1, 5), ints(3), ints(4, 9)], {"axis": 0}),
    (9, "NonZero", [X.round()], {}),
    (9, "Cast", [X * 9], {"to": type_code(np.int32)}),
    (9, "Cast", [np.array(["1.5", "-INF"], object)], {"to": type_code(np.float32)}),
    (9, "MeanVarianceNormalization", [X], {}),
    (9, "Shrink", [X], {"lambd": 0.4, "bias": 0.1}),
    (9, "EyeLike", [floats(3, 4)], {"k": 1}),
    (9, "Compress", [X, np.array([False, True])], {"axis": 0}),
    (9, "MaxUnpool", [floats(1, 1, 2), ints(1, 2)[None, None]], {"kernel_shape": [2], "strides": [2]}),
    (10, "ReverseSequence", [X, ints(1, 2, 2, 1)], {}),
    (11, "Unique", [X.round() + 0], {"outputs": 4, "sorted": 0}),
    (11, "Det", [floats(2, 3, 3)], {}),
    (11, "Range", [np.float32(0), np.float32(1), np.float32(0.1)], {}),
    (11, "SplitToSequence", [X], {"axis": 1, "keepdims": 0}),
    (11, "DynamicQuantizeLinear", [X], {"outputs": 3}),
    (11, "DynamicQuantizeLinear", [X * 0], {"outputs": 3}),
    (12, "Celu", [X], {"alpha": 2.0}),
    (14, "Trilu", [X, np.int64(1)], {"upper": 0}),
    (16, "GridSample", [X, floats(2, 3, 3, 2)], {"mode": "bicubic"}),
    (17, "STFT", [floats(2, 32), np.int64(4), floats(8), np.int64(8)], {}),
    (17, "DFT", [floats(2, 4, 3, 1)], {}),
    (17, "STFT", [floats(1, 32, 1), np.int64(4), floats(8)], {}),
    (7, "Affine", [X], {"alpha": 2.0, "beta": 1.0}),
    (7, "ImageScaler", [X], {"scale": 2.0, "bias": [1.0, 2.0, 3.0, 4.0]}),
    (7, "Crop", [X], {"border": [1, 0, 2, 1]}),
    (7, "Crop", [X], {"border": [1, 0, 0, 0], "scale": [2, 3]}),
    (7, "Scale", [X], {"scale": 3.0}),
    (7, "ScaledTanh", [X], {"alpha": 2.0, "beta": 0.5}),
    (7, "ParametricSoftplus", [X], {"alpha": 2.0, "beta": 0.5}),
    (9, "DynamicSlice", [X, ints(1), ints(3), ints(1)], {}),
]


@pytest.mark.parametrize(("opset", "op", "inputs", "attributes"), SPECIFIC, ids=[f"{c[1]}-{c[0]}" for c in SPECIFIC])
def test_one_op(agrees, opset, op, inputs, attributes):
    agrees(op, *inputs, opset=opset, **attributes)
