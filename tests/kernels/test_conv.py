import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeldbg.errors import InputError
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.conv import conv, conv_transpose
from modeldbg.kernels.matmul import matmul
from tests.kernels.strategies import (
    explicit_pads,
    geometry,
    inside,
    laid_out,
    onnx_runtime,
    output_sizes,
    seeds,
    window_cells,
)

small = st.integers(1, 3)
PLAIN = {"strides": (1, 1), "dilations": (1, 1), "padding": "same_upper"}


def naive_conv(x, weights, groups, place):
    sizes, window = x.shape[2:], weights.shape[2:]
    pads, stops = explicit_pads(sizes, window, place), output_sizes(sizes, window, place)
    out = np.zeros((len(x), len(weights), *stops), x.dtype)
    for channel, stop in ((c, s) for c in range(len(weights)) for s in np.ndindex(*stops)):
        first = channel // (len(weights) // groups) * weights.shape[1]
        for tap, cell in window_cells(stop, window, place, pads):
            if inside(cell, sizes):
                out[:, channel, *stop] += (
                    x[:, first : first + weights.shape[1], *cell] * weights[channel, :, *tap]
                ).sum(1)
    return out


@settings(max_examples=150)
@given(geometry(), small, small, small, seeds)
def test_conv_matches_a_loop_and_spreads_nan_no_further(shape, groups, inputs, outputs, rng):
    sizes, window, place = shape
    x = rng.standard_normal((2, groups * inputs, *sizes), np.float32)
    x.flat[rng.integers(x.size)] = np.nan
    weights = freeze(rng.standard_normal((groups * outputs, inputs, *window), np.float32))
    bias = rng.standard_normal(len(weights), np.float32)
    expected = (naive_conv(x, weights, groups, place) + bias.reshape(-1, *[1] * len(sizes))).clip(-1, 2)
    for _ in range(2):  # the second time with packed weights
        got = conv(freeze(laid_out(x, place)), weights, bias, groups=groups, clamp=(-1, 2), **place)
        np.testing.assert_allclose(got, laid_out(expected, place), atol=1e-5, strict=True)


@settings(max_examples=80)
@given(geometry(), small, small, st.sampled_from([np.uint8, np.int8, np.int16, np.int32]), seeds)
def test_integer_conv_is_exact(shape, groups, inputs, dtype, rng):
    sizes, window, place = shape
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (1, groups * inputs, *sizes), dtype)
    weight_type = np.int32 if dtype == np.int32 else np.int8
    weights = rng.integers(-128, 2**24 if dtype == np.int32 else 127, (groups * 2, inputs, *window), weight_type)
    zeros = rng.integers(-5, 5, len(weights))
    expected = naive_conv(x.astype(np.int64) - 7, weights - zeros.reshape(-1, *[1] * (x.ndim - 1)), groups, place)
    got = conv(laid_out(x, place), weights, groups=groups, zero_points=(7, zeros), **place)
    np.testing.assert_array_equal(got.astype(np.int64), laid_out(expected, place))


def test_sums_past_float32_stay_exact():
    x, weights = np.full((1, 1, 1, 1001), 255, np.uint8), np.full((1, 1001, 1, 1), 127, np.int8)
    assert int(conv(x, weights, channels_last=True, **PLAIN).item()) == 1001 * 255 * 127
    assert int(matmul(x[0, 0], weights[..., 0, 0], transpose_b=True, zero_points=(0, 0)).item()) == 1001 * 255 * 127


@settings(max_examples=100)
@given(geometry(), small, small, small, st.booleans(), seeds)
def test_conv_transpose_is_the_adjoint_of_conv(shape, groups, inputs, outputs, integer, rng):
    sizes, window, place = shape
    weights = rng.integers(-9, 9, (groups * outputs, inputs, *window)).astype(np.int8 if integer else np.float32)
    x = laid_out(rng.integers(-9, 9, (2, groups * inputs, *sizes)).astype(np.float32), place)
    forward = conv(x, weights.astype(np.float32), groups=groups, **place)
    y, zero = rng.integers(-9, 9, forward.shape), 3 * integer
    stored = (y + zero).astype(weights.dtype)
    back = conv_transpose(stored, weights + zero, groups=groups, output_size=sizes, zero_points=(zero, zero), **place)
    assert back.shape == x.shape
    assert (back.astype(np.int64) * x).sum() == (forward * y).sum()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (1, 2), (2, 1), (24, 1), (24, 2)])
