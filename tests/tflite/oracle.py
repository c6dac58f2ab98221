"""Real LiteRT as the judge of our interpreter."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from modeldbg.formats import tflite
from modeldbg.interpreter import Execution, Plan

KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}


class LiteRT:
    """A model loaded with `keys` as further outputs. Its state carries over from call to call."""

    def __init__(self, model, keys=(), kernels="reference"):
        self.model, self.keys = model, [*model.graph.outputs, *keys]
        content = b"".join(tflite.expose(model, keys))
        self.interpreter = Interpreter(model_content=content, experimental_op_resolver_type=KERNELS[kernels])

    def __call__(self, inputs):
        interpreter, tensors = self.interpreter, self.model.graph.tensors
        if entry := self.model.entry:
            signature = self.model.signature
            interpreter.get_signature_runner(signature.name)(**{n: inputs[key] for n, key in signature.inputs.items()})
            return {key: interpreter.get_tensor(tensors[key].index, entry) for key in self.keys}
        for key, value in inputs.items():
            if tensors[key].shape != value.shape:
                interpreter.resize_tensor_input(tensors[key].index, value.shape)
        interpreter.allocate_tensors()
        for key, value in inputs.items():
            interpreter.set_tensor(tensors[key].index, value)
        interpreter.invoke()
        return {key: interpreter.get_tensor(tensors[key].index) for key in self.keys}


def ours(model, inputs, state=None, vary=None):
    """Every tensor of a run in which nothing is borrowed."""
    plan = Plan(model)
    values = Execution(plan, inputs, state=state, vary=vary).run()
    assert not plan.borrowed
    return values


def assert_same(actual, expected, what="", tolerance=2e-5):
    """Exactly, or for floats within `tolerance` of the largest value."""
    assert (actual.shape, actual.dtype.kind) == (
        expected.shape,
        "O" if expected.dtype.kind == "S" else expected.dtype.kind,
    ), what
    if actual.dtype.kind in "fc":
        assert actual.dtype == expected.dtype, what
        reach = np.abs(expected[np.isfinite(expected)]).max(initial=1e-6)
        with np.errstate(invalid="ignore"):
            close = (np.abs(actual - expected) <= tolerance * reach).all()
        if not close:  # the assertion is slow, but knows about NaN and prints well
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * float(reach), err_msg=str(what))
    else:
        assert actual.dtype == expected.dtype or actual.dtype.kind == "O", what
        np.testing.assert_array_equal(actual, expected, err_msg=str(what))


def random_values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (0, 1)
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    return np.asarray(rng.standard_normal(shape)).astype(dtype)
