"""Cases for the ops that compute."""

import ml_dtypes
import numpy as np

from modeldbg.formats.tflite.sparse import Sparsity
from tests.tflite.cases import EVERY, QUANTISED, case


def window(c, dilated=True):
    options = {"padding": c.pick("SAME", "VALID"), "stride_h": c.number(1, 3), "stride_w": c.number(1, 3)}
    if dilated and c.form != "hybrid":
        options |= {"dilation_h_factor": c.number(1, 2), "dilation_w_factor": c.number(1, 2)}
    return options | c.activation()


def image(c, channels=None):
    return c.input([c.number(1, 2), c.number(6, 12), c.number(6, 12), channels or c.number(1, 6)])


@case("CONV_2D", *EVERY, "hybrid", "int4")
def conv(c):
    groups, depth, outputs = c.pick(1, 1, 2) if c.form != "uint8" else 1, c.number(1, 5), 2 * c.number(1, 4)
    x, w = image(c, groups * depth), c.weights([outputs, *c.shape(2, most=3), depth], per_channel=groups > 1 or None)
    c.add(x, w, c.bias(x, w, outputs), q=c.grid(12), **window(c))


@case("DEPTHWISE_CONV_2D", *EVERY, "hybrid", "int4")
def depthwise(c):
    depth, multiplier = c.number(2, 6), c.number(1, 2)
    x, w = image(c, depth), c.weights([1, *c.shape(2, most=3), depth * multiplier], 3, c.form == "hybrid" or None)
    c.add(x, w, c.bias(x, w, depth * multiplier), q=c.grid(8), depth_multiplier=multiplier, **window(c))


