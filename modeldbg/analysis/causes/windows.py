"""Hypotheses about sliding windows and about what lies beyond a tensor's edge."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis, on_call, with_arg, with_params
from modeldbg.formats.binding import Call
from modeldbg.graph.quantisation import integer_range
from modeldbg.kernels.movement import pad
from modeldbg.kernels.window import Slide, slides

_PLACEMENTS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "puts the odd cell of padding at the other end": lambda before, after: (after, before),
    "puts all its padding at the end": lambda before, after: (0, before + after),
    "puts all its padding at the start": lambda before, after: (before + after, 0),
}


def convolution(case: Case) -> Iterator[Hypothesis]:
    for call in case.calls:
        name = call.name
        if name not in ("conv", "conv_transpose"):
            continue
        if max(call.get("dilations")) > 1:
            advice = "Express the dilation as space-to-batch, or use a runtime that implements it."
            yield Hypothesis("conv.dilation", "ignores its dilation", on_call(name, _undilated), advice)
            if name == "conv":
                description = "ignores its dilation, but pads as if it did not"
                yield Hypothesis("conv.dilation", description, on_call(name, _undilated_same_start), advice)
        weights = call.args[1]
        if max(weights.shape[2:]) > 1:
            flip = with_arg(name, 1, lambda w: np.flip(w, tuple(range(2, w.ndim))))
            yield Hypothesis("weights.flipped", "flips its kernel, as a true convolution does", flip)
        if weights.ndim == 4 and weights.shape[2] == weights.shape[3] > 1:
            swap = with_arg(name, 1, lambda w: w.swapaxes(2, 3))
            yield Hypothesis("weights.permuted", "exchanges its kernel's height and width", swap)
        if weights.shape[0] == weights.shape[1] > 1:
            swap = with_arg(name, 1, lambda w: w.swapaxes(0, 1))
            yield Hypothesis("weights.permuted", "exchanges its weights' input and output channels", swap)
        if 1 < (groups := call.get("groups")) < len(weights):
            mix = with_arg(name, 1, partial(_interleaved, groups))
            yield Hypothesis("conv.groups", "takes its groups' output channels in interleaved order", mix)
        for param in ("strides", "dilations"):
            if len(set(call.get(param))) > 1:
                variant = with_params(name, **{param: tuple(call.get(param))[::-1]})
                yield Hypothesis(f"conv.{param}", f"exchanges its {param} for height and width", variant)


def _interleaved(groups: int, weights: Any) -> Any:
    return weights.reshape(-1, groups, *weights.shape[1:]).swapaxes(0, 1).reshape(weights.shape)


def _travel(call: Call) -> Sequence[Slide]:
    window = call.params["window"] if "window" in call.params else call.args[1].shape[2:]
    get = call.get
    return slides(call.args[0].shape, window, get("strides"), get("dilations"), get("padding"), get("channels_last"))


def _undilated(call: Call) -> Any:
    ones, padding = (1,) * len(call.get("dilations")), call.get("padding")
    if call.name == "conv" and not isinstance(padding, str):
        # The window shrinks about its centre, so that the output keeps its size.
        spare = [(s.taps - 1) * (s.dilation - 1) for s in _travel(call)]
        padding = [(before - n // 2, after - (n - n // 2)) for (before, after), n in zip(padding, spare, strict=True)]
        return _with_padding(call.with_params(dilations=ones), padding)
    return call.with_params(dilations=ones).run()


def _undilated_same_start(call: Call) -> Any:
    travel = _travel(call)
    padding = [(s.before, s.after - (s.taps - 1) * (s.dilation - 1)) for s in travel]
    return _with_padding(call.with_params(dilations=(1,) * len(travel)), padding)


def _with_padding(call: Call, padding: Sequence[tuple[int, int]], **how: Any) -> Any:
    """Run a convolution on an input that is padded, or cropped, beforehand."""
    pads = [(0, 0), *padding, (0, 0)] if call.get("channels_last") else [(0, 0), (0, 0), *padding]
    padded = pad(call.args[0], pads=pads, **(how or {"value": call.get("zero_points")[0]}))
    return call.with_arg(0, padded).with_params(padding=[(0, 0)] * len(padding)).run()


def _filled(how: dict[str, Any], call: Call) -> Any:
    return _with_padding(call, [(s.before, s.after) for s in _travel(call)], **how)


def _placed(move: Callable[[int, int], tuple[int, int]], call: Call) -> Any:
    return call.with_params(padding=[move(s.before, s.after) for s in _travel(call)]).run()


def padding(case: Case) -> Iterator[Hypothesis]:
    for call in case.calls:
        name, x = call.name, call.args[0]
        if name == "pad" and call.get("mode") == "constant" and x.dtype.kind in "iuf":
            if call.get("value") != 0:
                quantised = x.dtype.kind != "f"
                description = "fills with the raw integer 0, not the zero point" if quantised else "fills with 0"
                advice = "Quantise this tensor with a zero point of 0, or fold the padding into the next op."
                yield Hypothesis("pad.value", description, with_params(name, value=0), advice if quantised else "")
            lowest = with_params(name, value=-np.inf if x.dtype.kind == "f" else integer_range(x.dtype)[0])
            description = "pads with -infinity, so that a max pool after it ignores the padding"
            yield Hypothesis("pad.value", description, lowest, "Turn off the fusion of Pad into pooling.")
        if name == "conv_transpose" and not isinstance(crops := call.get("padding"), str):
            for description, move in _PLACEMENTS.items():
                variant = with_params(name, padding=[move(*ends) for ends in crops])
                yield Hypothesis("conv_transpose.padding", description, variant, "Crop with a slice after the op.")
        if name in ("conv", "max_pool", "average_pool", "window_sums") and any(
            s.before + s.after for s in _travel(call)
        ):
            for description, move in _PLACEMENTS.items():
                advice = "Pad explicitly before the op."
                yield Hypothesis(f"{name}.padding", description, on_call(name, partial(_placed, move)), advice)
            if name == "conv" and np.any(call.get("zero_points")[0]):
                description = "pads with the raw integer 0, not the zero point"
                yield Hypothesis("conv.pad_value", description, on_call(name, partial(_filled, {"value": 0})))
            for mode in ("edge", "reflect") if name == "conv" else ():
                variant = on_call(name, partial(_filled, {"mode": mode}))
                yield Hypothesis("conv.pad_value", f"pads in {mode} mode, not with zeros", variant, rare=True)
