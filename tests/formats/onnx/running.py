"""Running a model here and on ONNX Runtime, and comparing the two."""

import numpy as np
import onnxruntime

from modeldbg.formats import load, onnx
from modeldbg.interpreter import Execution, Plan


def run(path, feeds):
    """Every tensor of our own run, in which nothing may be borrowed."""
    plan = Plan(load(path))
    execution = Execution(plan, feeds)
    values = execution.run()
    assert not plan.borrowed
    return values | {key: execution.read(execution.root, key) for key in plan.model.graph.outputs}


def run_on_runtime(model, feeds, folder=None):
    """The outputs of a path or of a serialised model, without the optimiser."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def exposed(model):
    return b"".join(onnx.expose(model, list(model.graph.producer)))


def assert_close(ours, theirs, rtol=1e-4, atol=1e-5, steps=0, name=""):
    if isinstance(theirs, list):
        for a, b in zip(ours, theirs, strict=True):
            assert_close(a, b, rtol, atol, steps, name)
        return
    if theirs is None:
        assert ours is None
        return
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
    if ours.dtype == object or ("int" in ours.dtype.name and not steps):
        np.testing.assert_array_equal(ours, theirs, name)
    else:
        rtol, atol = (0, steps) if "int" in ours.dtype.name else (rtol, atol)
        np.testing.assert_allclose(ours.astype(np.float64), theirs.astype(np.float64), rtol, atol, err_msg=name)


def assert_agrees(path, feeds, **tolerances):
    ours = run(path, feeds)
    for name, theirs in run_on_runtime(path, feeds).items():
        assert_close(ours[name], theirs, name=name, **tolerances)
    return ours
