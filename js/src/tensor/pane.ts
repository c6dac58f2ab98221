// One picture of a diff: a heatmap with its colour bar, or a chart if the tensor is a vector.

import { fill, h, titled } from "../dom.ts";
import { num } from "../format.ts";
import { line, type Pen, Surface, write } from "../surface.ts";
import { FONT, inkOn, palette } from "../theme.ts";
import type { Side } from "../types.ts";
import {
  classColour,
  type Coloured,
  colourise,
  combine,
  endLabels,
  type Mark,
  type Scale,
  toCanvas,
} from "./colours.ts";
import { cellAt, indexOf, type Layer, placed, placeOf } from "./data.ts";
import type { Raster } from "./raster.ts";
import type { TensorState } from "./state.ts";

const FEW = 40;

/** What all panes draw: one raster, or three for colour. */
export interface Frame {
  rasters: Raster[];
  values: Scale;
  difference: Scale;
}

export class Pane {
  readonly element = h("figure");
  readonly surface: Surface;
  marks = new Set<Mark>();
  #caption = h("figcaption");
  #bar = h("div.scale");
  #frame: Frame | null = null;
  #image: (Coloured & { canvas: HTMLCanvasElement }) | null = null;

  constructor(private state: TensorState, readonly layer: Layer) {
    const { viewport } = state;
    const moved = () => state.emit("view");
    this.surface = new Surface(state.session, (pen) => this.#paint(pen), {
      pan: (dx, dy) => (viewport.pan(dx, dy), moved()),
      zoom: (factor, x, y) => (viewport.zoom(factor, x, y), moved()),
      doubleClick: (x, y) => (viewport.zoom(viewport.zoomed ? 0 : Infinity, x, y), moved()),
      click: (x, y) => state.pick(this.#indexAt(x, y)),
      hover: (x, y) => this.#point(this.#indexAt(x, y)),
      leave: () => this.#point(null),
    });
    this.surface.canvas.ariaLabel = this.element.dataset.layer = layer;
    fill(this.element, this.#caption, this.surface.element, this.#bar);
  }

  label(title: string, detail: string): void {
    titled(fill(this.#caption, h("b", title), detail && h("span.faint", ` ${detail}`)), detail);
  }

  show(frame: Frame | null): void {
    const { data, axes, saturation } = this.state;
    [this.#frame, this.#image] = [frame, null];
    if (frame) {
      const [{ rasters }, scale] = [frame, this.#scale];
      const coloured = rasters.length === 3
        ? combine(data!, rasters, this.layer, this.layer === "difference" ? { ...scale, low: 0 } : scale)
        : colourise(data!, rasters[0], this.layer, scale, saturation);
      this.#image = { ...coloured, canvas: toCanvas(coloured, rasters[0]) };
    }
    this.marks = new Set(this.#image?.marks.values());
    fill(this.#bar, ...frame && axes.row !== null ? this.#legend(frame) : []);
  }

  get #scale(): Scale {
    return this.layer === "difference" ? this.#frame!.difference : this.#frame!.values;
  }

  #legend({ rasters }: Frame): (HTMLElement | string)[] {
    const { low, high, stops } = this.#scale;
    const data = this.state.data!;
    const difference = this.layer === "difference";
    if (data.isClasses) {
      const read = data.reader(rasters[0].tile, this.layer);
      const counts = new Map<number, number>();
      for (const cell of rasters[0].cells) counts.set(read(cell), (counts.get(read(cell)) ?? 0) + 1);
      if (difference) return counts.has(1) ? [swatch(stops.at(-1)!), "another class wins"] : ["the same classes win"];
      const commonest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, 6);
      return commonest.flatMap(([label]) => [swatch(classColour(label)), String(label)]);
    }
    if (low === high) return [difference ? "no difference in this slice" : `all ${num(low)}`];
    const ramp = h("i.ramp");
    const colour = rasters.length === 3;
    ramp.style.background = `linear-gradient(to right, ${colour ? "#000, #fff" : stops})`;
    const [from, to] = endLabels(this.#scale);
    return [colour && difference ? "0" : from, ramp, to];
  }

  #point(index: number[] | null): void {
    this.state.cursor = index;
    this.state.emit("cursor");
  }

  /** The element drawn at a point: where several share a pixel, the one that was kept. */
  #indexAt(x: number, y: number): number[] {
    const { viewport, axes, at } = this.state;
    const [row, column] = viewport.elementAt(x, y);
    const raster = this.#frame?.rasters[0];
    const cell = raster?.cells[cellAt(raster, row, column)];
    return placed(
      axes,
      at,
      ...cell === undefined ? [row, column] as const : placeOf(axes, indexOf(raster!.tile, cell)),
    );
  }

  #paint(pen: Pen): void {
    const { session, axes, at, cursor } = this.state;
    if (!this.#frame) {
      const text = session.source.live ? "" : "This slice is not in the report.";
      pen.font = `11px ${FONT}`;
      return write(pen, text, this.surface.width / 2, this.surface.height / 2, session.theme.faint, "center");
    }
    if (axes.row === null && this.state.viewport.columns === 1) return this.#paintNumber(pen, this.#frame.rasters[0]);
    if (axes.row === null) this.#paintChart(pen, this.#frame.rasters[0]);
    else this.#paintPlane(pen, this.#frame.rasters[0]);
    this.#ring(pen, at, "#ffffff");
    if (cursor) this.#ring(pen, cursor, palette.sequential.at(-1)!);
  }

  #paintNumber(pen: Pen, { tile, cells }: Raster): void {
    const { data, session: { theme } } = this.state;
    const { dtype, limits } = data!.summary;
    const exact = dtype.includes("int") && !limits && this.layer !== "difference";
    const text = exact
      ? num(tile.arrays[this.layer as Side]![cells[0]], 12)
      : num(data!.reader(tile, this.layer)(cells[0]), 7);
    pen.font = `${text.length > 13 ? 11 : 17}px ${FONT}`;
    write(pen, text, this.surface.width / 2, this.surface.height / 2, theme.ink, "center");
  }

  #paintPlane(pen: Pen, raster: Raster): void {
    const { viewport } = this.state;
    const { canvas, marks, pixels } = this.#image!;
    const [left, top] = viewport.pointOf(raster.top, raster.left);
    const [wide, high] = [viewport.cell[0] * raster.across, viewport.cell[1] * raster.down];
    const centre = (pixel: number): [number, number] => [
      left + (pixel % raster.columns + 0.5) * wide,
      top + (Math.floor(pixel / raster.columns) + 0.5) * high,
    ];
    pen.imageSmoothingEnabled = false;
    pen.drawImage(canvas, left, top, raster.columns * wide, raster.rows * high);
    for (const pixel of this.layer === "difference" && wide < 4 ? this.#loudFew(raster) : []) {
      const [x, y] = centre(pixel);
      pen.drawImage(canvas, pixel % raster.columns, Math.floor(pixel / raster.columns), 1, 1, x - 2, y - 2, 4, 4);
    }
    // A few NaNs are drawn larger than life, so that they are found.
    for (const [pixel, mark] of marks.size < 500 && wide < 5 ? marks : []) {
      const [x, y] = centre(pixel);
      pen.fillStyle = palette[mark];
      if (mark !== "saturated") pen.fillRect(x - 2.5, y - 2.5, 5, 5);
    }
    if (raster.down * raster.across > 1 || wide < 30 || high < 13 || this.#frame!.rasters.length > 1) return;
    pen.font = `${wide < 40 ? 9 : 10}px ${FONT}`;
    const text = this.#printer(raster, wide);
    raster.cells.forEach((cell, pixel) => {
      const colour = [0, 8, 16].map((shift) => pixels[pixel] >> shift & 255);
      write(pen, text(cell), ...centre(pixel), inkOn(colour), "center");
    });
  }

  /** The pixels with a large difference, if they are so few that they would be overlooked. */
  #loudFew({ tile, cells }: Raster): number[] {
    const read = this.state.data!.reader(tile, "difference");
    const [loud, least] = [[] as number[], this.#scale.high / 4];
    for (let pixel = 0; pixel < cells.length && loud.length <= FEW; pixel++) {
      if (Math.abs(read(cells[pixel])) > least) loud.push(pixel);
    }
    return loud.length > FEW ? [] : loud;
  }

  #paintChart(pen: Pen, raster: Raster): void {
    const { viewport, data, session: { theme } } = this.state;
    const { height, width } = this.surface;
    const read = data!.reader(raster.tile, this.layer);
    const [low, high] = [Math.min(this.#scale.low, 0), Math.max(this.#scale.high, 0)];
    const y = (value: number) => 14 + (height - 30) * (1 - Math.max(0, Math.min(1, (value - low) / (high - low || 1))));
    const [left] = viewport.pointOf(0, raster.left);
    const wide = viewport.cell[0] * raster.across;
    const gap = wide > 4 ? Math.min(wide / 6, 8) : 0;
    const colour = this.layer === "difference" ? palette.accumulated : palette.local;
    const text = this.#printer(raster, wide);
    pen.font = `9.5px ${FONT}`;
    line(pen, theme.rule, [0, y(0)], [width, y(0)]);
    raster.cells.forEach((cell, pixel) => {
      const [value, mark, x] = [read(cell), this.#image!.marks.get(pixel), left + pixel * wide];
      const [from, to] = Number.isFinite(value) ? [y(0), y(value)] : [y(low), y(high)];
      pen.fillStyle = mark ? palette[mark] : colour;
      pen.fillRect(x + gap / 2, Math.min(from, to), Math.max(wide - gap, mark ? 2 : 1), Math.abs(to - from));
      if (wide >= 30 && raster.across === 1) {
        write(pen, text(cell), x + wide / 2, Math.min(from, to) - 6, theme.ink, "center");
      }
    });
    const { left: first, right: end } = viewport.region;
    if (wide < 30) write(pen, endLabels({ ...this.#scale, low, high }).join(" to "), 4, 7, theme.faint);
    write(pen, `[${first}]`, 4, height - 7, theme.faint);
    if (end - 1 > first) write(pen, `[${end - 1}]`, width - 4, height - 7, theme.faint, "right");
  }

  #printer(raster: Raster, wide: number): (cell: number) => string {
    const read = this.state.data!.reader(raster.tile, this.layer);
    return (cell) => {
      const long = num(read(cell), wide < 48 ? 3 : 4);
      return long.length * 5.5 < wide ? long : num(read(cell), wide < 48 ? 1 : 2);
    };
  }

  /** Outlines an element, in two tones so that it shows on any colour. */
  #ring(pen: Pen, index: number[], colour: string): void {
    const { viewport, axes, session } = this.state;
    const [x, y] = viewport.pointOf(...placeOf(axes, index));
    const [wide, high] = viewport.cell;
    if (axes.row === null) {
      pen.fillStyle = `${session.theme.accent}28`;
      return pen.fillRect(x + wide / 2 - Math.max(wide, 5) / 2, 0, Math.max(wide, 5), this.surface.height);
    }
    const [across, down] = [Math.max(wide, 11), Math.max(high, 11)];
    for (const [style, width] of [["#000000b0", 3], [colour, 1.25]] as const) {
      [pen.strokeStyle, pen.lineWidth] = [style, width];
      pen.strokeRect(x + (wide - across) / 2, y + (high - down) / 2, across, down);
    }
  }
}

export function swatch(colour: string): HTMLElement {
  const element = h("i.key");
  element.style.background = colour;
  return element;
}
