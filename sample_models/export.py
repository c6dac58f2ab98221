"""Writing a trained `Network` as TFLite, in float or int8, and as ONNX, in float or QDQ."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx

from modeldbg.graph import Array, Quantisation
from sample_models.layers import INPUT, Add, Concat, Conv, Dense, Layer, Mean, Network, Softmax, Upscale
from tests.builders import onnx as onnx_builder
from tests.builders import tflite as tflite_builder


def save_tflite(network: Network, path: Path, size: int, calibration: Array | None = None) -> None:
    """With `calibration` pictures, in int8 throughout, with each tensor's range as those pictures show it."""
    b, values = tflite_builder.Builder(), network.run(np.zeros((1, size, size, 3), np.float32))
    ranges = {} if calibration is None else _ranges(network, calibration)
    dtype = "int8" if ranges else "float32"
    b.input(INPUT, values[INPUT].shape, dtype, ranges.get(INPUT))
    for layer in network.layers:
        output = {"name": layer.name, "shape": values[layer.name].shape, "dtype": dtype, "q": ranges.get(layer.name)}
        _tflite_node(b, layer, output)
    b.save(path)


def _ranges(network: Network, pictures: Array) -> dict[str, Quantisation]:
    found = {}
    for name, value in network.run(pictures).items():
        low, high = min(float(value.min()), 0), max(float(value.max()), 0)
        found[name] = Quantisation.of((high - low) / 255, round(-128 - 255 * low / (high - low)))
    for layer in network.layers:  # what TFLite's kernels demand
        if isinstance(layer, Upscale):
            found[layer.name] = found[layer.inputs[0]]
        elif isinstance(layer, Softmax):
            found[layer.name] = Quantisation.of(1 / 256, -128)
    return found


def _tflite_node(b: Any, layer: Layer, output: dict[str, Any]) -> None:
    x = layer.inputs[0]
    match layer:
        case Conv():
            stored, axis = (layer.weights[None], 3) if layer.depthwise else (layer.weights.transpose(3, 0, 1, 2), 0)
            b.op(
                "DEPTHWISE_CONV_2D" if layer.depthwise else "CONV_2D",
                x,
                *_tflite_weights(b, layer, stored, axis),
                padding="SAME",
                fused_activation_function="RELU6" if layer.relu6 else "NONE",
                **dict.fromkeys(["stride_h", "stride_w"], layer.stride),
                **dict.fromkeys(["dilation_h_factor", "dilation_w_factor"], layer.dilation),
                **output,
            )
        case Dense():
            b.op("FULLY_CONNECTED", x, *_tflite_weights(b, layer, layer.weights.T, None), **output)
        case Upscale():
            size = b.constant(output["shape"][1:3], f"{layer.name}/size")
            b.op("RESIZE_BILINEAR", x, size, half_pixel_centers=True, version=3, **output)
        case Mean():
            b.op("MEAN", x, b.constant([1, 2], f"{layer.name}/axes"), **output)
        case Concat():
            parts = layer.inputs
            if q := output["q"]:  # an int8 concatenation only copies, so its inputs move to its scale first
                parts = [b.op("QUANTIZE", k, name=f"{k}/rescaled", shape=b.tensors[k].shape, q=q) for k in parts]
            b.op("CONCATENATION", *parts, axis=1, **output)
        case _:
            b.op({Add: "ADD", Softmax: "SOFTMAX"}[type(layer)], *layer.inputs, **output)


def _tflite_weights(b: Any, layer: Conv | Dense, weights: Array, axis: int | None) -> list[str]:
    """Quantised if the layer's input is: symmetric, with a scale for each slice along `axis`."""
    constants: list[tuple[str, Array, Quantisation | None]] = [("weights", weights, None), ("bias", layer.bias, None)]
    if given := b.tensors[layer.inputs[0]].quantisation:
        scales = abs(weights).max(tuple(other for other in range(weights.ndim) if other != axis)) / 127
        q, wide = Quantisation.of(scales, 0, axis or 0), Quantisation.of(scales * given.scale)
        constants = [("weights", q.quantise(weights, np.int8), q), ("bias", wide.quantise(layer.bias, np.int32), wide)]
    return [b.constant(value, f"{layer.name}/{role}", q) for role, value, q in constants]


def save_onnx(network: Network, path: Path, size: int) -> None:
    """In NCHW, with activations as nodes of their own."""
    net, values = onnx_builder.Builder(opset=17, ir_version=8), network.run(np.zeros((1, size, size, 3), np.float32))
    net.input(INPUT, [1, 3, size, size])
    for layer in network.layers:
        _onnx_nodes(net, layer, values[layer.inputs[0]].shape[1])
    for node in net.nodes:  # a quantiser can only be told to skip nodes that have names
        node.name = node.output[0]
    onnx.save(net.model(), path)


def _onnx_nodes(net: Any, layer: Layer, size: int) -> None:
    x, name = layer.inputs[0], layer.name
    match layer:
        case Conv():
            weights = (layer.weights[:, :, None] if layer.depthwise else layer.weights).transpose(3, 2, 0, 1)
            y = net.op(
                "Conv",
                x,
                net.constant(weights, f"{name}/weights"),
                net.constant(layer.bias, f"{name}/bias"),
                outputs=f"{name}/linear" if layer.relu6 else name,
                strides=[layer.stride] * 2,
                dilations=[layer.dilation] * 2,
                pads=np.repeat(layer.pads(size), 2).tolist(),
                group=len(weights) if layer.depthwise else 1,
            )
            if layer.relu6:
                net.op("Clip", y, np.float32(0), np.float32(6), outputs=name)
        case Dense():
            weights, bias = net.constant(layer.weights, f"{name}/weights"), net.constant(layer.bias, f"{name}/bias")
            net.op("Gemm", x, weights, bias, outputs=name)
        case Upscale():
            scales = np.array([1, 1, layer.factor, layer.factor], np.float32)
            net.op("Resize", x, None, scales, mode="linear", coordinate_transformation_mode="half_pixel", outputs=name)
        case Mean():
            net.op("Flatten", net.op("GlobalAveragePool", x, outputs=f"{name}/maps"), outputs=name)
        case Add():
            net.op("Add", *layer.inputs, outputs=name)
        case _:
            net.op(type(layer).__name__, *layer.inputs, axis=1, outputs=name)


def save_qdq(source: Path, path: Path, calibration: Array) -> None:
    """Calibrated and written by ONNX Runtime's own quantiser."""
    from onnxruntime.quantization import quantize_static

    feeds = ({INPUT: picture.transpose(2, 0, 1)[None]} for picture in calibration)
    quantize_static(source, path, SimpleNamespace(get_next=lambda: next(feeds, None)), per_channel=True)
