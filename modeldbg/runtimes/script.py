"""The stand-alone program that goes with a reproducer."""

from collections.abc import Mapping

_START = '''\
"""Runs the model on {title} with inputs.npz, and exits 1 if an output is not as in expected.npz."""

import os
import sys

import numpy as np

os.chdir(os.path.dirname(os.path.abspath(__file__)))
inputs, expected = dict(np.load("inputs.npz")), dict(np.load("expected.npz"))

'''
_PLUG_IN = """\
sys.exit("Run the model on `inputs` here, and put its results in `outputs`, a dict by name.")
"""
_END = """
failed = False
for name, wanted in expected.items():
    got = np.asarray(outputs[name])
    if got.shape != wanted.shape:
        print(f"{{name!r}}: shape {{got.shape}}, but {{wanted.shape}} is expected")
        failed = True
        continue
    tolerance = {tolerance}
    if wanted.dtype.kind in "fc" or (tolerance and wanted.dtype.kind in "iu"):
        wrong = ~np.isclose(got.astype(complex), wanted.astype(complex), rtol=0, atol=tolerance, equal_nan=True)
    else:
        wrong = (got.astype(wanted.dtype.kind) if wanted.dtype.kind in "SU" else got) != wanted
    print(f"{{name!r}}: {{wrong.sum()}} of {{wrong.size}} values are wrong")
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        print(f"  at {{first}}: {{got[first]}}, but {{wanted[first]}} is expected")
        failed = True
sys.exit(int(failed))
"""


def reproducer_script(title: str, body: str, tolerance: float | Mapping[str, float]) -> str:
    """`tolerance` is the largest difference that is not wrong, for all outputs or for each by name."""
    if isinstance(tolerance, Mapping):
        allowed = f"{ {name: float(value) for name, value in tolerance.items()}!r}[name]"
    else:
        allowed = repr(float(tolerance))
    return _START.format(title=title) + (body or _PLUG_IN) + _END.format(tolerance=allowed)
