// Links the tensors and nodes of a model with those of the second model that it is compared with.

import type { Selection, Session } from "../session.ts";

/** The same place in the other of the two models, and how the tensors are aligned. */
export function counterpart(
  session: Session,
  { graph, node, tensor }: Selection,
): (Selection & { how: string }) | null {
  const { main, otherMain, scene } = session;
  if (!otherMain || (graph !== main && graph !== otherMain)) return null;
  const [mine, theirs, other] = graph === main ? [0, 1, otherMain] : [1, 0, main];
  // A node may be matched only through one that is folded into its box.
  const members = node === null ? [] : graph.drawing.boxes[graph.drawing.boxOfNode[node]].members;
  const made = members.filter((member) => !graph.nodes[member].constant).flatMap((m) => graph.nodes[m].outputs);
  for (const candidate of tensor === null ? made : [tensor, ...made]) {
    const pair = scene.pairs!.find((pair) => pair[mine] === graph.tensors[candidate].key);
    const found = pair && other.place(pair[theirs]);
    if (found !== undefined) return { graph: other, node: other.producer[found] ?? null, tensor: found, how: pair![2] };
  }
  return null;
}
