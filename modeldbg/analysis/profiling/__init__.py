"""Where a model's time, arithmetic and memory go."""

from modeldbg.analysis.profiling.measure import profile_model
from modeldbg.analysis.profiling.result import NodeCost, Profile

__all__ = ["NodeCost", "Profile", "profile_model"]
