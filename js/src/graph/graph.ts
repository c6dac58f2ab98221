// One graph of a model, with the look-ups that the views need and the boxes that it is drawn as.

import type { GraphInfo, NodeInfo, TensorInfo } from "../types.ts";
import { type Layout, layOut } from "./layout.ts";

/** A node with those folded into it, or else an input or output of the graph. */
export interface Box {
  node: number | null;
  members: number[];
  /** What it hands on. */
  tensor: number | null;
  /** The boxes that feed it. */
  parents: number[];
}

export interface Drawing extends Layout {
  boxes: Box[];
  boxOfNode: number[];
  boxOfInput: Map<number, number>;
}

export class Graph {
  readonly nodes: NodeInfo[];
  readonly tensors: TensorInfo[];
  readonly order: number[];
  /** Each node's place in `order`. */
  readonly rank: number[] = [];
  readonly producer: (number | undefined)[] = [];
  #places?: Map<string, number>;
  #drawing?: Drawing;

  constructor(readonly info: GraphInfo, readonly index: number) {
    ({ nodes: this.nodes, tensors: this.tensors, order: this.order } = info);
    this.order.forEach((node, place) => this.rank[node] = place);
    this.nodes.forEach((node, index) => node.outputs.forEach((tensor) => this.producer[tensor] = index));
  }

  place(key: string | null | undefined): number | undefined {
    this.#places ??= new Map(this.tensors.map((tensor, index) => [tensor.key, index]));
    return this.#places.get(key!);
  }

  isConstant(tensor: number): boolean {
    return this.tensors[tensor].constant ?? this.nodes[this.producer[tensor] ?? -1]?.constant ?? false;
  }

  label(node: number): string {
    return `${node} ${this.nodes[node].op}`;
  }

  /** A node's own name or, where the format gives none, its first output's. */
  nameOf(node: number): string {
    return this.nodes[node].name || (this.tensors[this.nodes[node].outputs[0]]?.key ?? "");
  }

  /** The nodes whose index, op, name or tensors match, in execution order. */
  search(query: string): number[] {
    const text = query.trim().toLowerCase();
    if (!text) return [];
    if (/^\d+$/.test(text) && Number(text) < this.nodes.length) return [Number(text)];
    const has = (name: string) => name.toLowerCase().includes(text);
    const byOp = this.order.filter((index) => has(this.nodes[index].op));
    // A fused tensor's name mentions its neighbours' ops, which would bury the nodes that were meant.
    if (byOp.length) return byOp;
    return this.order.filter((index) => {
      const { name, inputs, outputs } = this.nodes[index];
      const own = [...outputs, ...inputs.filter((tensor) => this.producer[tensor] === undefined)];
      return has(name) || own.some((tensor) => has(this.tensors[tensor].key));
    });
  }

  get drawing(): Drawing {
    return this.#drawing ??= this.#draw();
  }

  #draw(): Drawing {
    const boxes: Box[] = this.info.inputs.map((tensor) => ({ node: null, members: [], tensor, parents: [] }));
    const boxOfInput = new Map(this.info.inputs.map((tensor, box) => [tensor, box]));
    const boxOfNode: number[] = new Array(this.nodes.length);
    const sources = (tensors: number[]) =>
      tensors.flatMap((tensor) => {
        const maker = this.producer[tensor];
        if (maker === undefined) return boxOfInput.get(tensor) ?? [];
        return this.nodes[maker].constant && this.nodes[maker].host !== maker ? [] : boxOfNode[maker];
      });
    for (const node of this.order) {
      const { host, inputs, outputs, constant } = this.nodes[node];
      if (host === node) {
        boxOfNode[node] = boxes.length;
        boxes.push({ node, members: [], tensor: outputs[0] ?? null, parents: [...new Set(sources(inputs))] });
      } else if (!constant) {
        boxOfNode[node] = boxOfNode[host];
        // Of a Q/DQ pair, the quantised tensor is the one worth reading on the box.
        if (this.tensors[outputs[0]]?.scale) boxes[boxOfNode[host]].tensor = outputs[0];
      }
    }
    for (const node of this.order) boxes[boxOfNode[node] = boxOfNode[this.nodes[node].host]].members.push(node);
    for (const tensor of this.info.outputs) boxes.push({ node: null, members: [], tensor, parents: sources([tensor]) });
    return { boxes, boxOfNode, boxOfInput, ...layOut(boxes.map((box) => box.parents)) };
  }
}
