"""What a file says about itself, and the image normalisation in its TFLite metadata."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from modeldbg.formats.tflite.table import Table

# Slots in the metadata schema, which LiteRT does not ship.
_ABOUT = {"name": 0, "about": 1, "version": 2, "author": 4, "licence": 5}
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_UNIT_TYPE, _UNIT_OPTIONS, _NORMALISATION = 0, 1, 1
_MEAN, _STD = 0, 1


def read_metadata(entries: Mapping[str, memoryview], inputs: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"entries": list(entries)} if entries else {}
    if "min_runtime_version" in entries:
        found["min_runtime_version"] = bytes(entries["min_runtime_version"]).rstrip(b"\0").decode(errors="replace")
    if "TFLITE_METADATA" in entries:
        try:
            found.update(_described(Table(entries["TFLITE_METADATA"]), inputs))
        except (struct.error, ValueError):
            found["damaged"] = "TFLITE_METADATA could not be read"  # no runtime needs it, so the model still opens
    return found


def _described(root: Table, inputs: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {name: root.text(slot) for name, slot in _ABOUT.items() if root.text(slot)}
    for graph in root.tables(_SUBGRAPHS)[:1]:
        for key, tensor in zip(inputs, graph.tables(_INPUTS), strict=False):
            for unit in tensor.tables(_PROCESS_UNITS):
                options = unit.table(_UNIT_OPTIONS)
                if options and unit.number(_UNIT_TYPE, "B") == _NORMALISATION:
                    mean, std = (options.array(slot, np.float32).tolist() for slot in (_MEAN, _STD))
                    found.setdefault("normalisation", {})[key] = {"mean": mean, "std": std}
    return found
