"""Stepping, breakpoints, edits and history, over the interpreter's run loop."""

from modeldbg.debugger.breakpoints import Breakpoint
from modeldbg.debugger.debugger import Debugger
from modeldbg.debugger.edits import Edit
from modeldbg.debugger.stepping import Pause

__all__ = ["Breakpoint", "Debugger", "Edit", "Pause"]
