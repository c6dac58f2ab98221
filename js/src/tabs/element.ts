// The This element tab: the stages of one value's arithmetic, with the reference and the suspect side by side.

import { type Child, h, titled } from "../dom.ts";
import { indexText, shorten } from "../format.ts";
import type { Account, Stage } from "../types.ts";
import { plainTable } from "./values.ts";

export function elementTab(index: number[], accounts: Account[] | string): Child[] {
  const title = h("h3", `Element ${indexText(index)}`, h("span.faint", "Click a heatmap to pick another."));
  if (typeof accounts === "string") return [title, h("p.faint", accounts)];
  if (!accounts.length) return [title, h("p.faint", "No node computes this tensor: it is an input or a constant.")];
  const caveats = accounts.map(({ side, caveat }) => caveat && h("p.caveat", `${side}: ${caveat}`));
  const steps = aligned(accounts.map(({ stages }) => stages), (stage) => stage.title).map((stages) =>
    step(accounts.map(({ side }) => side), stages)
  );
  // The first stage only lists the node's inputs, and room is short.
  return [title, ...caveats, ...steps.slice(1), steps[0]];
}

/** Sets items of the same name beside each other, keeping the order of each list. */
export function aligned<T>(lists: T[][], name: (item: T) => string): (T | undefined)[][] {
  const rows: { name: string; items: (T | undefined)[] }[] = [];
  lists.forEach((list, side) => {
    let next = 0;
    for (const item of list) {
      const found = rows.findIndex((row, place) => place >= next && row.name === name(item));
      if (found < 0) rows.splice(next, 0, { name: name(item), items: lists.map(() => undefined) });
      else next = found;
      rows[next++].items[side] = item;
    }
  });
  return rows.map(({ items }) => items);
}

/** What the sides have in common runs on in a line. What differs gets a row, with a column for each side. */
function step(sides: string[], stages: (Stage | undefined)[]): HTMLElement {
  const same = (values: unknown[]) => new Set(values.map((value) => JSON.stringify(value))).size === 1;
  const label = (row: (string[] | undefined)[]) => {
    const [text] = row.find(Boolean)!;
    return titled(h("span.faint", `${shorten(text, 36)} `), text);
  };
  const rows = aligned(stages.map((stage) => stage?.rows ?? []), ([text]) => text);
  const common = rows.filter(same).map((row) => h("span", label(row), row[0]![1]));
  const differing = rows.filter((row) => !same(row)).map((row) =>
    h("tr", h("th", label(row)), ...row.map((entry) => h("td", entry?.[1] ?? "–")))
  );
  const tables = stages.map((stage) => stage?.table);
  const shown = (same(tables) ? tables.slice(0, 1) : tables).map((table, side) =>
    table && h("div.terms", !same(tables) && h("b", sides[side]), plainTable(...table))
  );
  const head = h("tr", h("th"), ...sides.map((side) => h("th", side)));
  const parts = h(
    "div.cards",
    common.length > 0 && h("div.list", ...common),
    differing.length > 0 && h("table.differing", head, ...differing),
    shown.some(Boolean) && h("div.cards", ...shown),
  );
  return h("div.step", h("h4", stages.find(Boolean)!.title), parts);
}
