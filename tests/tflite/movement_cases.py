"""Cases for the ops that move, pick and make values."""

import numpy as np

from tests.tflite.cases import EVERY, case

SOME = ("float32", "int8", "int32")


@case("SHAPE RANK")
def about(c):
    c.add(c.input(), dtype="int32", **({"out_type": "INT32"} if c.op == "SHAPE" else {}))


@case("BROADCAST_ARGS", "int32")
def broadcast_args(c):
    c.add(c.given(np.int32([3, 1, c.number(1, 4)])), [5, 1])


@case("RESHAPE", *SOME)
def reshape(c):
    x, shape = c.input([2, 3, 4]), c.pick([-1], [4, -1], [6, 2, 2])
    c.add(x, shape) if c.pick(True, False) else c.add(x, new_shape=shape)


@case("SQUEEZE", *SOME)
def squeeze(c):
    c.add(c.input([1, 3, 1, 2]), squeeze_dims=c.pick((), (0,), (-2,), (0, 2)))


@case("EXPAND_DIMS REVERSE_V2", *SOME)
def along_axis(c):
    c.add(c.input([2, 3, 4]), [c.number(-3, 2)])


@case("TRANSPOSE", *SOME)
def transpose(c):
    c.add(c.input(c.shape(4)), c.rng.permutation(4).tolist())


@case("CONCATENATION", *EVERY, "int32")
@case("PACK", *SOME)
def join(c):
    x = c.input(c.shape(3, most=8))
    other = c.input(c.inputs[x].shape) if c.dtype == "uint8" else c.like(x)
    c.add(x, other, axis=c.number(-3, 2), **({"values_count": 2} if c.op == "PACK" else {}))


@case("UNPACK", *SOME)
def unpack(c):
    c.add(c.input([3, 3, 3]), outputs=3, num=3, axis=c.number(-3, 2))


@case("SPLIT", *SOME)
def split(c):
    c.add(c.number(-2, 1), c.input([4, 6]), outputs=2, num_splits=2)


@case("SPLIT_V", *SOME)
def split_by_sizes(c):
    c.add(c.input([6, 6]), c.pick([1, 2, 3], [2, -1, 1]), c.number(-2, 1), outputs=3, num_splits=3)


@case("PAD PADV2", *EVERY)
@case("MIRROR_PAD", *SOME)
def pad(c):
    x = c.input(c.shape(least=3))
    pads = [c.shape(2, 0, 2) for _ in c.inputs[x].shape]
    options = {"mode": c.pick("REFLECT", "SYMMETRIC")} if c.op == "MIRROR_PAD" else {}
    c.add(x, pads, *([c.like(x, [1])] if c.op == "PADV2" else []), **options)


@case("DEPTH_TO_SPACE SPACE_TO_DEPTH", *SOME)
def depth_and_space(c):
    c.add(c.input([2, 6, 12, 36]), block_size=c.number(2, 3))


@case("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", *SOME)
def batch_and_space(c):
    count = c.number(1, 2)
    c.add(c.input([12, *[5, 7][:count], 2]), [2, 3][:count], [c.pick([1, 0], [1, 2]), [0, 2]][:count])


@case("TILE", *SOME)
def tile(c):
    c.add(c.input(c.shape(3)), c.shape(3, most=3))


@case("BROADCAST_TO", *SOME)
def broadcast_to(c):
    c.add(c.input([3, 1]), [c.number(1, 3), 3, c.number(1, 3)])


@case("FILL", "float32", "int32", "bool")
def fill(c):
    c.add(c.shape(), c.input([]))


@case("ZEROS_LIKE MATRIX_DIAG", "float32", "int32")
def from_one(c):
    c.add(c.input())


@case("MATRIX_SET_DIAG", "float32", "int32")
def set_diagonal(c):
    c.add(c.input([2, 3, c.number(3, 4)]), c.input([2, 3]))


@case("RANGE", "float32", "int32")
def count(c):
    sign = c.pick(1, -1)
    c.add(*(c.given(np.asarray(sign * value).astype(c.dtype)) for value in (-3.3, c.number(0, 30), c.pick(1.1, 3))))


@case("SLICE", *SOME)
def slice_(c):
    c.add(c.input([5, 5, 5]), c.shape(3, 0, 2), [c.pick(-1, 1, 3) for _ in range(3)])


