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
  const cards = aligned(accounts.map(({ stages }) => stages), (stage) => stage.title).map((stages) =>
    card(accounts.map(({ side }) => side), stages)
  );
  // The first stage only lists the node's inputs, and room is short.
  return [title, ...caveats, h("div.cards", ...cards.slice(1), cards[0])];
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

function card(sides: string[], stages: (Stage | undefined)[]): HTMLElement {
  const same = (values: unknown[]) => new Set(values.map((value) => JSON.stringify(value))).size === 1;
  const rows = aligned(stages.map((stage) => stage?.rows ?? []), ([label]) => label).map((row) => {
    const [label] = row.find(Boolean)!;
    const texts = same(row) ? [row[0]![1]] : row.map((entry) => entry?.[1] ?? "–");
    const cells = texts.map((text) => Object.assign(h("td", text), { colSpan: sides.length / texts.length }));
    return h(texts.length > 1 ? "tr.differs" : "tr", titled(h("th", shorten(label, 30)), label), ...cells);
  });
  const split = !same(stages.map((stage) => stage?.rows));
  const head = h("tr", h("th", h("h4", stages.find(Boolean)!.title)), ...split ? sides.map((s) => h("th", s)) : []);
  const tables = stages.map((stage) => stage?.table);
  const shown = (same(tables) ? tables.slice(0, 1) : tables).map((table, side) =>
    table && h("div", !same(tables) && h("span.faint", sides[side]), plainTable(...table))
  );
  return h("div.card", h("table.stage-rows", h("thead", head), h("tbody", ...rows)), ...shown);
}
