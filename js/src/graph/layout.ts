// A layered layout in about linear time. Boxes sit on a grid, each chain of them in one column, and all the long edges
// from one box share a lane, which runs down an empty column or a gutter and so never passes behind a box.

export const WIDTH = 164;
export const HEIGHT = 25;
const GAP = 6; // between rows joined only by straight edges
const WIDE_GAP = 18;
const GUTTER = 14;
const LANE = 6;
const MOST_LANES = 14; // more than these in one gutter are squeezed together

export interface Layout {
  /** Each box's centre line and top. */
  x: number[];
  y: number[];
  row: number[];
  /** The top of each row. */
  tops: number[];
  /** For a box with long edges, where their lane runs. */
  lane: (number | undefined)[];
  left: number;
  right: number;
  bottom: number;
}

/** `parents[box]` are all lower than `box`. */
export function layOut(parents: number[][]): Layout {
  const children: number[][] = parents.map(() => []);
  parents.forEach((list, box) => list.forEach((parent) => children[parent].push(box)));
  const row = assignRows(parents, children);
  const grid = new Grid(highest(row) + 1);
  const column = assignColumns(parents, children, row, grid);
  const { routes, lanes } = routeLanes(children, row, column, grid);

  const [first, last] = [-highest(column.map((c) => -c)), highest(column)];
  const centre = new Map<number, number>();
  const gutterWidth = (gutter: number) => GUTTER + LANE * Math.min(lanes.get(gutter) ?? 0, MOST_LANES);
  let right = gutterWidth(first - 0.5);
  for (let c = first; c <= last; c++) {
    centre.set(c, right + WIDTH / 2);
    right += WIDTH + gutterWidth(c + 0.5);
  }
  const lane = routes.map((route) => {
    if (!route || Number.isInteger(route.track)) return route && centre.get(route.track);
    // Slots count outwards from the spine, so that short skips nest inside long ones.
    const side = Math.sign(route.track);
    const pitch = LANE * Math.min(1, MOST_LANES / lanes.get(route.track)!);
    return centre.get(route.track - side / 2)! + side * (WIDTH / 2 + GUTTER / 2 + 3 + route.slot * pitch);
  });
  const x = column.map((c) => centre.get(c)!);
  const tops = rowTops(children, row, x, lane, grid.rows);
  return { x, y: row.map((r) => tops[r]), row, tops, lane, left: 0, right, bottom: (tops.at(-1) ?? 0) + HEIGHT };
}

/** Longest paths, after which everything sinks to just above its first user, so that side inputs stay beside it. */
function assignRows(parents: number[][], children: number[][]): number[] {
  const row: number[] = [];
  parents.forEach((list, box) => row[box] = list.reduce((most, parent) => Math.max(most, row[parent] + 1), 0));
  for (let box = row.length - 1; box >= 0; box--) {
    if (children[box].length) row[box] = children[box].reduce((least, c) => Math.min(least, row[c] - 1), Infinity);
  }
  return row;
}

/** The longest chain is the spine. Each other chain takes the free column nearest to the box that it hangs from. */
function assignColumns(parents: number[][], children: number[][], row: number[], grid: Grid): number[] {
  const column: number[] = new Array(row.length);
  const [above, below] = [row.map(() => 0), row.map(() => 0)];
  const near = (box: number, list: number[]) => list.filter((other) => Math.abs(row[other] - row[box]) === 1);
  for (let box = 0, back = row.length - 1; back >= 0; box++, back--) {
    above[box] = highest(near(box, parents[box]).map((parent) => above[parent] + 1));
    below[back] = highest(near(back, children[back]).map((child) => below[child] + 1));
  }
  function follow(box: number, links: number[][], reach: number[]): number[] {
    const chain: number[] = [];
    for (;;) {
      const free = near(box, links[box]).filter((other) => column[other] === undefined);
      if (!free.length) return chain;
      chain.push(box = free.reduce((best, other) => reach[other] > reach[best] ? other : best));
    }
  }
  const length = (box: number) => above[box] + below[box];
  for (const seed of row.map((_, box) => box).sort((a, b) => length(b) - length(a))) {
    const queue: [box: number, wanted: number][] = [[seed, 0]];
    for (const [box, wanted] of queue) {
      if (column[box] !== undefined) continue;
      const chain = [...follow(box, parents, above).reverse(), box, ...follow(box, children, below)];
      const found = grid.takeNearest(wanted, row[chain[0]], row[chain.at(-1)!]);
      for (const member of chain) column[member] = found;
      for (const member of chain) {
        for (const other of [...parents[member], ...children[member]]) {
          if (column[other] === undefined && Math.abs(row[other] - row[member]) === 1) queue.push([other, found]);
        }
      }
    }
  }
  return column;
}

