// The controls above the heatmaps.

import { button, type Child, choice, fill, h, indexField, menu, type Option, pressed, titled } from "../dom.ts";
import { describe, shorten } from "../format.ts";
import type { Axes, Basis } from "../types.ts";
import type { Mode, TensorState } from "./state.ts";

type Role = keyof Axes | "fixed";

const BASES: Record<Basis, Option<Basis>> = {
  local: ["local", "Local", "The error made here: the reference is this node run on the suspect's own inputs (L)"],
  accumulated: ["accumulated", "Accumulated", "The error carried along: the reference is the whole model's run (L)"],
};

export class Tools {
  readonly element = h("div.tools");
  #axesShown = false;

  constructor(private state: TensorState) {}

  update(): void {
    const { state } = this;
    const { data, opened, ref } = state;
    const bases = (Object.keys(BASES) as Basis[]).filter((basis) => opened.bases?.includes(basis));
    const item = indexField("Item of the list", ref?.item ?? 0, opened.items ?? 0, (item) => state.change({ item }));
    const first = h(
      "div.bar",
      this.#name(),
      !!opened.items && h("label", "item ", item, ` of ${opened.items}`),
      bases.length > 0 && choice(bases.map((b) => BASES[b]), opened.basis!, (basis) => state.change({ basis })),
      data && this.#modes(),
      data && this.#actions(),
    );
    fill(this.element, first, data && this.#axesShown && h("div.bar.axes", ...this.#axes()));
  }

  #name(): HTMLElement {
    const { ref, opened, session } = this.state;
    const graph = ref && session.graphs[ref.graph];
    const declared = graph?.tensors[graph.place(ref!.key)!] ?? { key: session.scene.title, dtype: "", shape: null };
    const seen = "axes" in opened && opened.dtype !== "class" && (!graph || opened.items || !declared.shape)
      ? { dtype: opened.dtype, shape: opened.shape }
      : {};
    const text = ref
      ? [h("b", shorten(declared.key, 36)), h("span.faint", ` ${describe({ ...declared, ...seen })}`)]
      : [];
    return titled(h("span.name", ...text), `${declared.key}\n${describe(declared)}`);
  }

  #modes(): Child {
    const { state } = this;
    if (state.axes.channel === null) return null;
    const options: (Option<Mode> | false)[] = [
      ["values", "Channel", "One channel at a time ([ and ])"],
      ["grid", "Grid", "Many channels at once"],
      state.offers.rgb && ["rgb", "RGB", "The three channels as a colour image"],
      state.offers.classes && ["classes", "Classes", "The winning channel at each position"],
    ];
    return choice(options.filter((option) => !!option), state.mode, (mode) => state.setMode(mode));
  }

  #actions(): HTMLElement {
    const { state } = this;
    const { compared, summary } = state.data!;
    const [word, what] = compared ? ["Worst", "largest difference"] : ["Extreme", "most outlying value"];
    const several = summary.shape.some((size) => size > 1);
    const toggleAxes = () => {
      this.#axesShown = !this.#axesShown;
      this.update();
    };
    return h(
      "span.group",
      !summary.identical && several && button(word, `Zoom to the ${what} (W)`, () => state.goToWorst()),
      several && pressed(button("Axes", "Layout, axes, indices and colour range", toggleAxes), this.#axesShown),
    );
  }

  #axes(): Child[] {
    const { state } = this;
    const { axes, at, data, session } = state;
    const { shape, whole } = data!.summary;
    const toggle = (name: "trim" | "saturation", label: string, title: string) =>
      pressed(button(label, title, () => (state[name] = !state[name], state.emit("plane"))), state[name]);
    const toggles = [
      !data!.isClasses && toggle("trim", "Ignore outliers", "Spread the colours over the middle 98% of the values"),
      data!.summary.limits && toggle("saturation", "Mark saturation", "Mark values on the limits of the type"),
    ];
    // A report that lacks the whole tensor has slices along the original axes only.
    const free = !data!.isClasses && (session.source.live || !!whole);
    const roles: Option<Role>[] = [["row", "down"], ["column", "across"], ["channel", "channel"], ["fixed", "fixed"]];
    const chips = shape.map((size, axis) => {
      const role = roles.find(([name]) => name !== "fixed" && axes[name] === axis)?.[0] ?? "fixed";
      return size > 1 && h(
        "label.axis",
        h("span.faint", `axis ${axis}`),
        h("b", `×${size}`),
        free && menu(`Role of axis ${axis}`, roles, role, (next) => this.#assign(reassign(axes, axis, next))),
        (role === "channel" || role === "fixed") &&
          indexField(`Index on axis ${axis}`, at[axis], size, (index) => state.move(axis, index)),
      );
    });
    const layouts: Option<number | null>[] = [[3, "NHWC"], [1, "NCHW"]];
    const layout = free && shape.length === 4 &&
      choice(layouts, axes.channel, (c) => this.#assign({ channel: c, row: c === 3 ? 1 : 2, column: c === 3 ? 2 : 3 }));
    return [layout, ...chips, ...toggles];
  }

  async #assign(axes: Axes): Promise<void> {
    const { state } = this;
    if (axes.channel !== null && axes.channel !== state.axes.channel) await state.change({ channel: axes.channel });
    if (state.data) state.setAxes(axes);
  }
}

/** Give an axis a role. The axis that had that role takes this one's. One axis always runs across. */
export function reassign(axes: Axes, axis: number, role: Role): Axes {
  const next: Record<string, number | null> = { ...axes };
  const former = Object.keys(next).find((name) => next[name] === axis);
  if (former) next[former] = next[role] ?? null;
  if (role !== "fixed") next[role] = axis;
  if (next.column === null) [next.column, next.row] = [next.row, null];
  return next.column === null ? axes : { row: next.row, column: next.column, channel: next.channel };
}
