"""A transformer block, written once for both formats. Weights are seeded and untrained."""

from typing import Any

import numpy as np

from modeldbg.graph import Array

WIDTH, HEADS = 32, 4
_ONNX_NAMES = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "SOFTMAX": "Softmax", "GELU": "Gelu", "BATCH_MATMUL": "MatMul"}


class Net:
    """Adds nodes to `b`, a builder. The same seed and calls give the same weights in either format."""

    def __init__(self, b: Any, seed: int) -> None:
        self.b, self.rng = b, np.random.default_rng(seed)

    def random(self, scale: float, *shape: int) -> Array:
        return self.rng.normal(0, scale, shape).astype(np.float32)

    def op(self, op: str, name: str, *inputs: Any) -> str:
        """An op, by its TFLite name, that needs no options and whose output's shape follows from its inputs'."""
        raise NotImplementedError

    def lookup(self, name: str, table: Array, ids: str) -> str:
        raise NotImplementedError

    def linear(self, name: str, x: str, weights: Array, bias: Array) -> str:
        raise NotImplementedError

    def normalise(self, name: str, x: str, scale: Array, bias: Array) -> str:
        raise NotImplementedError

    def regroup(self, name: str, x: str, *last: int) -> str:
        """Reshape all but the batch and token axes."""
        raise NotImplementedError

    def transpose(self, name: str, x: str, *order: int) -> str:
        raise NotImplementedError

    def dense(self, name: str, x: str, inputs: int = WIDTH, outputs: int = WIDTH, gain: float = 1) -> str:
        return self.linear(name, x, self.random(gain * inputs**-0.5, inputs, outputs), self.random(gain / 5, outputs))

    def block(self, name: str, x: str, mask: Any = None, gain: float = 1) -> str:
        """Attention, then a feed-forward layer. `mask` is added to the scores; `gain` scales what both contribute."""
        attended = self.dense(f"{name}/attention/output", self._attention(f"{name}/attention", x, mask), gain=gain)
        x = self._add_and_normalise(f"{name}/attention", x, attended)
        hidden = self.op("GELU", f"{name}/ffn/gelu", self.dense(f"{name}/ffn/expand", x, outputs=2 * WIDTH))
        return self._add_and_normalise(name, x, self.dense(f"{name}/ffn/reduce", hidden, 2 * WIDTH, gain=gain))

    def _attention(self, name: str, x: str, mask: Any) -> str:
        def heads(role: str, *order: int) -> str:
            split = self.regroup(f"{name}/{role}/split", self.dense(f"{name}/{role}", x), HEADS, WIDTH // HEADS)
            return self.transpose(f"{name}/{role}/heads", split, *order)

        scores = self.op("BATCH_MATMUL", f"{name}/scores", heads("query", 0, 2, 1, 3), heads("key", 0, 2, 3, 1))
        scores = self.op("MUL", f"{name}/scaled", scores, np.float32((WIDTH // HEADS) ** -0.5))
        if mask is not None:
            scores = self.op("ADD", f"{name}/masked", scores, mask)
        weights = self.op("SOFTMAX", f"{name}/softmax", scores)
        context = self.op("BATCH_MATMUL", f"{name}/context", weights, heads("value", 0, 2, 1, 3))
        return self.regroup(f"{name}/merged", self.transpose(f"{name}/by_token", context, 0, 2, 1, 3), WIDTH)

    def _add_and_normalise(self, name: str, x: str, change: str) -> str:
        total = self.op("ADD", f"{name}/residual", x, change)
        return self.normalise(f"{name}/norm", total, 1 + self.random(0.05, WIDTH), self.random(0.05, WIDTH))


class TfliteNet(Net):
    def shape(self, x: Any) -> tuple[int, ...]:
        return self.b.tensors[x].shape if isinstance(x, str) else np.shape(x)

    def op(self, op: str, name: str, *inputs: Any) -> str:
        shapes = [self.shape(x) for x in inputs]
        shape = (*shapes[0][:-1], shapes[1][-1]) if op == "BATCH_MATMUL" else np.broadcast_shapes(*shapes)
        return self.b.op(op, *inputs, name=name, shape=shape)

    def lookup(self, name: str, table: Array, ids: str) -> str:
        stored = self.b.constant(table, f"{name}/table")
        return self.b.op("GATHER", stored, ids, name=name, shape=(*self.shape(ids), WIDTH))

    def linear(self, name: str, x: str, weights: Array, bias: Array) -> str:
        stored = self.b.constant(weights.T, f"{name}/weights"), self.b.constant(bias, f"{name}/bias")
        shape = (*self.shape(x)[:-1], len(bias))
        return self.b.op("FULLY_CONNECTED", x, *stored, keep_num_dims=True, version=5, name=name, shape=shape)

    def normalise(self, name: str, x: str, scale: Array, bias: Array) -> str:
        """Spelt out, as TFLite has no op for it."""
        mean = {"keep_dims": True, "shape": (*self.shape(x)[:-1], 1)}
        centred = self.op("SUB", f"{name}/centred", x, self.b.op("MEAN", x, [2], name=f"{name}/mean", **mean))
        variance = self.b.op(
            "MEAN", self.op("SQUARE", f"{name}/squares", centred), [2], name=f"{name}/variance", **mean
        )
        factor = self.op("RSQRT", f"{name}/factor", self.op("ADD", f"{name}/floored", variance, np.float32(1e-5)))
        unit = self.op("MUL", f"{name}/unit", centred, factor)
        return self.op("ADD", name, self.op("MUL", f"{name}/scaled", unit, scale), bias)

    def regroup(self, name: str, x: str, *last: int) -> str:
        shape = [*self.shape(x)[:2], *last]
        return self.b.op("RESHAPE", x, shape, name=name, shape=shape)

    def transpose(self, name: str, x: str, *order: int) -> str:
        return self.b.op("TRANSPOSE", x, list(order), name=name, shape=[self.shape(x)[axis] for axis in order])


class OnnxNet(Net):
    """Leaves out the bias of the layer named `lose_bias`: the planted fault."""

    def __init__(self, b: Any, seed: int, lose_bias: str = "") -> None:
        super().__init__(b, seed)
        self.lose_bias = lose_bias

    def op(self, op: str, name: str, *inputs: Any) -> str:
        return self.b.op(_ONNX_NAMES[op], *inputs, outputs=name)

    def lookup(self, name: str, table: Array, ids: str) -> str:
        return self.b.op("Gather", self.b.constant(table, f"{name}/table"), ids, outputs=name)

    def linear(self, name: str, x: str, weights: Array, bias: Array) -> str:
        stored = self.b.constant(weights, f"{name}/weights")
        if name == self.lose_bias:
            return self.b.op("MatMul", x, stored, outputs=name)
        product = self.b.op("MatMul", x, stored, outputs=f"{name}/product")
        return self.op("ADD", name, product, self.b.constant(bias, f"{name}/bias"))

    def normalise(self, name: str, x: str, scale: Array, bias: Array) -> str:
        return self.b.op("LayerNormalization", x, scale, bias, outputs=name)

    def regroup(self, name: str, x: str, *last: int) -> str:
        return self.b.op("Reshape", x, np.array([0, 0, *last]), outputs=name)

    def transpose(self, name: str, x: str, *order: int) -> str:
        return self.b.op("Transpose", x, perm=order, outputs=name)
