// Draws the part of a graph that is in view.

import { brief, shorten } from "../format.ts";
import type { Session } from "../session.ts";
import { line, type Pen, write } from "../surface.ts";
import { blend, channelsOf, FONT, inkOn, palette } from "../theme.ts";
import type { Colouring, Look } from "./colouring.ts";
import type { Box, Drawing, Graph } from "./graph.ts";
import { HEIGHT, WIDTH } from "./layout.ts";

const READABLE = 0.5; // the zoom below which text is left out
const SPECKS = 0.03; // and below which boxes touch, so that edges are too
const TURN = 18; // the height in which a long edge leaves or joins its lane

export interface Picture {
  session: Session;
  graph: Graph;
  colouring: Colouring;
  selected: Set<number>;
  matches: Set<number>;
  /** The part of the layout that is in view. */
  view: { left: number; top: number; right: number; bottom: number; zoom: number };
}

export function paintGraph(pen: Pen, picture: Picture): void {
  const { graph: { drawing }, view, session: { theme }, selected } = picture;
  pen.scale(view.zoom, view.zoom);
  pen.translate(-view.left, -view.top);
  pen.lineWidth = Math.max(1.2, 0.5 / view.zoom);
  if (view.zoom > SPECKS) paintEdges(pen, picture, theme.edge, () => true);
  pen.lineWidth *= 1.5;
  paintEdges(pen, picture, theme.accent, (from, to) => selected.has(from) || selected.has(to));
  const { x, y } = drawing;
  const seen = drawing.boxes.keys().filter((box) =>
    y[box] + HEIGHT > view.top && y[box] < view.bottom && x[box] + WIDTH > view.left && x[box] - WIDTH < view.right
  ).toArray();
  for (const box of seen) paintBox(pen, picture, box);
  paintPause(pen, picture);
}

function paintEdges(pen: Pen, { graph, view }: Picture, colour: string, wanted: (from: number, to: number) => boolean) {
  const { boxes, y } = graph.drawing;
  const reached = new Map<number, number>(); // how far down each lane is drawn
  pen.beginPath();
  boxes.forEach((box, to) => {
    if (y[to] < view.top) return;
    for (const from of box.parents) {
      if (y[from] < view.bottom && wanted(from, to)) edge(pen, graph.drawing, from, to, reached, view);
    }
  });
  for (const [from, end] of reached) {
    pen.moveTo(graph.drawing.lane[from]!, Math.max(y[from] + HEIGHT + TURN, view.top));
    pen.lineTo(graph.drawing.lane[from]!, Math.min(end, view.bottom));
  }
  pen.strokeStyle = colour;
  pen.stroke();
}

function edge(
  pen: Pen,
  drawing: Drawing,
  from: number,
  to: number,
  reached: Map<number, number>,
  view: Picture["view"],
) {
  const { x, y, row, lane } = drawing;
  const start = y[from] + HEIGHT;
  if (row[to] === row[from] + 1) return bend(pen, x[from], start, x[to], y[to]);
  if (!reached.has(from)) bend(pen, x[from], start, lane[from]!, start + TURN);
  if (y[to] - TURN < view.bottom) bend(pen, lane[from]!, y[to] - TURN, x[to], y[to]);
  reached.set(from, Math.max(reached.get(from) ?? 0, y[to] - TURN));
}

/** Down, across and down again, with round corners. Each end is set off towards the other, so that edges stay apart. */
function bend(pen: Pen, x0: number, y0: number, x1: number, y1: number): void {
  pen.moveTo(x0, y0);
  if (x0 === x1) return pen.lineTo(x1, y1);
  const middle = (y0 + y1) / 2;
  const radius = Math.min((y1 - y0) / 2, Math.abs(x1 - x0) / 2);
  pen.arcTo(x0, middle, x1, middle, radius);
  pen.arcTo(x1, middle, x1, y1, radius);
  pen.lineTo(x1, y1);
}

function paintBox(pen: Pen, picture: Picture, index: number): void {
  const { session, graph, colouring, view, selected, matches } = picture;
  const { theme } = session;
  const box = graph.drawing.boxes[index];
  const [left, top] = [graph.drawing.x[index] - WIDTH / 2, graph.drawing.y[index]];
  const look = box.node === null ? { colour: theme.edge, strength: 0, mark: "" } : colouring.look(graph, box);
  const ring = selected.has(index) ? theme.accent : matches.has(index) ? theme.current : null;
  const waiting = box.node !== null && session.pause && graph.rank[box.node] >= (session.position(graph) ?? 0);
  pen.globalAlpha = waiting && !ring && look.strength < 1 ? 0.62 : 1;
  if (view.zoom < READABLE) {
    pen.fillStyle = ring ?? look.colour;
    pen.fillRect(left, top, WIDTH, Math.max(HEIGHT, (ring || look.strength === 1 ? 3 : 0) / view.zoom));
  } else {
    const fill = blend([theme.paper, look.colour], look.strength);
    pen.beginPath();
    pen.roundRect(left, top, WIDTH, HEIGHT, box.node === null ? HEIGHT / 2 : 4);
    pen.fillStyle = fill;
    pen.fill();
    pen.lineWidth = 1;
    pen.strokeStyle = blend([theme.paper, look.colour], Math.max(0.7, look.strength));
    pen.stroke();
    paintText(pen, picture, box, look, left, top, look.strength === 1 ? inkOn(channelsOf(fill)) : null);
    if (ring) {
      pen.beginPath();
      pen.roundRect(left - 1.5, top - 1.5, WIDTH + 3, HEIGHT + 3, box.node === null ? HEIGHT : 5.5);
      pen.lineWidth = 2;
      pen.strokeStyle = ring;
      pen.stroke();
    }
  }
  pen.globalAlpha = 1;
}

