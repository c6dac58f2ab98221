// Building elements. Text is only ever added as text nodes, so a name from a model cannot become markup.

export type Child = Node | string | null | undefined | false;

/** `tag` may carry classes, as in "div.bar.wide". */
export function h<T extends HTMLElement = HTMLElement>(tag: string, ...children: Child[]): T {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name) as T;
  if (classes.length) element.className = classes.join(" ");
  return fill(element, ...children);
}

export function fill<T extends Element>(element: T, ...children: Child[]): T {
  element.replaceChildren(...children.filter((child): child is Node | string => !!child));
  return element;
}

/** As `fill`, but what looks the same is left in place, which spares a layout. It must also act the same. */
export function refill(element: Element, ...children: Node[]): void {
  const old = element.childNodes;
  if (old.length !== children.length || children.some((child, i) => !child.isEqualNode(old[i]))) {
    fill(element, ...children);
  }
}

/** A sentence in which backticks mark code. */
export function prose(text: string): Child {
  const parts = text.split(/`([^`]+)`/);
  return text && h("span", ...parts.map((part, place) => place % 2 ? h("code", part) : part));
}

export function titled<T extends HTMLElement>(element: T, title: string): T {
  element.title = title;
  return element;
}

export function button(content: Child, title: string, action: () => void, kind = "tool"): HTMLButtonElement {
  const element = titled(h<HTMLButtonElement>(`button.${kind}`, content), title);
  element.type = "button";
  if (typeof content !== "string") element.ariaLabel = title;
  element.onclick = action;
  return element;
}

export function link(text: string, action: () => void, title = ""): HTMLButtonElement {
  return button(text, title, action, "link");
}

export function pressed(element: HTMLElement, on: boolean): HTMLElement {
  element.ariaPressed = String(on);
  return element;
}

export type Option<T> = [value: T, label: string, title?: string];

/** Buttons of which one is pressed. */
export function choice<T>(options: Option<T>[], current: T, choose: (value: T) => void): HTMLElement {
  const buttons = options.map(([value, label, title]) =>
    pressed(button(label, title ?? "", () => choose(value)), value === current)
  );
  return h("span.choice", ...buttons);
}

export function menu<T>(title: string, options: Option<T>[], current: T, choose: (value: T) => void): HTMLElement {
  const element = h<HTMLSelectElement>("select", ...options.map(([, label]) => h("option", label)));
  element.selectedIndex = options.findIndex(([value]) => value === current);
  element.onchange = () => choose(options[element.selectedIndex][0]);
  element.title = element.ariaLabel = title;
  return element;
}

/** A field for an index below `size`. */
export function indexField(title: string, value: number, size: number, choose: (value: number) => void): HTMLElement {
  const element = h<HTMLInputElement>("input.index");
  Object.assign(element, { type: "number", min: 0, max: size - 1, value, title, ariaLabel: title });
  element.onchange = () => choose(clamp(Math.round(element.valueAsNumber) || 0, 0, size - 1));
  return element;
}

/** Labels and what they stand for, in two columns. */
export function facts(rows: [string, Child][]): HTMLElement {
  return h("dl", ...rows.flatMap(([label, value]) => value ? [h("dt", label), h("dd", value)] : []));
}

export function icon(path: string): SVGElement {
  const [svg, shape] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  shape.setAttribute("d", path);
  return fill(svg, shape);
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}
