"""Hypotheses about scales, zero points and rounding in quantised nodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis, on_call, with_input, with_params
from modeldbg.formats.binding import Call, Site
from modeldbg.graph import Quantisation, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.interpreter import Variant


def scales(case: Case) -> Iterator[Hypothesis]:
    description = "uses the first channel's scale for every channel"
    advice = "Quantise these weights per tensor, or use a runtime with per-channel support for this op."
    if case.plan.model.format != "onnx":
        for place, found in enumerate(_quantisations(case)):
            if found and not found.per_tensor and place < 2:
                variant = _requantised(case, place, lambda q: replace(q, scale=np.full_like(q.scale, q.scale.flat[0])))
                yield Hypothesis("quantisation.per_channel", description, variant, advice)
    else:
        for call in case.calls:
            for param in ("multiplier", "scale"):
                if case.node.family != "norm" and np.size(call.params.get(param, 0)) > 1:
                    variant = on_call(call.name, partial(_first_for_all, param))
                    yield Hypothesis("quantisation.per_channel", description, variant, advice)
    yield from _bias_scale(case)


def _first_for_all(param: str, call: Call) -> Any:
    return call.with_params(**{param: np.full_like(call.get(param), np.ravel(call.get(param))[0])}).run()


def _quantisations(case: Case) -> list[Quantisation | None]:
    return [None if key is None else case.graph.tensors[key].quantisation for key in case.node.inputs]


def _requantised(
    case: Case, place: int, change: Callable[[Quantisation], Quantisation], output: bool = False
) -> Variant:
    """The node run as if the file gave one of its tensors other quantisation parameters."""
    step = case.plan.step(case.graph, case.node)
    tensors = list(step.outputs if output else step.inputs)
    tensor = tensors[place]
    assert tensor and tensor.quantisation
    tensors[place] = replace(tensor, quantisation=change(tensor.quantisation))

    def op(site: Site, *inputs: Value) -> Any:
        assert step.op
        changed = replace(site, outputs=tuple(tensors)) if output else replace(site, inputs=tuple(tensors))
        return step.op(changed, *inputs)

    return Variant(op=op)


def _bias_scale(case: Case) -> Iterator[Hypothesis]:
    """Fusing dequantise nodes into an integer op assumes the bias's scale instead of reading it."""
    graph = case.graph
    makers = [graph.producer.get(key or "") for key in case.node.inputs]
    sources = [graph.tensors[m.reads[0]].quantisation if m and m.family == "quantise" else None for m in makers]
    if case.node.family in ("conv", "matmul") and len(sources) == 3 and all(sources):
        x, weights, bias = (source.scale for source in sources if source)
        variant = with_input(2, lambda value: (value * (x * weights / bias)).astype(value.dtype))
        description = "ignores the stored bias scale, and takes it to be the input's scale times the weights'"
        yield Hypothesis("bias.scale", description, variant, "Store the bias with that scale.")


def zero_points(case: Case) -> Iterator[Hypothesis]:
    if case.plan.model.format == "onnx":
        return  # there they are inputs, and `slips.operands` drops each in turn
    outputs = [None if key is None else case.graph.tensors[key].quantisation for key in case.node.outputs]
    for side, found in (("input", _quantisations(case)), ("output", outputs)):
        for place, quantisation in enumerate(found):
            if quantisation and quantisation.zero_point.any():
                variant = _requantised(case, place, lambda q: replace(q, zero_point=q.zero_point * 0), side == "output")
                description = f"ignores the zero point of its {side} {place}"
                yield Hypothesis("quantisation.zero_point", description, variant)
    if case.node.family == "movement" and outputs[0]:
        for place, quantisation in enumerate(_quantisations(case)):
            if quantisation:
                variant = _requantised(case, place, lambda _: outputs[0])  # type: ignore[arg-type,return-value]
                yield Hypothesis("quantisation.rescale", f"copies its input {place} without rescaling it", variant)


def rounding(case: Case) -> Iterator[Hypothesis]:
    for name in {call.name for call in case.calls} & {"requantise", "quantise"}:
        for description, rule in (("rounds down", np.floor), ("truncates", np.trunc)):
            variant = on_call(name, partial(_rounded, rule, True))
            yield Hypothesis(
                "quantisation.rounding", f"{description} instead of rounding to nearest", variant, rare=True
            )
        variant = on_call(name, partial(_rounded, np.rint, False))
        yield Hypothesis("quantisation.saturation", "wraps around instead of saturating", variant, rare=True)
    for call in case.calls:
        if call.name == "matmul" and [x.dtype.name for x in call.args[:2]] == ["uint8", "int8"]:
            description = "adds pairs of products in 16 bits, which saturates, as x86 processors without VNNI do"
            advice = "Quantise with reduce_range, or with weights and activations of the same signedness."
            yield Hypothesis("quantisation.saturation", description, on_call("matmul", _saturated_pairs), advice)
        if call.name == "requantise" and call.get("zero_point"):
            yield Hypothesis(
                "quantisation.zero_point", "ignores its output's zero point", with_params(call.name, zero_point=0)
            )


def _saturated_pairs(call: Call) -> Any:
    a, b = (x.astype(np.int32) for x in call.args[:2])
    a, b, total = a.mT if call.get("transpose_a") else a, b.mT if call.get("transpose_b") else b, call.run()
    for start in range(0, a.shape[-1], 2):
        pair = a[..., start : start + 2] @ b[..., start : start + 2, :]
        total = total + (pair.clip(-(2**15), 2**15 - 1) - pair)
    return total


def _rounded(rule: np.ufunc, saturates: bool, call: Call) -> Any:
    x = call.args[0].astype(np.float64)
    if call.name == "requantise":
        along = (-1, *[1] * (x.ndim - 1 - call.get("axis") % x.ndim))
        bias = call.args[1].reshape(along) if len(call.args) > 1 and call.args[1] is not None else 0
        levels = (x + bias) * np.reshape(call.get("multiplier"), along)
    else:
        levels = x / call.get("scale")
    stored = rule(levels) + call.get("zero_point")
    limits = call.params.get("clamp") or integer_range(call.get("dtype"))
    return (np.clip(stored, *limits) if saturates else stored).astype(np.int64).astype(call.get("dtype"))