function paintText(pen: Pen, picture: Picture, box: Box, look: Look, left: number, top: number, ink: string | null) {
  const { graph, session: { theme } } = picture;
  const tensor = box.tensor === null ? null : graph.tensors[box.tensor];
  const [strong, faint] = [ink ?? theme.ink, ink ?? theme.faint];
  const [upper, lower] = [top + 8, top + 19];
  pen.font = `9.5px ${FONT}`;
  if (box.node === null) {
    write(pen, fit(pen, brief(tensor!), WIDTH - 20), left + WIDTH / 2, lower, faint, "center");
    pen.font = `11px ${FONT}`;
    return write(pen, fit(pen, tensor!.key, WIDTH - 20), left + WIDTH / 2, upper, strong, "center");
  }
  const right = left + WIDTH - 5;
  const number = String(box.node);
  const start = left + 9 + pen.measureText(number).width;
  const room = right - start - (look.mark ? pen.measureText(look.mark).width + 4 : 0);
  const folded = foldedText(graph, box);
  write(pen, number, left + 5, upper + 0.5, faint);
  write(pen, look.mark, right, upper, ink ?? blend([look.colour, theme.ink], 0.25 + look.strength / 2), "right");
  write(pen, folded, right, lower, faint, "right");
  const taken = folded ? pen.measureText(folded).width + 4 : 0;
  const more = graph.nodes[box.node].outputs.length - 1;
  const made = tensor && brief(tensor) && brief(tensor) + (more > 0 ? `, +${more}` : "");
  squeeze(pen, made || graph.nameOf(box.node), left + 5, lower, WIDTH - 10 - taken, faint);
  pen.font = `600 10.5px ${FONT}`;
  squeeze(pen, graph.nodes[box.node].op, start, upper, room, strong);
}

/** Text that is a little too long is condensed, which reads better than cutting it. */
function squeeze(pen: Pen, text: string, x: number, y: number, width: number, colour: string): void {
  [pen.fillStyle, pen.textAlign] = [colour, "left"];
  pen.fillText(fit(pen, text, 1.2 * width), x, y, width);
}

/** What else the box holds: a fused activation, a Q/DQ pair, or subgraphs. */
function foldedText(graph: Graph, box: Box): string {
  const node = graph.nodes[box.node!];
  const fused = node.attributes.find(([name, value]) => name.startsWith("fused_activation") && value !== "NONE");
  const paired = box.members.some((member) => member !== box.node && !graph.nodes[member].constant);
  return fused ? `+${fused[1].toLowerCase()}` : paired ? "+Q/DQ" : node.subgraphs.length ? "open ▸" : "";
}

function fit(pen: Pen, text: string, width: number): string {
  let length = Math.min(text.length, 50);
  while (length > 4 && pen.measureText(shorten(text, length)).width > width) length--;
  return shorten(text, length);
}

/** Breakpoints, and a line above the node that runs next. */
function paintPause(pen: Pen, { session, graph, view }: Picture): void {
  const { x, y, boxOfNode } = graph.drawing;
  const unit = Math.max(1, 0.6 / view.zoom);
  for (const [index, node] of session.pause?.marked ?? []) {
    if (session.graphs[index] !== graph) continue;
    pen.beginPath();
    pen.arc(x[boxOfNode[node]] - WIDTH / 2 - 7, y[boxOfNode[node]] + HEIGHT / 2, 4.5 * unit, 0, 2 * Math.PI);
    pen.fillStyle = palette.status.fault;
    pen.fill();
  }
  const box = boxOfNode[graph.order[session.position(graph) ?? -1]];
  if (box === undefined) return;
  const [left, top] = [x[box] - WIDTH / 2, y[box] - 2];
  pen.lineWidth = 2.5 * unit;
  line(pen, session.theme.current, [left - 6, top], [left + WIDTH + 4, top]);
  pen.fillStyle = session.theme.current;
  pen.fill(new Path2D(`M${left - 2} ${top} l${-11 * unit} ${-6 * unit} v${12 * unit} z`));
}
