"""Hypotheses that a node computes in a narrower number format than its file declares."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis, with_input
from modeldbg.graph import Array, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.interpreter import Variant

# Each format's bits after the binary point, and how a runtime is usually told not to use it.
FORMATS = {
    "bfloat16": (7, "Ask the runtime for float32 (OpenVINO: INFERENCE_PRECISION_HINT f32)."),
    "float16": (10, "Turn off reduced precision in the runtime or delegate, or keep these nodes in float32."),
    "TF32": (10, "Turn TF32 off in the runtime."),
}


def rounded_to(name: str, x: Value) -> Value:
    """A float32 array rounded to the format `name`, and held as float32. Anything else is left alone."""
    if not isinstance(x, np.ndarray) or x.dtype != np.float32:
        return x
    if name == "float16":
        return x.astype(np.float16).astype(np.float32)
    dropped = 23 - FORMATS[name][0]
    bits = x.view(np.uint32)
    bits = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped << dropped
    return np.where(np.isnan(x), x, np.asarray(bits).view(np.float32))


def _round_first(name: str, count: float, values: list[Value]) -> list[Value]:
    return [rounded_to(name, value) if place < count else value for place, value in enumerate(values)]


def doubles(case: Case) -> Iterator[Hypothesis]:
    if any(isinstance(value, np.ndarray) and value.dtype == np.float64 for value in case.outputs):
        variant = Variant(
            before=partial(_retyped, np.float64, np.float32), after=partial(_retyped, np.float32, np.float64)
        )
        description, advice = "computes in float32, though the file says float64", "Use a runtime that has float64."
        yield Hypothesis("precision.float32", description, variant, advice, grain=2.0**-21)


def _retyped(old: Any, new: Any, values: list[Value]) -> list[Value]:
    return [x.astype(new) if isinstance(x, np.ndarray | np.generic) and x.dtype == old else x for x in values]


def floats(case: Case) -> Iterator[Hypothesis]:
    if not any(isinstance(value, np.ndarray) and value.dtype == np.float32 for value in case.outputs):
        return
    yield from _narrower(case.node.family in ("conv", "matmul"))
    yield from _inside(case)


@cache
def _narrower(multiplies: bool) -> list[Hypothesis]:
    """Shared by all nodes."""
    found = []
    for name, (bits, advice) in FORMATS.items():
        everything, factors, first = (partial(_round_first, name, count) for count in (math.inf, 2, 1))
        # Runtimes differ in whether a bias or other constant, and the result, are rounded too.
        rounded = [(everything, everything), (factors if multiplies else first, everything), (None, everything)]
        ways = [*([] if name == "TF32" else rounded), (factors if multiplies else None, None)]
        for number, (before, after) in enumerate(ways):
            variant, grain = Variant(before=before, after=after), 2.0**-bits if after else 0.0
            description = f"computes in {name}, though the file says float32"
            found.append(Hypothesis(f"precision.{name}", description, variant, advice, grain=grain, form=number))
        if name != "TF32" and multiplies:
            variant = Variant(before=lambda inputs, name=name: [inputs[0], *_round_first(name, 9, inputs[1:])])  # type: ignore[misc]
            found.append(Hypothesis(f"precision.{name}", f"holds its weights in {name}", variant, advice, rare=True))
    return found


def _inside(case: Case) -> Iterator[Hypothesis]:
    """An op can overflow on the way although all its tensors fit."""
    from modeldbg.analysis.precision.grids import Half
    from modeldbg.analysis.precision.internals import Internals, has_stages

    if has_stages(case.node):
        rounded = partial(_round_first, "float16", math.inf)
        variant = Variant(op=Internals(case.plan, Half("float16")), before=rounded, after=rounded)
        description = "computes in float16 inside the op too, though the file says float32"
        yield Hypothesis("precision.float16", description, variant, FORMATS["float16"][1], grain=2.0**-10)


def conversions(case: Case) -> Iterator[Hypothesis]:
    """The other ways in which a number can be made to fit an integer type."""
    x, y = (values[0] if values else None for values in (case.inputs, case.outputs))
    if not isinstance(x, np.ndarray) or not isinstance(y, np.ndarray) or y.dtype.kind not in "iu":
        return
    if case.node.family not in ("quantise", "elementwise") or case.graph.tensors[case.node.writes[0]].quantisation:
        return
    for how, rule in (("to nearest", np.rint), ("down", np.floor)) if x.dtype.kind == "f" else ():
        yield Hypothesis("cast.rounding", f"rounds {how} instead of towards zero", with_input(0, rule), "Round first.")
    if y.itemsize < 4:
        low, high = integer_range(y.dtype)
        wide = Variant(
            before=partial(_retyped, y.dtype, np.int32),
            after=lambda outputs: [outputs[0].clip(low, high).astype(y.dtype)],
        )
        variant = wide if x.dtype == y.dtype else with_input(0, lambda v: v.astype(np.float64).clip(low, high))
        yield Hypothesis("integer.saturation", "saturates instead of wrapping around", variant, "Use a wider type.")


def integers(case: Case) -> Iterator[Hypothesis]:
    if not any(_is_wide_integer(value) for value in case.inputs) or case.node.family in ("conv", "quantise"):
        return
    for name, advice in (("float32", "below 2^24"), ("int32", "below 2^31")):
        through = partial(_through, name)
        description = f"computes with integers in {name}, which cannot hold them exactly"
        advice = f"Keep these integers {advice}, or use a runtime that computes them exactly."
        yield Hypothesis(f"precision.{name}", description, Variant(before=through, after=through), advice)


def _is_wide_integer(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.itemsize >= 4


def _through(name: str, values: list[Value]) -> list[Array]:
    return [x.astype(name).astype(x.dtype) if _is_wide_integer(x) else x for x in values]
