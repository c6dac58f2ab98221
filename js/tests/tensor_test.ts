import { indexOf, TensorData } from "../src/tensor/data.ts";
import { rasterise } from "../src/tensor/raster.ts";
import { reassign } from "../src/tensor/tools.ts";
import { Viewport } from "../src/tensor/viewport.ts";
import type { Arrays, Axes, Side, Summary } from "../src/types.ts";
import { check, same, seeded } from "./random.ts";

function whole(shape: number[], arrays: Arrays, more: Partial<Summary> = {}): TensorData {
  const summary = { shape, sides: Object.keys(arrays) as Side[], scale: 1, zero: 0, whole: arrays, ...more };
  return new TensorData({ graph: 0, key: "" }, summary as Summary);
}

Deno.test("one bad element survives any shrinking", () => {
  const random = seeded(1);
  for (let round = 0; round < 200; round++) {
    const shape = [1 + random(90), 1 + random(90)];
    const reference = Float32Array.from({ length: shape[0] * shape[1] }, () => random(1000));
    const [suspect, bad] = [reference.slice(), shape.map(random)];
    suspect[bad[0] * shape[1] + bad[1]] += round % 2 ? NaN : -0.25;
    const data = whole(shape, { reference, suspect });
    const axes = { row: 0, column: 1, channel: null };
    const tile = data.tile(axes, [0, 0])!;
    const { cells } = rasterise(data, tile, data.extent(axes), 1 + random(20), 1 + random(20));
    check([...cells].some((cell) => String(indexOf(tile, cell)) === String(bad)), `lost in round ${round}`);
  }
});

Deno.test("any two axes give the plane that they name", () => {
  const data = whole([2, 3, 4], { reference: Int32Array.from({ length: 24 }, (_, i) => i) });
  const tile = data.tile({ row: 2, column: 0, channel: 1 }, [0, 1, 0])!;
  same(tile.arrays.reference, [4, 16, 5, 17, 6, 18, 7, 19]);
});

Deno.test("differences are real, exact for 64-bit integers, and zero for a shared NaN", () => {
  const difference = (reference: ArrayLike<number | bigint>, suspect: ArrayLike<number | bigint>, more = {}) => {
    const arrays = { reference, suspect };
    return whole([1], arrays, more).reader({ arrays }, "difference")(0);
  };
  same(difference([-128], [127], { scale: 0.5, zero: 3 }), 127.5);
  same(difference([2n ** 60n], [2n ** 60n + 1n]), 1);
  same(difference([NaN], [NaN]), 0);
  same(difference([Infinity], [Infinity]), 0);
});

Deno.test("reassigning axes never gives one axis two roles", () => {
  const random = seeded(2);
  let axes: Axes = { row: 1, column: 2, channel: 3 };
  for (let round = 0; round < 500; round++) {
    axes = reassign(axes, random(5), (["row", "column", "channel", "fixed"] as const)[random(4)]);
    const used = Object.values(axes).filter((axis) => axis !== null);
    check(axes.column !== null && new Set(used).size === used.length, JSON.stringify(axes));
  }
});

Deno.test("zooming keeps the element under the pointer, and the view inside the plane", () => {
  const random = seeded(3);
  for (let round = 0; round < 200; round++) {
    const view = Object.assign(new Viewport(), { width: 300, height: 200 });
    view.reset(10 + random(3000), 10 + random(3000));
    const [x, y] = [random(300) + 0.37, random(200) + 0.37];
    const before = view.elementAt(x, y);
    view.zoom(1 + random(50), x, y);
    same(view.elementAt(x, y), before);
    view.pan(random(1e5) - 5e4, random(1e5) - 5e4);
    const { top, left, bottom, right } = view.region;
    check(top >= 0 && left >= 0 && bottom <= view.rows && right <= view.columns, "outside the plane");
  }
});