@case("STRIDED_SLICE", *SOME)
def strided_slice(c):
    masks = {name: c.number(0, 7) for name in ("begin_mask", "end_mask")}
    masks |= c.pick({}, {"shrink_axis_mask": 1, "begin_mask": 6}, {"new_axis_mask": 2}, {"ellipsis_mask": 2})
    strides = [1, c.pick(1, 2, -1), c.pick(1, 3, -2)]
    c.add(c.input([5, 5, 5, 4]), [c.number(-5, 4), *c.shape(2, -6, 6)], c.shape(3, -6, 6), strides, **masks)


@case("DYNAMIC_UPDATE_SLICE", *SOME)
def update_slice(c):
    x = c.input([5, 6])
    c.add(x, c.like(x, c.shape(2)), c.shape(2, -1, 6))


@case("GATHER", *SOME)
def gather(c):
    indices = c.rng.integers(0, 3, [3, *c.shape(c.number(1, 2))], c.pick("int32", "int64"))
    c.add(c.input([3, 4, 5]), indices, axis=c.pick(1, 2, -1), batch_dims=c.number(0, 1))


@case("GATHER_ND", *SOME)
def gather_nd(c):
    c.add(c.input([3, 4, 5]), c.rng.integers(0, 3, [2, 2, c.number(1, 3)], np.int32))


@case("EMBEDDING_LOOKUP", "float32", "hybrid", "int4")
def embedding(c):
    c.add(c.given(c.rng.integers(0, 6, 4, np.int32)), c.weights([6, 4]), dtype="float32")


@case("SCATTER_ND", "float32", "int32")
def scatter(c):
    c.add(c.rng.integers(0, 3, [5, 1], np.int32), c.input([5, 2]), [3, 2], dtype=c.dtype)


@case("SPARSE_TO_DENSE", "float32", "int32")
def sparse_to_dense(c):
    c.add([[0, 1], [2, 0]], [3, 2], c.input(c.pick([], [2])), c.input([]), dtype=c.dtype)


@case("ONE_HOT", "float32", "int32")
def one_hot(c):
    c.add(c.rng.integers(-1, 5, [2, 3], np.int32), 4, c.input([]), c.input([]), axis=c.number(-1, 2), dtype=c.dtype)


@case("REVERSE_SEQUENCE", "float32", "int32")
def reverse_sequence(c):
    sequence, batch = c.rng.permutation(3)[:2].tolist()
    c.add(c.input([4, 4, 4]), c.shape(4, 1, 4), seq_dim=sequence, batch_dim=batch)


@case("WHERE", "bool", "int32")
def where(c):
    c.add(c.input(), dtype="int64")


@case("UNIQUE TOPK_V2", "int32", "int8")
def values_and_indices(c):
    x = c.input([60])
    outputs = [c.builder.tensor(dtype=c.dtype, q=c.grid_of(x)), c.builder.tensor(dtype="int32")]
    c.add(x, *([c.number(1, 30)] if c.op == "TOPK_V2" else []), outputs=outputs)


@case("BUCKETIZE", "float32", "int32")
def bucketise(c):
    c.add(c.input([99]), boundaries=(-20.0, 0.0, 0.5, 7.0), dtype="int32")


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def suppress(c):
    soft = c.op.endswith("5")
    outputs = [c.builder.tensor(dtype=dtype) for dtype in ["int32", *["float32"] * soft, "int32"]]
    c.add(c.input([40, 4]), c.input([40]), c.number(1, 30), 0.2, 0.1, *[0.0] * soft, outputs=outputs)


@case("TFLite_Detection_PostProcess")
def detect(c):
    regular = c.pick(True, False)
    inputs = c.input([1, 90, 4]), c.input([1, 90, c.number(3, 4)]), np.abs(c.floats(90, 4))
    c.add(
        *inputs, outputs=4, custom=True, y_scale=10.0, x_scale=9.0, h_scale=5.0, w_scale=4.0, nms_iou_threshold=0.4,
        nms_score_threshold=0.1, max_detections=5, num_classes=3, use_regular_nms=regular, detections_per_class=3,
        max_classes_per_detection=1 if regular else c.number(1, 2),
    )  # fmt: skip
