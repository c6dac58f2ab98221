"""Pools and resizes."""

from typing import Any

import numpy as np

from modeldbg.errors import Unsupported
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.tflite.ops.common import (
    Activation,
    PaddingName,
    grid,
    integers,
    only_unquantised,
    pads,
    quantised,
    real_range,
    stored_range,
)
from modeldbg.graph import Array
from modeldbg.kernels.activation import clip
from modeldbg.kernels.pool import average_pool, max_pool, window_sums
from modeldbg.kernels.quantised.arithmetic import divide_sums
from modeldbg.kernels.quantised.resize import resize_levels
from modeldbg.kernels.resize import resize
from modeldbg.kernels.sampling import Coordinates

op = OpTable()


@op("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool_2d(
    site: Site,
    x: Array,
    *,
    padding: PaddingName = "SAME",
    stride_w: int = 1,
    stride_h: int = 1,
    filter_width: int = 1,
    filter_height: int = 1,
    fused_activation_function: Activation = "NONE",
) -> Array:
    """Stored values are pooled as they are: a pool's output shares its input's quantisation."""
    window: dict[str, Any] = {
        "window": (filter_height, filter_width),
        "strides": (stride_h, stride_w),
        "dilations": (1, 1),
        "padding": pads(padding),
        "channels_last": True,
    }
    if site.node.op == "MAX_POOL_2D":
        pooled = site.call(max_pool, x, **window)
    elif site.node.op == "L2_POOL_2D":
        only_unquantised(site)
        pooled = np.sqrt(site.call(average_pool, np.square(x), **window))
    elif x.dtype.kind in "iu":
        zero_point = grid(site.inputs[0]).zero if quantised(site) else 0
        pooled = site.call(divide_sums, *site.call(window_sums, x, **window), zero_point=zero_point).astype(x.dtype)
    else:
        pooled = site.call(average_pool, x, **window)
    if fused_activation_function == "NONE":
        return pooled
    activation = fused_activation_function
    low, high = stored_range(activation, grid(site.outputs[0])) if quantised(site) else real_range(activation)
    return site.call(clip, pooled, low=low, high=high)


@op("RESIZE_BILINEAR")
def resize_bilinear(
    site: Site, x: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    coordinates = _coordinates(align_corners, half_pixel_centers, "half_pixel")
    if x.dtype.kind not in "iu":
        return site.call(resize, x, axes=(1, 2), sizes=integers(size), method="linear", coordinates=coordinates)
    if x.dtype == np.uint8:
        return site.call(resize_levels, x, sizes=integers(size), coordinates=coordinates, rounding="float32")
    return site.call(resize_levels, x, sizes=integers(size), coordinates=coordinates, rounding="fixed_point")


@op("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(
    site: Site, x: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """TensorFlow defines this op by its float32 arithmetic, which decides the pixel where a coordinate is whole."""
    return site.call(
        resize,
        x,
        axes=(1, 2),
        sizes=integers(size),
        method="nearest",
        coordinates=_coordinates(align_corners, half_pixel_centers, "tf_half_pixel_for_nn"),
        nearest="round_prefer_ceil" if align_corners else "floor",
        coordinate_type="float32_step",
    )


def _coordinates(align_corners: bool, half_pixel_centers: bool, half_pixel: Coordinates) -> Coordinates:
    if align_corners and half_pixel_centers:
        raise Unsupported("TensorFlow does not allow align_corners and half_pixel_centers together")
    return "align_corners" if align_corners else half_pixel if half_pixel_centers else "asymmetric"
