// The tabs under the heatmaps. Only the open one is computed.

import { button, type Child, fill, h, refill } from "../dom.ts";
import { newestOnly, type Session } from "../session.ts";
import type { Table } from "../table.ts";
import type { TensorData } from "../tensor/data.ts";
import type { TensorState } from "../tensor/state.ts";
import type { Statistics } from "../types.ts";
import { debuggerTab, findingsTab, notesTab, tableTab, trialsTab } from "./findings.ts";
import { Histograms } from "./histogram.ts";
import { aboutTab, nodeTab } from "./node.ts";
import { elementTab } from "./element.ts";
import { valuesTab } from "./values.ts";

interface Tab {
  title: string;
  count?: number;
  /** Whether it is about the tensor on show, and changes with it. */
  ofTensor?: boolean;
  content(): Child[] | Promise<Child[]>;
}

export class Tabs {
  readonly element = h("section.tabs");
  #list = h("nav");
  #body = h("div.page");
  #chosen: string;
  #touched = false;
  #open: Tab | undefined;
  #run = newestOnly();
  #histograms: Histograms;
  #tables: Tab[];
  #statistics = new WeakMap<TensorData, Promise<Statistics | null | undefined>>();

  constructor(private session: Session, private state: TensorState) {
    const { tables, findings, notes, hasValues } = session.scene;
    this.#histograms = new Histograms(session);
    this.#tables = tables.map((described) => {
      let table: Table;
      const content = () => {
        table ??= tableTab(session, described);
        const node = session.selection?.graph === session.main ? session.selection.node : null;
        // Scrolling needs the table to be in the page.
        if (node !== null && this.#touched) setTimeout(() => table.mark(described.nodes.indexOf(node)));
        return [table.element];
      };
      return { title: described.title, content };
    });
    const first = findings.length
      ? "Findings"
      : tables[0]?.title ?? (notes.length ? "Notes" : hasValues ? "Node" : "About");
    this.#chosen = session.pause ? "Node" : first;
    this.#list.role = "tablist";
    fill(this.element, this.#list, this.#body);
    session.on("selection", () => this.#update());
    state.on((change) => {
      if (change === "pick" && session.scene.model && this.#chosen !== "Values") this.#chosen = "This element";
      const refresh = change === "view" || change === "values" ? this.#open?.title === "Values" : change !== "cursor";
      if (refresh && (change === "pick" || this.#open?.ofTensor)) this.#update();
    });
  }

  /** From now on a selection is the user's, and the node that they chose is what they want to read about. */
  followUser(): void {
    this.#touched = true;
    this.session.on("selection", () => {
      const { tables } = this.session.scene;
      const general = ["Notes", "About", ...tables.filter(({ nodes }) => !nodes.length).map(({ title }) => title)];
      if (!general.includes(this.#chosen) && (this.#chosen !== "Findings" || this.session.finding)) return;
      this.#chosen = "Node";
      this.#update();
    });
  }

  #tabs(): Tab[] {
    const { session, state } = this;
    const { scene, finding } = session;
    const [findings, notes] = session.compared ? [scene.findings, scene.notes] : [[], []];
    const values = scene.hasValues && scene.part !== "graph";
    const ofTensor = (title: string, content: (statistics: Statistics) => Child[]): Tab => ({
      title,
      ofTensor: true,
      content: () => this.#withStatistics(content),
    });
    const tabs: (Tab | false | null | undefined)[] = [
      findings.length > 0 && { title: "Findings", count: findings.length, content: () => findingsTab(session) },
      ...this.#tables,
      scene.model && { title: "Node", content: () => nodeTab(session) },
      values && ofTensor("Values", (statistics) => valuesTab(state, statistics)),
      values && ofTensor("Histogram", (statistics) => this.#histograms.tab(statistics)),
      values && scene.model && { title: "This element", ofTensor: true, content: () => this.#element() },
      !!finding?.trials.length &&
      { title: "Causes tried", count: finding.trials.length, content: () => trialsTab(finding) },
      notes.length > 0 && { title: "Notes", count: notes.length, content: () => notesTab(session) },
      session.pause && { title: "Debugger", content: () => debuggerTab(session) },
      { title: "About", content: () => aboutTab(session) },
    ];
    return tabs.filter((tab) => !!tab);
  }

  #update(): void {
    const tabs = this.#tabs();
    const open = tabs.find(({ title }) => title === this.#chosen) ?? tabs.find(({ title }) => title === "Node") ??
      tabs[0];
    const switched = open.title !== this.#open?.title;
    this.#open = open;
    const buttons = tabs.map(({ title, count }) => {
      const element = button(title, "", () => (this.#chosen = title, this.#update()), "tab");
      if (count) element.append(h("span.count", String(count)));
      return Object.assign(element, { role: "tab", ariaSelected: String(title === open.title) });
    });
    refill(this.#list, ...buttons);
    this.#run(async () => {
      const content = await open.content();
      if (open !== this.#open || content[0] === this.#body.firstChild) return;
      fill(this.#body, ...content);
      if (switched) this.#body.scrollTop = 0;
    });
  }

  async #withStatistics(content: (statistics: Statistics) => Child[]): Promise<Child[]> {
    const { session, state: { data } } = this;
    if (data && !this.#statistics.has(data)) {
      this.#statistics.set(data, session.track(session.source.statistics(data.ref)));
    }
    const statistics = data && await this.#statistics.get(data);
    return statistics && data === this.state.data
      ? content(statistics)
      : [h("p.faint", "There are no figures for this tensor.")];
  }

  async #element(): Promise<Child[]> {
    const { session, state } = this;
    if (!state.data) return [h("p.faint", "There is no value to explain.")];
    let index = state.at;
    if (state.data.isClasses) {
      // The element behind a class is the winning channel's.
      const found = state.lookUp(index);
      index = index.with(state.axes.channel!, found ? state.data.reader(found.tile, "reference")(found.cell) : 0);
    }
    const stages = await session.track(session.source.element({ ...state.data.ref, classes: false }, index));
    return elementTab(index, stages ?? "This element could not be explained.");
  }
}
