"""Opening what runtimes refuse: a summary of a model, and every obstacle to running it."""

from modeldbg.analysis.inspection.checks import inspect_model
from modeldbg.analysis.inspection.result import Inspection

__all__ = ["Inspection", "inspect_model"]
