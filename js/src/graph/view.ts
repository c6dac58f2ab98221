// A graph on a canvas that can be panned, zoomed and clicked.

import { clamp } from "../dom.ts";
import { describe, num, shorten } from "../format.ts";
import type { Session } from "../session.ts";
import { type Pen, Surface } from "../surface.ts";
import type { Colouring } from "./colouring.ts";
import type { Graph } from "./graph.ts";
import { HEIGHT, WIDTH } from "./layout.ts";
import { paintGraph } from "./paint.ts";

const MARGIN = 16;

export class GraphView {
  readonly surface: Surface;
  matches: number[] = [];
  #selected = new Set<number>();
  #left = 0;
  #top = 0;
  #zoom = 1;
  /** The box to bring into view at the next paint, when the canvas's size is known. */
  #target: number | null = 0;
  #placed = false;

  constructor(private session: Session, public graph: Graph, private colouring: () => Colouring) {
    this.surface = new Surface(session, (pen) => this.#paint(pen), {
      wheelPans: true,
      pan: (dx, dy) => this.#move(this.#left - dx / this.#zoom, this.#top - dy / this.#zoom),
      zoom: (factor, x, y) => this.zoom(factor, x, y),
      click: (x, y) => this.#click(x, y),
      doubleClick: (x, y) => this.#enter(x, y),
      hover: (x, y) => this.#hover(x, y),
    });
    this.surface.canvas.ariaLabel = "Graph";
    session.on("pause", () => this.surface.invalidate());
    session.on("colouring", () => this.surface.invalidate());
  }

  /** Ring these nodes, or else the input or output `tensor`, and bring the first into view. */
  show(graph: Graph, nodes: number[], tensor: number | null = null): void {
    if (graph !== this.graph) [this.graph, this.#placed, this.#zoom, this.#target] = [graph, false, 1, 0];
    const { boxes, boxOfNode } = graph.drawing;
    const end = nodes.length ? -1 : boxes.findIndex((box) => box.node === null && box.tensor === tensor);
    const chosen = end < 0 ? nodes.map((node) => boxOfNode[node]) : [end];
    this.#selected = new Set(chosen);
    this.#target = chosen[0] ?? this.#target;
    this.surface.invalidate();
  }

  zoom(factor: number, x = this.surface.width / 2, y = this.surface.height / 2): void {
    const before = this.#zoom;
    this.#zoom = clamp(before * factor, this.#fitting(), 2.5);
    this.#move(this.#left + x / before - x / this.#zoom, this.#top + y / before - y / this.#zoom);
  }

  /** The whole graph or, if that is already shown, the selection at its natural size. */
  fit(): void {
    const whole = this.#zoom === this.#fitting();
    this.#zoom = whole ? 1 : this.#fitting();
    if (whole) [this.#target = 0] = this.#selected;
    this.#placed = !whole;
    this.#move(0, 0);
  }

  #fitting(): number {
    const { right, bottom } = this.graph.drawing;
    return Math.min(1, this.surface.width / (right + 2 * MARGIN), (this.surface.height - 2 * MARGIN) / bottom);
  }

  #move(left: number, top: number): void {
    [this.#left, this.#top] = [left, top];
    this.surface.invalidate();
  }

  #paint(pen: Pen): void {
    const { graph, session } = this;
    const { x, y, right, bottom, boxOfNode } = graph.drawing;
    // A graph that is only a little too wide is shown whole.
    if (!this.#placed && this.surface.width > 0.72 * right) this.#zoom = Math.min(1, this.surface.width / right);
    const [width, height] = [this.surface.width / this.#zoom, this.surface.height / this.#zoom];
    const target = this.#target;
    if (target !== null && target < x.length) {
      const [across, down] = [x[target] - this.#left, y[target] - this.#top];
      if (!this.#placed || across < WIDTH / 2 + 8 || across > width - WIDTH / 2) this.#left = x[target] - width / 2;
      if (!this.#placed || down < 0 || down > height) this.#top = y[target] - height / 2;
      else this.#top = clamp(this.#top, y[target] + 3 * HEIGHT - height, y[target] - 2 * HEIGHT);
      [this.#target, this.#placed] = [null, true];
    }
    const margin = MARGIN / this.#zoom;
    this.#left = right < width + 1 ? (right - width) / 2 : clamp(this.#left, -margin, right - width + margin);
    this.#top = clamp(this.#top, -margin, bottom - height + margin);
    const [left, top] = [this.#left, this.#top];
    paintGraph(pen, {
      session,
      graph,
      colouring: this.colouring(),
      selected: this.#selected,
      matches: new Set(this.matches.map((node) => boxOfNode[node])),
      view: { left, top, right: left + width, bottom: top + height, zoom: this.#zoom },
    });
  }

  /** The box at a point, and whether the point is in the margin to its left, where a breakpoint goes. */
  #hit(px: number, py: number) {
    const { boxes, x, y } = this.graph.drawing;
    const [across, down] = [this.#left + px / this.#zoom, this.#top + py / this.#zoom];
    const index = boxes.findIndex((_, box) =>
      Math.abs(down - y[box] - HEIGHT / 2) < HEIGHT / 2 + 3 && Math.abs(across + 7 - x[box]) < WIDTH / 2 + 7
    );
    if (index < 0) return null;
    const margin = across < x[index] - WIDTH / 2 && !!this.session.pause && this.session.graphs.includes(this.graph);
    return { box: boxes[index], margin: margin && boxes[index].node !== null };
  }

  #click(x: number, y: number): void {
    const { session, graph } = this;
    const hit = this.#hit(x, y);
    if (!hit) return;
    const { node, members, tensor } = hit.box;
    if (hit.margin) session.command("toggle_breakpoint", [graph.index, node]);
    else if (node === null) session.selectTensor(graph, tensor!);
    else session.select(graph, members.find((member) => session.findingAt(graph, member)) ?? node);
  }

  #enter(x: number, y: number): void {
    const subgraph = this.graph.nodes[this.#hit(x, y)?.box.node ?? -1]?.subgraphs.at(-1);
    if (subgraph) enterSubgraph(this.session, this.graph, subgraph[1]);
  }

  #hover(x: number, y: number): string | undefined {
    const { session, graph } = this;
    const hit = this.#hit(x, y);
    this.surface.canvas.style.cursor = hit ? "pointer" : "grab";
    if (!hit) return;
    if (hit.margin) return "Set or clear a breakpoint";
    const { node, tensor } = hit.box;
    const described = tensor === null ? "" : describe(graph.tensors[tensor]);
    if (node === null) return `${shorten(graph.tensors[tensor!].key, 70)}\n${described}`;
    return [nodeTip(session, graph, node, this.colouring()), shorten(graph.nameOf(node), 70), described].join("\n");
  }
}

export function enterSubgraph(session: Session, from: Graph, index: number): void {
  const graph = (session.graphs.includes(from) ? session.graphs : session.otherGraphs)[index];
  session.select(graph, graph.order[0] ?? null);
}

/** A node's name, standing and figures. */
export function nodeTip(session: Session, graph: Graph, node: number, { figure }: Colouring): string {
  const check = session.check(graph, node);
  const value = graph === session.main ? figure?.values[node] : null;
  return [
    [graph.label(node), session.status(graph, node)].filter(Boolean).join(": "),
    check?.local && `local error ${num(check.local.relative, 2)}`,
    check?.accumulated && `accumulated error ${num(check.accumulated.relative, 2)}`,
    typeof value === "number" && `${figure!.title} ${num(value)} ${figure!.unit}`,
  ].filter(Boolean).join("\n");
}
