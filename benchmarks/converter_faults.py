"""Plant faults in real converted models, and see whether comparing with the source finds and explains each.

    python -m benchmarks.converter_faults [PLANTS] [SEED]

Inner names are scrambled in every second model. A fault is located if there is a finding, each finding names a node
that the healthy pair's matching puts beside the planted one, and none names more than two others.
"""

import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import modeldbg
from benchmarks.models import SHARED
from benchmarks.plants import Plant, plants, print_scores, write
from modeldbg.analysis.metrics import measure
from modeldbg.analysis.pairs import compare_models
from modeldbg.analysis.pairs.judging import Standing, judge_links
from modeldbg.analysis.pairs.matching import run_pair
from modeldbg.analysis.pairs.side import Side
from modeldbg.analysis.results import Comparison, silent
from modeldbg.formats import load
from modeldbg.graph import Array, Graph, Node
from modeldbg.graph.structure import permutation
from modeldbg.interpreter import Plan
from modeldbg.tensors import prepare_inputs
from tests.pairs.editing import scrambled

CONVERTED, MODELS = SHARED / "cases/converted", SHARED / "models"
PHOTO = MODELS / "inputs/astronaut.png"
PAIRS = [
    (MODELS / "tflite/deeplabv3_257_mv_gpu.tflite", CONVERTED / "deeplabv3_257_mv_gpu.tf2onnx.onnx", PHOTO),
    (MODELS / "tflite/mobilenet_v1_025_224_uint8.tflite", CONVERTED / "mobilenet_v1_025_224_uint8.tf2onnx.onnx", PHOTO),
    (CONVERTED / "tinybert_float_control.tflite", CONVERTED / "tinybert_float_control.tf2onnx.onnx", None),
    (CONVERTED / "tinybert_int8_control.tflite", CONVERTED / "tinybert_int8_control.tf2onnx.onnx", None),
    (CONVERTED / "tinybert_float_control.tflite", CONVERTED / "tinybert_int8_control.tflite", None),
    (MODELS / "tflite/resnet8_float.tflite", CONVERTED / "resnet8_float_control.nnef.tgz", None),
    (CONVERTED / "tinycnn.onnx", CONVERTED / "tinycnn.onnx2tf.tflite", None),
    (CONVERTED / "tinycnn.onnx", CONVERTED / "tinycnn.onnx2tf_fp16.tflite", None),
    (CONVERTED / "tinycnn.nnef.tgz", CONVERTED / "tinycnn.onnx", None),
    (MODELS / "onnx/ultraface_slim_320.onnx", MODELS / "tflite/ultraface_slim_320.tflite", PHOTO),
    (MODELS / "tflite/basic_pitch_nmp.tflite", MODELS / "onnx/basic_pitch_nmp.onnx", None),
    (MODELS / "tflite/vww_96_float.tflite", MODELS / "tflite/vww_96_int8.tflite", PHOTO),
    (modeldbg.sample("classifier_qdq.onnx"), modeldbg.sample("classifier_float.tflite"), None),
]
# What a true explanation of each kind of plant may mention, beyond what the plant itself says.
ALSO_RIGHT = {
    "activation dropped": "clamp",
    "ReLU for ReLU6": "clamp",
    "kernel transposed": "flipped",
    "operands exchanged": "weights|transpose",
    "epsilon changed": "weights.scaled",
    "weights transposed": "weights.changed",
    "weights damaged": "weights.changed",
    "weights reshaped, not transposed": "weights.changed",  # per-channel scales round them anew
    "another op": "binary.operation|dropped|constant.scaled",
}


