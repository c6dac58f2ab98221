// The heatmaps of one tensor: reference, suspect, replay and difference, with one zoom and one cursor.

import { type Child, fill, h, link } from "../dom.ts";
import { count, indexText, num } from "../format.ts";
import { Table } from "../table.ts";
import { palette } from "../theme.ts";
import type { Side, Tile } from "../types.ts";
import { Channels } from "./channels.ts";
import { rangeOf, scaleFor, sharedRange } from "./colours.ts";
import type { Layer } from "./data.ts";
import { type Frame, Pane, swatch } from "./pane.ts";
import { rasterise } from "./raster.ts";
import type { TensorState } from "./state.ts";
import { Tools } from "./tools.ts";
import { fitted } from "./viewport.ts";

const LAYERS: Layer[] = ["reference", "suspect", "replay", "difference"];
const MARK_NAMES = { nan: "NaN", infinity: "infinity", saturated: "saturated" };
const GAP = 10;
const CHROME = 40; // the height of a pane's caption and colour bar
const NARROWEST = 130;

export class TensorView {
  readonly element = h("section.tensor");
  #stage = h("div.stage");
  #grid = h("div.panes");
  #readout = h("span.readout");
  #remarks = h("span.remarks");
  #tools: Tools;
  #channels: Channels;
  #all: Pane[];
  #panes: Pane[] = [];
  #drawn: (Tile | undefined)[] = [];
  #queued = false;

