// The ways in which nodes can be coloured.

import { num } from "../format.ts";
import type { Session } from "../session.ts";
import { blend, palette } from "../theme.ts";
import type { Basis, Check, Figure, Status } from "../types.ts";
import type { Box, Graph } from "./graph.ts";

export interface Colouring {
  title: string;
  /** A box's colour, how strongly that fills it, and a word or figure to print on it. */
  look(graph: Graph, box: Box): Look;
  figure?: Figure;
}

export interface Look {
  colour: string;
  strength: number;
  mark: string;
}

const MARKS: Record<Status, string> = { fault: "✕", inconclusive: "?", borrowed: "b", agree: "✓", unchecked: "–" };
const PLAIN: Look = { colour: palette.status.neutral, strength: 0.06, mark: "" };
// Not a verdict's colours: the slowest or noisiest node need not be at fault.
const HEAT = [palette.local, palette.accumulated];

/** Relative errors are drawn on a log scale from 10^floor to 1. Quantised models never come near float rounding. */
export function errorFloor(checks: Check[]): number {
  return checks.some(({ local }) => local?.relative && local.relative < 2e-4) ? -8 : -4;
}

export function errorHeight(relative: number | null | undefined, floor: number): number {
  return relative ? Math.max(0, Math.min(1, 1 - Math.log10(relative) / floor)) : 0;
}

export function familyColour(family: string): string {
  return palette.family[family as keyof typeof palette.family] ?? palette.family.other;
}

export function largest(figure: Figure): number {
  return figure.values.reduce<number>((most, v) => v && v < Number.MAX_VALUE ? Math.max(most, v) : most, 0) || 1;
}

/** Those that suit the scene, the most telling first. */
export function colourings(session: Session): Colouring[] {
  const { checks, findings, figures } = session.scene;
  const family: Colouring = {
    title: "Op family",
    look: (graph, box) => ({ colour: familyColour(graph.nodes[box.node!].family), strength: 0.16, mark: "" }),
  };
  const verdict = checks.length || findings.some((finding) => finding.nodes.length) ? [byVerdict(session)] : [];
  const errors = checks.length ? [byError(session, "local"), byError(session, "accumulated")] : [];
  const measured = figures.map((figure) => byFigure(session, figure));
  return findings.length || !figures.length
    ? [...verdict, ...errors, ...measured, family]
    : [...measured, ...verdict, ...errors, family];
}

function byVerdict(session: Session): Colouring {
  const paired = new Set(session.scene.pairs?.map(([, key]) => key));
  return {
    title: "Verdict",
    look(graph, box) {
      const statuses = box.members.map((node) => session.status(graph, node));
      // A folded constant's standing says nothing of its user, unless it is at fault.
      const telling = statuses.filter((status, i) => status === "fault" || !graph.nodes[box.members[i]].constant);
      const status = (Object.keys(MARKS) as Status[]).find((candidate) => telling.includes(candidate));
      if (status) {
        return { colour: palette.status[status], strength: status === "fault" ? 1 : 0.1, mark: MARKS[status] };
      }
      const outputs = graph === session.otherMain ? box.members.flatMap((node) => graph.nodes[node].outputs) : [];
      const matched = outputs.some((tensor) => paired.has(graph.tensors[tensor].key));
      return matched ? { colour: palette.local, strength: 0.14, mark: "↔" } : PLAIN;
    },
  };
}

function byError(session: Session, basis: Basis): Colouring {
  const floor = errorFloor(session.scene.checks);
  return {
    title: basis === "local" ? "Local error" : "Accumulated error",
    look(graph, box) {
      const errors = box.members.flatMap((node) => session.check(graph, node)?.[basis]?.relative ?? []);
      return errors.length ? heat(errorHeight(Math.max(...errors), floor), num(Math.max(...errors), 1)) : PLAIN;
    },
  };
}

function byFigure(session: Session, figure: Figure): Colouring {
  const most = largest(figure);
  return {
    title: figure.title,
    figure,
    look(graph, box) {
      const values = graph === session.main ? box.members.flatMap((node) => figure.values[node] ?? []) : [];
      if (!values.length) return PLAIN;
      const value = Math.max(...values);
      return heat(Math.max(0, Math.min(1, value / most)), num(value, 2));
    },
  };
}

function heat(share: number, mark: string): Look {
  return { colour: blend(HEAT, share), strength: 0.08 + 0.5 * share ** 2, mark };
}
