"""Our interpreter: an immutable plan, a mutable execution, and one run loop that can pause."""

from modeldbg.interpreter.execution import Execution, Frame, NodeError, replay
from modeldbg.interpreter.plan import Plan, Variant, Vary
from modeldbg.interpreter.store import Store
from modeldbg.interpreter.supplied import register

__all__ = ["Execution", "Frame", "NodeError", "Plan", "Store", "Variant", "Vary", "register", "replay"]
