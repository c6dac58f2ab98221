// Light and dark colours, for canvases and (as custom properties) for the style sheet.

import palette from "../../modeldbg/views/palette.json" with { type: "json" };

export { palette };

const LIGHT = {
  paper: "#ffffff",
  panel: "#f6f7f9",
  rule: "#dde1e6",
  ink: "#1d232b",
  faint: "#626c79",
  edge: "#a3acb8",
  accent: "#1c6fd6",
  current: "#e8a100",
};
export type Theme = typeof LIGHT;

const DARK: Theme = {
  paper: "#17191d",
  panel: "#1f2227",
  rule: "#353a42",
  ink: "#e3e6ea",
  faint: "#9aa3af",
  edge: "#5d6672",
  accent: "#63a8ff",
  current: "#ffc233",
};

export const FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, "Liberation Sans", sans-serif';

/** Light text around `host` means a dark page. That holds in any notebook, whatever it calls its themes. */
export function themeAround(host: HTMLElement): Theme {
  const [red, green, blue] = getComputedStyle(host).color.match(/[\d.]+/g)?.map(Number) ?? [0, 0, 0];
  return red + green + blue > 3 * 128 ? DARK : LIGHT;
}

export function isDark(theme: Theme): boolean {
  return theme === DARK;
}

export function applyTheme(root: HTMLElement, theme: Theme): void {
  const colours = { ...theme, ...palette.status, local: palette.local, accumulated: palette.accumulated };
  for (const [name, colour] of Object.entries(colours)) root.style.setProperty(`--${name}`, colour);
  root.style.fontFamily = FONT;
  root.style.colorScheme = isDark(theme) ? "dark" : "light";
}

export function channelsOf(colour: string): number[] {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

/** The colour a share `t` of the way through `stops`. */
export function blend(stops: string[], t: number): string {
  const place = Math.min(Math.floor(t * (stops.length - 1)), stops.length - 2);
  const [from, to] = [channelsOf(stops[place]), channelsOf(stops[place + 1])];
  const share = t * (stops.length - 1) - place;
  return "#" +
    from.map((value, i) => Math.round(value + (to[i] - value) * share).toString(16).padStart(2, "0")).join("");
}

/** Black or white, whichever reads better on that colour. */
export function inkOn([red, green, blue]: number[]): string {
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#111111" : "#ffffff";
}
