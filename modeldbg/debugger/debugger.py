"""The debugger: `Stepping`, with tensors to read, breakpoints to set and edits to make."""

from collections.abc import Callable
from functools import partial
from typing import Any

from modeldbg.analysis.results import Comparison
from modeldbg.debugger import breakpoints
from modeldbg.debugger.breakpoints import Breakpoint
from modeldbg.debugger.describe import describe
from modeldbg.debugger.edits import Edit, check_attributes
from modeldbg.debugger.lookup import NodeLike, nodes_matching, nodes_of_op, suggestion
from modeldbg.debugger.stepping import Pause, Prepare, Stepping, read_only
from modeldbg.errors import InputError
from modeldbg.graph import Array, Node, Value
from modeldbg.interpreter import Frame, Plan
from modeldbg.interpreter.supplied import REGISTERED, as_op, as_outputs, as_stored
from modeldbg.tensors import Inputs
from modeldbg.text import printable, quoted, quoted_list


class Debugger(Stepping):
    """A run of a model that pauses, goes back and takes edits.

    A node is given as a `Node`, as its index in the graph where the run is paused, or by its own or an output's name.
    """

    def __init__(
        self, plan: Plan, inputs: Inputs, prepare: Prepare, against: Comparison | None, budget: int | None
    ) -> None:
        super().__init__(plan, inputs, prepare, against, budget)
        self._watched: dict[str, None] = {}

    # Tensors

    def tensor(self, key: str, real: bool = False) -> Value:
        """A tensor's read-only value at this place: as stored, or with `real`, dequantised."""
        frame = self._owner(key)
        if not self._available(frame, key):
            raise InputError(f"Tensor {quoted(key)} is not made yet: step past {frame.graph.producer[key]}.")
        value = self._timeline.execution.read(frame, key)
        return read_only(frame.graph.tensors[key].real(value) if real and hasattr(value, "dtype") else value)

    def __getitem__(self, key: str) -> Value:
        return self.tensor(key)

    def __contains__(self, key: str) -> bool:
        """Whether a tensor can be read at this place."""
        frame = self._scope(key)
        return frame is not None and self._available(frame, key)

    @property
    def node_inputs(self) -> list[Value]:
        """What the next node will be given, with None for an input that is left out."""
        return [None if key is None else self[key] for key in self.node.inputs] if self.node else []

    @property
    def outputs(self) -> dict[str, Value]:
        """Those of the model's outputs that have been made."""
        root, read = self.frames[0], self._timeline.execution.read
        return {key: read_only(read(root, key)) for key in root.graph.outputs if self._available(root, key)}

    @property
    def watched(self) -> dict[str, Value]:
        """Each watched tensor's value, or None where it has none at this place."""
        return {key: self.tensor(key) if key in self else None for key in self._watched}

    def watch(self, key: str) -> None:
        """Show a tensor, of any graph, wherever the run pauses."""
        self._check_known(key)
        self._watched[key] = None
        self._notify()

    def unwatch(self, key: str) -> None:
        self._watched.pop(key, None)
        self._notify()

    # Breakpoints

    def break_at(
        self,
        node: NodeLike | None = None,
        *,
        op: str | None = None,
        name: str | None = None,
        nan: bool = False,
        saturation: bool | float = False,
        divergence: bool | float = False,
        when: Callable[[Node, Array], Any] | None = None,
    ) -> Breakpoint:
        """Add a breakpoint, which pauses where all that is given holds.

        `node`, `op` and `name` (with wildcards) choose nodes, and alone they pause before them. The others test a
        node's outputs, and pause after it:
        - `nan`: it makes a NaN or an infinity that it was not handed by an earlier node.
        - `saturation`: over 1%, or the share given, of a quantised tensor lies on the limits of its type.
        - `divergence`: the comparison blames the node; or, given a number, the suspect's tensor is further than that.
        - `when(node, real_values)` is true.
        """
        chosen: dict[str, frozenset[Node]] = {}
        if node is not None:
            node = self._locate(node)[1]
            chosen[str(node)] = frozenset([node])
        if op is not None:
            chosen[f"op {op}"] = nodes_of_op(self.model, op)
        if name is not None:
            chosen[f"name {name!r}"] = nodes_matching(self.model, name)
        if divergence is not False:
            self._require_against()
        tests = breakpoints.conditions(self.model, nan, saturation, divergence, when)
        if not chosen and not tests:
            raise InputError("Say where to pause: give node, op, name, nan, saturation, divergence or when.")
        nodes = frozenset.intersection(*chosen.values()) if chosen else None
        if chosen and not nodes:
            raise InputError(f"No node fits {' and '.join(chosen)} at once. Add a breakpoint for each.")
        self.breakpoints.append(point := Breakpoint(", ".join([*chosen, *tests]), nodes, tuple(tests.values())))
        self._notify()
        return point

    def toggle_breakpoint(self, node: NodeLike) -> bool:
        """Add a breakpoint on one node, or remove the one that it has. Says whether it has one now."""
        target = self._locate(node)[1]
        only = frozenset([target])
        existing = [point for point in self.breakpoints if point.nodes == only and not point.conditions]
        if existing:
            self.clear_breakpoints(*existing)
        else:
            self.break_at(target)
        return not existing

    def clear_breakpoints(self, *points: Breakpoint) -> None:
        """Remove the breakpoints given, or all."""
        self.breakpoints[:] = [point for point in self.breakpoints if points and point not in points]
        self._notify()

    # Edits. After each, what depends on it runs again, up to the present place.

    def set_tensor(self, key: str, value: Any) -> Pause:
        """Overwrite an input, a weight or a node's output. Floats given for a quantised tensor are quantised.

        Inside a subgraph this holds for the present call alone, unless the tensor is a weight.
        """
        return self._overwrite(self._owner(key), [key], [value], "set")

    def take_suspect(self, key: str | None = None) -> Pause:
        """Overwrite a tensor, or else the outputs of the node just run, with what the suspect got."""
        against, root = self._require_against(), self.frames[0]
        if key is None and (self.last is None or len(self.frames) > 1):
            raise InputError("No node of the main graph has just run. Step, or name the tensor to take.")
        keys = [key] if key is not None else list(self.last.writes if self.last else ())
        for wanted in keys:
            self._check_known(wanted)
            if wanted not in against.suspect:
                raise InputError(f"Tensor {quoted(wanted)} could not be observed in {against.suspect_name}.")
        return self._overwrite(root, keys, [against.suspect[wanted] for wanted in keys], "took the suspect's")

    def set_attribute(self, node: NodeLike, /, **attributes: Any) -> Pause:
        """Change a node's attributes, which have the format's names: `set_attribute(69, align_corners=True)`."""
        target = self._locate(node)[1]
        check_attributes(target, attributes, self.plan.format.choices(target))
        changes = ", ".join(f"{name}={value!r}" for name, value in attributes.items())
        return self._add(Edit(f"{target} with {changes}", nodes=frozenset([target]), attributes=attributes))

    def supply(self, *outputs: Any) -> Pause:
        """Give the next node's outputs, a value for each, in place of running it this time, and step past it."""
        frame, node = self.frames[-1], self.node
        if node is None:
            raise InputError("The run is not paused before a node, so there are no outputs to supply.")
        values = as_outputs(self.plan.step(frame.graph, node).outputs, outputs)
        call = self._timeline.call_of(frame)
        self._add(Edit(f"supplied the outputs of {node}", call, nodes=frozenset([node]), op=lambda *_: values))
        return self.step()

    def register(self, op: str, function: Callable[..., Any]) -> Pause:
        """Run each node of type `op` as `function(*inputs)`, which is also handed the attributes that it names.

        Where modeldbg has no implementation of the op, `run` and `compare` use the function too.
        """
        nodes, wrapped = nodes_of_op(self.model, op), as_op(function)
        op = next(iter(nodes)).op
        earlier = REGISTERED.get(op)
        withdraw = partial(REGISTERED.__setitem__, op, earlier) if earlier else partial(REGISTERED.pop, op, None)
        REGISTERED[op] = wrapped
        return self._add(Edit(f"a Python function runs {op}", nodes=nodes, op=wrapped, withdraw=withdraw))

    def undo(self) -> Pause:
        """Take back the latest edit."""
        if not self.edits:
            raise InputError("There is no edit to undo.")
        edit = self.edits.pop()
        if edit.withdraw:
            edit.withdraw()
        return self._command(partial(self._timeline.revise, edit))

    def __repr__(self) -> str:
        against = f" against {self.against.suspect_name}" if self.against else ""
        lines = [f"Debugging {self.model.name}{against}", repr(self.pause)]
        made, reads = self.last.writes if self.last else (), self.node.reads if self.node else ()
        for label, keys in (("made", made), ("reads", reads), ("watch", self._watched)):
            lines += [f"  {label:6}{quoted(key)}: {self._summary(key)}" for key in keys]
        lines += [f"  input {line}" for line in self.preparation]
        lines += [f"  break {point.description}" for point in self.breakpoints]
        lines += [f"  edit  {edit.description}" for edit in self.edits]
        return printable("\n".join(lines))

    def _summary(self, key: str) -> str:
        return describe(self._owner(key).graph.tensors[key], self[key]) if key in self else "no value here"

    def _add(self, edit: Edit) -> Pause:
        self.edits.append(edit)
        return self._command(partial(self._timeline.revise, edit))

    def _overwrite(self, frame: Frame, keys: list[str], values: list[Any], verb: str) -> Pause:
        graph, tensors = frame.graph, {}
        for key, value in zip(keys, values, strict=True):
            if graph.tensors[key].variable:
                raise InputError(f"Tensor {quoted(key)} is state that its op keeps. Edit that op's inputs.")
            current = self._timeline.execution.read(frame, key) if self._available(frame, key) else None
            tensors[key] = as_stored(graph.tensors[key], value, current)
        weights = all(self.plan.is_constant(graph, key) and key not in frame.given for key in keys)
        call = None if weights else self._timeline.call_of(frame)
        where = f" in {frame}" if call else ""
        return self._add(Edit(f"{verb} {quoted_list(keys)}{where}", call, graph, tensors))

    def _scope(self, key: str) -> Frame | None:
        """The innermost open frame whose own tensor this is."""
        for frame in reversed(self._timeline.frames):
            if key in frame.graph.tensors and key not in frame.graph.captures:
                return frame
        return None

    def _owner(self, key: str) -> Frame:
        if (frame := self._scope(key)) is None:
            self._check_known(key)
            raise InputError(f"Tensor {quoted(key)} is in a subgraph that the run is not in. Use run_to first.")
        return frame

    def _check_known(self, key: str) -> None:
        if not any(key in graph.tensors for graph in self.model.graphs):
            hint = suggestion(str(key), (other for graph in self.model.graphs for other in graph.tensors))
            raise InputError(f"{self.model.name} has no tensor {quoted(str(key))}.{hint}")

    def _available(self, frame: Frame, key: str) -> bool:
        graph = frame.graph
        if key in graph.producer:
            return graph.rank[graph.producer[key].index] < frame.position
        return key in frame.given or graph.tensors[key].constant or graph.tensors[key].variable
