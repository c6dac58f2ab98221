"""Why a region is wrong: replay it under one hypothesis after another until one gives the suspect's whole tensor."""

from modeldbg.analysis.causes.catalogue import hypothesis
from modeldbg.analysis.causes.explain import Inquiry, explain, explain_each, group
from modeldbg.analysis.causes.theory import Case, Hypothesis

__all__ = ["Case", "Hypothesis", "Inquiry", "explain", "explain_each", "group", "hypothesis"]
