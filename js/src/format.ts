// Numbers, names and shapes as text.

import type { Cell, TensorInfo } from "./types.ts";

/** At most `digits` significant digits. Python sends an infinity as the largest float. */
export function num(value: number | bigint | null | undefined, digits = 4): string {
  if (value === null || value === undefined) return "–";
  if (typeof value === "bigint") return minus(String(value));
  if (Number.isNaN(value)) return "NaN";
  const size = Math.abs(value);
  if (size >= Number.MAX_VALUE) return value > 0 ? "∞" : "−∞";
  if (Number.isInteger(value) && size < 10 ** Math.max(digits, 6)) return minus(String(value));
  const rounded = Number(value.toPrecision(digits));
  const plain = size >= 1e-3 && size < 1e6;
  return minus(plain ? String(rounded) : rounded.toExponential().replace("e+", "e"));
}

function minus(text: string): string {
  return text.replace(/^-/, "−");
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Converters join the names of fused ops with ";", and put what tells tensors apart at the end of a path. */
export function shorten(name: string, width: number): string {
  if (name.length <= width) return name;
  const first = name.split(";")[0];
  if (first.length < name.length && first.length < width - 1) return `${first};…`;
  const tail = first.slice(1 - width);
  const slash = tail.indexOf("/");
  if (slash >= 0 && slash < width / 2) return `…${tail.slice(slash)}`;
  const head = Math.floor(width / 3);
  return `${first.slice(0, head)}…${first.slice(Math.max(head, first.length + head + 1 - width))}`;
}

/** A dynamic size's name is cut to `width`. */
export function shapeText(shape: Cell[] | null, width = 40): string {
  if (!shape) return "";
  const text = (size: Cell) => typeof size === "string" && size.length > width ? `${size.slice(0, width - 1)}…` : size;
  return shape.length ? shape.map((size) => text(size) ?? "?").join("×") : "scalar";
}

/** "Node 3", "Nodes 3, 7" or "12 nodes". */
export function nodesText(nodes: number[]): string {
  return nodes.length > 4 ? count(nodes.length, "node") : `Node${nodes.length > 1 ? "s" : ""} ${nodes.join(", ")}`;
}

export function indexText(index: number[]): string {
  return `[${index.join(", ")}]`;
}

/** "1×56×56×24 i8 ·0.0235", for where there is little room. */
export function brief(tensor: TensorInfo): string {
  const dtype = tensor.dtype.replace(/^(b?f)loat|^(u)int|^(i)nt/, "$1$2$3");
  const scale = tensor.zero === undefined ? "" : `·${num(Number(tensor.scale), 2)}`;
  return [shapeText(tensor.shape, 6), dtype + scale].filter(Boolean).join("  ");
}

export function describe(tensor: TensorInfo): string {
  const scale = tensor.zero === undefined ? tensor.scale : `scale ${tensor.scale}, zero point ${num(tensor.zero)}`;
  return [`${tensor.dtype} ${shapeText(tensor.shape)}`.trim(), scale].filter(Boolean).join(", ");
}
