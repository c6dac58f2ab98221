// A canvas that follows its box, the screen's pixel density and the theme, and the gestures made on it.

import { h } from "./dom.ts";
import type { Session } from "./session.ts";

export type Pen = CanvasRenderingContext2D;

export interface Gestures {
  click?(x: number, y: number): void;
  doubleClick?(x: number, y: number): void;
  /** May return a tooltip. */
  hover?(x: number, y: number): string | undefined | void;
  leave?(): void;
  pan?(dx: number, dy: number): void;
  zoom?(factor: number, x: number, y: number): void;
  /** Whether the plain wheel pans. With Ctrl, and so on a pinch, it always zooms. */
  wheelPans?: boolean;
}

export class Surface {
  readonly canvas = h<HTMLCanvasElement>("canvas");
  /** Give this a size; the canvas fills it. */
  readonly element = h("div.surface", this.canvas);
  width = 0;
  height = 0;
  #queued = false;

  constructor(private session: Session, private paint: (pen: Pen) => void, gestures: Gestures = {}) {
    session.onResize(this.element, () => this.draw());
    session.on("theme", () => this.invalidate());
    this.#listen(gestures);
  }

  invalidate(): void {
    if (this.#queued) return;
    this.#queued = true;
    requestAnimationFrame(() => this.#queued && this.draw());
  }

  draw(): void {
    this.#queued = false;
    const { clientWidth, clientHeight } = this.element;
    if (!clientWidth || !clientHeight) return;
    [this.width, this.height] = [clientWidth, clientHeight];
    const [width, height] = [clientWidth, clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (this.canvas.width !== width || this.canvas.height !== height) Object.assign(this.canvas, { width, height });
    // Stretched over a box of fractional size, it would blur.
    this.canvas.style.cssText = `width:${clientWidth}px;height:${clientHeight}px`;
    const pen = this.canvas.getContext("2d")!;
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.paint(pen);
  }

  #listen(gestures: Gestures): void {
    const { canvas, session } = this;
    let press: { x: number; y: number; dragged: boolean } | null = null;
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      press = { x: event.clientX, y: event.clientY, dragged: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!press) return session.tip(gestures.hover?.(event.offsetX, event.offsetY) ?? "", event);
      const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
      if (!press.dragged && Math.hypot(dx, dy) < 4) return;
      press = { x: event.clientX, y: event.clientY, dragged: true };
      session.tip("", event);
      gestures.pan?.(dx, dy);
    };
    canvas.onpointerup = (event) => {
      if (press && !press.dragged) gestures.click?.(event.offsetX, event.offsetY);
      press = null;
    };
    canvas.onpointercancel = () => press = null;
    canvas.onpointerleave = (event) => {
      session.tip("", event);
      gestures.leave?.();
    };
    canvas.ondblclick = (event) => gestures.doubleClick?.(event.offsetX, event.offsetY);
    canvas.addEventListener("wheel", (event) => this.#wheel(event, gestures), { passive: false });
  }

  #wheel(event: WheelEvent, { pan, zoom, wheelPans }: Gestures): void {
    // Until the user clicks in the view, the wheel goes on scrolling the notebook.
    if (!zoom || !(event.ctrlKey || event.metaKey || this.session.engaged)) return;
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (wheelPans && !event.ctrlKey && !event.metaKey) pan?.(-event.deltaX * unit, -event.deltaY * unit);
    else zoom(2 ** (-event.deltaY * unit / 240), event.offsetX, event.offsetY);
  }
}

export function line(pen: Pen, colour: string, ...points: [number, number][]): void {
  pen.strokeStyle = colour;
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

export function write(pen: Pen, text: string, x: number, y: number, colour: string, align: CanvasTextAlign = "left") {
  pen.fillStyle = colour;
  pen.textAlign = align;
  pen.textBaseline = "middle";
  pen.fillText(text, x, y);
}
