"""`precision` against the same jobs done with ONNX Runtime's quantisation tools."""

import logging
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_table, side_by_side

# isort: split
import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug as debug

import modeldbg
from benchmarks.models import published, resnet50

_TRIED = 3  # nodes that the peer's ranking is timed on; each costs it the same


class Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return options


def peer_figures(wide, narrow, inputs, folder):
    """Each activation's and weight's SQNR."""
    seen = []
    for model in (narrow, wide):
        debug.modify_model_output_intermediate_tensors(model, folder / "exposed.onnx")
        options = one_thread()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        seen.append(debug.collect_activations(str(folder / "exposed.onnx"), Reader(inputs), options))
    debug.compute_activation_error(debug.create_activation_matching(*seen))
    debug.compute_weight_error(debug.create_weight_matching(str(wide), str(narrow)))


def peer_ranking(wide, names, inputs, folder):
    """Quantise again without each node, and run."""
    for name in names:
        quantization.quantize_static(wide, folder / "trial.onnx", Reader(inputs), nodes_to_exclude=[name])
        onnxruntime.InferenceSession(folder / "trial.onnx", one_thread()).run(None, inputs)


def rows(source, folder):
    model = onnx.load(source)
    for place, node in enumerate(model.graph.node):
        node.name = f"node{place}"
    onnx.save(model, wide := folder / "float.onnx")
    loaded = modeldbg.load(wide)
    trace = modeldbg.run(loaded)
    inputs = {key: np.array(trace[key]) for key in loaded.graph.inputs}
    quantization.quantize_static(wide, narrow := folder / "int8.onnx", Reader(inputs))
    ours, theirs = side_by_side(
        lambda: modeldbg.precision(narrow, inputs, original=wide, seconds=0),
        lambda: peer_figures(wide, narrow, inputs, folder),
    )
    yield source.name, "figures and faults", "qdq_loss_debug", ours, theirs, theirs / ours
    start = time.process_time()
    ranking = modeldbg.precision(narrow, inputs, original=wide, seconds=3600).ranking
    middle = time.process_time()
    peer_ranking(wide, [row.name for row in ranking[:_TRIED]], inputs, folder)
    ours, theirs = middle - start, (time.process_time() - middle) * len(ranking) / _TRIED
    yield source.name, f"rank {len(ranking)} nodes", "quantize_static, extrapolated", ours, theirs, theirs / ours


def main():
    logging.disable(logging.WARNING)
    sources = [modeldbg.sample("segmenter.onnx"), published("onnx/yunet_float.onnx"), resnet50().path]
    with tempfile.TemporaryDirectory() as folder:
        table = [row for source in sources for row in rows(Path(source), Path(folder))]
    print_table(["model", "job", "peer", "modeldbg, s", "peer, s", "ratio"], table)


if __name__ == "__main__":
    main()