/** A track is a column, or the gutter half way between two. `lanes` counts each gutter's slots. */
function routeLanes(children: number[][], row: number[], column: number[], grid: Grid) {
  const end = children.map((list) => highest(list.map((child) => row[child])));
  const long = row.map((_, box) => box).filter((box) => end[box] > row[box] + 1);
  const routes: ({ track: number; slot: number } | undefined)[] = row.map(() => undefined);
  const gutters = new Map<number, Grid>();
  const lanes = new Map<number, number>();
  for (const box of long.sort((a, b) => end[a] - row[a] - (end[b] - row[b]))) {
    const [from, to] = [row[box] + 1, end[box] - 1];
    if (grid.take(column[box], from, to)) {
      routes[box] = { track: column[box], slot: 0 };
      continue;
    }
    const target = column[children[box].find((child) => row[child] === end[box])!];
    const track = column[box] + (target > column[box] ? 0.5 : target < column[box] || target <= 0 ? -0.5 : 0.5);
    if (!gutters.has(track)) gutters.set(track, new Grid(grid.rows));
    let slot = 0;
    while (!gutters.get(track)!.take(slot, from, to) && slot < 4 * MOST_LANES) slot++;
    routes[box] = { track, slot };
    lanes.set(track, Math.max(lanes.get(track) ?? 0, slot + 1));
  }
  return { routes, lanes };
}

function rowTops(children: number[][], row: number[], x: number[], lane: Layout["lane"], rows: number): number[] {
  const gaps: number[] = new Array(rows).fill(GAP); // above each row
  children.forEach((list, box) => {
    if (lane[box] !== undefined && lane[box] !== x[box]) gaps[row[box] + 1] = WIDE_GAP;
    for (const child of list) {
      if ((row[child] > row[box] + 1 ? lane[box] : x[box]) !== x[child]) gaps[row[child]] = WIDE_GAP;
    }
  });
  let top = -HEIGHT - GAP;
  return gaps.map((gap) => top += HEIGHT + gap);
}

function highest(numbers: number[]): number {
  return numbers.reduce((most, number) => Math.max(most, number), 0);
}

/** Which rows of each column are taken. */
class Grid {
  #columns = new Map<number, Uint8Array>();
  /** For each row, how far from the spine it is taken without a break, so that a wide row is not searched again. */
  #solid: Int32Array;

  constructor(readonly rows: number) {
    this.#solid = new Int32Array(rows);
  }

  take(column: number, from: number, to: number): boolean {
    let taken = this.#columns.get(column);
    if (!taken) this.#columns.set(column, taken = new Uint8Array(this.rows));
    for (let row = from; row <= to; row++) if (taken[row]) return false;
    taken.fill(1, from, to + 1);
    return true;
  }

  takeNearest(wanted: number, from: number, to: number): number {
    const outwards = wanted < 0 ? -1 : 1;
    const taken = (column: number) => this.#columns.get(column)?.[from];
    while (taken(this.#solid[from]) && taken(-this.#solid[from])) this.#solid[from]++;
    for (let distance = Math.max(0, this.#solid[from] - Math.abs(wanted));; distance++) {
      for (const column of [wanted + outwards * distance, wanted - outwards * distance]) {
        if (this.take(column, from, to)) return column;
      }
    }
  }
}
