"""Write ops.md from the op tables: `python docs/ops.py`."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from ai_edge_litert.schema_py_generated import BuiltinOperator
from onnx import defs

from modeldbg.formats.nnef.ops import OPS
from modeldbg.formats.onnx.dispatch import LEFT_TO_RUNTIME, OLDEST_OPSET
from modeldbg.formats.onnx.families import MICROSOFT
from modeldbg.formats.onnx.ops import TABLES
from modeldbg.formats.tflite.ops import BUILTIN, CUSTOM

PAGE = Path(__file__).with_suffix(".md")


def names(title: str, ops: Iterable[str]) -> str:
    listed = sorted(set(ops), key=str.lower)
    return textwrap.fill(f"**{title}** ({len(listed)}): " + ", ".join(f"`{op}`" for op in listed), 120)


def page() -> str:
    builtins = {name for name in vars(BuiltinOperator) if name.isupper()} - {"CUSTOM"}
    others = {op for op in builtins - set(BUILTIN.meanings) if not op.startswith(("STABLEHLO_", "PLACEHOLDER_"))}
    rare = {schema.name for schema in defs.get_all_schemas() if not schema.domain} - set(TABLES[""].meanings)
    classical = {schema.name for schema in defs.get_all_schemas() if schema.domain == "ai.onnx.ml"}
    borrowed = {op for op in classical if op.endswith(LEFT_TO_RUNTIME)}
    return f"""\
# Supported ops

`python docs/ops.py` writes this page from the op tables.

An op that is not implemented, or one of its options, is **borrowed**: the node runs alone on the format's runtime
(LiteRT, ONNX Runtime or tract), and is never counted as checked. If that cannot run it either, as with Flex and Edge
TPU ops, the run pauses there. You can then supply its output or register a function: see [the debugger](debugger.md).

## TFLite

Quantised ops follow LiteRT's reference kernels bit for bit.

{names("Builtin ops", BUILTIN.meanings)}

{names("Custom ops", CUSTOM.meanings)}

{names("Borrowed, as are the other StableHLO and custom ops", others)}

## ONNX

Each op has the meaning of the model's own opset, from {OLDEST_OPSET} on. In an older model, an op that had changed by \
opset {OLDEST_OPSET} is
borrowed. Local functions, QDQ and QOperator models run too. A float16 or bfloat16 op computes in float32 and rounds its
result.

External weights are mapped on first use, and only from the model's folder. The links of a Hugging Face cache are
followed; any other path that leaves the folder is refused.

{names("Standard ops, and former experimental ones", TABLES[""].meanings)}

{names(f"Domain {MICROSOFT}", TABLES[MICROSOFT].meanings)}

The next two lists run on `onnx.reference`, and are borrowed where that fails.

{names("Other standard ops", rare)}

{names("Domain ai.onnx.ml", classical - borrowed)}

{names("Borrowed, as are the other contrib and custom ops", borrowed)}

`tests/formats/onnx/test_backend_cases.py` runs the standard's node tests with nothing borrowed, and gives the reason
for each that fails.

## NNEF

A model is a folder, its `graph.nnef` or a tar archive, with an optional `graph.quant`. Reading one needs the `nnef`
extra. A call to a fragment is one node that the debugger can step into. A model in tract's dialect is refused, and the
message names the extension.

{names("Standard ops", OPS.meanings)}
"""


if __name__ == "__main__":
    PAGE.write_text(page())
