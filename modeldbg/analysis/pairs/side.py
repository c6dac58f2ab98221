"""One model of a pair, run on one input, and what the matching needs to know about its graph."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from modeldbg.analysis.tolerance import NARROW_FLOATS
from modeldbg.graph import Array, Node, Tensor, Value
from modeldbg.graph.quantisation import integer_range
from modeldbg.graph.structure import WEIGHTED, data_dependent, plain_name
from modeldbg.interpreter import Execution, NodeError, Plan
from modeldbg.interpreter.store import Store

LAYER = 4  # the depth that a node with weights adds; other arithmetic adds 1
_FOLLOWERS = ("elementwise", "activation", "norm", "quantise")
_FOLDABLE = ("elementwise", "movement", "quantise")
_CLAMPS = ("max", "min", "maximum", "minimum")
_LONGEST_SHAPE = 8
_LONGEST_FOLD = 4


class Side:
    """If the run failed, `failure` says where, and `values` has what was made until then."""

    def __init__(self, plan: Plan, inputs: Mapping[str, Value]) -> None:
        self.plan, self.graph = plan, plan.model.graph
        # What is worked out from shapes alone is as good as a weight: an optimiser folds it into one.
        data = data_dependent(self.graph)
        self.constant_nodes = {node for node in self.graph.nodes if node.writes and data.isdisjoint(node.writes)}
        self.values = Store()
        self.values.update(inputs)
        self.failure: NodeError | None = None
        run = Execution(plan, inputs, values=self.values)
        try:
            run.run()
            self.values.update({key: run.read(run.root, key) for key in self.graph.outputs})
        except NodeError as error:
            self.failure = error
        self.ran = [node for node in self.graph.order[: run.root.position] if node not in self.constant_nodes]
        self.stopped_at = run.root.node
        arrays = [(key, value) for key, value in self.values.items() if isinstance(value, np.ndarray)]
        self.shapes = {key: value.shape for key, value in arrays}
        self.dtypes = {key: value.dtype for key, value in arrays}

    def is_constant(self, key: str) -> bool:
        return self.graph.tensors[key].constant or self.graph.producer.get(key) in self.constant_nodes

    def constant(self, key: str) -> Value:
        return self.values[key] if key in self.values else self.graph.tensors[key].data

    @cached_property
    def carried(self) -> dict[str, str]:
        """For each tensor that only rearranges or requantises another, that other."""
        moves = (n for n in self.ran if n.family in ("movement", "quantise") and n.reads and n.writes)
        # A scatter keeps the size, but brings other values in.
        pure = (n for n in moves if not any(self.is_real(key) and self.shapes[key] for key in n.reads[1:]))
        pairs = ((node.writes[0], node.reads[0]) for node in pure if not self.is_constant(node.reads[0]))
        known = ((result, source) for result, source in pairs if result in self.shapes and source in self.shapes)
        return {a: b for a, b in known if math.prod(self.shapes[a]) == math.prod(self.shapes[b])}

    @cached_property
    def _roots(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for key, source in self.carried.items():
            found[key] = found.get(source, source)
        return found

    def root(self, key: str) -> str:
        """The tensor in which this one's values were computed."""
        return self._roots.get(key, key)

    def place(self, key: str) -> int:
        """When a tensor is made."""
        node = self.graph.producer.get(key)
        return -1 if node is None else self.graph.rank[node.index]

    def fan_out(self, key: str) -> int:
        """How many nodes read a tensor's values."""
        while (
            len(readers := self.graph.consumers[key]) == 1
            and readers[0].writes[:1]
            and readers[0].writes[0] in self.carried
        ):
            key = readers[0].writes[0]
        return len(readers)

    def weight(self, node: Node) -> int:
        """How much deeper a node's outputs lie than its inputs."""
        if node.family in WEIGHTED:
            return LAYER
        return int(bool(node.writes) and node.writes[0] not in self.carried)

    def computes(self, node: Node) -> bool:
        """Whether a node does more than rearrange or requantise values."""
        return bool(self.weight(node)) and any(map(self.is_data, node.writes))

    @cached_property
    def coarse(self) -> frozenset[str]:
        """The tensors that are held in fewer bits than float32 has."""
        types = ((tensor, self.dtypes.get(key, tensor.dtype)) for key, tensor in self.graph.tensors.items())
        return frozenset(
            tensor.key
            for tensor, dtype in types
            if tensor.quantisation or (dtype is not None and dtype.itemsize == 2 and dtype.name in NARROW_FLOATS)
        )

    @cached_property
    def noisy(self) -> bool:
        return bool(self.coarse) or any("Quantize" in node.op for node in self.ran)

    def grid(self, key: str) -> str | None:
        """The coarse tensor that last rounded this one's values, if they have only been carried since."""
        while key not in self.coarse:
            if key not in self.carried:
                return None
            key = self.carried[key]
        return key

    def rounded(self, real: Array, key: str) -> Array:
        """Real numbers, in any layout, after the rounding and clipping that the tensor `key` has had."""
        grid = self.grid(key)
        tensor = None if grid is None else self.graph.tensors[grid]
        if tensor is None or (tensor.quantisation and not tensor.quantisation.per_tensor):
            return real
        return tensor.real(store(real, tensor, self.dtypes[tensor.key])).astype(np.float32, copy=False)

    @cached_property
    def matchable(self) -> frozenset[str]:
        """The tensors worth pairing. A QDQ model has each value three times, and the stored one stands for all."""
        keys = [*self.graph.inputs, *(key for node in self.ran for key in node.writes)]
        found = (key for key in keys if self.is_data(key) and not (self.noisy and self._is_wide_copy(key)))
        return frozenset((*found, *filter(self.is_data, self.graph.outputs)))

    def is_data(self, key: str) -> bool:
        """Whether a tensor holds numbers other than a shape."""
        if (shape := self.shapes.get(key)) is None or 0 in shape or (kind := self.dtypes[key].kind) in "OSU":
            return False
        sizes = kind in "iub" and len(shape) <= 1 and sum(shape) <= _LONGEST_SHAPE
        return not sizes or key in self.coarse

    def is_real(self, key: str) -> bool:
        """Whether a tensor holds real numbers that were computed from the inputs."""
        computed = key in self.shapes and not self.is_constant(key)
        return computed and (self.dtypes[key].kind == "f" or key in self.coarse)

    def _is_wide_copy(self, key: str) -> bool:
        if key in self.coarse:
            return False
        readers = self.graph.consumers[key]
        narrowed = (
            n.family == "quantise" and n.writes[0] in self.carried and n.writes[0] in self.coarse for n in readers
        )
        return self.grid(key) is not None or (bool(readers) and all(narrowed))

    def follower(self, key: str) -> str | None:
        """The next tensor, if the only reader is an op that the other model may have fused into this one's maker."""
        readers = self.graph.consumers[key]
        if len(readers) != 1 or len(readers[0].writes) != 1 or key in self.graph.outputs:
            return None
        result = readers[0].writes[0]
        fusable = readers[0].family in _FOLLOWERS and result in self.shapes and self.shapes[result] == self.shapes[key]
        return result if fusable or result in self.carried else None

    def is_activated_later(self, key: str) -> bool:
        """Whether an activation follows, perhaps after ops that a converter may move it across."""
        while len(readers := self.graph.consumers[key]) == 1 and readers[0].writes:
            if readers[0].family not in ("movement", "quantise", "pool", "resize"):
                return readers[0].family == "activation" or plain_name(readers[0]) in _CLAMPS
            key = readers[0].writes[0]
        return False

    def layers_before(self, key: str) -> Iterator[Node]:
        """The layers that read what `key` only scales and shifts: a converter may have folded those ops into them."""
        for _ in range(_LONGEST_FOLD):
            node = self.graph.producer.get(key)
            if (
                node is None
                or node.family not in _FOLDABLE
                or len(reads := list(filter(self.is_real, node.reads))) != 1
            ):
                return
            key = reads[0]
            yield from (reader for reader in self.graph.consumers[key] if reader.family in WEIGHTED)

    def behind(self, key: str, known: Callable[[str], bool]) -> list[Node]:
        """The nodes that make `key` from `known` tensors. Variables are read as they were in the whole run."""
        producer = self.graph.producer

        def stop(read: str) -> bool:
            return known(read) or producer[read] in self.constant_nodes or producer[read].family == "state"

        return self.graph.ancestors([key], stop)

    def weights(self, node: Node) -> Array | None:
        """The largest constant of a node that has weights."""
        keys = filter(self.is_constant, node.reads if node.family in WEIGHTED else ())
        at_hand = (key for key in keys if key in self.shapes or self.graph.tensors[key].constant)
        return max(map(self.constant, at_hand), key=np.size, default=None)


def activation_bounds(tensor: Tensor, dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """A range that starts at 0, or also ends at 6, is how a quantised model spells ReLU and ReLU6."""
    if not tensor.quantisation or not tensor.quantisation.per_tensor or dtype.kind not in "iu":
        return -math.inf, math.inf
    low, high = tensor.real(np.array(integer_range(dtype), dtype)).tolist()
    return (0.0, 6.0 if abs(high - 6) < 1e-3 else math.inf) if low == 0 else (-math.inf, math.inf)


def store(real: Array, tensor: Tensor, dtype: np.dtype[np.generic]) -> Array:
    """Real numbers as `tensor` holds them, in `dtype`."""
    if tensor.quantisation and dtype.kind != "f":
        return tensor.quantisation.quantise(real, dtype)
    if dtype.kind in "iu" and real.dtype.kind == "f":
        limits = np.iinfo(dtype.name)
        real = np.clip(np.rint(np.nan_to_num(real)), limits.min, limits.max)
    with np.errstate(all="ignore"):
        return np.asarray(real).astype(dtype, copy=False)
