"""Cases for the ops with state. The test runs every model twice, so the state is checked too."""

from tests.tflite.cases import case

BATCH, TIME, FEATURES, CELLS = 2, 4, 6, 8


def state(c, size, dtype="float32", q=None):
    return c.builder.tensor(None, [BATCH, size], dtype, q, variable=True)


def sequence(c, **options):
    """The input, and the options that suit the op."""
    options["asymmetric_quantize_inputs"] = c.pick(True, False)
    if c.form == "hybrid":
        c.tolerance = 1e-2  # a last-bit difference can tip a level, which later steps then carry
    if "SEQUENCE" not in c.op:
        return c.input([BATCH, FEATURES]), options
    options["time_major"] = c.pick(True, False)
    if c.op.startswith("BI"):
        options["merge_outputs"] = options["time_major"] and c.pick(True, False)  # else LiteRT overruns its state
        options["outputs"] = 1 if options["merge_outputs"] else 2
    return c.input([*([TIME, BATCH] if options["time_major"] else [BATCH, TIME]), FEATURES]), options


def matrix(c, *shape):
    return c.weights(shape, per_channel=False)


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN", "float32", "hybrid")
@case("BIDIRECTIONAL_SEQUENCE_RNN")  # LiteRT's hybrid kernel can crash
def rnn(c):
    def direction():
        return [matrix(c, CELLS, FEATURES), matrix(c, CELLS, CELLS), c.floats(CELLS), state(c, CELLS)]

    x, options = sequence(c, fused_activation_function=c.pick("TANH", "RELU6"))
    c.add(x, *direction(), *([*direction(), None, None, None] if c.op.startswith("BI") else []), **options)


@case("SVDF", "float32", "hybrid", "int8")
def svdf(c):
    rank, memory = c.number(1, 2), c.number(2, 4)
    x, options = sequence(c, rank=rank, fused_activation_function="RELU")
    if not c.quantised:
        rest = matrix(c, CELLS, memory), c.floats(CELLS // rank), state(c, CELLS * memory)
    else:
        rest = integers(c, [CELLS, memory], "int16", 2.0**-15), integers(c, [CELLS // rank], "int32", 1e-8)
        rest = *rest, state(c, CELLS * memory, "int16", (3e-4, 0))
    c.add(x, matrix(c, CELLS, FEATURES), *rest, q=c.grid(10), **options)


def integers(c, shape, dtype, scale, most=30000):
    return c.builder.constant(c.rng.integers(-most, most, shape, dtype), q=(scale, 0))


def lstm_weights(c, outputs, coupled, peepholes):
    def gates(make, count=4):
        return [None if coupled else make(), *(make() for _ in range(count - 1))]

    def bias(size=CELLS):
        return integers(c, [size], "int32", 1e-4, 3000) if c.quantised else c.floats(size)

    def peephole():
        return integers(c, [CELLS], "int16", 2.0**-15) if c.quantised else matrix(c, CELLS)

    return [
        *gates(lambda: matrix(c, CELLS, FEATURES)),
        *gates(lambda: matrix(c, CELLS, outputs)),
        *(gates(peephole, 3) if peepholes else [None] * 3),
        *gates(bias),
        *([matrix(c, outputs, CELLS), bias(outputs)] if outputs != CELLS else [None, None]),
    ]


@case("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", "hybrid", "int8")
def lstm(c):
    outputs, coupled, normed = c.pick(CELLS, 4), c.pick(True, False), c.pick(True, False)
    x, options = sequence(c, fused_activation_function="TANH", cell_clip=c.pick(0.0, 0.8), proj_clip=c.pick(0.0, 0.5))
    # LiteRT's integer peepholes overrun when there is a projection.
    weights = lstm_weights(c, outputs, coupled, c.pick(True, False) and (outputs == CELLS or not c.quantised))
    scales = [integers(c, [CELLS], "int16", 2.0**-15) if c.quantised else c.floats(CELLS) for _ in range(4)]
    norms = [None if coupled else scales[0], *scales[1:]] if normed else [None] * 4
    if not c.quantised:
        return c.add(x, *weights, state(c, outputs), state(c, CELLS), *norms, **options)
    q = c.grid(1.0, c.number(-9, 9))
    inner = [c.builder.tensor(None, [0], "int16", (c.rng.uniform(3e-4, 9e-4), 0)) for _ in range(4)]
    inner.append(c.builder.tensor(None, [0], "int8", q if outputs == CELLS else c.grid(1.0, c.number(-9, 9))))
    states = state(c, outputs, "int8", q), state(c, CELLS, "int16", (2.0 ** -c.number(10, 13), 0))
    return c.add(x, *weights, *states, *norms, q=q, intermediates=tuple(inner), **options)


@case("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(c):
    x, options = sequence(c, fused_activation_function="TANH", cell_clip=c.pick(0.0, 0.8))
    weights = [part for _ in range(2) for part in lstm_weights(c, CELLS, c.pick(True, False), c.pick(True, False))]
    c.add(x, *weights, *(state(c, CELLS) for _ in range(4)), *[None] * 9, **options)
