// Small pictures of the channels, worst first: a row under the heatmaps, or a grid in their place.

import { button, fill, h, pressed } from "../dom.ts";
import type { Tile } from "../types.ts";
import { colourise, rangeOf, scaleFor, toCanvas } from "./colours.ts";
import { rasterise } from "./raster.ts";
import type { TensorState } from "./state.ts";

export class Channels {
  readonly element = h("div.channels");
  #shown: unknown[] = [];

  constructor(private state: TensorState) {}

  update(): void {
    const { data, axes, at, mode, session } = this.state;
    const { channel } = axes;
    const grid = mode === "grid";
    this.element.hidden = !data || channel === null || !(grid || mode === "values");
    this.element.classList.toggle("grid", grid);
    if (this.element.hidden) return void (this.#shown = [], fill(this.element));
    const extent = data!.extent(axes);
    const size = grid ? 72 : 36;
    const most = grid ? Infinity : Math.floor((this.element.clientWidth - 96) / (size + 7));
    const found = this.state.channels.slice(0, most).flatMap((index): [number, Tile][] => {
      const tile = this.state.tile(at.with(channel!, index), extent, size, size);
      return tile ? [[index, tile]] : [];
    });
    const shown = [data, grid, at[channel!], session.theme, ...found.map(([, tile]) => tile)];
    if (shown.length === this.#shown.length && shown.every((item, i) => item === this.#shown[i])) return;
    this.#shown = shown;
    // Differences share one scale, so that they can be told apart; values have a scale each, so that they can be seen.
    const errors = data!.compared && !data!.summary.identical;
    const layer = errors ? "difference" : "reference";
    const shared = errors && rangeOf(data!, found.map(([, tile]) => tile), layer);
    const pictures = found.map(([index, tile]) => {
      const raster = rasterise(data!, tile, extent, size, size);
      const scale = scaleFor(shared || rangeOf(data!, [tile], layer), session.theme, errors);
      const picture = h("span", toCanvas(colourise(data!, raster, layer, scale, false), raster), String(index));
      const choose = () => this.state.move(channel!, index);
      return pressed(button(picture, `Channel ${index}`, choose, "channel"), index === at[channel!]);
    });
    const ranked = errors && channel === data!.summary.axes.channel;
    const title = ranked ? "Channels that differ most" : errors ? "Difference by channel" : "Channels";
    const total = data!.summary.shape[channel!];
    const count = grid && found.length < total ? `: ${found.length} of ${total}` : "";
    fill(this.element, h("span.faint", title + count), ...pictures);
  }
}
