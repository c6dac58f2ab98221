import { brief, num, shorten } from "../src/format.ts";
import { aligned } from "../src/tabs/element.ts";
import { check, same } from "./random.ts";

Deno.test("numbers", () => {
  const values = [0, -3, 0.123456, 1.5e-7, 123456789.5, NaN, -Infinity, Number.MAX_VALUE, null, 2n ** 63n];
  const texts = ["0", "−3", "0.1235", "1.5e-7", "1.235e8", "NaN", "−∞", "∞", "–", "9223372036854775808"];
  same(values.map((value) => num(value)), texts);
});

Deno.test("a long name keeps what tells it apart, and fits", () => {
  const name = "model/encoder/layer_11/attention/output/BiasAdd";
  same(shorten(name, 28), "…/attention/output/BiasAdd");
  same(shorten("conv1/Relu6;conv1/BiasAdd;conv1/Conv2D", 20), "conv1/Relu6;…");
  for (let width = 5; width < 60; width++) check(shorten(name, width).length <= width, `too long for ${width}`);
});

Deno.test("a box's line has the shape, type and scale", () => {
  same(brief({ key: "", dtype: "int8", shape: [1, "n", null], scale: "0.02353", zero: 0 }), "1×n×?  i8·0.024");
});

Deno.test("two accounts are set side by side, whatever one of them lacks", () => {
  const rows = aligned([["sum", "bias", "clamp"], ["sum", "cast", "clamp"]], (name) => name);
  same(rows, [["sum", "sum"], [null, "cast"], ["bias", null], ["clamp", "clamp"]]);
});
