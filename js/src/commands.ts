// Everything that a key or a button in the header can do.

import type { GraphPane } from "./graph/pane.ts";
import type { Session } from "./session.ts";
import type { TensorState } from "./tensor/state.ts";

export interface Command {
  title: string;
  key: string;
  run(): void;
  /** A path on a 16 by 16 grid, for those that have a button. */
  icon?: string;
  enabled?(): boolean;
}

export const KEY_NAMES: Record<string, string> = { ArrowRight: "→", ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓" };

export function debuggerCommands(session: Session, state: TensorState | null): Command[] {
  const send = (name: string) => () => session.command(name);
  const onNode = (name: string) => () => {
    const { graph, node } = session.selection!;
    if (node !== null && session.graphs.includes(graph)) session.command(name, [graph.index, node]);
  };
  const step = () => {
    const { graph: index, position } = session.pause!.frames.at(-1)!;
    const graph = session.graphs[index];
    const node = session.pending ? undefined : graph.order.slice(position).find((next) => !graph.nodes[next].constant);
    const tensor = node === undefined ? null : session.outputOf(graph, node);
    session.command("step");
    if (tensor !== null) state?.expect({ graph: index, key: graph.tensors[tensor].key });
  };
  const running = () => !session.pause!.finished;
  const inside = () => session.pause!.frames.length > 1;
  const started = () => inside() || session.pause!.frames[0].position > 0;
  return [
    { title: "Restart", key: "r", run: send("restart"), icon: "M3.5 6A5 5 0 1 1 3 9M3 2.5V6h3.5", enabled: started },
    {
      title: "Step back",
      key: "ArrowLeft",
      run: send("back"),
      icon: "M4 3v10M12.5 3.5L6.5 8l6 4.5z",
      enabled: started,
    },
    { title: "Step", key: "ArrowRight", run: step, icon: "M12 3v10M3.5 3.5l6 4.5-6 4.5z", enabled: running },
    {
      title: "Step into",
      key: "i",
      run: send("step_into"),
      icon: "M8 2v8M4.5 6.5L8 10l3.5-3.5M4 13.5h8",
      enabled: running,
    },
    {
      title: "Step out",
      key: "o",
      run: send("step_out"),
      icon: "M8 10.5V2.5M4.5 6L8 2.5 11.5 6M4 13.5h8",
      enabled: inside,
    },
    {
      title: "Resume",
      key: "c",
      run: send("resume"),
      icon: "M2.5 3.5L8 8l-5.5 4.5zM8.5 3.5L14 8l-5.5 4.5z",
      enabled: running,
    },
    { title: "Run to the selected node", key: "t", run: onNode("run_to") },
    { title: "Breakpoint on the selected node", key: "b", run: onNode("toggle_breakpoint") },
  ];
}

export function nextFinding(session: Session): void {
  const { findings } = session.scene;
  if (session.pause) session.command("next_finding");
  else if (findings.length) session.visit(findings[(findings.indexOf(session.finding!) + 1) % findings.length]);
}

export function graphCommands(session: Session, pane: GraphPane): Command[] {
  const move = (direction: number) => () => {
    const { graph, node } = session.selection!;
    // Constants are passed over: an exported transformer has more of them than of anything else.
    let place = node === null ? -1 : graph.rank[node];
    do place += direction; while (graph.nodes[graph.order[place]]?.constant);
    if (place in graph.order) session.select(graph, graph.order[place]);
  };
  return [
    { title: "Select the next node", key: "ArrowDown", run: move(1) },
    { title: "Select the node before", key: "ArrowUp", run: move(-1) },
    { title: "Next finding", key: "f", run: () => nextFinding(session) },
    { title: "Find a node", key: "/", run: () => (pane.search.focus(), pane.search.select()) },
  ];
}

export function tensorCommands(state: TensorState): Command[] {
  const { viewport } = state;
  const channel = (direction: number) => () => {
    const axis = state.axes.channel;
    if (!state.data || axis === null) return;
    const size = state.data.summary.shape[axis];
    state.move(axis, (state.at[axis] + direction + size) % size);
  };
  const zoom = (factor: number) => () => {
    viewport.zoom(factor, viewport.width / 2, viewport.height / 2);
    state.emit("view");
  };
  const switchBasis = () => {
    const basis = state.opened.bases?.find((other) => other !== state.opened.basis);
    if (basis) state.change({ basis });
  };
  return [
    { title: "Zoom to the worst element", key: "w", run: () => state.goToWorst() },
    { title: "Local or accumulated error", key: "l", run: switchBasis },
    { title: "Next channel", key: "]", run: channel(1) },
    { title: "Channel before", key: "[", run: channel(-1) },
    { title: "Zoom in", key: "+", run: zoom(2) },
    { title: "Zoom out", key: "-", run: zoom(0.5) },
    { title: "Show the whole slice", key: "0", run: zoom(0) },
  ];
}

/** While the view has the focus it keeps plain keys from the notebook, where "x" would cut the cell. */
export function listenForKeys(root: HTMLElement, commands: Command[]): void {
  root.tabIndex = 0;
  root.addEventListener("keydown", (event) => {
    const typing = (event.target as Element).matches("input, select");
    const runsCell = event.key === "Enter" && event.shiftKey && !typing;
    if (event.ctrlKey || event.metaKey || event.altKey || runsCell || event.key === "Escape" && !typing) return;
    event.stopPropagation();
    const command = typing ? undefined : commands.find(({ key }) => key.toLowerCase() === event.key.toLowerCase());
    if (!command) return;
    event.preventDefault();
    if (command.enabled?.() ?? true) command.run();
  });
  // The notebook would otherwise move the focus to the cell, and so does a button that is replaced once clicked.
  root.addEventListener("mousedown", (event) => event.stopPropagation());
  root.addEventListener("click", (event) => {
    if (!(event.target as Element).closest("input, select, label")) root.focus({ preventScroll: true });
  }, { capture: true });
}
