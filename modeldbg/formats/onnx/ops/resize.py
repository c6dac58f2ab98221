"""Resizing and resampling."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from modeldbg.errors import InputError
from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.ops.shape import Ints
from modeldbg.graph import Array
from modeldbg.kernels import detection, warp
from modeldbg.kernels import resize as kernels
from modeldbg.kernels.arithmetic import to_integers

op = OpTable()

Coordinates: TypeAlias = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"
]
# For each axis: its new size, and the scale that the file gives, if it gives one.
Targets: TypeAlias = dict[int, tuple[int, float | None]]


@op("Resize", since=11)
def resize(
    site: Site,
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: bool = False,
    axes: Ints | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
) -> Array:
    resized = [range(x.ndim)[axis] for axis in axes or range(x.ndim)]
    if sizes is not None and sizes.size:
        targets = _sized(x, resized, sizes.tolist(), keep_aspect_ratio_policy)
    elif scales is not None and scales.size:
        targets = _scaled(x, resized, scales.tolist())
    else:
        raise InputError("it has neither scales nor sizes")
    return _resize(
        site,
        x,
        targets,
        method=mode,
        coordinates=coordinate_transformation_mode,
        nearest=nearest_mode,
        cubic_coefficient=cubic_coeff_a,
        exclude_outside=bool(exclude_outside),
        antialias=bool(antialias),
    )


@op("Resize", "Upsample", since=7)
def upsample(
    site: Site,
    x: Array,
    given: Array | None = None,
    *,
    mode: Literal["nearest", "linear"] = "nearest",
    scales: Sequence[float] = (),
) -> Array:
    """The standard leaves the conventions of these open. They are ONNX Runtime's, which rounds up where it shrinks."""
    targets = _scaled(x, range(x.ndim), scales if given is None else given.tolist())
    shrunk = {axis: target for axis, target in targets.items() if mode == "nearest" and (target[1] or 1) < 1}
    others = {axis: target for axis, target in targets.items() if axis not in shrunk}
    params = {"method": mode, "coordinates": "asymmetric", "exclude_outside": False, "antialias": False}
    return _resize(site, _resize(site, x, shrunk, nearest="ceil", **params), others, nearest="floor", **params)


def _scaled(x: Array, axes: Ints, scales: Sequence[float]) -> Targets:
    # The product is a float32, as in the runtimes: 10 * 0.7 is 7, though that scale is stored as slightly less.
    return {
        axis: (int(np.float32(scale) * np.float32(x.shape[axis])), scale)
        for axis, scale in zip(axes, scales, strict=True)
    }


def _sized(x: Array, axes: Ints, sizes: Ints, policy: str) -> Targets:
    wanted = dict(zip(axes, sizes, strict=True))
    if policy == "stretch":
        return {axis: (size, None) for axis, size in wanted.items()}
    scale = (min if policy == "not_larger" else max)(size / x.shape[axis] for axis, size in wanted.items())
    return {axis: (int(scale * x.shape[axis] + 0.5), scale) for axis in axes}


def _resize(site: Site, x: Array, targets: Targets, **params: Any) -> Array:
    """An axis whose scale is 1, such as the batch, is left alone whatever the convention."""
    changed = {
        axis: (size, scale)
        for axis, (size, scale) in sorted(targets.items())
        if size != x.shape[axis] or scale not in (1, None)
    }
    if not changed:
        return x
    sizes, scales = zip(*changed.values(), strict=True)
    given = None if None in scales else scales
    y = site.call(kernels.resize, x, axes=tuple(changed), sizes=sizes, scales=given, coordinate_type="exact", **params)
    return y if y.dtype == x.dtype else site.call(to_integers, y, dtype=x.dtype, rounding="even")


@op("GridSample")
def grid_sample(
    site: Site,
    x: Array,
    grid: Array,
    *,
    align_corners: bool = False,
    mode: Literal["linear", "nearest", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: warp.Border = "zeros",
) -> Array:
    method: Any = mode.removeprefix("bi")  # as opset 16 spells them
    wide = x.astype(np.result_type(x, np.float32), copy=False)
    y = site.call(warp.grid_sample, wide, grid, method=method, border=padding_mode, align_corners=bool(align_corners))
    return y.astype(x.dtype, copy=False)


@op("RoiAlign")
def roi_align(
    site: Site,
    x: Array,
    boxes: Array,
    images: Array,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    # Before opset 16 there was no such attribute, and no shift.
    shifted = coordinate_transformation_mode == "half_pixel" and site.node.version >= 16
    return site.call(
        detection.roi_align,
        x,
        boxes * spatial_scale,
        images,
        size=(output_height, output_width),
        samples=sampling_ratio,
        half_pixel=shifted,
        at_least_one_pixel=not shifted,
        pooling="average" if mode == "avg" else "max_of_corners",
    )
