"""Outside runtimes behind one interface, each run in a worker process."""

from modeldbg.runtimes.adapters.base import Adapter
from modeldbg.runtimes.borrowing import borrow
from modeldbg.runtimes.failures import MissingRuntime, RunFailure
from modeldbg.runtimes.registry import NAMES, independent_of, is_installed, is_runtime
from modeldbg.runtimes.runtime import Runtime, Timing

__all__ = [
    "NAMES",
    "Adapter",
    "MissingRuntime",
    "RunFailure",
    "Runtime",
    "Timing",
    "borrow",
    "independent_of",
    "is_installed",
    "is_runtime",
]
