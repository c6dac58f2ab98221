import typing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeldbg.kernels.pool import Divisor, average_pool, max_pool, window_sums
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


def naive_pool(x, window, place, ceil_mode, combine):
    """`combine` gets the real values under each window, and how many of its cells each divisor counts."""
    sizes = x.shape[2:]
    pads, stops = explicit_pads(sizes, window, place), output_sizes(sizes, window, place, ceil_mode)
    out = np.zeros((*x.shape[:2], *stops), np.float32)
    for stop in np.ndindex(*stops):
        cells = [cell for _, cell in window_cells(stop, window, place, pads)]
        real = [x[..., *cell] for cell in cells if inside(cell, sizes)]
        counts = {
            "real_cells": len(real),
            "padded_cells": sum(all(np.less(cell, np.add(sizes, [p[1] for p in pads]))) for cell in cells),
            "whole_kernel": len(cells),
            "leading_pads": sum(all(np.less(cell, sizes)) for cell in cells),
        }
        out[..., *stop] = combine(np.reshape(real, (len(real), *x.shape[:2])), counts)
    return laid_out(out, place)


@settings(max_examples=120)
@given(geometry(), st.booleans(), st.sampled_from(typing.get_args(Divisor)), seeds)
def test_average_pool_matches_a_loop(shape, ceil_mode, divisor, rng):
    sizes, window, place = shape
    x = rng.standard_normal((2, 2, *sizes), np.float32)
    x.flat[rng.integers(x.size)] = np.inf
    with np.errstate(all="ignore"):
        expected = naive_pool(x, window, place, ceil_mode, lambda real, counts: real.sum(0) / counts[divisor])
        got = average_pool(laid_out(x, place), window=window, ceil_mode=ceil_mode, divisor=divisor, **place)
    np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)


@settings(max_examples=100)
@given(geometry(), st.booleans(), st.sampled_from(["ignore", "zero"]), seeds)
def test_max_pool_matches_a_loop(shape, ceil_mode, border, rng):
    sizes, window, place = shape
    x = rng.standard_normal((2, 2, *sizes), np.float32) - 1
    x.flat[rng.integers(x.size)] = np.nan

    def largest(real, counts):
        return real.max(0, initial=0 if border == "zero" and len(real) < counts["padded_cells"] else -np.inf)

    got = max_pool(laid_out(x, place), window=window, ceil_mode=ceil_mode, border=border, **place)
    np.testing.assert_array_equal(got, naive_pool(x, window, place, ceil_mode, largest), strict=True)


def test_integer_pools_neither_wrap_nor_change_type():
    x = np.full((1, 4, 4, 1), -100, np.int8)
    place = {"window": (3, 3), "strides": (2, 2), "dilations": (1, 1), "padding": "same_upper", "channels_last": True}
    sums, divisors = window_sums(x, **place)
    assert divisors.ravel().tolist() == [9, 6, 6, 4]
    np.testing.assert_array_equal(sums, divisors * -100, strict=True)
    np.testing.assert_array_equal(max_pool(x, **place), x[:, :2, :2], strict=True)


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("divisor", ["real_cells", "padded_cells"])
def test_pools_match_onnx_runtime(ceil_mode, divisor):
    x = np.random.default_rng(0).standard_normal((1, 2, 9, 8), np.float32)
    theirs = {"kernel_shape": [3, 3], "strides": [2, 3], "pads": [1, 0, 0, 2], "ceil_mode": ceil_mode}
    ours = {"window": [3, 3], "strides": [2, 3], "dilations": [1, 1], "padding": [(1, 0), (0, 2)]}
    ours |= {"ceil_mode": bool(ceil_mode), "channels_last": False}
    expected = onnx_runtime("AveragePool", [x], count_include_pad=int(divisor == "padded_cells"), **theirs)
    np.testing.assert_allclose(average_pool(x, divisor=divisor, **ours), expected, atol=1e-6)
    np.testing.assert_array_equal(max_pool(x, **ours), onnx_runtime("MaxPool", [x], **theirs))
