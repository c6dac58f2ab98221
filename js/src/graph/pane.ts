// The graph with its tools, the node table that can take its place, and the second model's graph beside it.

import { button, choice, fill, h, icon, link, menu, titled } from "../dom.ts";
import { brief, shorten } from "../format.ts";
import type { Session } from "../session.ts";
import { Table } from "../table.ts";
import { type Colouring, colourings } from "./colouring.ts";
import { counterpart } from "./counterparts.ts";
import type { Graph } from "./graph.ts";
import { GraphView } from "./view.ts";

export class GraphPane {
  readonly element = h("section.graphs");
  readonly search = h<HTMLInputElement>("input.search");
  /** The search field with its count, which the header holds. */
  readonly finder = h("span.finder");
  colouring: Colouring;
  #views: GraphView[];
  #paths: HTMLElement[];
  #drawings: HTMLElement;
  #switch = h("span");
  #found = h("span.faint");
  #table: { graph: Graph; nodes: number[]; table: Table } | null = null;
  #body = h("div.grow");

  constructor(private session: Session) {
    const options = colourings(session);
    this.colouring = options[0];
    const graphs = session.otherMain ? [session.main, session.otherMain] : [session.main];
    this.#views = graphs.map((graph) => new GraphView(session, graph, () => this.colouring));
    this.#paths = graphs.map(() => h("div.path"));
    this.#drawings = h("div.drawings", ...this.#views.map((view, i) => this.#column(view, this.#paths[i])));
    const colours = menu("Colour by", options.map((option) => [option, option.title]), this.colouring, (option) => {
      this.colouring = option;
      session.emit("colouring");
    });
    Object.assign(this.search, { type: "search", placeholder: "Find node  /", ariaLabel: "Find a node or tensor" });
    this.search.oninput = () => this.#find();
    this.search.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.#next(shiftKey ? -1 : 1);
      if (key === "Escape") session.root.focus();
    });
    fill(this.finder, this.search, this.#found);
    const tools = h("div.bar", this.#switch, options.length > 1 && h("label", h("span.faint", "Colour "), colours));
    fill(this.element, tools, this.#body);
    this.#showTable(false);
    session.on("selection", () => this.#follow());
  }

  /** The width at which the graphs read well. */
  get naturalWidth(): number {
    return this.#views.reduce((sum, view) => sum + Math.min(view.graph.drawing.right + 40, 600), 0);
  }

  get naturalHeight(): number {
    return Math.max(...this.#views.map((view) => view.graph.drawing.bottom)) + 90;
  }

  #column(view: GraphView, path: HTMLElement): HTMLElement {
    const zoom = h(
      "div.zoom",
      button(icon("M8 3v10M3 8h10"), "Zoom in (Ctrl and wheel)", () => view.zoom(1.4)),
      button(icon("M3 8h10"), "Zoom out", () => view.zoom(1 / 1.4)),
      button(icon("M3 6V3h3M10 3h3v3M13 10v3h-3M6 13H3v-3"), "Whole graph, or back to the selection", () => view.fit()),
    );
    return h("div.drawing", path, view.surface.element, zoom);
  }

  #follow(): void {
    const { session } = this;
    const selection = session.selection!;
    const side = session.graphs.includes(selection.graph) ? 0 : 1;
    const [view, twin] = [this.#views[side], this.#views[1 - side]];
    const entered = view.graph !== selection.graph;
    view.show(selection.graph, selection.node === null ? [] : [selection.node], selection.tensor);
    if (twin) {
      const other = counterpart(session, selection);
      const blamed = (side ? session.finding?.nodes : session.finding?.other_nodes) ?? [];
      const nodes = typeof other?.node === "number" ? [other.node, ...blamed] : blamed;
      twin.show(side ? session.main : session.otherMain!, nodes, other?.tensor);
    }
    if (entered) this.#match();
    this.#views.forEach((each, i) => this.#showPath(each.graph, i));
    if (this.#table && this.#table.graph !== this.#views[0].graph) this.#showTable(true);
    this.#table?.table.mark(this.#table.nodes.indexOf(selection.node ?? -1));
  }

  /** The way from the main graph to the subgraph in view, each step a link back. */
  #showPath(graph: Graph, side: number): void {
    const { session } = this;
    const [graphs, model] = side ? [session.otherGraphs, session.scene.other!] : [session.graphs, session.scene.model!];
    const steps: (HTMLElement | string)[] = [];
    const passed = new Set<Graph>();
    for (let inner = graph; inner.index !== model.entry && !passed.has(inner);) {
      passed.add(inner);
      const calls = (outer: Graph) => outer.nodes.findIndex((n) => n.subgraphs.some(([, i]) => i === inner.index));
      const outer = graphs.find((candidate) => calls(candidate) >= 0);
      if (!outer) break;
      const node = calls(outer);
      const [role] = outer.nodes[node].subgraphs.find(([, index]) => index === inner.index)!;
      steps.unshift(
        link(`‹ ${outer.label(node)}`, () => session.select(outer, node), "Back to the caller"),
        ` ${role} `,
      );
      inner = outer;
    }
    fill(this.#paths[side], !steps.length && session.otherMain && titled(h("span", model.name), model.name), ...steps);
  }

  #match(): void {
    for (const view of this.#views) {
      view.matches = view.graph.search(this.search.value);
      view.surface.invalidate();
    }
    this.#found.textContent = this.search.value.trim() ? String(this.#searched.matches.length) : "";
  }

  get #searched(): GraphView {
    return this.#views.find((view) => view.matches.length) ?? this.#views[0];
  }

  #find(): void {
    this.#match();
    if (this.#table) this.#showTable(true);
    this.#next(0);
  }

  #next(direction: number): void {
    const { graph, matches } = this.#searched;
    if (!matches.length) return;
    const from = direction ? matches.indexOf(this.session.selection?.node ?? -1) : 0;
    const place = (from + direction + matches.length) % matches.length;
    this.session.select(graph, matches[place]);
    this.#found.textContent = `${place + 1}/${matches.length}`;
  }

  #showTable(on: boolean): void {
    this.#table = on ? this.#nodeTable() : null;
    this.element.classList.toggle("listed", on);
    fill(this.#switch, choice([[false, "Graph"], [true, "Table"]], on, (value) => this.#showTable(value)));
    fill(this.#body, this.#table?.table.element ?? this.#drawings);
    this.#table?.table.mark(this.#table.nodes.indexOf(this.session.selection?.node ?? -1));
  }

  #nodeTable() {
    const { session } = this;
    const { graph, matches } = this.#views[0];
    const nodes = this.search.value.trim() ? matches : graph.order;
    const checked = !!session.check(graph, 0);
    const figures = graph === session.main ? session.scene.figures : [];
    const titles = figures.map(({ title, unit }) => unit ? `${title} (${unit})` : title);
    const rows = nodes.map((node) => {
      const check = session.check(graph, node);
      const output = graph.tensors[graph.nodes[node].outputs[0]];
      const errors = [check?.local?.relative ?? null, check?.accumulated?.relative ?? null];
      return [
        node,
        graph.nodes[node].op,
        ...checked ? [session.status(graph, node) ?? null, ...errors] : [],
        ...figures.map((figure) => figure.values[node]),
        output ? brief(output) : "",
        shorten(graph.nameOf(node), 48),
      ];
    });
    const columns = ["#", "Op", ...checked ? ["Verdict", "Local", "Accumulated"] : [], ...titles, "Output", "Name"];
    const table = new Table(columns, rows, {
      action: (row) => () => session.select(graph, nodes[row]),
      kind: (row) => session.status(graph, nodes[row]),
    });
    return { graph, nodes, table };
  }
}
