import math
import typing
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeldbg.errors import InputError
from modeldbg.kernels.resize import resize
from modeldbg.kernels.sampling import Coordinates, CoordinateType, Nearest
from tests.kernels.strategies import onnx_runtime, seeds

HALF = Fraction(1, 2)
coordinates = st.sampled_from(typing.get_args(Coordinates))
onnx_coordinates = coordinates.filter(lambda name: name != "tf_half_pixel_for_nn")
roundings = st.sampled_from(typing.get_args(Nearest))
lengths = st.integers(1, 70)


def source(x, cells, size, name):
    if size == 1 and name in ("align_corners", "pytorch_half_pixel"):
        return 0
    step = Fraction(cells, size)
    special = {"asymmetric": x * step, "tf_half_pixel_for_nn": (x + HALF) * step}
    return x * Fraction(cells - 1, size - 1) if name == "align_corners" else special.get(name, (x + HALF) * step - HALF)


@settings(max_examples=200)
@given(lengths, lengths, coordinates, roundings)
def test_nearest_picks_the_cell_that_fractions_pick(cells, size, name, nearest):
    pick = {
        "floor": math.floor,
        "ceil": math.ceil,
        "round_prefer_floor": lambda c: math.ceil(c - HALF),
        "round_prefer_ceil": lambda c: math.floor(c + HALF),
    }[nearest]
    got = resize(np.arange(cells), axes=[0], sizes=[size], method="nearest", coordinates=name, nearest=nearest)
    assert got.tolist() == [min(max(pick(source(x, cells, size, name)), 0), cells - 1) for x in range(size)]


@settings(max_examples=100)
@given(lengths, lengths, coordinates, st.sampled_from([0.0, np.nan, np.inf]), seeds)
def test_linear_matches_a_loop_and_keeps_nan_and_infinity_local(cells, size, name, odd, rng):
    x = rng.standard_normal((2, cells, 3), np.float32)
    x.flat[rng.integers(x.size)] = odd
    expected = np.zeros((2, size, 3), np.float32)
    for place in range(size):
        at = min(max(source(place, cells, size, name), 0), cells - 1)
        share = float(at % 1)
        expected[:, place] = x[:, math.floor(at)] * (1 - share) + (x[:, math.ceil(at)] * share if share else 0)
    got = resize(x, axes=[1], sizes=[size], method="linear", coordinates=name)
    np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)


@settings(max_examples=80)
@given(lengths, lengths, onnx_coordinates, st.sampled_from(["linear", "cubic"]), st.booleans(), st.booleans(), seeds)
def test_interpolation_matches_onnx_runtime(height, width, name, method, exclude, antialias, rng):
    x, sizes = rng.standard_normal((1, 2, 13, 17), np.float32), [height + 1, width + 1]
    flags = {"exclude_outside": exclude and method == "cubic", "antialias": antialias}
    theirs = {"mode": method, "coordinate_transformation_mode": name, "cubic_coeff_a": -0.5}
    expected = onnx_runtime("Resize", [x, None, None, np.array([1, 2, *sizes])], **theirs, **flags)
    got = resize(x, axes=[2, 3], sizes=sizes, method=method, coordinates=name, cubic_coefficient=-0.5, **flags)
    np.testing.assert_allclose(got, expected, atol=1e-4)


@settings(max_examples=80)
@given(st.integers(4, 70), st.integers(3, 40), onnx_coordinates, roundings)
def test_float32_coordinates_are_those_of_onnx_runtime(cells, tenths, name, nearest):
    x, scales = np.arange(cells, dtype=np.float32), np.array([tenths / 10 + 0.01], np.float32)
    theirs = {"mode": "nearest", "coordinate_transformation_mode": name, "nearest_mode": nearest}
    expected = onnx_runtime("Resize", [x, None, scales], **theirs)
    ours = {"method": "nearest", "coordinates": name, "nearest": nearest, "coordinate_type": "float32"}
    if len(expected) != cells:  # it copies a tensor whose size stays
        np.testing.assert_array_equal(resize(x, axes=[0], sizes=expected.shape, scales=scales, **ours), expected)


def test_a_float32_scale_stands_for_its_simple_fraction():
    got = resize(
        np.arange(10), axes=[0], sizes=[6], scales=[np.float32(0.6)], method="nearest", coordinates="asymmetric"
    )
    assert got.tolist() == [0, 1, 3, 5, 6, 8]


def test_one_float32_form_reproduces_the_tie_that_tract_tips(shared):
    tract, onnx = pytest.importorskip("tract"), pytest.importorskip("onnx")
    folder = shared / "cases/runtime/resize_nearest_tie"
    (x,), (expected,) = (np.load(folder / name).values() for name in ("inputs.npz", "expected.npz"))
    theirs = tract.onnx().load(folder / "model.onnx").into_model().into_runnable().run([x])[0].to_numpy()
    given = {a.name: a.s.decode() for a in onnx.load(folder / "model.onnx").graph.node[0].attribute}
    rules = {
        "coordinates": given.get("coordinate_transformation_mode", "half_pixel"),
        "nearest": given.get("nearest_mode", "round_prefer_floor"),
    }
    ours = {
        kind: resize(x, axes=range(x.ndim), sizes=expected.shape, method="nearest", coordinate_type=kind, **rules)
        for kind in typing.get_args(CoordinateType)
    }
    np.testing.assert_array_equal(ours.pop("exact"), expected)
    assert any(np.array_equal(got, theirs) for got in ours.values())


def test_a_huge_size_is_refused_before_any_work():
    with pytest.raises(InputError, match="MODELDBG_MAX_TENSOR_BYTES"):
        resize(np.zeros((2, 2), np.float32), axes=[0, 1], sizes=[10**6] * 2, method="linear", coordinates="half_pixel")
