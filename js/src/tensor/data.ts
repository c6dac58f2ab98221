// The values that have arrived for one tensor: whole, or as tiles of its planes at various resolutions.

import type { Arrays, Axes, Patch, Ref, Side, Summary, Tile } from "../types.ts";

export type Layer = Side | "difference";

/** A rectangle of elements in a plane. `bottom` and `right` are past its end. */
export interface Region {
  top: number;
  left: number;
  bottom: number;
  right: number;
}

const MOST_TILES = 400;

export class TensorData {
  readonly compared: boolean;
  #tiles: Tile[];

  constructor(readonly ref: Ref, readonly summary: Summary) {
    this.compared = summary.sides.includes("suspect");
    this.#tiles = [...summary.tiles ?? []];
  }

  get isClasses(): boolean {
    return this.summary.dtype === "class";
  }

  add(tiles: Tile[]): void {
    this.#tiles = [...this.#tiles, ...tiles].slice(-MOST_TILES);
  }

  has(patch: Patch): boolean {
    const sizes = ["row", "column", "top", "left", "rows", "columns", "down", "across"] as const;
    return this.#tiles.some((tile) => String(tile.at) === String(patch.at) && sizes.every((s) => tile[s] === patch[s]));
  }

  extent({ row, column }: Axes): Region {
    const { shape } = this.summary;
    return { top: 0, left: 0, bottom: row === null ? 1 : shape[row], right: shape[column] };
  }

  /** The finest tile that covers `region` of the plane through `at`. */
  tile(axes: Axes, at: number[], region = this.extent(axes)): Tile | undefined {
    let best: Tile | undefined;
    for (const tile of this.#tiles) {
      const finer = !best || tile.down * tile.across < best.down * best.across;
      if (finer && covers(tile, axes, at, region)) best = tile;
    }
    if (best || !this.summary.whole) return best;
    this.add([best = this.#planeOfWhole(axes, at)]);
    return best;
  }

  /** What to ask for so as to draw `region` in at most that many cells, unless it is here already. */
  lacking(axes: Axes, at: number[], region: Region, rows: number, columns: number): Patch[] {
    const down = Math.ceil((region.bottom - region.top) / rows);
    const across = Math.ceil((region.right - region.left) / columns);
    const have = this.tile(axes, at, region);
    // Somewhat coarser than asked is good enough to spare a request, unless single elements are wanted.
    const enough = (got: number, wanted: number) => got <= Math.floor(wanted * 1.5);
    if (have && enough(have.down, down) && enough(have.across, across)) return [];
    const extent = this.extent(axes);
    const [top, cellRows] = widened(region.top, region.bottom, down, extent.bottom);
    const [left, cellColumns] = widened(region.left, region.right, across, extent.right);
    return [{ at, row: axes.row, column: axes.column, top, left, rows: cellRows, columns: cellColumns, down, across }];
  }

  /** A cell's real value. The difference is suspect − reference, and 0 where both hold the same NaN or infinity. */
  reader({ arrays }: { arrays: Arrays }, layer: Layer): (cell: number) => number {
    const { scale, zero } = this.summary;
    if (layer !== "difference") {
      const values = arrays[layer]!;
      return (cell) => (Number(values[cell]) - zero) * scale;
    }
    const [reference, suspect] = [arrays.reference!, arrays.suspect!];
    if (this.isClasses) return (cell) => Number(reference[cell] !== suspect[cell]);
    return (cell) => {
      const a = reference[cell], b = suspect[cell];
      if (a === b || Object.is(a, b)) return 0;
      return (typeof a === "bigint" && typeof b === "bigint" ? Number(b - a) : Number(b) - Number(a)) * scale;
    };
  }

  #planeOfWhole(axes: Axes, at: number[]): Tile {
    const { shape, whole } = this.summary;
    const { row, column } = axes;
    const stride = (axis: number) => shape.slice(axis + 1).reduce((a, b) => a * b, 1);
    const start = at.reduce((sum, i, axis) => axis === row || axis === column ? sum : sum + i * stride(axis), 0);
    const { bottom: rows, right: columns } = this.extent(axes);
    const [down, across] = [row === null ? 0 : stride(row), stride(column)];
    const arrays = Object.entries(whole!).map(([side, values]) => [
      side,
      Array.from(
        { length: rows * columns },
        (_, i) => values[start + Math.floor(i / columns) * down + i % columns * across],
      ),
    ]);
    return { at, row, column, top: 0, left: 0, rows, columns, down: 1, across: 1, arrays: Object.fromEntries(arrays) };
  }
}

/** A start and a number of cells that reach a little past both ends, so that a small pan needs no new tile. */
function widened(from: number, to: number, step: number, size: number): [number, number] {
  const margin = Math.ceil((to - from) / 4);
  const start = Math.floor(Math.max(0, from - margin) / step) * step;
  return [start, Math.ceil((Math.min(size, to + margin) - start) / step)];
}

function covers(tile: Tile, { row, column }: Axes, at: number[], region: Region): boolean {
  return tile.row === row && tile.column === column &&
    at.every((i, axis) => axis === row || axis === column || i === tile.at[axis]) &&
    tile.top <= region.top && tile.top + tile.rows * tile.down >= region.bottom &&
    tile.left <= region.left && tile.left + tile.columns * tile.across >= region.right;
}

/** The tensor's index of the element that a cell holds. */
export function indexOf(tile: Tile, cell: number): number[] {
  const pick = tile.picks?.[cell] ?? 0;
  const y = tile.top + Math.floor(cell / tile.columns) * tile.down + Math.floor(pick / tile.across);
  return placed(tile, tile.at, y, tile.left + cell % tile.columns * tile.across + pick % tile.across);
}

/** The cell that row `y` and column `x` of the plane fall in. */
export function cellAt(tile: Omit<Patch, "at" | "row" | "column">, y: number, x: number): number {
  return Math.floor((y - tile.top) / tile.down) * tile.columns + Math.floor((x - tile.left) / tile.across);
}

export function placed({ row, column }: Pick<Axes, "row" | "column">, at: number[], y: number, x: number): number[] {
  return at.map((i, axis) => axis === row ? y : axis === column ? x : i);
}

export function placeOf({ row, column }: Axes, index: number[]): [y: number, x: number] {
  return [row === null ? 0 : index[row], index[column]];
}
