// The Node and About tabs: what the file says about the selected node or the whole model, and how it fared.

import { type Child, facts, h, link, pressed, titled } from "../dom.ts";
import { describe, num, shorten } from "../format.ts";
import { counterpart } from "../graph/counterparts.ts";
import type { Graph } from "../graph/graph.ts";
import { enterSubgraph } from "../graph/view.ts";
import type { Selection, Session } from "../session.ts";
import type { Metrics } from "../types.ts";

export function nodeTab(session: Session): Child[] {
  const { selection } = session;
  if (!selection) return [];
  const { graph, node, tensor } = selection;
  const tensors = (list: number[]) => list.length > 0 && h("div", ...list.map((t) => tensorRow(session, selection, t)));
  const twin: [string, Child] = ["Matches", session.otherMain && counterpartText(session, selection)];
  if (node === null) {
    const readers = graph.order.filter((reader) => graph.nodes[reader].inputs.includes(tensor!));
    const read = readers.length > 0 && nodeLinks(session, graph, readers);
    return tensor === null ? [] : [facts([["Input", tensors([tensor])], ["Read by", read], twin])];
  }
  const { op, name, inputs, outputs, attributes, subgraphs } = graph.nodes[node];
  const [check, status] = [session.check(graph, node), session.status(graph, node)];
  const folded = graph.drawing.boxes[graph.drawing.boxOfNode[node]].members.filter((member) => member !== node);
  const enter = subgraphs.map(([role, index]) => link(role, () => enterSubgraph(session, graph, index)));
  const settings = attributes.map(([key, value]) => h("span", h("span.faint", `${key} `), value));
  return [
    h(
      "h3",
      `Node ${node}  ${op}`,
      status && h(`span.badge.${status}`, status),
      titled(h("span.faint", shorten(name, 70)), name),
      session.pause && session.graphs.includes(graph) && h("span.list.actions", ...actions(session, selection)),
    ),
    check?.reason && h("p", check.reason),
    facts([
      ["Local error", check?.local && metricsText(check.local)],
      ["Accumulated", check?.accumulated && metricsText(check.accumulated)],
      ...session.scene.figures.map(({ title, unit, values }): [string, Child] => [
        title,
        graph === session.main && values[node] !== null && `${num(values[node])} ${unit}`,
      ]),
      twin,
      ["Attributes", settings.length > 0 && h("span.list", ...settings)],
      ["Inputs", tensors(inputs)],
      ["Outputs", tensors(outputs)],
      ["Subgraphs", enter.length > 0 && h("span.list", ...enter)],
      ["Drawn with", folded.length > 0 && nodeLinks(session, graph, folded)],
    ]),
  ];
}

/** Where the result comes from, and the model at a glance. */
export function aboutTab(session: Session): Child[] {
  const { main, scene } = session;
  const ends = (tensors: number[]) =>
    tensors.length > 0 && h(
      "div",
      ...tensors.map((tensor) => {
        const { key } = main.tensors[tensor];
        const name = link(shorten(key, 60), () => session.selectTensor(main, tensor), key);
        return h("div.list", name, h("span.faint", describe(main.tensors[tensor])));
      }),
    );
  const ops = [...Map.groupBy(main.order, (node) => main.nodes[node].op)].sort((a, b) => b[1].length - a[1].length);
  const counts = ops.map(([op, nodes]) =>
    h("span", link(op, () => session.select(main, nodes[0]), "Go to the first"), h("span.faint", ` ${nodes.length}`))
  );
  const glance: [string, Child][] = [
    ["Inputs", ends(main.info.inputs)],
    ["Outputs", ends(main.info.outputs)],
    ["Ops", h("span.list", ...counts)],
  ];
  return [facts([...scene.about, ...glance])];
}

export function metricsText(metrics: Metrics): Child {
  if (!metrics.comparable) return "The two sides differ in shape, or in their strings.";
  if (!metrics.max_abs && !metrics.non_finite) return "none: the two sides are identical";
  const figures: [string, string | false][] = [
    ["unmatched NaN or ∞", metrics.non_finite > 0 && num(metrics.non_finite)],
    ["largest", num(metrics.max_abs, 3)],
    ["relative", num(metrics.relative, 2)],
    ["steps", metrics.steps !== null && num(metrics.steps)],
    ["RMSE", num(metrics.rmse, 3)],
    ["cosine", num(metrics.cosine, 6)],
    ["SQNR", `${num(metrics.sqnr, 3)} dB`],
  ];
  return h("span.list", ...figures.map(([name, text]) => text && h("span", h("span.faint", `${name} `), text)));
}

export function nodeLinks(session: Session, graph: Graph, nodes: number[], most = 12): HTMLElement {
  const links = nodes.slice(0, most).map((node) => link(graph.label(node), () => session.select(graph, node)));
  return h("span.list", ...links, nodes.length > most && h("span.faint", `and ${nodes.length - most} more`));
}

function tensorRow(session: Session, { graph, node, tensor: shown }: Selection, tensor: number): HTMLElement {
  const info = graph.tensors[tensor];
  const maker = graph.producer[tensor];
  const name = link(shorten(info.key, 44), () => session.select(graph, node, tensor), info.key);
  const origin = maker !== undefined && maker !== node &&
    link(`from ${graph.label(maker)}`, () => session.select(graph, maker));
  return h(
    "div.list",
    session.scene.hasValues ? pressed(name, tensor === shown) : titled(h("span", shorten(info.key, 60)), info.key),
    h("span.faint", describe(info) + (graph.isConstant(tensor) ? ", constant" : "")),
    origin,
  );
}

function counterpartText(session: Session, selection: Selection): Child {
  const other = counterpart(session, selection);
  if (!other) return h("span.faint", "nothing in the other model");
  const { graph, node, tensor, how } = other;
  const key = graph.tensors[tensor!].key;
  const name = link(node === null ? "input" : graph.label(node), () => session.selectTensor(graph, tensor!));
  return h("span.list", name, titled(h("span", shorten(key, 44)), key), how && h("span.faint", how));
}

function actions(session: Session, { graph, node, tensor }: Selection): Child[] {
  const pause = session.pause!;
  const key = tensor === null ? "" : graph.tensors[tensor].key;
  const marked = pause.marked.some(([index, other]) => index === graph.index && other === node);
  const watched = pause.watched.includes(key);
  const act = (label: string, name: string, argument: unknown, title: string) =>
    link(label, () => session.command(name, argument), title);
  const observed = session.check(graph, node!)?.accumulated && graph.producer[tensor ?? -1] === node;
  return [
    act("Run to here", "run_to", [graph.index, node], "Pause before this node (T)"),
    act(marked ? "Clear breakpoint" : "Set breakpoint", "toggle_breakpoint", [graph.index, node], "B"),
    key && act(watched ? "Stop watching" : "Watch", watched ? "unwatch" : "watch", key, "Keep this tensor at hand"),
    observed && act("Take the suspect's", "take_suspect", key, "Go on with the suspect's value of this tensor"),
  ];
}
