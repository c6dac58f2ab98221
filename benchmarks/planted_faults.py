"""Plant faults in real models, run each edit on a real runtime, and see whether `compare` finds and explains it.

python -m benchmarks.planted_faults [PLANTS]
"""

import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import modeldbg
from benchmarks.models import SHARED
from benchmarks.plants import Plant, plants, print_scores, write
from modeldbg.analysis.metrics import measure
from modeldbg.errors import RuntimeFailure
from modeldbg.formats import usual_runtime

MODELS = [
    "tflite/deeplabv3_257_mv_gpu.tflite",
    "tflite/mobilenet_v2_224_int8.tflite",
    "tflite/mobilenet_v1_025_224_uint8.tflite",
    "tflite/resnet8_float.tflite",
    "tflite/resnet8_int8.tflite",
    "tflite/conformer.tflite",
    "tflite/basic_pitch_nmp.tflite",
    "onnx/vittrack.onnx",
    "onnx/yunet_float.onnx",
    "onnx/cct_opset20.onnx",
]


def has_effect(model, plant: Plant, healthy, faulty) -> bool:
    """A plant counts only if it moves its own node's output clearly past rounding."""
    key = plant.node.writes[0]
    if key not in faulty or healthy[key].shape != faulty[key].shape:
        return False
    metrics = measure(healthy[key], faulty[key], model.graph.tensors[key].quantisation)
    return metrics.relative > 1e-3 if metrics.steps is None else metrics.steps > 2


def score(plant: Plant, result) -> Counter:
    located = [list(finding.nodes) for finding in result.findings] == [[plant.node.index]]
    proven = [finding for finding in result.findings if finding.proven]
    matched = " ".join(trial.cause for finding in proven for trial in finding.trials if trial.matched)
    right = bool(plant.cause and re.search(plant.cause, matched))
    return Counter(plants=1, located=located, explained=located and right, wrong_proof=bool(proven) and not right)


def plant_in(name: str, wanted: int, folder: Path, totals: dict[str, Counter]) -> None:
    model, random = modeldbg.load(SHARED / "models" / name), np.random.default_rng(0)
    by_kind = defaultdict(list)
    for node in model.graph.nodes:
        for plant in plants(model.graph, node, random):
            by_kind[plant.kind].append(plant)
    for group in by_kind.values():
        random.shuffle(group)
    # One of each kind in turn, so that common ops do not crowd the rest out.
    queue = [group[turn] for turn in range(200) for group in by_kind.values() if turn < len(group)]
    with modeldbg.Runtime(usual_runtime(model)) as runtime:
        for seed in range(3):
            healthy = modeldbg.run(model, runtime=runtime, seed=seed)
            verdict = modeldbg.compare(model, dict(healthy), healthy.inputs).verdict
            totals["healthy"].update(plants=1, false_alarm=verdict != "agree")
        for number, plant in enumerate(queue):
            path = write(model, [plant], folder / f"{number}{model.path.suffix}", healthy.inputs)
            try:
                faulty = modeldbg.run(path, healthy.inputs, runtime)
            except RuntimeFailure:
                continue  # the edit made the model invalid
            finally:
                path.unlink()
            if not has_effect(model, plant, healthy, faulty):
                continue
            result = modeldbg.compare(model, dict(faulty), healthy.inputs)
            marks = score(plant, result)
            totals[plant.kind if plant.cause else f"{plant.kind} (no hypothesis)"].update(marks)
            if not marks["located"] or marks["wrong_proof"] or (plant.cause and not marks["explained"]):
                print(f"  {name} {plant.node}, {plant.kind}: {[(f.nodes, f.cause) for f in result.findings]}")
            if not (wanted := wanted - 1):
                return


def main() -> None:
    wanted, totals = int(sys.argv[1]) if sys.argv[1:] else 250, defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            plant_in(name, -(-wanted // len(MODELS)), Path(folder), totals)
    healthy = totals.pop("healthy")
    totals["all with a hypothesis"] = sum((c for kind, c in totals.items() if "(" not in kind), Counter())
    totals["all"] = sum((c for kind, c in totals.items() if not kind.startswith("all")), Counter())
    print_scores(totals, healthy)


if __name__ == "__main__":
    main()
