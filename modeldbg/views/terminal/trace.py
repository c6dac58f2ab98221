"""A trace as text."""

import numpy as np

from modeldbg.analysis.metrics import as_array
from modeldbg.tensors import Trace
from modeldbg.text import count, node_list, shape_text, shorten
from modeldbg.views.terminal.console import table, wrap


def text(trace: Trace) -> str:
    rows = []
    for key, value in trace.outputs.items():
        stored = as_array(value)
        real = trace.model.graph.tensors[key].real(stored)
        span = [None] * 2 if real.dtype.kind in "OSUc" or not real.size else [float(np.min(real)), float(np.max(real))]
        rows.append([shorten(key), stored.dtype.name, shape_text(stored.shape), *span])
    lines = [wrap(f"Ran {trace.model.name} on {trace.runtime}: {count(len(trace), 'tensor')}.")]
    lines.append(table(("output", "type", "shape", "min", "max"), rows))
    if trace.borrowed:
        lines.append(wrap(f"The format's own runtime ran {node_list(trace.borrowed)} for us.", 7, "Note:"))
    return "\n".join([*lines, *(wrap(line, 7, "Input:") for line in trace.preparation)])
