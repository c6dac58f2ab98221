// A table that sorts by any column, and adds rows only as they are scrolled to.

import { button, fill, h } from "./dom.ts";
import { num } from "./format.ts";
import type { Cell } from "./types.ts";

const BATCH = 100;

export interface TableOptions {
  /** The action of a row that can be clicked. */
  action?(row: number): (() => void) | undefined;
  /** A class for a row. */
  kind?(row: number): string | undefined;
}

export class Table {
  readonly element = h("div.scroll");
  #head = h("tr");
  #body = h("tbody");
  #numeric: boolean[];
  #order: number[];
  #sorted: [column: number, sign: number] | null = null;
  #marked: Element | undefined;

  constructor(private columns: string[], private rows: Cell[][], private options: TableOptions = {}) {
    this.#numeric = columns.map((_, column) => rows.some((row) => typeof row[column] === "number"));
    this.#order = rows.map((_, row) => row);
    this.element.append(h("table", h("thead", this.#head), this.#body));
    this.element.onscroll = () => {
      const { scrollTop, clientHeight, scrollHeight } = this.element;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.#extend(this.#body.children.length + BATCH);
    };
    this.#render();
  }

  /** Highlight a row, and scroll to it. */
  mark(row: number | null): void {
    const place = this.#order.indexOf(row ?? -1);
    this.#marked?.classList.remove("marked");
    if (place < 0) return;
    this.#extend(place + BATCH / 2);
    const marked = this.#marked = this.#body.children[place] as HTMLElement;
    marked.classList.add("marked");
    const { scrollTop, clientHeight } = this.element;
    const seen = marked.offsetTop > scrollTop + 20 && marked.offsetTop < scrollTop + clientHeight - 20;
    if (!seen) this.element.scrollTop = marked.offsetTop - clientHeight / 2;
  }

  #sort(column: number): void {
    const sign = this.#sorted?.[0] === column ? -this.#sorted[1] : this.#numeric[column] ? -1 : 1;
    const compare = new Intl.Collator("en", { numeric: true }).compare;
    this.#sorted = [column, sign];
    this.#order.sort((left, right) => {
      const [a, b] = [this.rows[left][column], this.rows[right][column]];
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : compare(String(a), String(b)));
    });
    this.#render();
    this.element.scrollTop = 0;
  }

  #render(): void {
    const heads = this.columns.map((name, column) => {
      const arrow = this.#sorted?.[0] !== column ? "" : this.#sorted[1] > 0 ? " ↑" : " ↓";
      return h(this.#tag("th", column), button(name + arrow, `Sort by ${name}`, () => this.#sort(column), "sort"));
    });
    fill(this.#head, ...heads);
    fill(this.#body);
    this.#extend(BATCH);
  }

  #extend(length: number): void {
    for (const row of this.#order.slice(this.#body.children.length, length)) {
      const cells = this.rows[row].map((cell, column) => h(this.#tag("td", column), cellText(cell)));
      const action = this.options.action?.(row);
      const element = h(["tr", action && "active", this.options.kind?.(row)].filter(Boolean).join("."), ...cells);
      element.onclick = action ?? null;
      this.#body.append(element);
    }
  }

  #tag(name: string, column: number): string {
    return this.#numeric[column] ? `${name}.number` : name;
  }
}

function cellText(cell: Cell): string {
  if (typeof cell !== "number") return cell ?? "";
  return Number.isSafeInteger(cell) && Math.abs(cell) > 9999 ? cell.toLocaleString("en") : num(cell);
}
