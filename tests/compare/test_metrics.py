import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeldbg.analysis.metrics import measure
from modeldbg.analysis.tolerance import Allowance
from modeldbg.graph import Quantisation


@given(st.integers(0, 2**16), st.integers(2, 200_000), st.integers(-25, 30), st.integers(-6, 0))
def test_metrics_equal_their_definitions_at_any_magnitude(seed, size, magnitude, noise):
    random = np.random.default_rng(seed)
    ours = (random.normal(size=size) * 10.0**magnitude).astype(np.float32)
    theirs = (ours + random.normal(size=size) * 10.0 ** (magnitude + noise)).astype(np.float32)
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    metrics = measure(ours, theirs)
    assert metrics.max_abs == pytest.approx(np.abs(a - b).max(), rel=1e-5, abs=0)
    assert metrics.rmse == pytest.approx(np.sqrt(np.mean((a - b) ** 2)), rel=1e-3, abs=0)
    assert metrics.sqnr == pytest.approx(10 * np.log10(np.sum(a**2) / np.sum((a - b) ** 2)), abs=0.01)
    assert metrics.cosine == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-4)


def test_nan_counts_only_where_the_sides_disagree():
    ours = np.array([np.nan, np.inf, 1, 2, np.inf], np.float32)
    metrics = measure(ours, np.array([np.nan, np.inf, np.nan, 2.5, -np.inf], np.float32))
    assert (metrics.non_finite, metrics.max_abs, metrics.worst) == (2, 0.5, 2)
    assert measure(ours, ours.copy()).identical


def test_quantised_errors_come_in_steps_and_in_real_units():
    metrics = measure(np.array([-128, 0], np.int8), np.array([127, 0], np.int8), Quantisation.of(0.5, 3))
    assert (metrics.steps, metrics.max_abs) == (255, 127.5)


def test_integers_past_float64_are_told_apart():
    ours, theirs = np.array([2**60]), np.array([2**60 + 1])
    assert not Allowance().holds(ours, theirs, measure(ours, theirs))
