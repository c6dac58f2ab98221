// What is being looked at in the selected tensor, and fetching the values that this needs.

import { clamp } from "../dom.ts";
import { newestOnly, type Session } from "../session.ts";
import type { Axes, Opened, Patch, Ref, Tile } from "../types.ts";
import { cellAt, indexOf, placeOf, type Region, TensorData } from "./data.ts";
import { Viewport } from "./viewport.ts";

export type Mode = "values" | "grid" | "rgb" | "classes";
/** "tensor": another one; "plane": other axes or indices; "view": zoom; "values": more have arrived. */
type Change = "tensor" | "plane" | "view" | "values" | "cursor" | "pick";

export class TensorState {
  readonly viewport = new Viewport();
  ref: Ref | null = null;
  opened: Opened = { missing: "" };
  data: TensorData | null = null;
  axes: Axes = { row: null, column: 0, channel: null };
  /** The element that is picked. The plane on show runs through it. */
  at: number[] = [];
  cursor: number[] | null = null;
  mode: Mode = "values";
  /** Whether the tensor has channels that could be classes, and that could be colours. */
  offers = { classes: false, rgb: false };
  trim = false;
  saturation = true;
  #basis: Ref["basis"];
  #listeners: ((change: Change) => void)[] = [];
  #open = newestOnly();
  #fetch = newestOnly();
  #wanted: Patch[] = [];
  #expected: { ref: string; opened: Promise<Opened> } | null = null;

  constructor(readonly session: Session) {}

  on(listener: (change: Change) => void): void {
    this.#listeners.push(listener);
  }

  emit(change: Change): void {
    for (const listener of this.#listeners) listener(change);
  }

  /** Show another tensor, or say why there is none. An `image` with three channels is shown in colour. */
  show(ref: Ref | string, image = false): Promise<void> {
    if (typeof ref === "string") return this.#open(() => Promise.resolve(this.#take(null, { missing: ref }, image)));
    const same = this.ref?.key === ref.key && this.ref.graph === ref.graph;
    return this.#load({ ...same ? this.ref : {}, ...ref, basis: this.#basis }, image);
  }

  /** Ask now for the tensor that a command under way will lead to, which saves a trip to the kernel. */
  expect(wanted: Ref): void {
    const ref = { ...wanted, basis: this.#basis };
    this.#expected = { ref: JSON.stringify(ref), opened: this.#ask(ref) };
    this.#expected.opened.catch(() => {}); // reported if it is used
  }

  /** Show the same tensor another way. */
  change(changes: Partial<Ref>): Promise<void> {
    this.#basis = changes.basis ?? this.#basis;
    return this.#load({ ...this.ref!, ...changes }, false);
  }

  setMode(mode: Mode): void {
    const reload = (mode === "classes") !== (this.mode === "classes");
    this.mode = mode;
    if (reload) this.change({ classes: mode === "classes" });
    else this.emit("plane");
  }

  setAxes(axes: Axes): void {
    this.axes = axes;
    if (this.mode === "rgb" || axes.channel === null) this.mode = "values";
    this.#fit();
    this.emit("plane");
  }

  /** Go to another index on one axis. */
  move(axis: number, index: number): void {
    this.at = this.at.with(axis, index);
    if (this.mode === "grid" && axis === this.axes.channel) this.mode = "values";
    this.emit("plane");
  }

  pick(index: number[]): void {
    this.at = index;
    this.emit("pick");
  }

  goToWorst(): void {
    if (!this.data) return;
    this.at = this.data.summary.worst;
    if (this.mode === "grid") this.mode = "values";
    this.emit("plane");
    this.viewport.closeUp(...placeOf(this.axes, this.at));
    this.emit("view");
  }

  /** The channels in order, worst first if they were ranked along this axis. */
  get channels(): number[] {
    const { summary } = this.data!;
    const { channel } = this.axes;
    if (channel === summary.axes.channel) return summary.ranking;
    return Array.from({ length: Math.min(summary.shape[channel!], 128) }, (_, index) => index);
  }

  /** The best tile at hand for part of a plane. A finer one is fetched if that many cells call for it. */
  tile(at: number[], region: Region, rows: number, columns: number): Tile | undefined {
    const data = this.data!;
    const lacking = this.session.source.live ? data.lacking(this.axes, at, region, rows, columns) : [];
    if (lacking.length && this.#wanted.push(...lacking) === 1) queueMicrotask(() => this.#request(data));
    return data.tile(this.axes, at, region);
  }

  /** The finest cell that holds an element, and the index of the element that it really has. */
  lookUp(index: number[]): { tile: Tile; cell: number; index: number[] } | undefined {
    const [y, x] = placeOf(this.axes, index);
    const tile = this.data!.tile(this.axes, index, { top: y, left: x, bottom: y + 1, right: x + 1 });
    return tile && { tile, cell: cellAt(tile, y, x), index: indexOf(tile, cellAt(tile, y, x)) };
  }

  #request(data: TensorData): void {
    const patches = new Map(this.#wanted.splice(0).map((patch) => [JSON.stringify(patch), patch]));
    this.#fetch(async () => {
      const needed = [...patches.values()].filter((patch) => !data.has(patch));
      if (data !== this.data) return;
      const tiles = needed.length ? await this.session.track(this.session.source.tiles(data.ref, needed)) : [];
      if (!tiles || tiles.length < needed.length) return;
      data.add(tiles);
      this.emit("values");
    });
  }

  #ask(ref: Ref): Promise<Opened> {
    return this.session.source.tensor(ref, clamp(Math.ceil(this.viewport.width), 300, 512));
  }

  #load(ref: Ref, image: boolean): Promise<void> {
    const { session } = this;
    return this.#open(async () => {
      const expected = this.#expected;
      this.#expected = null;
      const opened = await session.track(expected?.ref === JSON.stringify(ref) ? expected.opened : this.#ask(ref));
      this.#take(ref, opened ?? { missing: "This tensor could not be read." }, image);
    });
  }

  #take(ref: Ref | null, opened: Opened, image: boolean): void {
    const before = this.data;
    const same = !!ref && ref.key === this.ref?.key && ref.graph === this.ref.graph && ref.item === this.ref.item;
    [this.ref, this.opened, this.cursor] = [ref, opened, null];
    const data = this.data = ref && "axes" in opened ? new TensorData(ref, opened) : null;
    if (data) {
      const { shape, axes, worst } = data.summary;
      const kept = same && before?.ref.channel === ref!.channel && String(before?.summary.shape) === String(shape);
      const channels = axes.channel === null ? 0 : shape[axes.channel];
      if (!data.isClasses) this.offers = { classes: channels > 1 && opened.hasClasses !== false, rgb: channels === 3 };
      if (!kept) [this.axes, this.at] = [axes, worst];
      const { bottom, right } = data.extent(this.axes);
      if (!kept || bottom !== this.viewport.rows || right !== this.viewport.columns) this.#fit();
      if (data.isClasses) this.mode = "classes";
      else if (!same && this.offers.rgb && image) this.mode = "rgb";
      else if (this.mode !== "values" && !kept && !(this.mode === "grid" && channels)) this.mode = "values";
    }
    this.emit("tensor");
  }

  #fit(): void {
    const { bottom, right } = this.data!.extent(this.axes);
    this.viewport.reset(bottom, right);
  }
}
