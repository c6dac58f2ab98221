"""Random one-op models. A case is a function of a `Case`, listed with the number formats that LiteRT runs it in."""

import ml_dtypes
import numpy as np

from tests.builders.tflite import Builder
from tests.tflite.oracle import random_values

CASES = []
QUANTISED = ("uint8", "int8", "int16")
EVERY = ("float32", *QUANTISED)


def case(ops, *dtypes):
    def add(function):
        CASES.extend((op, dtype, function) for op in ops.split() for dtype in dtypes or ["float32"])
        return function

    return add


class Case:
    def __init__(self, op, dtype, seed):
        self.op, self.rng, self.builder, self.inputs = op, np.random.default_rng(seed), Builder(), {}
        self.form, self.dtype = dtype, {"hybrid": "float32", "int4": "int8"}.get(dtype, dtype)
        self.quantised, self.tolerance, self.kernels = self.dtype in QUANTISED, 2e-5, "reference"

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank=None, least=1, most=5):
        return [self.number(least, most) for _ in range(rank or self.number(1, 4))]

    def activation(self):
        return {"fused_activation_function": self.pick("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def grid(self, reach=4.0, zero=None):
        """A random quantisation that spans about `reach` each way. Scales in round ratios make ties."""
        if not self.quantised:
            return None
        info = np.iinfo(self.dtype)
        scale = 2 * reach * self.rng.uniform(0.5, 2) / (info.max - info.min)
        unit = 2.0 ** round(np.log2(scale))
        scale = self.pick(scale, unit, unit * self.pick(0.6, 0.9, 1.2, 1.8))
        if zero is None:
            zero = 0 if self.dtype == "int16" else self.number(info.min, info.max)
        return float(np.float32(scale)), zero

    def given(self, values, q=None):
        key = self.builder.input(f"x{len(self.inputs)}", values.shape, values.dtype, q)
        self.inputs[key] = values
        return key

    def input(self, shape=None, q=None, dtype=None):
        dtype, shape = dtype or self.dtype, self.shape() if shape is None else shape
        values = random_values(self.rng, shape, dtype)
        if dtype in ("int32", "int64"):
            values = np.asarray(self.rng.integers(-50, 50, shape, dtype))
        return self.given(values, (q or self.grid()) if dtype == self.dtype else None)

    def like(self, key, shape=None):
        """Another input with the same quantisation."""
        return self.input(self.inputs[key].shape if shape is None else shape, self.grid_of(key))

    def grid_of(self, key):
        q = self.builder.tensors[key].quantisation
        return q and (float(q.scale[0]), int(q.zero_point[0]))

    def pair(self):
        """Two inputs that broadcast."""
        shape = self.shape(most=8)
        other = self.pick(shape, shape, shape[-1:], [self.pick(1, size) for size in shape])
        return [self.input(s) for s in self.pick((shape, other), (other, shape))]

    def floats(self, *shape, spread=1.0):
        return (spread * self.rng.standard_normal(shape)).astype(np.float32)

    def weights(self, shape, axis=0, per_channel=None, reach=1.0):
        if self.form == "float32":
            return self.builder.constant(self.floats(*shape, spread=reach / 2))
        most = 7 if self.form == "int4" else 127
        per_channel = self.pick(True, False) if per_channel is None else per_channel
        scales = reach * self.rng.uniform(0.3, 1, shape[axis] if per_channel and self.form != "uint8" else 1) / most
        scales = self.pick(scales, scales, 2.0 ** np.round(np.log2(scales)))
        if self.form == "uint8":
            return self.builder.constant(random_values(self.rng, shape, "uint8"), q=(scales, self.number(100, 150)))
        values = self.rng.integers(-most, most + 1, shape).astype(ml_dtypes.int4 if most == 7 else np.int8)
        return self.builder.constant(values, q=(scales, 0, axis))

    def bias(self, x, weights, size, dtype=None):
        if not self.quantised:
            return self.floats(size)
        scales = self.grid_of(x)[0] * self.builder.tensors[weights].quantisation.scale
        dtype = dtype or ("int64" if self.dtype == "int16" else "int32")
        return self.builder.constant((self.floats(size) / scales).astype(dtype), q=(scales, 0))

    def add(self, *inputs, **options):
        return self.builder.op(self.op, *inputs, **options)
