// The zoom and position that the panes of a diff share.

import { clamp } from "../dom.ts";
import type { Region } from "./data.ts";

const LARGEST = 64; // pixels for one element
const NARROW = 4; // a plane with sides further apart than this ratio is stretched

/** The size of one element when a whole plane is fitted into a box. */
export function fitted(rows: number, columns: number, width: number, height: number): [wide: number, high: number] {
  const [wide, high] = [Math.min(width / columns, LARGEST), Math.min(height / rows, LARGEST)];
  const square = Math.min(wide, high);
  // Pictures are seldom that narrow, and keep their proportions.
  const narrow = Math.max(rows / columns, columns / rows) > NARROW;
  const stretched = (fit: number) => narrow ? Math.min(fit, Math.max(square, 36)) : square;
  return [stretched(wide), stretched(high)];
}

export class Viewport {
  rows = 1;
  columns = 1;
  width = 1;
  height = 1;
  /** The element at the top left corner, in fractions. */
  top = 0;
  left = 0;
  #zoom = 1;

  /** Show the whole of a plane. */
  reset(rows: number, columns: number): void {
    Object.assign(this, { rows, columns, top: 0, left: 0 });
    this.#zoom = 1;
  }

  get zoomed(): boolean {
    return this.#zoom > 1;
  }

  /** Zooming in first widens the squeezed axis, until elements are square. */
  get cell(): [wide: number, high: number] {
    const [wide, high] = [this.width / this.columns, this.height / this.rows];
    const side = this.#finest * this.#zoom;
    return [Math.max(wide, side), this.rows === 1 ? high : Math.max(high, side)];
  }

  get region(): Region {
    const [wide, high] = this.cell;
    return {
      top: Math.floor(this.top),
      left: Math.floor(this.left),
      bottom: Math.min(this.rows, Math.ceil(this.top + this.height / high)),
      right: Math.min(this.columns, Math.ceil(this.left + this.width / wide)),
    };
  }

  get #finest(): number {
    return Math.min(this.width / this.columns, this.rows === 1 ? Infinity : this.height / this.rows);
  }

  pan(dx: number, dy: number): void {
    const [wide, high] = this.cell;
    this.left = clamp(this.left - dx / wide, 0, this.columns - this.width / wide);
    this.top = clamp(this.top - dy / high, 0, this.rows - this.height / high);
  }

  /** About the point (x, y) of the pane, which stays where it is. */
  zoom(factor: number, x: number, y: number): void {
    const [row, column] = this.#under(x, y);
    this.#zoom = clamp(this.#zoom * factor, 1, LARGEST / this.#finest);
    this.#put(row, column, x, y);
  }

  /** Centre an element, close enough to read its value. */
  closeUp(row: number, column: number): void {
    this.#zoom = Math.max(1, this.#zoom, 42 / this.#finest);
    this.#put(row + 0.5, column + 0.5, this.width / 2, this.height / 2);
  }

  elementAt(x: number, y: number): [row: number, column: number] {
    const [row, column] = this.#under(x, y);
    return [clamp(Math.floor(row), 0, this.rows - 1), clamp(Math.floor(column), 0, this.columns - 1)];
  }

  /** The top left corner of an element. */
  pointOf(row: number, column: number): [x: number, y: number] {
    const [wide, high] = this.cell;
    return [(column - this.left) * wide, (row - this.top) * high];
  }

  #under(x: number, y: number): [number, number] {
    const [wide, high] = this.cell;
    return [this.top + y / high, this.left + x / wide];
  }

  #put(row: number, column: number, x: number, y: number): void {
    [this.top, this.left] = [row, column];
    this.pan(x, y);
  }
}
