"""Each op beside Khronos's own executor, which expands compound ops by their definitions in the standard."""

import numpy as np
import pytest

from modeldbg.formats import load
from modeldbg.formats.nnef import OPS, expose
from modeldbg.formats.nnef.ops import FAMILIES
from tests.nnef.build import build, run, run_on_tract

nnef = pytest.importorskip("nnef")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (2, 4, 6, 8)).astype(np.float32)
SHAPES = {"w": (6, 4, 3, 3), "d": (4, 1, 3, 2), "t": (4, 3, 3, 3), "p": (6, 4, 1, 1), "q": (4, 4, 1, 1)}
SHAPES |= {"b": (1, 6), "c": (1, 4), "m": (6, 192), "big": X.shape}
WEIGHTS = {name: RNG.uniform(0.1, 1, shape).astype(np.float32) for name, shape in SHAPES.items()}
WEIGHTS["i"] = np.array([3, 0, 1], np.int32)
WINDOW = "size = [1, 1, 3, 2], stride = [1, 1, 2, 3]"
UNARY = "neg abs sign exp sin cos tan sinh cosh tanh asin acos atan asinh atanh sqr relu sigmoid softplus elu selu gelu"
EXPANDED = """separable_conv separable_deconv rms_pool local_response_normalization local_mean_normalization moments
    local_variance_normalization local_contrast_normalization l1_normalization l2_normalization batch_normalization
    area_downsample nearest_downsample nearest_upsample linear_quantize min_max_linear_quantize logarithmic_quantize
    zero_point_linear_quantize leaky_relu prelu clamp softabs"""

CALLS = [
    *(f"{op}(x)" for op in f"{UNARY} silu copy".split()),
    *(f"{op}(x * 5.0)" for op in ("floor", "ceil", "round")),
    *(f"{op}(x + 2.0)" for op in ("log", "log2", "sqrt", "rsqr", "rsqrt", "rcp", "acosh")),
    *(f"{op}(x, c)" for op in ("add", "sub", "mul", "div", "min", "max", "prelu")),
    *(f"select({op}(x, c), x, 2.0)" for op in ("lt", "gt", "le", "ge", "eq", "ne")),
    *(f"{op}_reduce(x, axes = [1, 3])" for op in ("sum", "mean", "max", "min")),
    *(f"cast<scalar>({op}_reduce(x, axes = [2]))" for op in ("argmax", "argmin")),
    *(f"{op}_pool(x, {WINDOW}, border = '{edge}')" for op in ("max", "avg", "rms") for edge in ("ignore", "constant")),
    *(f"pad(x, padding = [(0, 0), (0, 0), (1, 2), (2, 0)], border = '{edge}')" for edge in ("reflect", "replicate")),
    *(f"local_{kind}_normalization(x, size = [1, 1, 3, 3])" for kind in ("response", "mean", "variance", "contrast")),
    *(f"{op}sample(x, factor = [2, 2])" for op in ("nearest_up", "nearest_down", "area_down", "multilinear_up")),
    "pow(big, x)",
    "select(not(and(x > 0.0, or(x < 0.5, big > 0.5))), x, big)",
    "clamp(x, -0.5, c)",
    "leaky_relu(x, alpha = 0.1)",
    "softabs(x, epsilon = 0.1)",
    "x + constant(shape = [1, 4], value = [1.0, 2.0, 3.0, 4.0])",
    "conv(x, w, b, stride = [2, 3])",
    "conv(x, w, padding = [(0, 2), (1, 0)], dilation = [2, 1])",
    "conv(x, d, c, groups = 0)",
    "deconv(x, t, stride = [2, 2])",
    "deconv(x, t, stride = [2, 2], padding = [(1, 1), (0, 1)], output_shape = [2, 3, 12, 16])",
    "separable_conv(x, d, p, b, stride = [2, 2])",
    "separable_deconv(x, d, q, c, stride = [2, 2])",
    "linear(reshape(x, shape = [0, -1]), m, b)",
    "matmul(x, big, transposeA = true)",
    "max_pool(x, size = [1, 2, 2, 1], stride = [1, 2, 2, 1], border = 'ignore')",
    "avg_pool(x, size = [2, 2, 2, 2], border = 'ignore')",
    f"box(x, {WINDOW})",
    f"debox(x, {WINDOW})",
    "multilinear_upsample(x, factor = [2, 2], method = 'asymmetric', border = 'constant')",
    "multilinear_upsample(x, factor = [2, 2], border = 'constant')",
    "local_response_normalization(x, size = [1, 4, 1, 1], alpha = 2.0)",
    "softmax(x)",
    "l1_normalization(x, axes = [1], bias = 0.1)",
    "l2_normalization(x, axes = [1, 2], epsilon = 2.5)",
    "batch_normalization(x, c, c, c, c, epsilon = 0.01)",
    "batch_normalization(x, 0.5, c, big, 2.0, epsilon = 0.01)",
    "reshape(x, shape = [3, -1], axis_start = 2, axis_count = 1)",
    "transpose(x, axes = [1, 0])",
    "squeeze(unsqueeze(x, axes = [1, 3]), axes = [1])",
    "concat([x, big], axis = 1)",
    "stack([x, big], axis = 2)",
    "slice(x, axes = [2, 3], begin = [1, -3], end = [0, -1])",
    "slice(x, axes = [3], begin = [6], end = [0], stride = [-2])",
    "tile(x, repeats = [1, 2, 1, 3])",
    "pad(x, padding = [(0, 0), (0, 1), (1, 2), (2, 0)], border = 'reflect-even')",
    "pad(x, padding = [(0, 0), (0, 1), (1, 2), (2, 0)], value = 3.0)",
    "gather(x, i, axis = 1)",
    "linear_quantize(x, -0.5, 0.9, bits = 4)",
    "min_max_linear_quantize(x, -0.5, 0.9, bits = 4, signed = true, symmetric = true)",
    "zero_point_linear_quantize(x, 3, 0.1, bits = 4, signed = true, symmetric = true)",
    "logarithmic_quantize(x, 0.9, bits = 2)",
]
STATEMENTS = [
    *(f"y = {call};" for call in CALLS),
    "[u, y] = split(x, axis = 3, ratios = [1, 3]);",
    "[u, y] = unstack(x, axis = 0);",
    "u, v = moments(x, axes = [2, 3]); y = u + v;",
]