def converter_plants(plan: Plan, node: Node, random: np.random.Generator) -> Iterator[Plant]:
    """The plants that suit any model, and those that only converters make."""
    graph = plan.model.graph
    yield from plants(graph, node, random)
    if (order := permutation(graph, node)) and "perm" in node.attributes and len(order) > 2:
        wrong = [*order[:-2], order[-1], order[-2]]
        yield Plant("wrong transpose", "transpose|layout|perm|list|skipped", _with(node, perm=wrong))
    for name in ("stride_w", "strides", "stride"):
        if node.family == "conv" and np.max(node.attributes.get(name) or 1) == 2:
            yield Plant("stride lost", "stride", _with(node, **{name: 1 if name == "stride_w" else [1, 1]}))
    if node.op == "BatchNormalization":
        yield Plant("epsilon changed", "epsilon", _with(node, epsilon=1e-2))
    if node.op == "Clip" and len(node.inputs) == 3:
        yield Plant("ReLU for ReLU6", "activation|clip", replace(node, inputs=node.inputs[:2]))
    if max(node.attributes.get("dilations") or [1]) > 1:
        yield Plant("dilation ignored", "dilation", _with(node, dilations=[1, 1], pads=[1, 1, 1, 1]))
    for place, key in enumerate(node.inputs):
        if key is not None and plan.is_constant(graph, key) and place:
            yield from _constant_plants(graph, node, place, random)


def _with(node: Node, **attributes: object) -> Node:
    return replace(node, attributes={**node.attributes, **attributes})


def _constant_plants(graph: Graph, reader: Node, place: int, random: np.random.Generator) -> Iterator[Plant]:
    """Edits of a constant, which may reach its node through a dequantise or a transpose."""
    node, at = reader, place
    while node.inputs[at] in graph.producer and graph.producer[node.inputs[at]].inputs:
        node, at = graph.producer[node.inputs[at]], 0
    tensor = graph.tensors[node.inputs[at]]
    if not tensor.constant or len(graph.consumers[reader.inputs[place]]) > 1:
        return

    def edit(kind: str, cause: str, change: Callable[[Array], Array]) -> Plant:
        real = change(tensor.real(tensor.data).astype(np.float32))
        data = tensor.quantisation.quantise(real, tensor.data.dtype) if tensor.quantisation else real
        data = np.ascontiguousarray(data.astype(tensor.data.dtype))
        new = replace(tensor, key="planted", name="planted", index=len(graph.tensors), load=lambda: data)
        return Plant(kind, cause, replace(node, inputs=(*node.inputs[:at], "planted", *node.inputs[at + 1 :])), new)

    shape = tensor.data.shape
    if reader.family in ("conv", "matmul") and place == 1:
        factors = random.uniform(0.3, 1, (shape[0], *[1] * (len(shape) - 1))).astype(np.float32)
        yield edit("BatchNorm folded twice", "scaled|changed|twice", lambda w: w * factors)
        yield edit("weights reshaped, not transposed", "permuted|transpose", lambda w: w.T.reshape(shape))
    if reader.family in ("conv", "matmul") and place == 2 and node is not reader:
        yield edit("bias lost", "bias", np.zeros_like)
    if reader.family == "elementwise" and (tensor.quantisation or tensor.data.dtype.kind == "f"):
        yield edit("constant changed", "constant|bias|weights", lambda x: x * 0.5)


def has_effect(standing: Standing, healthy: Side, faulty: Side) -> bool:
    """Whether a plant changes an output, and moves the next matched tensor well past its healthy error."""
    key = standing.link.other_key
    if key not in faulty.values:
        return False
    ends = (measure(healthy.values[end].ravel(), faulty.values[end].ravel()) for end in healthy.graph.outputs)
    if not faulty.failure and all(end.relative < 1e-4 for end in ends):
        return False
    metrics = measure(healthy.values[key], faulty.values[key], healthy.graph.tensors[key].quantisation)
    visible = metrics.relative > 2e-3 if metrics.steps is None else metrics.steps > 2
    return not metrics.comparable or (visible and metrics.rmse > 4 * standing.local.rmse)


