import { button, svg } from "./dom";

/** Strokes on a grid of 16 by 16. */
const PATHS = {
  logo: "M1.5 3h13M4 8h8M6.5 13h3",
  search: "M11 11l3.5 3.5M12 7A5 5 0 1 1 2 7a5 5 0 0 1 10 0",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4",
  expand: "M4.5 5.5L8 2l3.5 3.5M4.5 10.5L8 14l3.5-3.5",
  collapse: "M4.5 2.5L8 6l3.5-3.5M4.5 13.5L8 10l3.5 3.5",
  theme: "M13.5 9.5a5.8 5.8 0 1 1-7-7 5 5 0 0 0 7 7",
  close: "M4 4l8 8M12 4l-8 8",
};

export function icon(name: keyof typeof PATHS): SVGElement {
  const path = svg("path", { d: PATHS[name] });
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, path);
}

export function iconButton(name: keyof typeof PATHS, label: string, act: () => void): HTMLElement {
  return button({ class: "tool", title: label, "aria-label": label }, act, icon(name));
}