def one_op(folder, statement):
    return build(folder, statement, {"x": X}, WEIGHTS, fragments=" ")


@pytest.mark.parametrize("statement", STATEMENTS)
def test_op_matches_the_khronos_executor_and_survives_being_written(tmp_path, statement):
    path = one_op(tmp_path / "model", statement)
    with nnef.Session(str(path), lowered=EXPANDED.split()) as session:
        (expected,) = session(X)
    got = run(path, {"x": X})["y"]
    np.testing.assert_allclose(got, expected, atol=1e-5, rtol=1e-5, strict=True)
    (tmp_path / "copy.tar").write_bytes(*expose(load(path), []))
    np.testing.assert_array_equal(run(tmp_path / "copy.tar", {"x": X})["y"], got)


PADS = "padding = [(0, 0), (0, 0), (1, 1), (1, 1)]"


@pytest.mark.parametrize(
    ("statement", "equivalent"),
    [
        (
            "y = conv(x, w, border = 'reflect');",
            f"y = conv(pad(x, {PADS}, border = 'reflect'), w, padding = [(0,0),(0,0)]);",
        ),
        (
            "y = avg_pool(x, size = [1, 1, 3, 3], border = 'replicate');",
            f"y = avg_pool(pad(x, {PADS}, border = 'replicate'), size = [1, 1, 3, 3], padding = [(0, 0)] * 4);",
        ),
        (f"y = sample(x, argmax_pool(x, {WINDOW}), {WINDOW});", f"y = max_pool(x, {WINDOW});"),
        (
            "u, v = max_pool_with_index(x, size = [1, 1, 1, 2], stride = [1, 1, 1, 2]);"
            "y = desample(u, v, size = [1, 1, 1, 2], stride = [1, 1, 1, 2]);",
            "u = nearest_upsample(max_pool(x, size = [1, 1, 1, 2], stride = [1, 1, 1, 2]), factor = [1, 2]);"
            "y = select(x == u, x, 0.0);",
        ),
        (
            "k = constant(shape = [4, 1, 1, 4], value = [0.25, 0.75, 0.75, 0.25] * 4);"
            "y = deconv(x, k, stride = [1, 2], groups = 0, border = 'replicate');",
            "y = multilinear_upsample(x, factor = [1, 2]);",
        ),
        (
            "u = multilinear_upsample(x, factor = [1, 3], method = 'aligned');"
            "y = slice(u, axes = [3], begin = [0], end = [24], stride = [23]);",
            "y = slice(x, axes = [3], begin = [0], end = [8], stride = [7]);",
        ),
        ("[u, v] = copy_n(x, times = 2); y = add_n([u, c, v]);", "y = x + c + x;"),
        ("y = cast<scalar>(any_reduce(x > 0.9, axes = [3]));", "y = cast<scalar>(max_reduce(x, axes = [3]) > 0.9);"),
        ("y = cast<scalar>(all_reduce(x < 0.9, axes = [3]));", "y = cast<scalar>(max_reduce(x, axes = [3]) < 0.9);"),
    ],
)
def test_what_that_executor_lacks_matches_its_definition(tmp_path, statement, equivalent):
    got, expected = (
        run(one_op(tmp_path / name, text), {"x": X}) for name, text in (("a", statement), ("b", equivalent))
    )
    np.testing.assert_allclose(got["y"], expected["y"], atol=1e-6, strict=True)


def test_automatic_padding_matches_tract_where_strides_skip_cells(tmp_path):
    pytest.importorskip("tract")
    path = build(tmp_path, "y = conv(x, p, b, stride = [3, 4]);", {"x": X}, WEIGHTS)
    np.testing.assert_allclose(run(path, {"x": X})["y"], run_on_tract(path, [X])[0], atol=1e-5)


def test_every_standard_op_but_those_on_regions_is_bound():
    assert set(OPS.meanings) == {op for op in FAMILIES if "roi" not in op}
    assert nnef.StandardOperations - set(FAMILIES) <= {"external", "variable", "max_unpool", "avg_unpool"}
