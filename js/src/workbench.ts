// Puts the parts together. A notebook and a report both come here, each with its own `Source`.

import { debuggerCommands, graphCommands, listenForKeys, tensorCommands } from "./commands.ts";
import { clamp, h } from "./dom.ts";
import { counterpart } from "./graph/counterparts.ts";
import { GraphPane } from "./graph/pane.ts";
import { activity, header } from "./header.ts";
import { Session } from "./session.ts";
import { Strip } from "./strip.ts";
import { SHEET } from "./style/sheet.ts";
import { Tabs } from "./tabs/tabs.ts";
import { TensorState } from "./tensor/state.ts";
import { TensorView } from "./tensor/view.ts";
import type { Pause, Scene, Source } from "./types.ts";

/** `selected` is a node of the main graph to open on. */
export function mount(host: HTMLElement, scene: Scene, source: Source, pause: Pause | null, selected: number | null) {
  const session = new Session(host, scene, source, pause);
  const { root } = session;
  const state = new TensorState(session);
  const pane = scene.model && new GraphPane(session);
  const view = scene.hasValues && scene.part !== "graph" ? new TensorView(state) : null;
  const tabs = scene.part === "workbench" ? new Tabs(session, state) : null;
  const commands = [
    ...pause ? debuggerCommands(session, view && state) : [],
    ...pane ? graphCommands(session, pane) : [],
    ...view ? tensorCommands(state) : [],
  ];
  listenForKeys(root, commands);
  const details = (view || tabs) && h("div.details", view?.element, view && tabs && splitter(root, "y"), tabs?.element);
  root.classList.add(`only-${scene.part}`, view ? "with-values" : "without-values");
  root.append(h("style", SHEET), activity(session));
  if (pane) root.append(header(session, commands, pane.finder));
  if (pane && tabs && session.main.nodes.length) root.append(new Strip(session, () => pane.colouring).element);
  root.append(h("main", pane?.element, pane && details && splitter(root, "x"), details));
  root.classList.toggle("paired", !!scene.other);
  if (pane) root.style.setProperty("--natural", `${Math.max(pane.naturalWidth, 300)}px`);
  if (pane) root.style.setProperty("--tall", `${pane.naturalHeight}px`);
  host.append(root);

  if (pane) openOn(session, selected);
  let loaded = Promise.resolve();
  if (view) loaded = pane ? showSelection(session, state) : state.show({ graph: 0, key: "" }, true);
  if (view) session.on("selection", () => showSelection(session, state));
  tabs?.followUser();
  // A busy kernel may keep the values waiting, but the rest is drawn by then.
  Promise.race([loaded, new Promise((done) => setTimeout(done, 2000))]).then(() => {
    session.checkTheme();
    requestAnimationFrame(() => setTimeout(() => root.setAttribute("data-modeldbg-ready", "")));
  });
  return session;
}

/** Where the debugger is, or else the first finding, or else the answer that a run gave. */
function openOn(session: Session, selected: number | null): void {
  const { scene, main, pause } = session;
  if (pause) return session.follow(pause);
  const tensor = main.place(scene.tensor) ?? main.info.inputs.at(0);
  if (selected !== null && selected in main.nodes) return session.select(main, selected);
  if (tensor !== undefined) session.selectTensor(main, tensor);
  else session.select(main, main.order[0] ?? null);
  if (scene.findings.length) session.visit(scene.findings[0]);
}

function showSelection(session: Session, state: TensorState): Promise<void> {
  const own = session.graphs.includes(session.selection!.graph);
  const selection = own ? session.selection : counterpart(session, session.selection!);
  if (!selection) return state.show("Nothing in the first model matches this tensor, so there is no diff.");
  const { graph, tensor } = selection;
  if (tensor === null) return state.show("There is no tensor here.");
  return state.show({ graph: graph.index, key: graph.tensors[tensor].key }, graph.info.inputs.includes(tensor));
}

/** A handle that sets the graph's width, or the height of the tabs. */
function splitter(root: HTMLElement, axis: "x" | "y"): HTMLElement {
  const handle = h(`div.splitter.${axis}`);
  handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
  handle.onpointermove = (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const box = handle.parentElement!.getBoundingClientRect();
    const share = axis === "x" ? (event.clientX - box.left) / box.width : (box.bottom - event.clientY) / box.height;
    root.style.setProperty(`--split-${axis}`, `${100 * clamp(share, 0.1, 0.8)}%`);
  };
  return handle;
}
