"""How far rounding alone can move one node's output. It follows from the dtype and the op, so users set nothing."""

from dataclasses import dataclass

import numpy as np

from modeldbg.analysis.metrics import Metrics
from modeldbg.graph import Array, Graph, Node

# Relative error of a healthy kernel. Across LiteRT's kernel sets, float32 stays within 1e-5 of a tensor's peak.
RELATIVE = {"float64": 1e-10, "float32": 3e-5, "float16": 4e-3, "bfloat16": 3e-2, "complex64": 3e-5}
NARROW_FLOATS = ("float16", "bfloat16")
EXACT_FAMILIES = ("movement", "constant", "state")
_ONE_BY_ONE = ("elementwise", "quantise", "activation")
_MASK_SIZE = 5e3  # attention masks are -10,000 or lower


@dataclass(frozen=True)
class Allowance:
    """An element may be off by `absolute + relative * |expected|`, in stored units."""

    absolute: float = 0.0
    relative: float = 0.0

    def holds(self, expected: Array, observed: Array, metrics: Metrics) -> bool:
        if not metrics.measurable:
            return False
        if expected.itemsize == 8 and expected.dtype.kind in "iu" and not self.absolute + self.relative:
            return np.array_equal(expected, observed)  # metrics work in float64, which cannot tell these apart
        if stored_error(metrics) <= self.absolute:
            return True
        if metrics.steps is None and metrics.max_abs > 1.001 * (self.absolute + self.relative * metrics.peak):
            return False
        return bool(self.relative) and not self.breaches(expected, observed).any()

    def breaches(self, expected: Array, observed: Array) -> Array:
        """Which elements are too far apart."""
        if expected.dtype.kind in "OSU":
            return np.asarray(expected != observed)
        work = np.result_type(*(x.dtype if x.itemsize > 2 else np.float32 for x in (expected, observed)), np.float32)
        a, b = expected.astype(work, copy=False), observed.astype(work, copy=False)
        with np.errstate(all="ignore"):
            close = (np.abs(b - a) <= self.absolute + self.relative * np.abs(a)) & np.isfinite(a)
        return np.asarray(~(close | (a == b) | (np.isnan(a) & np.isnan(b))))

    def __add__(self, other: "Allowance") -> "Allowance":
        return Allowance(self.absolute + other.absolute, self.relative + other.relative)

    def times(self, factor: float) -> "Allowance":
        return Allowance(self.absolute * factor, self.relative * factor)


def printing(digits: int, decimals: int | None) -> Allowance:
    """How far a number can be from its printed form: half a unit of the last digit."""
    if decimals is not None:
        return Allowance(absolute=0.5 * 10.0**-decimals)
    # Nobody prints to one or two digits: numbers as short as 0.5 had nothing more to print.
    return Allowance(relative=5 * 10.0 ** -(digits if digits > 2 else 6))


def stored_error(metrics: Metrics) -> float:
    """The largest error in the tensor's own units: steps if it is quantised."""
    return metrics.max_abs if metrics.steps is None else metrics.steps


def is_rounded_to_steps(graph: Graph, node: Node, key: str, value: Array) -> bool:
    """Whether `node` makes these integers by rounding real numbers, which two correct kernels may do differently."""
    if value.dtype.name in RELATIVE or value.dtype.kind in "bOSU" or node.family == "selection":
        return False
    mine = graph.tensors[key].quantisation
    if mine is None:
        return "Quantize" in node.op or "QLinear" in node.op  # ONNX scales can be computed at run time
    if node.family not in EXACT_FAMILIES:
        return True
    theirs = (graph.tensors[read].quantisation for read in node.reads)
    return any(q and not np.array_equal(q.scale, mine.scale) for q in theirs)


def allowance(graph: Graph, key: str, expected: Array, metrics: Metrics, *, direct: bool = True) -> Allowance:
    """For the tensor `key`. `direct` says that a single node lies between it and known values."""
    node = graph.producer.get(key)
    family = "movement" if node is None else node.family if direct else "other"
    relative = RELATIVE.get(expected.dtype.name)
    if relative is None:
        rounded = node and (
            is_rounded_to_steps(graph, node, key, expected) or (not direct and graph.tensors[key].quantisation)
        )
        return Allowance(1.0 if rounded else 0.0)
    # Runtimes may flush values below the smallest normal number to zero.
    subnormal = 6.2e-5 if expected.dtype == np.float16 else 1.2e-38
    if family in EXACT_FAMILIES:
        return Allowance(subnormal)
    if family in _ONE_BY_ONE:
        # Fast sigmoids and their kin are accurate to a fixed number of places, however small the result.
        floor = 1.0 if family == "activation" else min(metrics.peak, 1.0)
        return Allowance(subnormal + relative / 16 * floor, relative)
    return Allowance(subnormal + relative * _scale(expected, metrics.peak), relative)


def _scale(expected: Array, peak: float) -> float:
    """The size of a tensor's ordinary values: a few huge mask values must not excuse errors in the rest."""
    if peak < _MASK_SIZE:
        return peak
    sizes = np.abs(expected).astype(np.float64)
    rest = float(sizes.max(initial=0.0, where=sizes < peak / 4))
    return rest if rest < peak / 50 else peak
