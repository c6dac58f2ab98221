"""One comparison under way: our own run, what was seen of the suspect, and each node's standing so far."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from modeldbg.analysis.causes import Inquiry, group
from modeldbg.analysis.lazy import Lazy
from modeldbg.analysis.locate import remarks
from modeldbg.analysis.locate.partition import has_family, partition, unknowable
from modeldbg.analysis.metrics import measure_values
from modeldbg.analysis.region import Region
from modeldbg.analysis.results import Check, Comparison, Finding, Note, Status, Verdict
from modeldbg.analysis.tolerance import Allowance
from modeldbg.graph import Node, Value, overlay
from modeldbg.interpreter import Execution, NodeError, Plan
from modeldbg.interpreter.store import Store
from modeldbg.text import quoted_list

UNSEEN = Check("unchecked", reason="its output was not observed")


class Investigation:
    def __init__(self, plan: Plan, inputs: Mapping[str, Value], inquiry: Inquiry) -> None:
        self.plan, self.graph, self.inputs, self.inquiry = plan, plan.model.graph, inputs, inquiry
        self.errors: dict[Node, NodeError] = {}  # for nodes that our interpreter could not run
        self.reference = overlay(self._run(), inputs)
        self.random = {node for node in self.graph.nodes if has_family(plan.model, node, "random")}
        self.observed: Mapping[str, Value] = {}
        self.answers: Mapping[str, Value] = {}  # the outputs that an app gets, where watching could change them
        self.printed: Mapping[str, Allowance] = {}
        self.authority: Callable[[Region], Mapping[str, Value]] | None = None
        self.checks = [UNSEEN] * len(self.graph.nodes)
        self.findings: list[Finding] = []
        self.notes: list[Note] = []
        self.undecided = False  # something other than a node is in doubt
        self.details: dict[str, Any] = {}
        self.doubts: list[Region] = []  # those that do not plainly agree, and have yet to be looked into
        self._groups: dict[str, Sequence[Node]] = {}  # the nodes that were replayed for each checked tensor

    def _run(self) -> Store:
        """Our own run. It goes on past a node that fails, since other branches may not need it."""
        store, missing = Store(), set[str]()
        run = Execution(self.plan, self.inputs, values=store)
        total = len(self.graph.nodes)
        while (node := run.root.node) is not None:
            try:
                run.run(lambda frame, done: self.inquiry.progress("Running the model", run.root.position, total))
            except NodeError as error:
                node = run.root.nodes[run.root.position]
                if missing.isdisjoint(node.reads):
                    self.errors[node] = error
                missing.update(node.writes)
                del run.frames[1:]
                run.root.pending, run.root.position = None, run.root.position + 1
        return store

    def groups(self, keys: Iterable[str]) -> list[list[Node]]:
        """The groups of nodes that can be checked once `keys` are observed."""
        seen = dict.fromkeys(keys)
        return partition(self.plan, seen, unknowable(self.plan, seen, {*self.random, *self.errors}))

    def region(self, nodes: Sequence[Node], observed: Mapping[str, Value] | None = None) -> Region:
        observed = self.observed if observed is None else observed
        made = {key: observed[key] for node in nodes for key in node.writes if key in observed}
        given = overlay(observed, self.inputs)
        return Region(self.plan, nodes, given, made, printed=self.printed, authority=self.authority)

    def survey(self, groups: Sequence[Sequence[Node]], observed: Mapping[str, Value] | None = None) -> None:
        """Judge each group, and keep those that need a closer look."""
        for done, nodes in enumerate(groups):
            self.inquiry.progress("Checking nodes", done, len(groups))
            region = self.region(nodes, observed)
            try:
                if region.judgement.differing:
                    self.doubts.append(region)
            except NodeError as error:
                self.mark(nodes, "unchecked", f"it could not be replayed on the suspect's inputs: {error.reason}")
            else:
                self.enter(region)

    def enter(self, region: Region) -> None:
        """Note a region's errors on the nodes that made its observed tensors."""
        judgement = region.judgement
        for node in region.nodes:
            if keys := [key for key in node.writes if key in region.observed]:
                key = max(keys, key=lambda key: (key in judgement.differing, judgement.metrics[key].relative))
                local, quantisation = judgement.metrics[key], self.graph.tensors[key].quantisation
                carried = key in self.reference and measure_values(
                    self.reference[key], region.observed[key], quantisation
                )
                status: Status = "borrowed" if node in self.plan.borrowed else "agree"
                self.checks[node.index] = Check(status, local, carried or None, key, judgement.reason)
                self._groups.update(dict.fromkeys(keys, region.nodes))

    def forget(self, keys: Iterable[str]) -> None:
        """Drop what was measured of tensors that no longer count as observed."""
        for key in keys:
            self._groups.pop(key, None)
            self.checks[self.graph.producer[key].index] = UNSEEN

    def mark(self, nodes: Iterable[Node], status: Status, reason: str = "") -> None:
        for node in nodes:
            self.checks[node.index] = replace(self.checks[node.index], status=status, reason=reason)

    def blame(self, finding: Finding) -> None:
        self.findings.append(finding)
        self.mark((self.graph.nodes[index] for index in finding.nodes), "fault")

    def flag(self, region: Region) -> None:
        """Note where a region differs, and leave why to a later comparison."""
        judgement = region.judgement
        makers = [self.graph.producer[key] for key in judgement.differing]
        if judgement.status == "fault":
            self.blame(Finding(tuple(node.index for node in makers), "unexplained", False, "It differs."))
        elif judgement.status == "inconclusive":
            self.mark(makers, "inconclusive", judgement.reason)
        else:
            self.details.setdefault("slight", []).extend(node.index for node in makers)

    def conclude(self, reference_name: str = "modeldbg") -> Comparison:
        self._settle_the_rest()
        unchecked = [key for key in self.graph.outputs if not self._is_checked(key)]
        doubted = self.undecided or any(check.status == "inconclusive" for check in self.checks)
        verdict: Verdict = "fault" if self.findings else "inconclusive" if doubted or unchecked else "agree"
        if unchecked:
            names = quoted_list(unchecked)
            self.notes.insert(0, Note("unchecked_output", f"These outputs could not be checked: {names}."))
        suspect = overlay(self.observed, self.inputs)
        notes = [
            *sorted(self.notes, key=lambda note: note.kind != "inconclusive"),
            *remarks.on_checks(self.plan, self.checks),
        ]
        notes += remarks.on_overflow(self.plan.model, self.reference, suspect)
        if not self.random:
            notes += remarks.on_answers(self.plan.model, self.reference, self.answers or self.observed)
            if verdict == "agree":
                notes += remarks.on_sensitivity(self.plan.model, self.checks)
        findings = group(self.plan.model, self.findings)
        # Making a tensor again from the suspect's own inputs is cheaper than keeping them all.
        local = Lazy(self._groups, lambda key: self.region(self._groups[key]).evaluate(keep=True)[key])
        return Comparison(
            self.plan, reference_name, self.inquiry.suspect, verdict, findings, notes, self.checks, self.reference,
            suspect, local, details=self.details,
        )  # fmt: skip

    def _settle_the_rest(self) -> None:
        """Give a standing to the nodes that no region spoke for."""
        self.mark(self.random, "unchecked", "it is random, so two runs cannot be compared")
        for node, error in self.errors.items():
            self.mark([node], "unchecked", f"our interpreter could not run it: {error.reason}")
        constant = self.plan.constant_nodes(self.graph)
        for node in reversed(self.graph.order):
            users = [self.checks[child.index].status for child in self.graph.children(node)]
            if self.checks[node.index] is not UNSEEN:
                continue
            if node in self.plan.borrowed:
                self.mark([node], "borrowed")
            elif node in constant and users and all(status in ("agree", "fault") for status in users):
                self.checks[node.index] = Check("agree")  # a weight is checked through the nodes that use it

    def _is_checked(self, key: str) -> bool:
        node = self.graph.producer.get(key)
        if node is None or self.checks[node.index].status != "borrowed":
            return key in self.observed if node is None else self.checks[node.index].status != "unchecked"
        return key in self.observed and any(self.checks[n.index].status == "agree" for n in self.graph.ancestors([key]))
