import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeldbg.errors import InputError
from modeldbg.kernels.movement import concatenate, depth_to_space, gather, gather_nd, pad, scatter_nd, space_to_depth
from tests.kernels.strategies import onnx_runtime, seeds

X = np.arange(2 * 5 * 6, dtype=np.float32).reshape(2, 5, 6)


@given(st.lists(st.integers(-1, 2), min_size=4, max_size=4), st.sampled_from(["constant", "reflect", "edge", "wrap"]))
def test_pad_matches_onnx_runtime(amounts, mode):
    before, after = [0, *amounts[:2]], [0, *amounts[2:]]
    expected = onnx_runtime("Pad", [X, np.array(before + after), np.array(7, np.float32)], mode=mode)
    got = pad(X, pads=list(zip(before, after, strict=True)), mode=mode, value=7)
    np.testing.assert_array_equal(got, expected, strict=True)


def test_symmetric_pad_repeats_the_edge():
    assert pad(np.arange(3), pads=[(2, 1)], mode="symmetric").tolist() == [1, 0, 0, 1, 2, 2]


@pytest.mark.parametrize("order", ["DCR", "CRD"])
def test_depth_to_space_in_both_layouts_and_back(order):
    x = np.arange(2 * 12 * 3 * 5, dtype=np.float32).reshape(2, 12, 3, 5)
    expected = onnx_runtime("DepthToSpace", [x], blocksize=2, mode=order)
    for last, axes in ((False, (0, 1, 2, 3)), (True, (0, 2, 3, 1))):
        wide = depth_to_space(x.transpose(axes), block=2, channels_last=last, order=order)
        np.testing.assert_array_equal(wide, expected.transpose(axes))
        np.testing.assert_array_equal(space_to_depth(wide, block=2, channels_last=last, order=order), x.transpose(axes))


@given(st.integers(-3, 2), st.sampled_from([(), (3,), (2, 2), (0,)]), seeds)
def test_gather_matches_take(axis, shape, rng):
    indices = np.asarray(rng.integers(-2, 2, shape))
    np.testing.assert_array_equal(gather(X, indices, axis=axis), X.take(indices, axis), strict=True)


def test_gather_shares_batch_axes():
    indices = np.array([[0, 5], [-1, 2]])
    np.testing.assert_array_equal(gather(X, indices, axis=2, batch_dims=1), [X[0][:, [0, 5]], X[1][:, [5, 2]]])


@given(st.integers(0, 1), st.integers(1, 2), seeds)
def test_gather_nd_matches_onnx_runtime(batch_dims, depth, rng):
    indices = rng.integers(-2, 2, (2, 3, depth))
    expected = onnx_runtime("GatherND", [X, indices], batch_dims=batch_dims)
    np.testing.assert_array_equal(gather_nd(X, indices, batch_dims=batch_dims), expected, strict=True)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatter_nd_matches_onnx_runtime(reduction):
    indices, updates = np.array([[0, 1], [1, -1], [0, 1]]), np.arange(18, dtype=np.float32).reshape(3, 6)
    expected = onnx_runtime("ScatterND", [X, indices, updates], reduction=reduction)
    np.testing.assert_array_equal(scatter_nd(X, indices, updates, reduction=reduction), expected)


def test_concatenate_matches_numpy():
    np.testing.assert_array_equal(concatenate([X, X[..., :2]], -1), np.concatenate([X, X[..., :2]], -1), strict=True)


def test_bad_sizes_are_refused():
    with pytest.raises(InputError, match="index 5 is outside an axis of 5"):
        gather(X, np.array([0, 5]), axis=1)
    with pytest.raises(InputError, match="MODELDBG_MAX_TENSOR_BYTES"):
        pad(X, pads=[(0, 10**4)] * 3)
