"""The time to match two models' tensors, against the time to run the two models.

python -m benchmarks.matching
"""

from benchmarks import common, models  # isort: skip (common sets the environment)

from pathlib import Path
from typing import Any

from modeldbg.analysis.pairs import compare_models
from modeldbg.analysis.pairs.matching import match_runs, run_pair
from modeldbg.analysis.pairs.side import Side
from modeldbg.formats import load
from modeldbg.interpreter import Plan
from modeldbg.tensors import prepare_inputs

CONVERTED, MODELS = models.SHARED / "cases/converted", models.SHARED / "models"
PAIRS = [
    (MODELS / "tflite/deeplabv3_257_mv_gpu.tflite", CONVERTED / "deeplabv3_257_mv_gpu.tf2onnx.onnx"),
    (MODELS / "tflite/mobilenet_v1_025_224_uint8.tflite", CONVERTED / "mobilenet_v1_025_224_uint8.tf2onnx.onnx"),
    (MODELS / "onnx/ultraface_slim_320.onnx", MODELS / "tflite/ultraface_slim_320.tflite"),
    (MODELS / "tflite/basic_pitch_nmp.tflite", MODELS / "onnx/basic_pitch_nmp.onnx"),
    (MODELS / "onnx/yunet_float.onnx", MODELS / "onnx/yunet_int8_qoperator.onnx"),
    (CONVERTED / "tinybert_float_control.tflite", CONVERTED / "tinybert_float_control.tf2onnx.onnx"),
]


def row(first: Path, second: Path, given: Any = None) -> list[object]:
    plan, other = Plan(load(first)), Plan(load(second))
    inputs = prepare_inputs(plan.model, given)
    matching = run_pair(plan, other, inputs.values).matching
    values = matching.feed.for_first(inputs.values)
    fed = matching.feed.for_second(values)
    running, both, whole, again = common.side_by_side(
        lambda: (Side(plan, values), Side(other, fed)),
        lambda: match_runs(Side(plan, values), Side(other, fed), matching.feed, {}),
        lambda: compare_models(plan, other, inputs),
        lambda: compare_models(plan, other, inputs, matching=matching),
    )
    nodes, matched = len(plan.model.graph.nodes), both - running
    times = (1e3 * seconds for seconds in (running, matched, whole, again))
    return [second.name, nodes, *times, matched / running, 1e6 * matched / nodes]


def main() -> None:
    rows = [row(*pair) for pair in PAIRS]
    rows += [row(work.path, work.path, work.inputs) for work in map(models.attention, (1_000, 10_000))]
    times = ("running both, ms", "matching, ms", "whole comparison, ms", "with a kept matching, ms")
    common.print_table(("second model", "nodes", *times, "matching / running", "matching, µs a node"), rows)


if __name__ == "__main__":
    main()
