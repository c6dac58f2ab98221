import math

import ml_dtypes
import numpy as np
import pytest

from modeldbg.errors import InputError
from modeldbg.kernels import activation, norm
from modeldbg.kernels.arithmetic import binary, divide, modulo, narrow, round_to_integer, unary
from modeldbg.kernels.cache import freeze
from tests.kernels.strategies import onnx_runtime

RNG = np.random.default_rng(0)
X = freeze(RNG.standard_normal((2, 7, 80, 70), np.float32) * 3)
BY_CHANNEL = list(RNG.random((4, 7), np.float32) + 0.1)
BY_CELL = list(RNG.random((2, 80, 70), np.float32))
SLOPE = BY_CHANNEL[0].reshape(7, 1, 1) - 0.5

OPS = {
    "Sigmoid": ([], {}, activation.sigmoid, {}),
    "Erf": ([], {}, activation.erf, {}),
    "Gelu": ([], {}, activation.gelu, {"form": "erf"}),
    "Gelu tanh": ([], {"approximate": "tanh"}, activation.gelu, {"form": "tanh"}),
    "Softplus": ([], {}, activation.softplus, {}),
    "HardSigmoid": ([], {}, activation.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ([], {}, activation.hard_swish, {}),
    "Elu": ([], {"alpha": 0.5}, activation.elu, {"alpha": 0.5}),
    "PRelu": ([SLOPE], {}, activation.prelu, {}),
    "Relu": ([], {}, activation.clip, {"low": 0}),
    "Tanh": ([], {}, unary, {"operation": np.tanh}),
    "Sub": ([SLOPE], {}, binary, {"operation": np.subtract}),
    "Div": ([BY_CELL[0][0]], {}, divide, {}),
    "Less": ([SLOPE], {}, binary, {"operation": np.less}),
    "Softmax": ([], {"axis": 1}, norm.softmax, {"axes": [1]}),
    "Softmax last": ([], {}, norm.softmax, {"axes": [-1]}),
    "LogSoftmax": ([], {}, norm.log_softmax, {"axes": [-1]}),
    "LayerNormalization": (BY_CELL, {"axis": 2}, norm.layer_norm, {"axes": [2, 3], "epsilon": 1e-5}),
    "RMSNormalization": (BY_CELL[:1], {"axis": 2}, norm.layer_norm, {"axes": [2, 3], "epsilon": 1e-5, "centre": False}),
    "BatchNormalization": (BY_CHANNEL, {}, norm.batch_norm, {"axis": 1, "epsilon": 1e-5}),
    "LpNormalization": ([], {"axis": 1}, norm.l2_normalise, {"axes": [1], "epsilon": 1e-12}),
    "LRN": (
        [],
        {"size": 5, "alpha": 0.5},
        norm.local_response_norm,
        {"axis": 1, "size": 5, "alpha": 0.1, "beta": 0.75, "bias": 1},
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_kernel_matches_onnx_runtime(name):
    others, attributes, kernel, params = OPS[name]
    expected = onnx_runtime(name.split()[0], [X, *others], opset=23, **attributes)
    np.testing.assert_allclose(kernel(X, *others, **params), expected, atol=1e-5, rtol=1e-5, strict=True)


def test_erf_is_accurate_everywhere():
    x = np.concatenate([np.linspace(-9, 9, 20001), 10.0 ** np.arange(-30, 38), [np.inf, -np.inf, np.nan]])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(activation.erf(x.astype(np.float32)), [math.erf(v) for v in x], rtol=5e-7)
    np.testing.assert_array_equal(activation.erf(x), [math.erf(v) for v in x])


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (activation.sigmoid, [0, 0, 1, 1]),
        (activation.softplus, [0, 0, 200, np.inf]),
        (activation.elu, [-1, -1, 200, np.inf]),
        (activation.gelu, [np.nan, 0, 200, np.inf]),
        (lambda x: activation.prelu(x, 0.5), [-np.inf, -100, 200, np.inf]),
        (lambda x: activation.prelu(x, np.inf), [-np.inf, -np.inf, 200, np.inf]),
        (lambda x: activation.clip(x, low=0, high=6), [0, 0, 6, 6]),
    ],
)
def test_extremes_follow_the_plain_definition(kernel, expected):
    with np.errstate(all="ignore"):
        got = kernel(np.array([-np.inf, -200, 200, np.inf, np.nan], np.float32))
        assert kernel(np.array(200, np.float32)).shape == ()
    np.testing.assert_array_equal(got, np.array([*expected, np.nan], np.float32), strict=True)


def test_softmax_survives_masks_and_large_scores():
    got = norm.softmax(np.array([[1e4, 1e4, -np.inf], [0, math.log(3) / 2, -1e30]], np.float32), axes=[1], beta=2)
    np.testing.assert_allclose(got, [[0.5, 0.5, 0], [0.25, 0.75, 0]], rtol=1e-6)


def test_integer_division_and_remainder():
    a, b = np.array([7, -7, 7, -7, 2**62 + 1]), np.array([2, 2, -2, -2, 1])
    assert divide(a, b, integer="truncate").tolist() == [3, -3, -3, 3, 2**62 + 1]
    assert divide(a, b, integer="floor").tolist() == [3, -4, -4, 3, 2**62 + 1]
    assert modulo(a, b, sign="dividend").tolist() == [1, -1, 1, -1, 0]
    assert modulo(a, b, sign="divisor").tolist() == [1, 1, -1, -1, 0]
    with pytest.raises(InputError, match="by zero"):
        divide(a, b * 0)


def test_integer_clamps_keep_the_type():
    a = np.array([-5, 3, 100], np.int8)
    np.testing.assert_array_equal(binary(a, a * 0, operation=np.add, clamp=(0, np.inf)), a.clip(0), strict=True)
    np.testing.assert_array_equal(activation.clip(a, low=-1e9, high=6), a.clip(None, 6), strict=True)


@pytest.mark.parametrize(
    ("ties", "expected"), [("even", [-2, 0, 0, 2]), ("away", [-3, -1, 1, 3]), ("up", [-2, 0, 1, 3])]
)
def test_only_true_ties_depend_on_the_rule(ties, expected):
    x = np.array([-2.5, -0.5, 0.5, 2.5, 0.49999997, 8388609], np.float32)
    np.testing.assert_array_equal(round_to_integer(x, ties=ties), np.float32([*expected, 0, 8388609]), strict=True)


def test_narrow_rounds_to_the_declared_type():
    assert float(narrow(np.array(257, np.float32), dtype=ml_dtypes.bfloat16)) == 256


@pytest.mark.parametrize("exponent", [-3, -2, 0, 1, 2, 3, 4, 0.5, np.inf, np.nan])
def test_powers_keep_their_signs(exponent):
    x, exponent = np.float32([-2.5, -1, -0.0, 0, 0.3, 7, np.inf, -np.inf, np.nan]), np.array(exponent, np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(binary(x, exponent, operation=np.power), x**exponent, rtol=2e-7, strict=True)


def test_a_row_with_nan_or_infinity_spoils_only_its_own_softmax():
    x = X.copy()
    x[0, 0, 0, 3], x[0, 0, 1, 5], x[0, 0, 2, 1:] = np.nan, np.inf, -np.inf
    with np.errstate(all="ignore"):
        shares, exact = norm.softmax(x, axes=[-1]), norm.softmax(x.astype(np.float64), axes=[-1])
    np.testing.assert_allclose(shares, exact, rtol=1e-5)
    assert np.isnan(shares).sum() == 2 * 70 and shares[0, 0, 2, 0] == 1