def score(plant: Plant, beside: set[int], result: Comparison) -> Counter:
    named = [set(finding.nodes) for finding in result.findings]
    located = bool(named) and all(nodes & beside and len(nodes - beside) <= 2 for nodes in named)
    right = "|".join(filter(None, (plant.cause, ALSO_RIGHT.get(plant.kind))))
    proofs = [bool(re.search(right, finding.cause)) for finding in result.findings if finding.proven]
    return Counter(plants=1, located=located, explained=located and any(proofs), wrong_proof=not all(proofs))


def plant_in(paths: tuple[Path, Path, Path | None], wanted: int, seed: int, folder: Path, totals: dict) -> None:
    source, random = Plan(load(paths[0])), np.random.default_rng(seed)
    inputs = prepare_inputs(source.model, paths[2], seed=seed)
    examples = run_pair(source, Plan(load(paths[1])), inputs.values).second.values
    other = Plan(load(scrambled(load(paths[1]), folder / f"healthy{paths[1].suffix}", examples)))
    for given in (inputs, *(prepare_inputs(source.model, seed=seed + n) for n in (1, 2))):
        verdict = compare_models(source, other, given).verdict
        totals["healthy"].update(plants=1, false_alarm=verdict != "agree")
        if verdict != "agree":
            print(f"  {paths[1].name}, healthy: {verdict}")
    runs = run_pair(source, other, inputs.values)
    standings, fed = judge_links(runs, silent), {key: runs.second.values[key] for key in other.model.graph.inputs}
    by_kind = defaultdict(list)
    for node in runs.second.ran:
        for plant in converter_plants(other, node, random):
            by_kind[plant.kind].append((node, plant))
    for group in by_kind.values():
        random.shuffle(group)
    # One of each kind in turn, so that common ops do not crowd the rest out.
    for node, plant in (group[turn] for turn in range(200) for group in by_kind.values() if turn < len(group)):
        faulty = Plan(load(write(other.model, [plant], folder / f"faulty{wanted}{paths[1].suffix}", fed)))
        place = next(number for number, standing in enumerate(standings) if node in standing.other_nodes)
        if not has_effect(standings[place], runs.second, Side(faulty, fed)):
            continue
        beside = _beside(standings, place, node)
        result = compare_models(source, faulty, inputs)
        totals[plant.kind].update(marks := score(plant, beside, result))
        if not marks["located"] or marks["wrong_proof"] or (plant.cause and not marks["explained"]):
            found = [(finding.nodes[:8], finding.cause) for finding in result.findings] or result.verdict
            print(f"  {paths[1].name} {node}, {plant.kind}, beside {sorted(beside)}: {found}")
        if not (wanted := wanted - 1):
            return


def _beside(standings: list[Standing], place: int, node: Node) -> set[int]:
    """The source's nodes that correspond to `node`. A converter's own transpose has none but those around it."""
    standing = standings[place]
    found = {mine.index for mine in standing.nodes}
    if node.family == "movement":
        keys = {standing.link.other_key}
        for later in standings[place + 1 :]:
            if any(not keys.isdisjoint(theirs.reads) for theirs in later.other_nodes):
                found |= {mine.index for mine in later.nodes}
                if all(theirs.family in ("movement", "quantise") for theirs in later.other_nodes):
                    keys.add(later.link.other_key)
        found |= {mine.index for s in standings if s.link.key == standing.link.key for mine in s.nodes}
    return found


def main() -> None:
    wanted, seed = (*map(int, sys.argv[1:]), *(260, 0)[len(sys.argv) - 1 :])
    totals: dict[str, Counter] = defaultdict(Counter)
    for paths in PAIRS:
        with tempfile.TemporaryDirectory() as folder:
            plant_in(paths, -(-wanted // len(PAIRS)), seed, Path(folder), totals)
    healthy = totals.pop("healthy")
    totals["all"] = sum(totals.values(), Counter())
    print_scores(totals, healthy)


if __name__ == "__main__":
    main()
