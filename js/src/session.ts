// The state that the parts of one view share: the selection, the debugger's pause, the theme and work in progress.

import { clamp, h } from "./dom.ts";
import { Graph } from "./graph/graph.ts";
import { applyTheme, type Theme, themeAround } from "./theme.ts";
import type { Check, Finding, Pause, Scene, Source, Status } from "./types.ts";

/** A node and one of its tensors, or a graph's input or output by itself. */
export interface Selection {
  graph: Graph;
  node: number | null;
  tensor: number | null;
}

type Topic = "selection" | "pause" | "theme" | "colouring" | "work";

export class Session {
  readonly root = h("div.modeldbg");
  readonly graphs: Graph[];
  readonly otherGraphs: Graph[];
  selection: Selection | null = null;
  /** The finding last visited, which matters when it has no node. */
  finding: Finding | null = null;
  theme: Theme;
  pending = 0;
  progress: [done: number, total: number] | null = null;
  error = "";
  #listeners = new Map<Topic, (() => void)[]>();
  #observers: { disconnect(): void }[] = [];
  #tip = h("div.tip");
  #findingAt = new Map<number, Finding>();

  constructor(private host: HTMLElement, readonly scene: Scene, readonly source: Source, public pause: Pause | null) {
    this.graphs = scene.model?.graphs.map((info, index) => new Graph(info, index)) ?? [];
    this.otherGraphs = scene.other?.graphs.map((info, index) => new Graph(info, index)) ?? [];
    for (const finding of scene.findings.toReversed()) {
      for (const node of finding.nodes) this.#findingAt.set(node, finding);
    }
    this.theme = themeAround(host);
    applyTheme(this.root, this.theme);
    this.root.append(this.#tip);
    // Hosts announce a change of theme in no common way, so it is looked for.
    const timer = setInterval(() => this.checkTheme(), 500);
    this.#observers.push({ disconnect: () => clearInterval(timer) });
  }

  get main(): Graph {
    return this.graphs[this.scene.model!.entry];
  }

  get otherMain(): Graph | undefined {
    return this.scene.other && this.otherGraphs[this.scene.other.entry];
  }

  /** False once a debugger has moved on to inputs that the comparison was not made for. */
  get compared(): boolean {
    return this.pause?.compared ?? true;
  }

  get engaged(): boolean {
    return !this.source.live || this.root.matches(":focus-within");
  }

  on(topic: Topic, listener: () => void): void {
    this.#listeners.set(topic, [...this.#listeners.get(topic) ?? [], listener]);
  }

  emit(topic: Topic): void {
    for (const listener of this.#listeners.get(topic) ?? []) listener();
  }

  onResize(element: Element, listener: () => void): void {
    const observer = new ResizeObserver(listener);
    observer.observe(element);
    this.#observers.push(observer);
  }

  close(): void {
    for (const observer of this.#observers) observer.disconnect();
  }

  checkTheme(): void {
    if (!this.host.isConnected || themeAround(this.host) === this.theme) return;
    this.theme = themeAround(this.host);
    applyTheme(this.root, this.theme);
    this.emit("theme");
  }

  check(graph: Graph, node: number): Check | undefined {
    return graph === this.main && this.compared ? this.scene.checks[node] : undefined;
  }

  findingAt(graph: Graph, node: number): Finding | undefined {
    if (!this.compared) return undefined;
    if (graph === this.main) return this.#findingAt.get(node);
    return graph === this.otherMain ? this.scene.findings.find((f) => f.other_nodes.includes(node)) : undefined;
  }

  status(graph: Graph, node: number): Status | undefined {
    return this.findingAt(graph, node) ? "fault" : this.check(graph, node)?.status;
  }

  /** How many of a graph's nodes the debugger has run, if it is in that graph. */
  position(graph: Graph): number | undefined {
    return this.pause?.frames.findLast((frame) => this.graphs[frame.graph] === graph)?.position;
  }

  /** Left out, `tensor` is the node's most telling one. */
  select(graph: Graph, node: number | null, tensor?: number): void {
    this.#choose(graph, node, tensor);
    this.finding = node === null ? null : this.findingAt(graph, node) ?? null;
    this.emit("selection");
  }

  selectTensor(graph: Graph, tensor: number): void {
    this.select(graph, graph.producer[tensor] ?? null, tensor);
  }

  visit(finding: Finding): void {
    const tensor = this.main.place(finding.tensor);
    // A fault may show only in a tensor further on, which is then set beside the node that is blamed.
    const maker = this.main.producer[tensor ?? -1];
    const node = finding.nodes.includes(maker!) ? maker! : finding.nodes[0] ?? maker ?? null;
    if (node !== null || tensor !== undefined) this.#choose(this.main, node, tensor);
    this.finding = finding;
    this.emit("selection");
  }

  /** Take in where the debugger now is, and look at the node that it has just run. */
  follow(pause: Pause): void {
    const moved = !this.selection || JSON.stringify(pause.frames) !== JSON.stringify(this.pause?.frames);
    const { graph: index, position } = pause.frames.at(-1)!;
    const graph = this.graphs[index];
    [this.pause, this.error] = [pause, ""];
    for (const [key, seen] of pause.shapes) Object.assign(graph.tensors[graph.place(key)!], seen);
    this.emit("pause");
    if (!moved && !pause.failed) this.emit("selection");
    else if (!position && !pause.failed && graph.info.inputs.length) this.selectTensor(graph, graph.info.inputs[0]);
    else this.select(graph, graph.order[pause.failed || !position ? position : position - 1] ?? null);
  }

  command(name: string, argument?: unknown): void {
    this.error = "";
    if (this.source.command) this.track(this.source.command(name, argument));
  }

  /** Shows progress while `work` lasts, and its error if it fails, in which case the result is undefined. */
  async track<T>(work: Promise<T>): Promise<T | undefined> {
    this.pending++;
    this.emit("work");
    try {
      return await work;
    } catch (error) {
      this.error = (error as Error).message;
    } finally {
      if (!--this.pending) this.progress = null;
      this.emit("work");
    }
  }

  tip(text: string, event: MouseEvent): void {
    const tip = this.#tip;
    tip.textContent = text;
    if (!text) return;
    const box = this.root.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const below = y + 18 + tip.offsetHeight < box.height;
    const left = clamp(x + 12, 0, box.width - tip.offsetWidth - 6);
    tip.style.translate = `${left}px ${below ? y + 18 : y - tip.offsetHeight - 8}px`;
  }

  #choose(graph: Graph, node: number | null, tensor?: number): void {
    this.selection = { graph, node, tensor: tensor ?? (node === null ? null : this.#tensorOf(graph, node)) };
  }

  #tensorOf(graph: Graph, node: number): number | null {
    const waiting = graph.rank[node] >= (this.position(graph) ?? Infinity);
    const input = waiting ? graph.nodes[node].inputs.find((tensor) => !graph.isConstant(tensor)) : undefined;
    return input ?? this.outputOf(graph, node);
  }

  /** The tensor that tells most about a node that has run. */
  outputOf(graph: Graph, node: number): number | null {
    const { inputs, outputs } = graph.nodes[node];
    const seen = this.pause || graph !== this.main ? null : this.findingAt(graph, node)?.tensor;
    return graph.place(this.check(graph, node)?.tensor ?? seen) ?? outputs[0] ?? inputs[0] ?? null;
  }
}

/** Runs one job at a time, and of those that wait only the newest, so that a held key builds no queue. */
export function newestOnly(): (job: () => Promise<unknown>) => Promise<void> {
  let next: (() => Promise<unknown>) | null = null;
  let running: Promise<void> | null = null;
  async function drain(): Promise<void> {
    try {
      while (next) {
        const job = next;
        next = null;
        await job();
      }
    } finally {
      running = null;
    }
  }
  return (job) => {
    next = job;
    return running ??= drain();
  };
}
