"""The standard's own node tests, with nothing borrowed from a runtime."""

import re
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.formats.onnx.running import assert_close, run

EXCEPTIONS = {
    r"bernoulli.*": "the expected values are one particular random draw",
    r"(logsoftmax_small_log_probability|sce_small_loss)_.*expanded.*": "log(1 + tiny) is 0 in the expanded graph",
    r"attention_4d_causal_fp16_expanded": "one float16 ulp: the expected values were not rounded between nodes",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected values are wrong for a window that overhangs; ONNX Runtime agrees with us"
    ),
}


def as_value(stored):
    if stored is None or isinstance(stored, list):
        return stored and [as_value(item) for item in stored]
    array = numpy_helper.to_array(stored) if isinstance(stored, onnx.TensorProto) else np.asarray(stored)
    return array.astype(object) if array.dtype.kind == "U" else array


def check(case, path):
    onnx.save(case.model, path)
    graph = case.model.graph
    for inputs, outputs in case.data_sets:
        ours = run(path, {info.name: as_value(value) for info, value in zip(graph.input, inputs, strict=True)})
        for info, expected in zip(graph.output, outputs, strict=True):
            # The standard's runner allows two bfloat16 ulps.
            coarse = info.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
            assert_close(ours[info.name], as_value(expected), max(case.rtol, coarse * 2**-6), case.atol)


def test_98_percent_pass_and_the_rest_have_a_reason(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    failures = {}
    for case in cases:
        try:
            check(case, tmp_path / "model.onnx")
        except Exception as error:
            failures[case.name.removeprefix("test_")] = str(error)[:300]
    unexplained = {name: why for name, why in failures.items() if not any(re.fullmatch(p, name) for p in EXCEPTIONS)}
    assert not unexplained
    assert len(cases) > 2000
    assert len(failures) <= 0.02 * len(cases)
