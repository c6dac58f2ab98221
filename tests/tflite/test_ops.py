"""Every op against LiteRT's reference kernels, on seeded random one-op models."""

import numpy as np
import pytest

from modeldbg.formats.binding import choices
from modeldbg.formats.tflite.families import family
from modeldbg.formats.tflite.ops import BUILTIN
from modeldbg.graph.quantisation import integer_range
from modeldbg.interpreter import Variant
from modeldbg.kernels.cache import freeze
from modeldbg.kernels.quantised.fixed_point import rescale
from modeldbg.kernels.quantised.requantise import requantise
from tests.tflite import arithmetic_cases, movement_cases, recurrent_cases  # noqa: F401  (they fill CASES)
from tests.tflite.cases import CASES, Case
from tests.tflite.oracle import LiteRT, assert_same, ours

SEEDS = 10


def check(op, dtype, build, seed, path):
    case = Case(op, dtype, seed)
    build(case)
    model = case.builder.load(path)
    litert, state = LiteRT(model, kernels=case.kernels), {}
    for run in range(2 if model.graph.nodes[0].family == "recurrent" else 1):
        actual = ours(model, case.inputs, state)
        for key, expected in litert(case.inputs).items():
            assert_same(actual[key], expected, (seed, run, model.graph.nodes[0].attributes), case.tolerance)


@pytest.mark.parametrize(("op", "dtype", "build"), CASES, ids=lambda part: getattr(part, "__name__", part))
def test_op_agrees_with_litert(op, dtype, build, tmp_path):
    for seed in range(SEEDS):
        check(op, dtype, build, seed, tmp_path / f"{seed}.tflite")


def test_sparse_weights_round_twice(tmp_path):
    for seed in (35, 37, 120):  # each has a sum on which the rounding rules differ
        check("FULLY_CONNECTED", "int8", arithmetic_cases.sparse_weights, seed, tmp_path / f"{seed}.tflite")


def test_every_op_has_a_case():
    """Ops with subgraphs, resources or sparse constants need more than one node, and have tests of their own."""
    elsewhere = {op for op in BUILTIN.meanings if family(op) in ("control", "state")} | {"DENSIFY"}
    assert set(BUILTIN.meanings) - elsewhere == {op for op, _, _ in CASES} - {"TFLite_Detection_PostProcess"}
    assert len(BUILTIN.meanings) >= 130


def rounded_by(rule):
    variant = Variant(hook=lambda call: (call.with_params(rounding=rule) if "rounding" in call.params else call).run())
    return lambda graph, node: variant


@pytest.mark.parametrize(("kernels", "rule"), [("builtin", "double_ties_up"), ("xnnpack", "single")])
def test_another_rounding_rule_gives_another_kernel_set(kernels, rule):
    case = Case("CONV_2D", "int8", 0)
    x, w = case.input([1, 64, 64, 4], (0.031, 3)), case.weights([16, 1, 1, 4])
    y = case.add(x, w, case.bias(x, w, 16), q=(0.043, -5), shape=[1, 64, 64, 16])
    model = case.builder.model()
    expected = LiteRT(model, kernels=kernels)(case.inputs)[y]
    assert (ours(model, case.inputs)[y] != expected).any()
    assert_same(ours(model, case.inputs, vary=rounded_by(rule))[y], expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("rule", choices(requantise)["rounding"])
def test_fast_requantising_equals_the_plain_form(rule, dtype):
    """Only a constant multiplier and a float32 accumulator take the fast forms."""
    rng = np.random.default_rng(0)
    for _ in range(40):
        channels, reach = rng.integers(1, 40), 2.0 ** rng.integers(1, 24)
        multiplier = 300 / reach * rng.choice([rng.uniform(0.2, 1, channels), rng.integers(1, 9, channels) / 300])
        sums = np.rint(rng.uniform(-reach, reach, (rng.integers(1, 3000), channels))).astype(np.float32)
        bias, (low, high) = rng.integers(-reach, reach, channels, np.int32), integer_range(dtype)
        zero = int(rng.integers(low, high))
        clamp = (int(rng.choice([low, zero])), high - 3)
        options = {"zero_point": zero, "dtype": dtype, "rounding": rule, "clamp": clamp}
        plain = np.clip(rescale(sums.astype(np.int64) + bias, multiplier, rule) + zero, *clamp).astype(dtype)
        assert_same(requantise(sums, bias, multiplier=multiplier, **options), plain)
        assert_same(requantise(sums, bias, multiplier=freeze(multiplier.copy()), **options), plain)
