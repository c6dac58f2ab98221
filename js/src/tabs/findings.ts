// The tabs that hold the evidence: findings, causes tried, notes, and the debugger's own lists.

import { type Child, facts, h, link, prose } from "../dom.ts";
import { shorten } from "../format.ts";
import type { Session } from "../session.ts";
import { Table } from "../table.ts";
import type { Finding, Scene } from "../types.ts";
import { nodeLinks } from "./node.ts";

export function findingsTab(session: Session): Child[] {
  return session.scene.findings.map((finding) =>
    h(
      finding === session.finding ? "article.marked" : "article",
      h("p", proofBadge(session, finding), link(finding.summary, () => session.visit(finding))),
      facts([
        ["Nodes", finding.nodes.length > 0 && nodeLinks(session, session.main, finding.nodes)],
        [
          "In the second model",
          finding.other_nodes.length > 0 && nodeLinks(session, session.otherMain!, finding.other_nodes),
        ],
        ["Inside", finding.path.join(" › ")],
        ["Cause", finding.cause],
        ["Pattern", finding.pattern],
        ["What to do", prose(finding.advice)],
      ]),
    )
  );
}

/** Only a comparison's findings can be proven by replay. */
export function proofBadge(session: Session, finding: Finding): Child {
  if (!session.scene.coverage) return null;
  return finding.proven ? h("span.badge.agree", "proven by replay") : h("span.badge.unchecked", "cause not proven");
}

export function trialsTab(finding: Finding): Child[] {
  const trials = finding.trials.toSorted((a, b) =>
    Number(b.matched) - Number(a.matched) || (a.error ?? Number.MAX_VALUE) - (b.error ?? Number.MAX_VALUE)
  );
  const rows = trials.map((t) => [t.matched ? "✓\u00a0matches" : "differs", t.description, t.error, t.cause]);
  const columns = ["Replay", "Supposing that the suspect…", "Off by", "Cause"];
  return [new Table(columns, rows, { kind: (row) => trials[row].matched ? "matched" : undefined }).element];
}

export function notesTab(session: Session): Child[] {
  return session.scene.notes.map(({ summary, nodes }) =>
    h("article", h("p", prose(summary)), nodes.length > 0 && nodeLinks(session, session.main, nodes))
  );
}

export function tableTab(session: Session, { columns, rows, nodes }: Scene["tables"][number]): Table {
  const action = (row: number) =>
    typeof nodes[row] === "number" ? () => session.select(session.main, nodes[row]) : undefined;
  return new Table(columns, rows, { action });
}

export function debuggerTab(session: Session): Child[] {
  const { frames, breakpoints, watched, edits } = session.pause!;
  const lines = (items: Child[], ...more: Child[]) =>
    items.length ? h("div", ...items.map((item) => h("div", item)), ...more) : h("span.faint", "none");
  const calls = frames.map(({ graph: index, position, label }) => {
    const graph = session.graphs[index];
    const node = graph.order[position] ?? null;
    return link(
      `${label || "main graph"}: ${node === null ? "at the end" : graph.label(node)}`,
      () => session.select(graph, node),
    );
  });
  const open = [...frames.toReversed().map((frame) => session.graphs[frame.graph]), ...session.graphs];
  const watches = watched.map((key) => {
    const graph = open.find((candidate) => candidate.place(key) !== undefined)!;
    return link(shorten(key, 70), () => session.selectTensor(graph, graph.place(key)!), key);
  });
  return [facts([
    ["Call stack", lines(calls)],
    ["Breakpoints", lines(breakpoints, link("Clear all", () => session.command("clear_breakpoints")))],
    ["Watched", lines(watches)],
    ["Edits", lines(edits, link("Undo the last", () => session.command("undo")))],
  ])];
}
