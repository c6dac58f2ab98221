import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeldbg.analysis.precision import clipped_share, read_budget
from modeldbg.analysis.precision.grids import Half, rounding_of
from modeldbg.errors import InputError
from modeldbg.graph import Quantisation, Tensor
from tests.precision.models import normal


def tensor(dtype, *quantisation):
    return Tensor("t", "t", 0, np.dtype(dtype), None, Quantisation.of(*quantisation) if quantisation else None)


@given(st.sampled_from(["int8", "uint8", "int16"]), st.integers(-20, 20), st.integers(0, 127), st.booleans())
def test_a_grid_rounds_as_quantising_and_dequantising_do(dtype, exponent, zero, per_channel):
    scale = 2.0**exponent
    record = tensor(dtype, *(([scale, 4 * scale], [zero, 0], 1) if per_channel else (scale, zero)))
    x = normal(zero, 50, 2, scale=100 * scale)
    stored = record.quantisation.quantise(x, dtype)
    assert np.array_equal(rounding_of(record, stored).round(x), record.real(stored))


@pytest.mark.parametrize(
    ("record", "stored", "share"),
    [
        (tensor("int8", 0.1, 0), [-128, 0, 5, 127], 0.5),
        (tensor("int8", 0.1, -128), [-128, -128, 5, 127], 0.25),  # a ReLU's zeros are not clipped
        (tensor("uint8", 6 / 255, 0), [0, 255, 255, 9], 0),  # nor are a ReLU6's sixes
        (tensor("float16"), [1, np.inf, 2, 3], 0.25),
        (tensor("float32"), [1, 2], None),
    ],
)
def test_clipped_share(record, stored, share):
    assert clipped_share(record, np.array(stored, record.dtype)) == share


@given(st.integers(0, 1000))
def test_rounding_to_float16_is_numpys(seed):
    random = np.random.default_rng(seed)
    anything = random.integers(0, 2**32, 2000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        halves = random.integers(0, 2**16, 2000, np.uint16).view(np.float16)
        ties = (halves.astype(np.float32) + np.nextafter(halves, np.float16(np.inf))) / 2
        x = np.concatenate([anything, ties, np.float32([65519.99, 65520, 2.0**-25])])
        assert np.array_equal(Half("float16").round(x), x.astype(np.float16), equal_nan=True)


def test_budgets():
    assert [read_budget(text) for text in (0.01, "0.01", "1%", "40dB", "40 db")] == [pytest.approx(0.01)] * 5
    for bad in (30, "-1%", "lots", "nan", "-9999dB"):
        with pytest.raises(InputError, match="1% or 40dB"):
            read_budget(bad)