@case("TRANSPOSE_CONV", *EVERY, "hybrid")
def transposed_conv(c):
    options, sizes, taps, outputs = window(c, False), c.shape(2, 5, 10), c.shape(2, most=4), c.number(2, 4)
    spans = [1, 1] if options["padding"] == "SAME" else taps
    cells = [(n - span) // options[s] + 1 for n, span, s in zip(sizes, spans, ("stride_h", "stride_w"), strict=True)]
    x, w = c.input([1, *cells, 3]), c.weights([outputs, *taps, 3], per_channel=c.form == "hybrid" or None)
    c.add([1, *sizes, outputs], w, x, c.bias(x, w, outputs), q=c.grid(8), **options)


@case("CONV_3D")
def conv_3d(c):
    c.add(c.input([1, 5, 6, 7, 2]), c.floats(*c.shape(3, most=3), 2, 3), c.floats(3), stride_d=2, **window(c))


@case("CONV_3D_TRANSPOSE")
def transposed_conv_3d(c):
    c.add([1, 4, 6, 3, 3], c.floats(*c.shape(3, most=3), 3, 2), c.input([1, 2, 3, 3, 2]), stride_d=2, stride_h=2)


@case("FULLY_CONNECTED", *EVERY, "hybrid", "int4")
def fully_connected(c):
    depth, outputs = 2 * c.number(1, 10), c.number(2, 30)
    x, w = c.input([*c.shape(c.number(1, 2)), depth]), c.weights([outputs, depth])
    options = {"keep_num_dims": c.pick(True, False), "asymmetric_quantize_inputs": c.pick(True, False)}
    c.add(x, w, c.pick(None, c.bias(x, w, outputs)), q=c.grid(12), **options, **c.activation())


@case("BATCH_MATMUL", "float32", "int8", "int16", "hybrid")
def batch_matmul(c):
    (rows, depth, columns), flip_a, flip_b = c.shape(3, 2, 9), c.pick(1, -1), c.pick(1, -1)
    # With two batch axes, LiteRT's hybrid kernel takes the wrong rows' scales.
    batch, other = ([3], c.pick([], [3])) if c.form == "hybrid" else ([2, 3], c.pick([], [3], [2, 1]))
    a, shape = c.input([*batch, *[rows, depth][::flip_a]]), [*other, *[depth, columns][::flip_b]]
    b = c.weights(shape, per_channel=False) if c.form == "hybrid" else c.input(shape)
    c.add(a, b, q=c.grid(40), adj_x=flip_a < 0, adj_y=flip_b < 0, asymmetric_quantize_inputs=c.pick(True, False))


@case("AVERAGE_POOL_2D MAX_POOL_2D", *EVERY)
@case("L2_POOL_2D")
def pool(c):
    c.add(image(c), filter_height=c.number(1, 4), filter_width=c.number(1, 4), **window(c, False))


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", *EVERY)
def resize(c):
    flags = c.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    c.add(c.input([c.number(1, 2), *c.shape(2, most=14), 3]), c.shape(2, most=45), **flags)


@case("ADD SUB MUL", *EVERY, "int32", "int64")
def add(c):
    c.add(*c.pair(), q=c.grid(16), **c.activation(), **({} if c.op == "MUL" else {"pot_scale_int16": False}))


@case("ADD SUB", "int16")
def add_by_shifting(c):
    first, second = c.pick((1, 4), (2, 1), (1, 1))
    c.add(*(c.input([40], (2.0**-12 / n, 0)) for n in (first, second)), q=(2.0**-12, 0), **c.activation())


@case("SQUARED_DIFFERENCE", "float32", "int8", "int32")
def squared_difference(c):
    c.add(*c.pair(), q=c.grid(100))


@case("DIV", *EVERY, "int32")
@case("FLOOR_DIV FLOOR_MOD", "float32", "int32")
def divide(c):
    a, b = c.pair()
    zero = c.grid_of(b)[1] if c.quantised else 0
    c.inputs[b][c.inputs[b] == zero] = zero ^ 1
    if c.quantised:  # for a quotient below one step, LiteRT shifts by more than 31 bits and gives garbage
        (_, zero), info = c.grid_of(a), np.iinfo(c.dtype)
        c.inputs[a][abs(c.inputs[a] - float(zero)) < 100] = info.min if zero > info.min + 127 else info.max
    c.add(a, b, q=c.grid(3), **(c.activation() if c.op == "DIV" else {}))


@case("MAXIMUM MINIMUM", *EVERY, "int32")
def extreme(c):
    x = c.input()
    c.add(x, c.like(x))


@case("ATAN2")
@case("ADD_N", "float32", "int32")
@case("BITWISE_XOR RIGHT_SHIFT", "int32")
@case("LOGICAL_AND LOGICAL_OR", "bool")
def same_shapes(c):
    x = c.input()
    c.add(x, c.like(x))


@case("POW", "float32", "int32")
def power(c):
    c.add(c.input([9]), np.arange(9).astype(c.dtype) % 4)


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", "float32", "uint8", "int8", "int32", "int64")
def compare(c):
    c.add(*c.pair(), dtype="bool")


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", "int8", "int16")
def compare_neighbours(c):
    x = c.input([300], c.grid(0.5))
    c.add(x, c.given(c.inputs[x] ^ c.rng.integers(0, 4, 300, c.dtype), c.grid_of(x)), dtype="bool")


@case("SELECT SELECT_V2", "float32", "int8", "int32")
def select(c):
    x = c.input([3, 3])
    c.add(c.input(c.pick([3], [3, 3]), dtype="bool"), x, c.like(x))


@case("NEG SIGN SQUARE SIN COS FLOOR CEIL ROUND")
@case("NEG SIGN ABS", "int32")
@case("LOGICAL_NOT", "bool")
@case("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH GELU", "float32", "uint8", "int8")
@case("RELU RELU6", "int16")
@case("ABS EXP", "float32", "int8", "int16")
@case("ELU", "float32", "int8")
@case("LEAKY_RELU", *EVERY)
def one_value(c):
    x = c.input([1000])
    options = {"GELU": {"approximate": c.pick(True, False)}, "LEAKY_RELU": {"alpha": c.pick(0.2, 0.125, -0.5, 1.5)}}
    if c.op == "ROUND":
        c.inputs[x][:9] = np.arange(-4, 5) + 0.5
    c.add(x, q=c.grid(), **options.get(c.op, {}))


@case("SQRT RSQRT LOG", "float32", "int8", "int16")
def positive_value(c):
    x = c.input([1000])
    c.inputs[x] = np.maximum(c.inputs[x], c.grid_of(x)[1]) if c.quantised else np.abs(c.inputs[x])
    c.add(x, q=c.grid())


@case("LOGISTIC TANH SOFTMAX", *EVERY)
@case("LOG_SOFTMAX L2_NORMALIZATION", "float32", "uint8", "int8")
def fixed_output(c):
    low, high = (np.iinfo(c.dtype).min, np.iinfo(c.dtype).max) if c.quantised else (0, 0)
    unit, signed = ((1 / 256, low), (1 / 128, low + 128)) if c.dtype != "int16" else [(2.0**-15, 0)] * 2
    q = {"LOGISTIC": unit, "SOFTMAX": unit, "LOG_SOFTMAX": (1 / 16, high)}.get(c.op, signed)
    options = {"beta": c.pick(1.0, 0.7)} if c.op == "SOFTMAX" else {}
    c.add(c.input([40, c.number(1, 30)], c.grid(c.pick(2, 8, 30))), q=q if c.quantised else None, **options)


@case("PRELU", *EVERY)
def prelu(c):
    c.add(image(c, 4), c.weights([1, 1, 4], per_channel=False), q=c.grid())


@case("LOCAL_RESPONSE_NORMALIZATION")
def local_response(c):
    c.kernels = "builtin"  # the reference kernel leaves the last channel out of the window
    c.add(image(c), radius=c.number(0, 3), bias=1.5, alpha=0.3, beta=0.75)


@case("REAL IMAG COMPLEX_ABS")
def complex_part(c):
    c.add(c.given(c.floats(6).view(np.complex64)), dtype="float32")


@case("RFFT2D")
def fourier(c):
    c.add(c.input([2, 3, 10]), [c.pick(2, 4), c.pick(8, 16)], dtype="complex64")


@case("SUM MEAN REDUCE_MAX REDUCE_MIN", *EVERY, "int32")
@case("REDUCE_PROD", "float32", "int8", "int16")
@case("REDUCE_ANY REDUCE_ALL", "bool")
def reduce(c):
    rank = c.number(1, 4)
    x = c.input(c.shape(rank, most=2 if c.op == "REDUCE_PROD" else 7))
    axes = [c.number(-rank, rank - 1) for _ in range(c.number(1, 2))]
    c.add(x, axes, keep_dims=c.pick(True, False), q=None if "_M" in c.op else c.grid(8))


@case("CUMSUM", "float32", "int32")
def cumsum(c):
    c.add(c.input(c.shape(3)), c.number(-3, 2), exclusive=c.pick(True, False), reverse=c.pick(True, False))


@case("SEGMENT_SUM", "float32", "int32")
def sorted_segments(c):
    c.add(c.input([5, 2]), [0, 0, 1, 2, 2])


@case("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", "float32", "int32")
def segments(c):
    c.add(c.input([4, 2]), [c.number(-1, 2) for _ in range(4)], 3)


@case("ARG_MAX ARG_MIN", "float32", "int8", "int32")
def arg_extreme(c):
    dtype = c.pick("int32", "int64")
    c.add(c.input(c.shape(3, most=20)), c.number(-3, 2), dtype=dtype, output_type=dtype.upper())


@case("QUANTIZE", *QUANTISED)
def quantise(c):
    q = c.grid()
    halves = (np.arange(-20, 20, dtype=np.float32) + 0.5) * q[0]
    c.add(c.given(np.append(c.floats(300, spread=4), halves)), dtype=c.dtype, q=q)


@case("QUANTIZE", *QUANTISED)
def requantise(c):
    x = c.input([500])
    c.dtype = c.pick("int8", "int16") if c.dtype == "int16" else c.pick("int8", "uint8")
    c.add(x, dtype=c.dtype, q=c.grid())


@case("DEQUANTIZE", *QUANTISED, "float16")
def dequantise(c):
    c.add(c.input(), dtype="float32")


@case("CAST", "float32", "int32", "int64", "bool", "float16")
def cast(c):
    c.add(c.input(), dtype=c.pick("float32", "int32", "int64", "bool", "int16", "float16"))


@case("BITCAST", "int32")
def bitcast(c):
    c.add(c.input([3, 2]), dtype=c.pick("uint32", "int16", "int64"))


@case("FAKE_QUANT")
def fake_quant(c):
    c.add(c.input([50]), min=-c.rng.random(), max=2 * c.rng.random(), num_bits=c.pick(4, 8))


@case("SOFTMAX", "uint8", "int8")
def softmax_to_16_bits(c):
    c.add(c.input([9, c.number(1, 30)]), dtype="int16", q=(2.0**-16, -32768))


@case("CONV_2D FULLY_CONNECTED", "int16")
def narrow_sums_or_weights(c):
    c.form, bias_type = c.pick("int16", "int4"), c.pick("int32", "int64")
    x, w = image(c, 4), c.weights([4, 2, 2, 4] if c.op == "CONV_2D" else [4, 4])
    c.add(x, w, c.bias(x, w, 4, bias_type), q=c.grid(12), quantized_bias_type=bias_type.upper())


@case("FULLY_CONNECTED", "float32", "int8")
def sparse_weights(c):
    block = 16 if c.quantised else c.pick(1, 4)
    dense = c.builder.tensors[c.weights([8, 32], per_channel=False)]
    values = dense.data * (c.rng.random((8, 32 // block)) < 0.6).repeat(block, 1)
    layout = Sparsity((0, 1), (False, True)) if block == 1 else Sparsity((0, 1, 2), (False, True, False), ((1, block),))
    x, w = c.input([3, 32]), c.builder.constant(values, q=dense.quantisation, sparsity=layout)
    c.kernels = "builtin" if c.quantised else "reference"
    c.add(x, w, c.bias(x, w, 8), q=c.grid(30))


@case("FULLY_CONNECTED", "hybrid", "int8")
def weights_of_few_bits(c):
    dtype, low = c.pick((ml_dtypes.int4, -7), (ml_dtypes.int2, -2))
    values, scales = c.rng.integers(low, 2, [8, 32]).astype(dtype), c.rng.uniform(0.1, 0.2, c.pick(1, 8))
    x, w = c.input([3, 32]), c.builder.constant(values, q=(scales, 0, 0))
    c.add(x, w, c.bias(x, w, 8), q=c.grid(30), asymmetric_quantize_inputs=c.pick(True, False))


@case("BATCH_MATMUL", "int8")
def raw_sums(c):
    q = c.pick(c.grid(), (0.1, 0))
    c.add(c.input([2, 3, 5], q), c.input([2, 5, 4], q), dtype="int32")


@case("QUANTIZE", *QUANTISED)
@case("DEQUANTIZE", "uint8", "int8")
def by_channel(c):
    axis = c.number(0, 2)
    q = (*zip(*(c.grid() for _ in range(3)), strict=True), axis)
    if c.op == "QUANTIZE":
        return c.add(c.given(c.floats(3, 3, 3, spread=3)), dtype=c.dtype, q=q)
    return c.add(c.input([3, 3, 3], q), dtype="float32")


@case("QUANTIZE", "int8", "int16")
def through_32_bits(c):
    wide = (1e-4 * c.rng.uniform(1, 2), 0)
    if c.dtype == "int16" and c.pick(True, False):
        return c.add(c.input([300]), dtype="int32", q=wide)
    return c.add(c.given(c.rng.integers(-40000, 40000, 300, np.int32), wide), dtype=c.dtype, q=c.grid())


@case("ADD MUL", "int16")
def default_options(c):
    c.add(*c.pair(), q=c.grid(16))
