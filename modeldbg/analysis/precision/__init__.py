"""What quantisation and 16-bit floats cost a model, where, and what to leave in float."""

from modeldbg.analysis.precision.assess import SECONDS, assess_model, read_budget
from modeldbg.analysis.precision.grids import clipped_share
from modeldbg.analysis.precision.inputs import suited_inputs
from modeldbg.analysis.precision.pair import assess_against, with_precision
from modeldbg.analysis.precision.result import Precision

__all__ = [
    "SECONDS",
    "Precision",
    "assess_against",
    "assess_model",
    "clipped_share",
    "read_budget",
    "suited_inputs",
    "with_precision",
]
