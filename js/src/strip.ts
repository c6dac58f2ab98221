// The overview: every node of the main graph in execution order, with its error or other figure.

import { clamp, fill, h } from "./dom.ts";
import { num } from "./format.ts";
import { type Colouring, errorFloor, errorHeight, familyColour, largest } from "./graph/colouring.ts";
import { nodeTip } from "./graph/view.ts";
import type { Session } from "./session.ts";
import { line, type Pen, Surface, write } from "./surface.ts";
import { FONT, palette } from "./theme.ts";
import type { Figure } from "./types.ts";

const RIGHT = 10;
const TOP = 7;
const URGENT = ["unchecked", "borrowed", "inconclusive", "fault"];
const BAND = 5; // the row of verdicts, or op families, under the bars

export class Strip {
  readonly element = h("section.strip");
  #surface: Surface;
  #legend = h("div.legend");

  constructor(private session: Session, private colouring: () => Colouring) {
    const { main } = session;
    this.#surface = new Surface(session, (pen) => this.#paint(pen), {
      click: (x) => session.select(main, this.#nodeAt(x)),
      hover: (x) => nodeTip(session, main, this.#nodeAt(x), colouring()),
    });
    this.#surface.canvas.ariaLabel = "Nodes in execution order";
    fill(this.element, this.#legend, this.#surface.element);
    let compared = session.compared;
    this.#update();
    session.on("colouring", () => this.#update());
    session.on("selection", () => this.#surface.invalidate());
    session.on("pause", () => {
      if (compared !== session.compared) this.#update();
      compared = session.compared;
    });
  }

  get #figure(): Figure | undefined {
    return this.colouring().figure ?? (this.#compared ? undefined : this.session.scene.figures[0]);
  }

  get #compared(): boolean {
    return !!this.session.check(this.session.main, 0);
  }

  get #left(): number {
    return this.#figure || this.#compared ? 46 : RIGHT;
  }

  get #pitch(): number {
    return (this.#surface.width - this.#left - RIGHT) / this.session.main.nodes.length;
  }

  #update(): void {
    const figure = this.#figure;
    this.element.classList.toggle("plain", !figure && !this.#compared);
    if (figure) fill(this.#legend, `By node: ${figure.title}${figure.unit && `, ${figure.unit}`}`);
    else if (!this.#compared) fill(this.#legend);
    else {
      const keys = [
        h("span", h("i.key.local"), "made here (local)"),
        h("span", h("i.key.carried"), "carried along (accumulated)"),
      ];
      fill(this.#legend, h("span", "Largest error by node, relative to the largest value"), ...keys);
    }
    this.#surface.invalidate();
  }

  /** Where nodes are thinner than the pointer, a fault nearby is the one that was meant. */
  #nodeAt(x: number): number {
    const { main } = this.session;
    const at = (dx: number) => clamp(Math.floor((x + dx - this.#left) / this.#pitch), 0, main.order.length - 1);
    const near = this.#pitch < 6 ? main.order.slice(at(-4), at(4) + 1) : [];
    return near.find((node) => this.session.status(main, node) === "fault") ?? main.order[at(0)];
  }

  #paint(pen: Pen): void {
    const { session } = this;
    const { main, theme, selection } = session;
    const [figure, pitch, left] = [this.#figure, this.#pitch, this.#left];
    const base = this.#surface.height - BAND - 7;
    const y = (share: number) => base - share * (base - TOP);
    const most = figure ? largest(figure) : 1;
    const floor = errorFloor(session.scene.checks);
    const ticks = figure ? [0, 1] : this.#compared ? [0, 0.5, 1] : [];
    pen.font = `9.5px ${FONT}`;
    for (const tick of ticks) {
      line(pen, theme.rule, [left, y(tick)], [this.#surface.width - RIGHT, y(tick)]);
      write(pen, num(figure ? tick * most : 10 ** (floor * (1 - tick)), 2), left - 5, y(tick), theme.faint, "right");
    }
    // The error of a fault that was not observed by itself is measured further on.
    const surfacing = new Set(session.scene.findings.map(({ tensor }) => main.producer[main.place(tensor) ?? -1]));
    const urgency = (node: number) => URGENT.indexOf(session.status(main, node)!);
    // Faults come last and are never thin, so that one among 10,000 nodes is seen.
    for (const node of main.order.toSorted((a, b) => urgency(a) - urgency(b))) {
      const status = session.status(main, node);
      const width = Math.max(pitch > 4 ? pitch - 1 : pitch, status === "fault" ? 3 : 1);
      const x = left + (main.rank[node] + 0.5) * pitch;
      const error = session.check(main, node)?.local?.relative;
      const share = figure ? clamp((figure.values[node] ?? 0) / most, 0, 1) : errorHeight(error, floor);
      if (status === "fault") {
        pen.fillStyle = `${palette.status.fault}${pitch > 8 ? "18" : "50"}`;
        pen.fillRect(x - width / 2, TOP, width, base - TOP);
      }
      const tone = surfacing.has(node) ? "fault" : status;
      pen.fillStyle = tone === "fault" || tone === "inconclusive" ? palette.status[tone] : palette.local;
      pen.fillRect(x - Math.min(width, 28) / 2, y(share), Math.min(width, 28), base - y(share));
      // Some families' colours would pass for a fault's.
      const family = session.scene.findings.length ? theme.edge : familyColour(main.nodes[node].family);
      pen.fillStyle = status ? palette.status[status] : family;
      pen.fillRect(Math.floor(x - width / 2), base + 2, pitch > 4 ? width : Math.ceil(width), BAND);
    }
    if (!figure) {
      const points = main.order.flatMap((node, place): [number, number][] => {
        const metrics = main.nodes[node].constant ? null : session.check(main, node)?.accumulated;
        return metrics ? [[left + (place + 0.5) * pitch, y(errorHeight(metrics.relative, floor))]] : [];
      });
      pen.lineWidth = pitch > 2 ? 1.5 : 0.75;
      line(pen, palette.accumulated, ...points);
      pen.fillStyle = palette.accumulated;
      for (const [x, height] of points.length < 30 ? points : []) pen.fillRect(x - 2, height - 2, 4, 4);
    }
    this.#paintPlaces(pen, selection?.graph === main ? selection.node : null);
  }

  /** Veils what the debugger has yet to run, and frames the selected node. */
  #paintPlaces(pen: Pen, selected: number | null): void {
    const { main, theme } = this.session;
    const { width, height } = this.#surface;
    const position = this.session.position(main);
    if (position !== undefined) {
      const x = this.#left + position * this.#pitch;
      pen.fillStyle = `${theme.paper}90`;
      pen.fillRect(x, 0, width - x, height);
      pen.lineWidth = 2;
      line(pen, theme.current, [x + 1, 1], [x + 1, height - 1]);
    }
    if (selected === null) return;
    const span = Math.max(this.#pitch, 4);
    pen.lineWidth = 1.25;
    pen.strokeStyle = theme.accent;
    pen.beginPath();
    pen.roundRect(this.#left + (main.rank[selected] + 0.5) * this.#pitch - span / 2 - 0.5, 2, span + 1, height - 5, 2);
    pen.stroke();
  }
}
