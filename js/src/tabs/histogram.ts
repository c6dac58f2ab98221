// The Histogram tab: the values with the quantisation grid over them, and the differences.

import { type Child, fill, h, link } from "../dom.ts";
import { count, num } from "../format.ts";
import type { Session } from "../session.ts";
import { line, type Pen, Surface, write } from "../surface.ts";
import { swatch } from "../tensor/pane.ts";
import { FONT, palette } from "../theme.ts";
import type { Histogram, Statistics } from "../types.ts";

const COLOURS: Record<string, string> = {
  reference: palette.local,
  suspect: palette.status.fault,
  difference: palette.accumulated,
};
const SIDE = 14;
const BOTTOM = 16;

export class Histograms {
  #charts: [Chart, Chart];
  #logarithmic = true;

  constructor(session: Session) {
    this.#charts = [new Chart(session), new Chart(session)];
  }

  tab(statistics: Statistics): Child[] {
    const { values, differences, grid } = statistics;
    if (!values) return [h("p.faint", "There is no finite value to count.")];
    const element = h("div.histograms");
    const render = () => {
      const names = Object.keys(values.counts);
      const keys = names.length > 1 ? names.map((name) => h("span", swatch(COLOURS[name]), name)) : [];
      const levels = grid && `grid: step ${num(grid.step, 3)}, from ${num(grid.low, 3)} to ${num(grid.high, 3)}`;
      const toggle = link(this.#logarithmic ? "log counts" : "linear counts", () => {
        this.#logarithmic = !this.#logarithmic;
        render();
      }, "Switch between log and linear counts");
      const figure = (chart: HTMLElement, ...caption: Child[]) =>
        h("figure", h("figcaption.legend", ...caption), chart);
      fill(
        element,
        figure(
          this.#charts[0].show(values, grid, this.#logarithmic),
          h("b", "Values"),
          ...keys,
          h("span", levels),
          toggle,
        ),
        differences && figure(this.#charts[1].show(differences, null, this.#logarithmic), h("b", "Differences")),
      );
    };
    render();
    return [element];
  }
}

class Chart {
  #surface: Surface;
  #histogram!: Histogram;
  #grid: Statistics["grid"] = null;
  #logarithmic = true;
  #ends = [0, 1];

  constructor(private session: Session) {
    this.#surface = new Surface(session, (pen) => this.#paint(pen), { hover: (x) => this.#describe(x) });
  }

  show(histogram: Histogram, grid: Statistics["grid"], logarithmic: boolean): HTMLElement {
    [this.#histogram, this.#grid, this.#logarithmic] = [histogram, grid, logarithmic];
    // A little of the grid is shown beyond the values, so that a range that fits can be told from one that is too wide.
    const { low, high } = histogram;
    const margin = grid ? Math.max((high - low) / 4, grid.step) : 0;
    this.#ends = grid
      ? [Math.min(low, Math.max(grid.low, low - margin)), Math.max(high, Math.min(grid.high, high + margin))]
      : [low, high];
    this.#surface.invalidate();
    return this.#surface.element;
  }

  #x(value: number): number {
    return SIDE + (value - this.#ends[0]) / (this.#ends[1] - this.#ends[0]) * (this.#surface.width - 2 * SIDE);
  }

  #describe(x: number): string | undefined {
    const { low, high, counts } = this.#histogram;
    const bins = Object.values(counts)[0].length;
    const bin = Math.floor((x - this.#x(low)) / (this.#x(high) - this.#x(low)) * bins);
    if (bin < 0 || bin >= bins) return;
    const [from, to] = [bin, bin + 1].map((edge) => num(low + (high - low) * edge / bins));
    return [`${from} to ${to}`, ...Object.entries(counts).map(([name, n]) => `${name}: ${count(n[bin], "value")}`)]
      .join("\n");
  }

  #paint(pen: Pen): void {
    const { theme } = this.session;
    const { low, high, counts } = this.#histogram;
    const base = this.#surface.height - BOTTOM;
    const squash = this.#logarithmic ? Math.log1p : Number;
    const most = squash(Math.max(...Object.values(counts).flat()));
    for (const [name, series] of Object.entries(counts)) {
      pen.beginPath();
      pen.moveTo(this.#x(low), base);
      series.forEach((n, bin) => {
        const y = base - squash(n) / most * (base - 4);
        for (const edge of [bin, bin + 1]) pen.lineTo(this.#x(low + (high - low) * edge / series.length), y);
      });
      pen.lineTo(this.#x(high), base);
      [pen.fillStyle, pen.strokeStyle] = [`${COLOURS[name]}b0`, COLOURS[name]];
      if (name === "suspect") pen.stroke();
      else pen.fill();
    }
    this.#paintGrid(pen, base);
    line(pen, theme.edge, [SIDE, base], [this.#surface.width - SIDE, base]);
    pen.font = `10px ${FONT}`;
    const [from, to] = this.#ends;
    write(pen, num(from, 3), SIDE, base + 9, theme.faint);
    write(pen, num(to, 3), this.#x(to), base + 9, theme.faint, "right");
    if (this.#x(0) > 60 && this.#x(0) < this.#surface.width - 60) {
      write(pen, "0", this.#x(0), base + 9, theme.faint, "center");
    }
  }

  /** A line for each level or, where they are too close, for every 2nd, 4th and so on. Outside it values are clipped. */
  #paintGrid(pen: Pen, base: number): void {
    const grid = this.#grid;
    if (!grid) return;
    const { theme } = this.session;
    const [from, to] = this.#ends;
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(5 / (this.#x(from + grid.step) - SIDE))));
    const step = grid.step * every;
    const first = Math.ceil(Math.max(from, grid.low) / step);
    for (let i = 0; i < this.#surface.width && (first + i) * step <= Math.min(to, grid.high); i++) {
      line(pen, `${theme.ink}24`, [this.#x((first + i) * step), 0], [this.#x((first + i) * step), base]);
    }
    pen.setLineDash([4, 3]);
    for (const end of [grid.low, grid.high]) line(pen, theme.ink, [this.#x(end), 0], [this.#x(end), base]);
    pen.setLineDash([]);
    pen.font = `10px ${FONT}`;
    if (every > 1) write(pen, `a line every ${every} levels`, this.#x(to) - 6, 8, theme.faint, "right");
  }
}
