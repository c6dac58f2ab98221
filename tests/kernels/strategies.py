"""Generated window geometry, and the plainest possible reading of it."""

import itertools
import math

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def geometry(draw):
    """Spatial sizes, a window that fits them, and the keywords that place it."""
    rank = draw(st.integers(1, 3))

    def numbers(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    window, strides, dilations = numbers(1, 3), numbers(1, 3), numbers(1, 2)
    sizes = [(k - 1) * d + extra for k, d, extra in zip(window, dilations, numbers(1, 4), strict=True)]
    explicit = list(zip(numbers(0, 2), numbers(0, 2), strict=True))
    padding = draw(st.sampled_from([explicit, explicit, "same_upper", "same_lower"]))
    layout = draw(st.booleans())
    return sizes, window, {"strides": strides, "dilations": dilations, "padding": padding, "channels_last": layout}


def explicit_pads(sizes, window, place):
    if not isinstance(place["padding"], str):
        return place["padding"]
    totals = [
        max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0)
        for n, k, s, d in zip(sizes, window, place["strides"], place["dilations"], strict=True)
    ]
    return [(t // 2, t - t // 2)[:: 1 if place["padding"] == "same_upper" else -1] for t in totals]


def output_sizes(sizes, window, place, ceil_mode=False):
    found = []
    pads = explicit_pads(sizes, window, place)
    for n, k, s, d, (before, after) in zip(sizes, window, place["strides"], place["dilations"], pads, strict=True):
        steps = (n + before + after - (k - 1) * d - 1) / s
        overhangs = ceil_mode and math.ceil(steps) * s < n + before
        found.append(1 + (math.ceil(steps) if overhangs else math.floor(steps)))
    return found


def window_cells(stop, window, place, pads):
    """Each tap of the window at `stop`, with the cell that it lies on."""
    for tap in itertools.product(*map(range, window)):
        parts = zip(stop, tap, place["strides"], place["dilations"], pads, strict=True)
        yield tap, tuple(o * s + t * d - before for o, t, s, d, (before, _) in parts)


def inside(cell, sizes):
    return all(0 <= c < n for c, n in zip(cell, sizes, strict=True))


def laid_out(channels_first, place):
    return np.ascontiguousarray(np.moveaxis(channels_first, 1, -1)) if place["channels_last"] else channels_first


def onnx_runtime(op, inputs, opset=19, **attributes):
    """One op's first output on ONNX Runtime. None leaves an input out."""
    import onnxruntime
    from onnx import helper

    feeds = {f"x{place}": value for place, value in enumerate(inputs) if value is not None}
    names = ["" if value is None else f"x{place}" for place, value in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None) for k, v in feeds.items()
    ]
    node = helper.make_node(op, names, ["y"], **attributes)
    graph = helper.make_graph([node], "one", declared, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]
