// From values to colours. Both maps are safe for colour-blind readers.

import { num } from "../format.ts";
import { blend, channelsOf, isDark, palette, type Theme } from "../theme.ts";
import type { Tile } from "../types.ts";
import type { Layer, TensorData } from "./data.ts";
import type { Raster } from "./raster.ts";

export interface Range {
  low: number;
  high: number;
  /** The true ends. Values beyond `low` and `high` take the colour of an end. */
  least: number;
  most: number;
}

/** The ends of a range as labels, with ≤ or ≥ where values go on beyond them. */
export function endLabels({ low, high, least, most }: Range): [string, string] {
  return [(least < low ? "≤" : "") + num(low, 3), (most > high ? "≥" : "") + num(high, 3)];
}

export interface Scale extends Range {
  stops: string[];
}

export type Mark = "nan" | "infinity" | "saturated";

/** The finite values that these tiles hold. `trim` leaves out the outer 1% at each end. */
export function rangeOf(data: TensorData, tiles: Tile[], layer: Layer, trim = false): Range {
  let low = Infinity, high = -Infinity;
  const sample: number[] = [];
  for (const tile of tiles) {
    const read = data.reader(tile, layer), size = tile.rows * tile.columns, every = Math.ceil(size / 5000);
    for (let cell = 0; cell < size; cell++) {
      const value = read(cell);
      if (!Number.isFinite(value)) continue;
      if (value < low) low = value;
      if (value > high) high = value;
      if (trim && cell % every === 0) sample.push(value);
    }
  }
  if (low > high) return { low: 0, high: 0, least: 0, most: 0 };
  sample.sort((a, b) => a - b);
  const [from, to] = [0.01, 0.99].map((share) => sample[Math.round(share * (sample.length - 1))]);
  return { ...from < to ? { low: from, high: to } : { low, high }, least: low, most: high };
}

/** One range for all sides. A suspect that is far out is clipped, so that it does not wash out the reference. */
export function sharedRange(data: TensorData, tiles: Tile[], trim = false): Range {
  const own = rangeOf(data, tiles, "reference", trim);
  if (!data.compared) return own;
  const other = rangeOf(data, tiles, "suspect", trim);
  const slack = own.high - own.low || Infinity;
  const low = Math.max(Math.min(own.low, other.low), own.low - slack);
  const high = Math.min(Math.max(own.high, other.high), own.high + slack);
  return { low, high, least: Math.min(own.least, other.least), most: Math.max(own.most, other.most) };
}

/** Differences, and values that lie well on both sides of zero, get a diverging map centred on it. */
export function scaleFor(range: Range, theme: Theme, difference: boolean): Scale {
  const reach = Math.max(-range.low, range.high);
  if (!difference && Math.min(-range.low, range.high) <= reach / 4) return { ...range, stops: palette.sequential };
  return { ...range, low: -reach, high: reach, stops: isDark(theme) ? palette.divergingDark : palette.diverging };
}

function packed(colour: string): number {
  const [red, green, blue] = channelsOf(colour);
  return (255 << 24 | blue << 16 | green << 8 | red) >>> 0;
}

const TABLES = new Map<string[], Uint32Array>();
const CLASSES = palette.classes.map(packed);
const MARKS = { nan: packed(palette.nan), infinity: packed(palette.infinity), saturated: packed(palette.saturated) };

export function classColour(label: number): string {
  return palette.classes[classSlot(label)];
}

/** Class 0, usually the background, keeps the dull first colour to itself. */
function classSlot(label: number): number {
  return label && 1 + (label - 1) % (CLASSES.length - 1);
}

function level({ low, high }: Range, value: number): number {
  return high > low ? Math.max(0, Math.min(254, Math.round((value / 2 - low / 2) / (high / 2 - low / 2) * 254))) : 127;
}

export interface Coloured {
  pixels: Uint32Array<ArrayBuffer>;
  /** The pixels that hold something remarkable. */
  marks: Map<number, Mark>;
}

export function colourise(data: TensorData, raster: Raster, layer: Layer, scale: Scale, saturation: boolean): Coloured {
  const { stops } = scale;
  if (!TABLES.has(stops)) TABLES.set(stops, Uint32Array.from({ length: 255 }, (_, i) => packed(blend(stops, i / 254))));
  const table = TABLES.get(stops)!;
  const read = data.reader(raster.tile, layer);
  const { limits, zero } = data.summary;
  const stored = saturation && limits && layer !== "difference" ? raster.tile.arrays[layer] : undefined;
  // A dead channel is dark, and not the colour of the middle.
  const flat = scale.low === scale.high && stops === palette.sequential;
  const labels = data.isClasses && layer !== "difference";
  const marks = new Map<number, Mark>();
  const pixels = new Uint32Array(raster.cells.length);
  raster.cells.forEach((cell, pixel) => {
    const value = read(cell);
    // After a ReLU the lowest level stands for zero, and is no sign of clipping.
    const saturated = stored && stored[cell] !== zero && (stored[cell] === limits![0] || stored[cell] === limits![1]);
    const mark = Number.isNaN(value) ? "nan" : !Number.isFinite(value) ? "infinity" : saturated ? "saturated" : null;
    if (mark) marks.set(pixel, mark);
    pixels[pixel] = mark ? MARKS[mark] : labels ? CLASSES[classSlot(value)] : table[flat ? 0 : level(scale, value)];
  });
  return { pixels, marks };
}

/** Three rasters of one size as red, green and blue. */
export function combine(data: TensorData, rasters: Raster[], layer: Layer, range: Range): Coloured {
  const readers = rasters.map((raster) => data.reader(raster.tile, layer));
  const marks = new Map<number, Mark>();
  const pixels = Uint32Array.from(rasters[0].cells, (_, pixel) => {
    let colour = 255 << 24;
    for (let i = 0; i < 3; i++) {
      const value = readers[i](rasters[i].cells[pixel]);
      if (!Number.isFinite(value)) marks.set(pixel, Number.isNaN(value) ? "nan" : "infinity");
      colour |= level(range, layer === "difference" ? Math.abs(value) : value) << 8 * i;
    }
    return marks.has(pixel) ? MARKS[marks.get(pixel)!] : colour;
  });
  return { pixels, marks };
}

export function toCanvas({ pixels }: Coloured, { rows, columns }: Raster, canvas = document.createElement("canvas")) {
  Object.assign(canvas, { width: columns, height: rows });
  canvas.getContext("2d")!.putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), columns, rows), 0, 0);
  return canvas;
}
