"""The retraced arithmetic must arrive at what the fast kernels give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeldbg.analysis.element import _RETRACED, explain_element
from modeldbg.errors import InputError
from modeldbg.formats import load
from modeldbg.formats.binding import Call, choices
from modeldbg.interpreter import Execution, Plan, Variant
from modeldbg.kernels import norm, pool
from modeldbg.kernels.conv import conv, conv_transpose
from modeldbg.kernels.matmul import matmul
from modeldbg.kernels.quantised.requantise import requantise
from modeldbg.kernels.quantised.resize import resize_levels
from modeldbg.kernels.reduce import reduce
from modeldbg.kernels.resize import resize
from modeldbg.tensors import prepare_inputs
from tests.conftest import ROOT
from tests.kernels.strategies import geometry, laid_out, seeds


def last_number(stage):
    return float(stage.rows[-1][1].partition(",")[0])


def check_call(rng, kernel, *args, **params):
    call = Call(kernel, args, params)
    with np.errstate(all="ignore"):
        result = call.run()
        for flat in rng.integers(result.size, size=4):
            index = tuple(map(int, np.unravel_index(flat, result.shape)))
            got = last_number(_RETRACED[call.name](call, index)[-1])
            assert got == pytest.approx(float(result[index]), abs=2e-5, nan_ok=True)


def conventions(kernel, *names):
    return st.fixed_dictionaries({name: st.sampled_from(choices(kernel)[name]) for name in names})


@settings(max_examples=100)
@given(geometry(), st.sampled_from([conv, conv_transpose]), st.integers(1, 2), st.booleans(), seeds)
def test_convolutions(shape, kernel, groups, integer, rng):
    sizes, window, place = shape
    x = laid_out(rng.standard_normal((2, 4, *(size + 4 for size in sizes)), np.float32), place)
    weights = rng.standard_normal((4, 4 // groups, *window), np.float32)
    if integer:
        x, weights = (x * 30).astype(np.int8), (weights * 30).astype(np.int8)
        check_call(rng, kernel, x, weights, groups=groups, zero_points=(3, np.arange(4)), **place)
    else:
        check_call(rng, kernel, x, weights, rng.random(4, np.float32), groups=groups, clamp=(-6, 6), **place)


@pytest.mark.parametrize("shapes", [((2, 1, 3, 40), (4, 40, 5)), ((7,), (2, 7, 5)), ((2, 3, 7), (7,)), ((7,), (7,))])
def test_matrix_products(shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 255, shape, np.uint8) for shape in shapes)
    check_call(rng, matmul, a / np.float32(255), b / np.float32(255), np.array(2, np.float32))
    check_call(rng, matmul, a, b.T if b.ndim == 1 else b.mT, transpose_b=True, zero_points=(3, 128))


@settings(max_examples=60)
@given(conventions(requantise, "rounding"), st.sampled_from([1, -1]), seeds)
def test_requantisation(rule, axis, rng):
    sums, bias = rng.integers(-9000, 9000, (2, 5, 5)).astype(np.float32), rng.integers(-99, 99, 5, np.int32)
    multiplier = rng.choice([2.0**-6, 0.01, 0.0123], 5)
    check_call(rng, requantise, sums, bias, multiplier=multiplier, axis=axis, zero_point=-3, dtype=np.int8, **rule)


@settings(max_examples=60)
@given(
    geometry(), conventions(pool.average_pool, "divisor"), conventions(pool.max_pool, "border"), st.booleans(), seeds
)
def test_pools(shape, divisor, border, ceil_mode, rng):
    sizes, window, place = shape
    x = laid_out(rng.standard_normal((2, 2, *sizes), np.float32), place)
    check_call(rng, pool.average_pool, x, window=window, ceil_mode=ceil_mode, **divisor, **place)
    check_call(rng, pool.max_pool, x, window=window, ceil_mode=ceil_mode, **border, **place)


@settings(max_examples=100)
@given(conventions(resize, "method", "coordinates", "nearest", "coordinate_type", "antialias"), seeds)
def test_resizes(rules, rng):
    check_call(rng, resize, rng.random((2, 9, 11, 3), np.float32), axes=(2, 1), sizes=rng.integers(1, 30, 2), **rules)


@settings(max_examples=60)
@given(conventions(resize_levels, "coordinates", "rounding"), seeds)
def test_resizes_of_stored_values(rules, rng):
    x, sizes = rng.integers(0, 255, (1, 5, 7, 2), np.uint8), rng.integers(1, 20, 2).tolist()
    call = Call(resize_levels, (x,), {"sizes": sizes, **rules})
    result = call.run()
    index = tuple(int(rng.integers(size)) for size in result.shape)
    rows = dict(_RETRACED[call.name](call, index)[-1].rows)
    assert int(rows["Rounded"]) == result[index] == pytest.approx(float(rows["Weighted sum"]), abs=0.501)


@pytest.mark.parametrize("operation", [np.add, np.multiply, np.maximum, np.minimum])
@pytest.mark.parametrize("axes", [(-1,), (0, 2), (), (0, 1, 2)])
def test_reductions(operation, axes):
    rng = np.random.default_rng(0)
    check_call(rng, reduce, rng.random((3, 4, 5), np.float32), axes=axes, operation=operation)


def test_norms():
    rng = np.random.default_rng(0)
    x, scale, bias = rng.random((2, 3, 4), np.float32), *rng.random((2, 4), np.float32)
    check_call(rng, norm.softmax, x, axes=(1,), beta=2.0)
    check_call(rng, norm.log_softmax, x, axes=(-1, 0))
    check_call(rng, norm.layer_norm, x, scale, bias, axes=(-1,), epsilon=1e-3)
    check_call(rng, norm.layer_norm, x, axes=(1, 2), epsilon=1e-3, centre=False)


def run(name):
    plan = Plan(load(ROOT / "sample_models" / name))
    inputs = prepare_inputs(plan.model).values
    return plan, {**inputs, **Execution(plan, inputs).run()}


@pytest.mark.parametrize(
    "name",
    ["segmenter_float.tflite", "segmenter_int8.tflite", "classifier_qdq.onnx", "bert.tflite", "vit_dynamic.onnx"],
)
def test_every_node_of_a_model_is_explained_down_to_its_value(name):
    (plan, values), rng = run(name), np.random.default_rng(0)
    for node in plan.model.graph.nodes:
        output = values[node.outputs[0]]
        index = tuple(int(rng.integers(size)) for size in output.shape)
        *_, step, result = explain_element(plan, node, values, node.outputs[0], index)
        assert last_number(result) == pytest.approx(float(output[index]), rel=1e-6)
        if node.family in ("conv", "matmul", "pool", "resize"):
            tolerance = 1e-5 * float(np.abs(output).max()) if output.dtype.kind == "f" else 0
            assert last_number(step) == pytest.approx(float(output[index]), abs=tolerance), node
        elif node.op.lower() in ("transpose", "reshape", "gather", "concat", "concatenation"):
            source = dict(step.rows)
            assert step.title == "Copied from", node
            if source["Tensor"] in values:
                assert (
                    values[source["Tensor"]][tuple(map(int, source["At"].strip("[]").replace(",", " ").split()))]
                    == output[index]
                )


@pytest.mark.parametrize(
    "variant",
    [
        Variant(attributes={"half_pixel_centers": False, "align_corners": False}),
        Variant(hook=lambda call: call.with_params(coordinates="asymmetric").run()),
    ],
)
def test_a_hypothesis_changes_the_explanation(variant):
    plan, values = run("segmenter_float.tflite")
    node = [node for node in plan.model.graph.nodes if node.op == "RESIZE_BILINEAR"][-1]
    asked = (plan, node, values, node.outputs[0], (0, 9, 9, 0))
    stored, varied = explain_element(*asked), explain_element(*asked, lambda graph, node: variant)
    assert stored[1].rows[0][1].startswith("half_pixel") and varied[1].rows[0][1].startswith("asymmetric")
    assert last_number(varied[2]) == pytest.approx(last_number(varied[3]), rel=1e-5)
    assert last_number(varied[3]) != last_number(stored[3])


def test_an_index_outside_the_tensor_is_refused():
    plan, values = run("classifier_float.onnx")
    node = plan.model.graph.nodes[0]
    with pytest.raises(InputError, match=r"no element \[5, 0, 0, 0\]"):
        explain_element(plan, node, values, node.outputs[0], (5, 0, 0, 0))
