"""What users stored with a release must open whole in every later one. These files are never rewritten."""

import json
from pathlib import Path

import modeldbg

HERE = Path(__file__).parent


def fields(value, path=""):
    if isinstance(value, dict):
        return {name for key, item in value.items() for name in (f"{path}.{key}", *fields(item, f"{path}.{key}"))}
    return {name for item in value for name in fields(item, path)} if isinstance(value, list) else set()


def test_a_trace_of_format_1_opens_with_its_scales():
    trace = modeldbg.load_trace(HERE / "trace_1.npz")
    assert (trace.runtime, list(trace.inputs), list(trace.outputs)) == ("modeldbg", ["x"], ["y"])
    assert trace["y"].tolist() == [-1, -1, 5] and trace.real("y").tolist() == [0, 0, 3]


def test_json_results_keep_every_field_of_format_1():
    result = modeldbg.compare(modeldbg.sample("segmenter_small.tflite"), modeldbg.sample("segmenter_armnn.log"))
    assert fields(json.loads((HERE / "result_1.json").read_text())) <= fields(result.to_json())
