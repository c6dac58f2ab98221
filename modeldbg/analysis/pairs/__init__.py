"""Comparing two models: match their tensors, feed both the same values between matches, and name what differs."""

from modeldbg.analysis.pairs.compare import compare_models
from modeldbg.analysis.pairs.links import Link, Matching
from modeldbg.analysis.pairs.matching import Runs

__all__ = ["Link", "Matching", "Runs", "compare_models"]
