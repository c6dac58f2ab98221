// Fits a tile to the pixels at hand. Where cells must be merged, the one that most deserves to be seen is kept.

import type { Tile } from "../types.ts";
import type { Region, TensorData } from "./data.ts";

/** A grid of a tile's cells, each standing for `down` by `across` elements. */
export interface Raster {
  tile: Tile;
  top: number;
  left: number;
  rows: number;
  columns: number;
  down: number;
  across: number;
  cells: Int32Array;
}

export function rasterise(data: TensorData, tile: Tile, region: Region, mostRows: number, mostColumns: number): Raster {
  const [y0, y1, high] = span(region.top - tile.top, region.bottom - tile.top, tile.down, tile.rows, mostRows);
  const [x0, x1, wide] = span(
    region.left - tile.left,
    region.right - tile.left,
    tile.across,
    tile.columns,
    mostColumns,
  );
  const [rows, columns] = [Math.ceil((y1 - y0) / high), Math.ceil((x1 - x0) / wide)];
  const cells = new Int32Array(rows * columns);
  const best = new Float64Array(rows * columns).fill(-1);
  const score = high * wide > 1 ? scorer(data, tile) : () => 0;
  for (let y = y0; y < y1; y++) {
    const start = Math.floor((y - y0) / high) * columns;
    for (let x = x0; x < x1; x++) {
      const cell = y * tile.columns + x, place = start + Math.floor((x - x0) / wide), value = score(cell);
      if (value > best[place]) {
        best[place] = value;
        cells[place] = cell;
      }
    }
  }
  const [top, left] = [tile.top + y0 * tile.down, tile.left + x0 * tile.across];
  return { tile, top, left, rows, columns, down: high * tile.down, across: wide * tile.across, cells };
}

/** The first and last cell, and how many are merged. Groups are aligned, so that panning does not make them flicker. */
function span(from: number, to: number, step: number, size: number, most: number): [number, number, number] {
  const [first, last] = [Math.floor(from / step), Math.min(size, Math.ceil(to / step))];
  const merged = Math.max(1, Math.ceil((last - first) / Math.max(1, most)));
  return [first - first % merged, last, merged];
}

/** As `Sides.score` in Python: the error or, with no suspect, the distance from the middle. */
function scorer(data: TensorData, tile: Tile): (cell: number) => number {
  const reference = data.reader(tile, "reference");
  const size = tile.rows * tile.columns;
  const sample = Array.from({ length: 101 }, (_, i) => reference(Math.floor(i * (size - 1) / 100)));
  const finite = sample.filter(Number.isFinite).sort((a, b) => a - b);
  const middle = finite[finite.length >> 1] ?? 0;
  const distance = data.compared ? data.reader(tile, "difference") : (cell: number) => reference(cell) - middle;
  return (cell) => {
    const value = Math.abs(distance(cell));
    return value || (Number.isNaN(value) ? Infinity : Number.isFinite(reference(cell)) ? 0 : Number.MIN_VALUE);
  };
}