  constructor(private state: TensorState) {
    this.#tools = new Tools(state);
    this.#channels = new Channels(state);
    this.#all = LAYERS.map((layer) => new Pane(state, layer));
    const footer = h("div.footer", this.#readout, this.#remarks);
    fill(this.element, this.#tools.element, this.#stage, this.#channels.element, footer);
    state.session.onResize(this.#stage, () => this.#redraw());
    state.session.on("theme", () => this.#redraw());
    state.on((change) => {
      if (change === "tensor" || change === "plane") return this.#rebuild();
      // Mostly what has arrived is thumbnails, and the panes can stay as they are.
      if (change === "values" && this.#isCurrent()) return this.#channels.update();
      if (change === "view" || change === "values") return this.#queue();
      for (const pane of this.#panes) pane.surface.invalidate();
      this.#read();
    });
  }

  #rebuild(): void {
    const { data, opened, mode, ref } = this.state;
    const has = (layer: Layer) => layer === "difference" ? data!.compared : data!.summary.sides.includes(layer);
    this.#panes = data && mode !== "grid" ? this.#all.filter((pane) => has(pane.layer)) : [];
    for (const pane of this.#panes) pane.label(...this.#caption(pane.layer));
    this.#tools.update();
    this.#stage.hidden = !!data && mode === "grid";
    if ("missing" in opened) fill(this.#stage, h("p.empty", opened.missing));
    else if ("strings" in opened) fill(this.#stage, stringTable(opened.strings));
    else fill(this.#stage, fill(this.#grid, ...this.#panes.map((pane) => pane.element)));
    this.#redraw();
    this.element.dataset.tensor = ref?.key ?? "";
  }

  #caption(layer: Layer): [title: string, detail: string] {
    const { data, session: { scene: { names, model } } } = this.state;
    if (!data!.compared) return ["", ""];
    if (layer === "reference") {
      return ["Reference", data!.summary.basis === "local" ? "on the same inputs" : names[0]];
    }
    if (layer === "replay") return ["Replay", "under the proven cause"];
    if (layer === "suspect") return ["Suspect", names[1]];
    return [
      "Difference",
      data!.isClasses ? "" : model || !names[1] ? "suspect − reference" : `${names[1]} − ${names[0]}`,
    ];
  }

  #queue(): void {
    if (this.#queued) return;
    this.#queued = true;
    requestAnimationFrame(() => this.#queued && this.#redraw());
  }

  #redraw(): void {
    this.#queued = false;
    this.#channels.update();
    const frame = this.#panes.length && this.#arrange() ? this.#frame() : null;
    for (const pane of this.#panes) pane.show(frame);
    this.#remark(frame);
    this.#read();
    // Last, so that the page is laid out once for all of them.
    for (const pane of this.#panes) pane.surface.draw();
  }

  /** Put the panes in the number of columns that makes them largest. False if there is no room yet. */
  #arrange(): boolean {
    const { viewport, axes } = this.state;
    const total = this.#panes.length;
    const [width, height] = [this.#stage.clientWidth - 2 * GAP, this.#stage.clientHeight - 4];
    if (width <= 0) return false;
    const options = [total, 2, 1].filter((columns) => columns <= total).map((columns) => {
      const rows = Math.ceil(total / columns);
      const room = [(width - GAP * (columns - 1)) / columns, Math.max(30, height / rows - CHROME)];
      if (axes.row === null) {
        const [wide, high] = [
          Math.min(room[0], Math.max(viewport.columns * 64, NARROWEST)),
          Math.min(room[1] + 16, viewport.columns === 1 ? 64 : 220),
        ];
        return { columns, wide, high, merit: Math.min(wide / viewport.columns, 30) * Math.min(high, 60) };
      }
      const cell = fitted(viewport.rows, viewport.columns, room[0], room[1]);
      const [wide, high] = [cell[0] * viewport.columns, cell[1] * viewport.rows];
      return { columns, wide, high, merit: Math.min(...cell) };
    });
    const { columns, wide, high } = options.reduce((best, other) => other.merit > best.merit * 1.1 ? other : best);
    [viewport.width, viewport.height] = [Math.round(wide), Math.round(high)];
    viewport.pan(0, 0);
    const column = Math.min(Math.max(viewport.width, 220), (width - GAP * (columns - 1)) / columns);
    this.#grid.style.cssText =
      `--columns:${columns};--column:${column}px;--wide:${viewport.width}px;--high:${viewport.height}px`;
    this.#grid.classList.toggle("charts", axes.row === null);
    return true;
  }

  /** For each plane on show, the best tile of all of it, and of the part in view. */
  #tiles(): [whole: (Tile | undefined)[], near: (Tile | undefined)[]] {
    const { state } = this;
    const { viewport, axes, at } = state;
    const planes = state.mode === "rgb" ? [0, 1, 2].map((index) => at.with(axes.channel!, index)) : [at];
    const size = [viewport.height, viewport.width] as const;
    const whole = planes.map((plane) => state.tile(plane, state.data!.extent(axes), ...size));
    return [whole, viewport.zoomed ? planes.map((plane) => state.tile(plane, viewport.region, ...size)) : whole];
  }

  #isCurrent(): boolean {
    return !this.#panes.length || this.#tiles().flat().every((tile, place) => tile === this.#drawn[place]);
  }

  #frame(): Frame | null {
    const { viewport, axes, trim, session: { theme } } = this.state;
    const data = this.state.data!;
    const size = [viewport.height, viewport.width];
    // The colours are set by the whole plane, so that they do not change with the zoom.
    const [whole, near] = this.#tiles();
    this.#drawn = [...whole, ...near];
    if (!present(whole) || !present(near)) return null;
    const [rows, columns] = size.map((pixels) => Math.floor(pixels * Math.min(devicePixelRatio, 2)));
    const rasters = near.map((tile) => rasterise(data, tile, viewport.region, rows, columns));
    if (rasters.some(({ cells }) => cells.length !== rasters[0].cells.length)) return null;
    const values = sharedRange(data, whole, trim);
    const difference = data.compared ? rangeOf(data, whole, "difference", trim) : values;
    const plain = rasters.length === 3 || axes.row === null;
    return {
      rasters,
      values: plain ? { ...values, stops: palette.sequential } : scaleFor(values, theme, false),
      difference: scaleFor(difference, theme, true),
    };
  }

  /** What the marks mean, and how far the picture is from being exact. */
  #remark(frame: Frame | null): void {
    const { state } = this;
    const { viewport, opened, session, data } = state;
    const marks = new Set(this.#panes.flatMap((pane) => [...pane.marks]));
    const raster = frame?.rasters[0];
    const kept = data?.compared ? "worst" : "most outlying";
    const shrunk = raster && raster.down * raster.across > 1 &&
      `each point is the ${kept} of ${raster.down * raster.across}`;
    const exact = raster && raster.tile.down * raster.tile.across === 1;
    const unzoom = () => (viewport.reset(viewport.rows, viewport.columns), state.emit("view"));
    const remarks: Child[] = [
      opened.remark,
      ...[...marks].map((mark) => h("span", swatch(palette[mark]), MARK_NAMES[mark])),
      raster && !session.source.live && h("b", exact ? "exact values" : "preview"),
      shrunk,
      raster && viewport.zoomed && link("show all", unzoom, "Zoom out (0)"),
    ];
    fill(this.#remarks, ...remarks.map((remark) => remark && h("span", remark)));
  }

  /** The element under the cursor, or else the picked one. */
  #read(): void {
    const { state } = this;
    const found = this.#panes.length ? state.lookUp(state.cursor ?? state.at) : undefined;
    if (!found) return void fill(this.#readout);
    const data = state.data!;
    const { tile, cell, index } = found;
    const { limits, dtype } = data.summary;
    const layers = this.#panes.map((pane) => pane.layer).filter((layer) => layer !== "replay");
    const parts = layers.filter((layer) => !data.isClasses || layer !== "difference").map((layer) => {
      const real = data.reader(tile, layer)(cell);
      const name = h("span.faint", !data.compared ? "" : layer === "difference" ? "Δ " : `${layer} `);
      if (layer === "difference") {
        const steps = limits && ` (${count(Math.round(Math.abs(real / data.summary.scale)), "step")})`;
        return h("span", name, num(real), steps);
      }
      const stored = limits ? tile.arrays[layer] : layer === "reference" ? tile.arrays.stored : undefined;
      const text = stored ? num(real, 5) : num(tile.arrays[layer]![cell], dtype.includes("int") ? 12 : 7);
      return h("span", name, data.isClasses && "class ", text, stored && ` (raw ${num(stored[cell], 12)})`);
    });
    fill(this.#readout, h("b", indexText(data.isClasses ? index.toSpliced(state.axes.channel!, 1) : index)), ...parts);
  }
}

function present(tiles: (Tile | undefined)[]): tiles is Tile[] {
  return tiles.every(Boolean);
}

function stringTable(strings: Partial<Record<Side, string[]>>): HTMLElement {
  const { reference, suspect } = strings;
  const rows = reference!.map((text, i) => [i, text, ...suspect ? [suspect[i]] : []]);
  const kind = (row: number) => suspect && suspect[row] !== reference![row] ? "fault" : undefined;
  return new Table(["#", ...suspect ? ["Reference", "Suspect"] : ["Value"]], rows, { kind }).element;
}
