"""Hypotheses that a node computes in a narrower number format than its file declares."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from modeldbg.analysis.causes.theory import Case, Hypothesis
from modeldbg.graph import Array, Value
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


def _round_first(name: str, count: int, values: list[Value]) -> list[Value]:
    return [rounded_to(name, value) if place < count else value for place, value in enumerate(values)]


def floats(case: Case) -> Iterator[Hypothesis]:
    if not any(isinstance(value, np.ndarray) and value.dtype == np.float32 for value in case.outputs):
        return
    multiplies = case.node.family in ("conv", "matmul")
    for name, (bits, advice) in FORMATS.items():
        everything, factors, first = (partial(_round_first, name, count) for count in (len(case.inputs) + 9, 2, 1))
        # Runtimes differ in whether a bias or other constant, and the result, are rounded too.
        rounded = [(everything, everything), (factors if multiplies else first, everything), (None, everything)]
        ways = [*([] if name == "TF32" else rounded), (factors if multiplies else None, None)]
        for number, (before, after) in enumerate(ways):
            variant, grain = Variant(before=before, after=after), 2.0**-bits if after else 0.0
            description = f"computes in {name}, though the file says float32"
            yield Hypothesis(f"precision.{name}", description, variant, advice, grain=grain, form=number)
        if name != "TF32" and multiplies:
            variant = Variant(before=lambda inputs, name=name: [inputs[0], *_round_first(name, 9, inputs[1:])])  # type: ignore[misc]
            yield Hypothesis(f"precision.{name}", f"holds its weights in {name}", variant, advice, rare=True)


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
