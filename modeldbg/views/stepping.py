"""Ties a debugger to a view: each of its moves reaches the page, and each of the page's commands reaches it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from modeldbg.views.structure import seen_as
from modeldbg.views.wire import Json

if TYPE_CHECKING:
    from modeldbg.debugger import Debugger

MOVES = ("step", "back", "step_into", "step_out", "resume", "restart", "next_finding", "undo", "clear_breakpoints")
NODE_COMMANDS = ("run_to", "toggle_breakpoint")
TENSOR_COMMANDS = ("watch", "unwatch", "take_suspect")
RECENT = 32  # the nodes before the pause whose shapes are sent, since a file may not declare them


class Stepper:
    def __init__(self, debugger: "Debugger", moved: Callable[[Json], None], send: Callable[[Json], None]) -> None:
        self.debugger, self._moved, self._send = debugger, moved, send
        self._revision, self._obeying = 0, False
        self.close = debugger.subscribe(lambda: None if self._obeying else moved(self.pause()))

    def pause(self) -> Json:
        """Where the run stands."""
        debugger = self.debugger
        frames = debugger.frames
        top = frames[-1]
        recent = [key for node in top.nodes[max(top.position - RECENT, 0) : top.position] for key in node.writes]
        marked = {node for point in debugger.breakpoints for node in point.nodes or ()}
        graphs = debugger.model.graphs if marked else ()
        self._revision += 1
        return {
            "revision": self._revision,  # an edit changes values and nothing else here
            "frames": [{"graph": f.graph.index, "position": f.position, "label": str(f)} for f in frames],
            "where": debugger.pause.where,
            "reason": debugger.reason,
            "failed": debugger.error is not None,
            "finished": debugger.finished,
            "compared": debugger.against is not None,
            "breakpoints": [point.description for point in debugger.breakpoints],
            "marked": [[graph.index, node.index] for graph in graphs for node in graph.nodes if node in marked],
            "watched": list(debugger.watched),
            "edits": [edit.description for edit in debugger.edits],
            "shapes": [
                [key, seen_as(debugger[key])]
                for key in (*top.graph.inputs, *top.graph.captures, *recent)
                if key in debugger
            ],
        }

    def obey(self, name: str, argument: Any) -> None:
        if name not in (*MOVES, *NODE_COMMANDS, *TENSOR_COMMANDS):
            raise ValueError(f"the debugger has no command {name!r}")
        if name in NODE_COMMANDS:
            argument = self.debugger.model.graphs[argument[0]].nodes[argument[1]]
        done = threading.Event()
        threading.Thread(target=self._report_progress, args=(done,), daemon=True).start()
        self._obeying = True
        try:
            move = getattr(self.debugger, name)
            move(*(() if name in MOVES else (argument,)))
            while name in ("step", "step_into", "back") and self._is_after_a_constant(forwards=name != "back"):
                move()
        finally:
            self._obeying = False
            done.set()
            self._moved(self.pause())

    def _is_after_a_constant(self, forwards: bool) -> bool:
        """Constants have no box in the graph, so a step that stopped at one would seem to do nothing."""
        debugger = self.debugger
        if debugger.reason or (forwards and debugger.node is None):
            return False
        return debugger.last in debugger.plan.constant_nodes(debugger.frames[-1].graph)

    def _report_progress(self, done: threading.Event) -> None:
        while not done.wait(0.2):
            main = self.debugger.frames[0]
            self._send({"progress": [main.position, len(main.nodes)]})