def test_a_large_conv_matches_onnx_runtime(channels_last, groups, stride):
    rng, place = np.random.default_rng(0), {"channels_last": channels_last}
    x, weights = rng.standard_normal((1, 24, 130, 111), np.float32), rng.random((24, 24 // groups, 3, 3), np.float32)
    bias, steps = rng.random(24, np.float32), {"strides": [stride] * 2, "dilations": [1, 1]}
    expected = onnx_runtime("Conv", [x, weights, bias], group=groups, auto_pad="SAME_LOWER", **steps)
    got = conv(laid_out(x, place), weights, bias, groups=groups, padding="same_lower", **steps, **place)
    np.testing.assert_allclose(got, laid_out(expected, place), atol=1e-4)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"auto_pad": "SAME_UPPER"}, {"padding": "same_upper"}),
        ({"auto_pad": "SAME_LOWER"}, {"padding": "same_lower"}),
        ({"pads": [1, 0, 2, 1], "output_padding": [1, 0]}, {"padding": [(1, 2), (0, 1)], "output_padding": [1, 0]}),
    ],
)
def test_conv_transpose_matches_onnx_runtime(theirs, ours):
    rng, steps = np.random.default_rng(0), {"strides": [2, 3], "dilations": [1, 2]}
    x, weights = rng.standard_normal((2, 4, 5, 6), np.float32), rng.standard_normal((4, 3, 3, 3), np.float32)
    expected = onnx_runtime("ConvTranspose", [x, weights], group=2, **steps, **theirs)
    got = conv_transpose(x, weights, groups=2, channels_last=False, **steps, **ours)
    np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)


def test_mismatched_channels_are_named():
    with pytest.raises(InputError, match="has 3 channels, but the weights take 4"):
        conv(np.zeros((1, 5, 5, 3), np.float32), np.zeros((2, 4, 1, 1), np.float32), channels_last=True, **PLAIN)


batches = st.sampled_from([(), (1,), (3,), (2, 1)])


@settings(max_examples=80)
@given(batches, batches, st.booleans(), st.booleans(), st.integers(0, 4), seeds)
def test_matmul_matches_numpy(batch_a, batch_b, flip_a, flip_b, depth, rng):
    a, b = rng.integers(0, 255, (*batch_a, 3, depth), np.uint8), rng.integers(-128, 127, (*batch_b, depth, 5), np.int8)
    stored = (a.mT.copy() if flip_a else a, freeze(b.mT.copy() if flip_b else b))
    flips, bias = {"transpose_a": flip_a, "transpose_b": flip_b}, np.arange(5, dtype=np.float32)
    got = matmul(*(x.astype(np.float32) for x in stored), bias, clamp=(-900, 900), **flips)
    np.testing.assert_array_equal(got, (a.astype(np.float32) @ b + bias).clip(-900, 900), strict=True)
    for zeros in ((np.arange(3), np.arange(5)), (np.array([4] * 3), np.array([-2] * 5))):
        np.testing.assert_array_equal(
            matmul(*stored, zero_points=zeros, **flips), (a - zeros[0][:, None]) @ (b - zeros[1])
        )


def test_matmul_takes_vectors_and_plain_integers():
    a, b = np.arange(3, dtype=np.int32), np.arange(6, dtype=np.int32).reshape(3, 2)
    np.testing.assert_array_equal(matmul(a, b), a @ b, strict=True)
    assert matmul(a, a).shape == ()
    np.testing.assert_array_equal(matmul(a, b, zero_points=(1, [1, 2])), (a - 1) @ (b - [1, 2]))
