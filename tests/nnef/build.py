"""Small NNEF models, written as text."""

import numpy as np

from modeldbg.formats import load
from modeldbg.formats.nnef.dat import write_dat
from modeldbg.interpreter import Execution, Plan

EXTENSIONS = "extension KHR_enable_fragment_definitions;\nextension KHR_enable_operator_expressions;\n"


def build(folder, body, inputs, weights=None, fragments="", quantisation="", outputs="y"):
    """A folder whose graph declares `inputs` and `weights`, both arrays by name, and then does `body`."""
    folder.mkdir(exist_ok=True)
    lines = [f"{name} = external<scalar>(shape = {list(value.shape)});" for name, value in inputs.items()]
    for name, value in (weights or {}).items():
        kind = "integer" if value.dtype == np.int32 else "scalar"
        lines.append(f"{name} = variable<{kind}>(shape = {list(value.shape)}, label = '{name}');")
        (folder / f"{name}.dat").write_bytes(write_dat(value, value.itemsize == 1))
    graph = f"graph main({', '.join(inputs)}) -> ({outputs})\n{{\n" + "\n".join([*lines, body]) + "\n}\n"
    (folder / "graph.nnef").write_text(f"version 1.0;\n{EXTENSIONS if fragments else ''}{fragments}\n{graph}")
    if quantisation:
        (folder / "graph.quant").write_text(quantisation)
    return folder


def run(path, inputs, state=None):
    return Execution(Plan(load(path)), inputs, state=state).run()


def run_on_tract(path, inputs):
    import tract

    return [value.to_numpy() for value in tract.nnef().load(path).into_runnable().run(list(inputs))]
