import { HEIGHT, layOut, WIDTH } from "../src/graph/layout.ts";
import { check, same, seeded } from "./random.ts";

function randomGraph(seed: number): number[][] {
  const random = seeded(seed);
  return Array.from({ length: 1 + random(120) }, (_, box) => {
    const parents = Array.from({ length: box ? random(4) : 0 }, () => box - 1 - random(Math.min(box, 1 + random(30))));
    return [...new Set(parents)];
  });
}

Deno.test("boxes never overlap, edges run down, and no long edge passes behind a box", () => {
  for (let seed = 0; seed < 200; seed++) {
    const parents = randomGraph(seed);
    const { x, y, row, lane, right, bottom } = layOut(parents);
    parents.forEach((list, box) => {
      check(x[box] >= WIDTH / 2 && x[box] <= right - WIDTH / 2 && y[box] + HEIGHT <= bottom, `${seed}: outside`);
      for (let other = 0; other < box; other++) {
        check(Math.abs(x[box] - x[other]) > WIDTH || Math.abs(y[box] - y[other]) > HEIGHT, `${seed}: overlap`);
      }
      for (const parent of list) {
        check(y[parent] + HEIGHT < y[box], `${seed}: an edge runs up`);
        const passed = [...x.keys()].filter((other) => row[other] > row[parent] && row[other] < row[box]);
        check(passed.every((other) => Math.abs(x[other] - lane[parent]!) > WIDTH / 2), `${seed}: an edge is hidden`);
      }
    });
  }
});

Deno.test("a residual chain is one column, with its skips beside it", () => {
  const { x, lane } = layOut([[], [0], [1], [2, 0], [3], [4, 3]]);
  same(new Set(x).size, 1);
  check(lane[0] !== undefined && lane[0] !== x[0] && lane[1] === undefined, "only skips take a lane");
});

Deno.test("a mask that 5,000 blocks share takes one lane", () => {
  const parents = [[], [], ...Array.from({ length: 10_000 }, (_, i) => i % 2 ? [i + 1, 0] : [i + 1])];
  const { lane, right } = layOut(parents);
  same(lane.filter((place) => place !== undefined).length, 1);
  check(right < 3 * WIDTH, "the drawing stays narrow");
});
