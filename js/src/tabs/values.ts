// The Values tab: figures for the whole tensor, and the numbers around the picked element.

import { type Child, facts, h } from "../dom.ts";
import { indexText, num } from "../format.ts";
import { cellAt, type Layer, placed, placeOf } from "../tensor/data.ts";
import type { TensorState } from "../tensor/state.ts";
import type { Cell, Statistics } from "../types.ts";
import { metricsText } from "./node.ts";

const FIGURES = {
  low: "min",
  high: "max",
  mean: "mean",
  zeros: "zeros",
  saturated: "saturated",
  nan: "NaN",
  infinite: "∞",
};

export function valuesTab(state: TensorState, statistics: Statistics): Child[] {
  const sides = Object.entries(statistics.sides);
  const names = Object.entries(FIGURES).filter(([name]) => sides.some(([, figures]) => name in figures));
  const rows = sides.map((
    [side, figures],
  ) => [sides.length > 1 ? side : "", ...names.map(([n]) => num(figures[n], 5))]);
  return [
    plainTable(["", ...names.map(([, label]) => label)], rows),
    statistics.metrics && facts([["Difference", metricsText(statistics.metrics)]]),
    neighbourhood(state),
  ];
}

/** The numbers around the picked element, as text that can be copied. */
function neighbourhood(state: TensorState): Child {
  const { axes, at } = state;
  const data = state.data!;
  const extent = data.extent(axes);
  const around = (centre: number, size: number, most: number) => {
    const first = Math.max(0, Math.min(centre - (most >> 1), size - most));
    return Array.from({ length: Math.min(most, size) }, (_, i) => first + i);
  };
  const [y, x] = placeOf(axes, at);
  const [ys, xs] = [around(y, extent.bottom, 5), around(x, extent.right, data.compared && axes.row !== null ? 5 : 9)];
  const region = { top: ys[0], left: xs[0], bottom: ys.at(-1)! + 1, right: xs.at(-1)! + 1 };
  const tile = state.tile(at, region, ys.length, xs.length);
  if (!tile || tile.down * tile.across > 1) return null;
  const layers: Layer[] = data.compared ? ["reference", "suspect"] : ["reference"];
  const tables = layers.map((layer) => {
    const read = data.reader(tile, layer);
    const rows = ys.map((row) => [String(row), ...xs.map((column) => num(read(cellAt(tile, row, column)), 5))]);
    const table = plainTable([data.compared ? layer : "", ...xs.map(String)], rows);
    table.querySelectorAll("tbody tr")[y - ys[0]].children[x - xs[0] + 1].classList.add("marked");
    table.querySelectorAll<HTMLElement>("td:not(:first-child)").forEach((cell, i) => {
      cell.onclick = () => state.pick(placed(axes, at, ys[Math.floor(i / xs.length)], xs[i % xs.length]));
    });
    return table;
  });
  return h("div", h("h4", `Around ${indexText(at)}`), h("div.cards", ...tables));
}

export function plainTable(header: string[], rows: Cell[][]): HTMLElement {
  const text = (cell: Cell) => typeof cell === "number" ? num(cell, 7) : cell;
  const body = rows.map((row) => h("tr", ...row.map((cell) => h("td", text(cell)))));
  return h("table.figures", h("thead", h("tr", ...header.map((name) => h("th", name)))), h("tbody", ...body));
}
